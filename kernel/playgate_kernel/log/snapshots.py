"""A disposable copy of a replica's memory, so that start-up does not grow with history."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError, Message
from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.apply import RULES_VERSION, apply
from playgate_kernel.domain.state import RESIDENT, State
from playgate_kernel.log.database import Database
from playgate_kernel.log.store import hash_at, head, scan

_TYPES = {kind.__name__: kind for kind in (*RESIDENT, pb.SnapshotHead)}


def capture(state: State) -> list[tuple[str, Message]]:
    """Entities are never altered, so a list of them stays true while it is being saved."""
    mark = pb.SnapshotHead(
        position=state.position,
        head_hash=state.head_hash,
        time=state.time,
        rules_version=RULES_VERSION,
    )
    return [("", mark), *(entry for kind in RESIDENT for entry in state.own(kind).items())]


def save(database: Database, entries: Iterable[tuple[str, Message]]) -> None:
    with database.rows() as cursor, cursor.connection.transaction():
        cursor.execute("TRUNCATE snapshot")
        with cursor.copy("COPY snapshot FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["text", "text", "bytea"])
            for key, entity in entries:
                copy.write_row((type(entity).__name__, key, entity.SerializeToString()))


def restore(cursor: Cursor[Any]) -> tuple[State, int]:
    """The state at the head of the log, and the position of the snapshot that it began from."""
    state = _read(cursor) or State()
    began = state.position
    while state.position < (until := head(cursor)):
        branch = state.branch()
        for stored in scan(cursor, state.position, until).stored:
            apply(branch, stored)
        state.merge(branch)
    return state, began


def _read(cursor: Cursor[Any]) -> State | None:
    state, mark, readable = State(), pb.SnapshotHead(), True
    with cursor.copy("COPY snapshot TO STDOUT (FORMAT BINARY)") as copy:
        copy.set_types(["text", "text", "bytea"])
        for kind, key, stored in copy.rows():
            try:
                entity = _TYPES[kind].FromString(stored)
            except (KeyError, DecodeError):
                readable = False
                continue
            if isinstance(entity, pb.SnapshotHead):
                mark = entity
            else:
                state.put(key, entity)
    state.position, state.head_hash, state.time = mark.position, mark.head_hash, mark.time
    fits = mark.rules_version == RULES_VERSION and hash_at(cursor, mark.position) == mark.head_hash
    return state if readable and fits else None
