"""The log in Postgres: appending to it, loading from it what the rules lack, and scanning it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple, Protocol, TypeVar

from eventsourcing.application import AggregateNotFoundError, Repository
from eventsourcing.persistence import EventStore
from google.protobuf.message import Message
from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.evolve import replay
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.log import failed_prompts, payloads
from playgate_kernel.log.database import Database
from playgate_kernel.log.recorder import Append, ProtobufMapper, Recorder
from playgate_kernel.sized_cache import SizedCache

T = TypeVar("T")
Loader = Callable[[Collection[str], Cursor[Any]], Mapping[str, Message]]

PAGE_EVENTS = 2000  # About a page of changes. Postgres reads this many even if fewer fill it.
PAGE_BYTES = 4 * 2**20
_LOADED_BYTES = 8 * 2**20  # Of events that rules have asked for, most of them old revisions.
HEAD = "(SELECT coalesce(max(notification_id), 0) FROM events)"


class SideTables(Protocol):
    """Tables beside the log, which rules can read and which some events change."""

    loaders: Mapping[type[Message], Loader]

    def concerns(self, event: pb.Event) -> bool: ...

    def follow(self, state: State, events: Sequence[pb.Event], cursor: Cursor[Any]) -> None:
        """Runs in the transaction that appends the events."""


class Log:
    def __init__(self, database: Database, side_tables: SideTables) -> None:
        self.database = database
        self._side_tables = side_tables
        self._events = EventStore(ProtobufMapper(), Recorder(database, events_table_name="events"))
        self._entities = Repository(self._events)
        self._loaded: SizedCache[Message] = SizedCache(_LOADED_BYTES)
        self._loaders: dict[type[Message], Loader] = {
            pb.Event: self._load_events,
            pb.Failures: failed_prompts.load,
            **side_tables.loaders,
        }

    def append(
        self, to: Append, state: State, events: Sequence[Any], salted: Mapping[str, bytes]
    ) -> None:
        """Takes each event with its bytes, and their payloads by digest. It is all or nothing."""
        kept, erased = payloads.kept_and_erased((event for event, _ in events), salted)
        followed = [event for event, _ in events if self._side_tables.concerns(event)]
        is_more = kept or erased or followed or state.marks
        with to.cursor.connection.transaction() if is_more else nullcontext():
            self._events.put(events, to=to)
            if followed:
                self._side_tables.follow(state, followed, to.cursor)
            payloads.write(to.cursor, kept, erased)
            failed_prompts.write(state.marks, to.cursor)

    def consult(self, state: State, question: Callable[[State], T], cursor: Cursor[Any]) -> T:
        """Asks the rules something, loading what they lack into `state`, which is a branch."""
        while True:
            try:
                return question(state)
            except Missing as missing:
                self.load(state, missing, cursor)

    def load(self, state: State, missing: Missing, cursor: Cursor[Any]) -> None:
        load = self._loaders.get(missing.kind, self._load_streams)
        # Postgres can hold no text with a NUL, and refuses to be asked for one.
        keys = [key for key in missing.keys if "\0" not in key]
        with self.database.lending(cursor.connection):
            state.supply(missing, load(keys, cursor))

    def forget(self) -> None:
        """For when the log has been replaced, as by a restore."""
        self._loaded.clear()

    def _load_streams(self, streams: Collection[str], cursor: Cursor[Any]) -> dict[str, Message]:
        found: dict[str, Any] = {}
        for stream in streams:
            with suppress(AggregateNotFoundError):
                found[stream] = self._entities.get(stream, projector_func=_project)
        return found

    def _load_events(self, keys: Collection[str], cursor: Cursor[Any]) -> dict[str, Message]:
        return {key: self._loaded.get(key) or self._read_event(key) for key in keys}

    def _read_event(self, key: str) -> Message:
        stream, _, version = key.rpartition("@")
        event: Any = next(self._events.get(stream, gt=int(version) - 1, lte=int(version)))
        return self._loaded.put(key, event, event.ByteSize())


def _project(entity: Any, events: Iterable[Any]) -> Any:
    return replay(events, entity)


def head(cursor: Cursor[Any]) -> int:
    [(position,)] = cursor.execute(f"SELECT {HEAD}")
    return int(position)


def hash_at(cursor: Cursor[Any], position: int) -> bytes:
    row = cursor.execute(
        "SELECT hash FROM events WHERE notification_id = %s", [position]
    ).fetchone()
    return row[0] if row else b""


class Page(NamedTuple):
    stored: list[bytes]
    position: int  # How far the scan went, which may be past the last event that it wanted.


def scan(
    cursor: Cursor[Any],
    after: int,
    until: int,
    topics: Collection[str] = (),
    only: Sequence[int] = (),
) -> Page:
    """The next events in order, bounded in count and in bytes. `until` must not pass the head.

    `only` lists the positions to read. This is not the recorder's `select_notifications`, which
    has no bound on bytes and takes two to three times as long.
    """
    until = until if only else min(until, after + PAGE_EVENTS)
    filters = {"AND topic = ANY(%b)": topics, "AND notification_id = ANY(%b::bigint[])": only}
    used = {sql: list(values) for sql, values in filters.items() if values}
    between = "notification_id > %s::bigint AND notification_id <= %s::bigint"
    query = page_query(" ".join([between, *used]), "ASC")
    rows = cursor.execute(query, [after, until, *used.values()], binary=True).fetchall()
    cut_short = rows and rows[-1][2]
    return Page([row[1] for row in rows], rows[-1][0] if cut_short else until)


def page_query(conditions: str, direction: str) -> str:
    """For each event, its position, its bytes, and whether it has filled the page."""
    return f"""
        SELECT notification_id, state, bytes >= {PAGE_BYTES} FROM (
            SELECT notification_id, state, sum(octet_length(state))
                OVER (ORDER BY notification_id {direction} ROWS UNBOUNDED PRECEDING) AS bytes
            FROM events WHERE {conditions}
        ) AS page WHERE bytes - octet_length(state) < {PAGE_BYTES} ORDER BY 1 {direction}"""
