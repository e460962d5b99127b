"""Reading the log in Postgres: scanning it, and loading one stream of it."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from eventsourcing.application import Repository
from eventsourcing.persistence import EventStore, Mapper, StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder
from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.evolve import entity_type, replay
from playgate_kernel.domain.state import Missing, State, event_key
from playgate_kernel.log.database import Database

PAGE_EVENTS = 5000
PAGE_BYTES = 4 * 2**20
HEAD = "(SELECT coalesce(max(notification_id), 0) FROM events)"


class Page(NamedTuple):
    stored: list[bytes]
    position: int  # How far the scan went, which may be past the last event that it wanted.


class _Mapper(Mapper[str]):
    def __init__(self) -> None:
        """Protobuf is the encoding, so there is no transcoder."""

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        return pb.Event.FromString(stored_event.state)


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        recorder = PostgresApplicationRecorder(database, events_table_name="events")
        self._events = EventStore(_Mapper(), recorder)
        self._entities = Repository(self._events)
        self.event = lru_cache(maxsize=128)(self._event)

    def _event(self, stream: str, version: int) -> pb.Event:
        event: Any = next(self._events.get(stream, gt=version - 1, lte=version))
        return event  # type: ignore[no-any-return]

    def load(self, state: State, missing: Missing, cursor: Cursor[Any]) -> None:
        """Gives a branch what a rule asked for."""
        with self.database.lending(cursor.connection):
            self._load(state, missing, cursor)

    def _load(self, state: State, missing: Missing, cursor: Cursor[Any]) -> None:
        for stream, version in missing.events:
            state.put(event_key(stream, version), self.event(stream, version))
        if missing.streams:
            # Most are new runs, which have no events, so one query settles nearly all of them.
            found = cursor.execute(
                "SELECT originator_id FROM events"
                " WHERE originator_id = ANY(%b) AND originator_version = 1",
                [[stream for stream in missing.streams if "\0" not in stream]],
            )
            for (stream,) in found.fetchall():
                entity: Any = self._entities.get(stream, projector_func=_project)
                assert isinstance(entity, entity_type(stream))
                state.put(stream, entity)
            state.fetched.update(missing.streams)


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


def scan(
    cursor: Cursor[Any],
    after: int,
    until: int,
    topics: Collection[str] = (),
    like: Sequence[str] = (),
) -> Page:
    """The next events in order, bounded in count and in bytes. `until` must not pass the head.

    `like` is patterns that an event's bytes must match, with their ASCII put in lower case.
    """
    until = min(until, after + PAGE_EVENTS)
    matches = """ AND lower(encode(state, 'escape') COLLATE "C") LIKE %b"""
    filters = " AND topic = ANY(%b)" * bool(topics) + matches * len(like)
    rows = cursor.execute(
        f"""SELECT notification_id, bytes >= {PAGE_BYTES}, state FROM (
                SELECT notification_id, state, sum(octet_length(state))
                    OVER (ORDER BY notification_id ROWS UNBOUNDED PRECEDING) AS bytes
                FROM events
                WHERE notification_id > %s::bigint AND notification_id <= %s::bigint {filters}
            ) AS page WHERE bytes - octet_length(state) < {PAGE_BYTES} ORDER BY notification_id""",
        [after, until, *([list(topics)] if topics else []), *like],
        binary=True,
    ).fetchall()
    cut_short = rows and rows[-1][1]
    return Page([row[2] for row in rows], rows[-1][0] if cut_short else until)
