"""Runs' payloads, which stand beside the log so that they can be erased."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb

_SALT_BYTES = 16


def salted(payload: pb.RunPayload) -> bytes:
    """Without the salt, which is erased too, a short payload could be guessed from its digest."""
    return secrets.token_bytes(_SALT_BYTES) + payload.SerializeToString()


def write(cursor: Cursor[Any], events: Iterable[pb.Event], by_digest: Mapping[str, bytes]) -> None:
    """Stores and erases what the events say, in the transaction that appends them."""
    kept, erased = [], []
    for event in events:
        match event.WhichOneof("payload"):
            case "run_ended" if digest := event.run_ended.payload_digest:
                kept.append((event.stream, by_digest[digest]))
            case "run_erased":
                erased.append(event.stream)
    if kept:
        with cursor.copy("COPY payloads FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["text", "bytea"])
            for row in kept:
                copy.write_row(row)
    if erased:
        cursor.execute("DELETE FROM payloads WHERE stream = ANY(%s)", [erased])


def read(cursor: Cursor[Any], stream: str) -> pb.RunPayload | None:
    row = cursor.execute("SELECT salted FROM payloads WHERE stream = %s", [stream]).fetchone()
    return pb.RunPayload.FromString(row[0][_SALT_BYTES:]) if row else None
