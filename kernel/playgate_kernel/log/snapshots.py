"""A disposable copy of a replica's memory, so that start-up does not grow with history."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import structlog
from google.protobuf.message import DecodeError, Message
from psycopg import Cursor

from playgate import v1 as pb
from playgate.rules import RULES_VERSION
from playgate_kernel.domain.apply import apply
from playgate_kernel.domain.state import RESIDENT, State
from playgate_kernel.log.events import hash_at, head, scan

_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (*RESIDENT, pb.SnapshotHead)}
# The row that holds the sum of the others' checksums, so that a lost or altered row is noticed.
# It names the types, so that a release which keeps others in memory ignores the snapshot.
_CHECKSUM_ROW = "seal of " + " ".join(sorted(_TYPES))


def capture(state: State) -> list[tuple[str, Message]]:
    """Entities are never altered, so a list of them stays true while it is being saved."""
    mark = pb.SnapshotHead(
        position=state.position,
        head_hash=state.head_hash,
        time=state.time,
        clock=state.clock,
        set_back=state.set_back,
        rules_version=RULES_VERSION,
    )
    return [("", mark), *(entry for kind in RESIDENT for entry in state.own(kind).items())]


def save(entries: Iterable[tuple[str, Message]], cursor: Cursor[Any]) -> None:
    with cursor.connection.transaction():
        claim = "SELECT pg_try_advisory_xact_lock(hashtextextended('playgate snapshot', 0))"
        if cursor.execute(claim).fetchone() != (True,):
            return  # Another replica is saving one.
        # TRUNCATE would wait for a running pg_dump, and make starting replicas wait too.
        cursor.execute("DELETE FROM snapshot")
        with cursor.copy("COPY snapshot FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["text", "text", "bytea"])
            total = 0
            for key, entity in entries:
                copy.write_row(row := (type(entity).__name__, key, entity.SerializeToString()))
                total += _checksum(*row)
            copy.write_row((_CHECKSUM_ROW, str(total), b""))


def _checksum(kind: str, key: str, stored: bytes) -> int:
    return zlib.crc32(stored, zlib.crc32(f"{kind} {key}".encode()))


def restore(cursor: Cursor[Any]) -> tuple[State, int]:
    """The state at the head of the log, and the position of the snapshot that it began from."""
    state = _read(cursor) or State()
    began, state.keeps_marks = state.position, False
    while state.position < (until := head(cursor)):
        branch = state.branch()
        for stored in scan(cursor, state.position, until).stored:
            apply(branch, stored, is_marked=True)
        state.merge(branch)
    return state, began


def _read(cursor: Cursor[Any]) -> State | None:
    state, mark, total, seal = State(), pb.SnapshotHead(), 0, ""
    with cursor.copy("COPY snapshot TO STDOUT (FORMAT BINARY)") as copy:
        copy.set_types(["text", "text", "bytea"])
        for kind, key, stored in copy.rows():
            if kind == _CHECKSUM_ROW:
                seal = key
                continue
            with suppress(KeyError, DecodeError):  # The sum will then fall short.
                entity = _TYPES[kind].FromString(stored)
                total += _checksum(kind, key, stored)
                if isinstance(entity, pb.SnapshotHead):
                    mark = entity
                else:
                    state.put(key, entity)
    state.position, state.head_hash, state.time = mark.position, mark.head_hash, mark.time
    state.clock, state.set_back = mark.clock, mark.set_back
    whole = seal == str(total) and mark.rules_version == RULES_VERSION
    if whole and hash_at(cursor, mark.position) == mark.head_hash:
        return state
    if seal or total:  # It explains a slow start.
        structlog.get_logger().warning("snapshot_ignored", position=mark.position)
    return None
