"""Payloads: text that may hold customer data, and stands beside the log so that it can be erased.

A request carries one in a field named `payload`. It is kept if an event names it in a field named
`payload_digest`, under that event's stream and version. A reported run's is under its stream too.
"""

import io
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message
from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.messages import copy

M = TypeVar("M", bound=Message)
Row = tuple[str, int, bytes]  # A stream, a version in it, and a salted payload.

_ERASURES = ("run_erased", "execution_erased", "webhook_removed")
_SALT_BYTES = 16
ANSWER_BYTES = 3 * 2**20  # Under the 4 MiB that gRPC clients accept by default.


def split(request: Any) -> tuple[Any, bytes]:
    """The request without its payload, and that payload salted."""
    if "payload" not in request.DESCRIPTOR.fields_by_name or not request.HasField("payload"):
        return request, b""
    (lasting := copy(request)).ClearField("payload")
    return lasting, salt([request.payload.SerializeToString()])[0]


def salt(payloads: Sequence[bytes]) -> list[bytes]:
    """Without the salt, which is erased too, a short payload could be guessed from its digest."""
    salts = io.BytesIO(secrets.token_bytes(_SALT_BYTES * len(payloads)))
    return [each and salts.read(_SALT_BYTES) + each for each in payloads]


def kept_and_erased(
    events: Iterable[pb.Event], by_digest: Mapping[str, bytes]
) -> tuple[list[Row], list[str]]:
    """The rows to store with these events, and the streams whose rows are to go."""
    kept, erased = [], []
    for event in events:
        happened = event.WhichOneof("payload") or ""
        if by_digest and (digest := getattr(getattr(event, happened), "payload_digest", "")):
            kept.append((event.stream, event.stream_version, by_digest[digest]))
        elif happened in _ERASURES:
            erased.append(event.stream)
    return kept, erased


def write(cursor: Cursor[Any], kept: Sequence[Row], erased: Sequence[str] = ()) -> None:
    if kept:
        # Not INSERT: Postgres may copy a statement's values to its log, where no erasure reaches.
        with cursor.copy("COPY payloads FROM STDIN (FORMAT BINARY)") as rows:
            rows.set_types(["text", "int8", "bytea"])
            for row in kept:
                rows.write_row(row)
    if erased:
        cursor.execute("DELETE FROM payloads WHERE stream = ANY(%s)", [erased])


def read(kind: type[M], stream: str, version: int, cursor: Cursor[Any]) -> M:
    """One event's payload, which is empty if it had none or was erased."""
    query = "SELECT salted FROM payloads WHERE stream = %s AND version = %s"
    row = cursor.execute(query, [stream, version], binary=True).fetchone()
    return kind.FromString(row[0][_SALT_BYTES:] if row else b"")


def read_starts(
    kind: type[M], streams: Sequence[str], most_bytes: int, cursor: Cursor[Any]
) -> dict[str, M | None]:
    """The payloads of those streams' first events. One that is over that size is None."""
    query = """
        SELECT stream, CASE WHEN octet_length(salted) <= %s THEN salted END
        FROM payloads WHERE stream = ANY(%s) AND version = 1"""
    rows = cursor.execute(query, [most_bytes, list(streams)], binary=True)
    return {stream: salted and kind.FromString(salted[_SALT_BYTES:]) for stream, salted in rows}


def read_all(kind: type[M], stream: str, cursor: Cursor[Any]) -> dict[int, M | None]:
    """A stream's payloads by version. If one answer cannot hold all, the middle ones are None."""
    query = f"""
        SELECT version, CASE WHEN sum(octet_length(salted))
            OVER (ORDER BY version = 1 DESC, version DESC) <= {ANSWER_BYTES} THEN salted END
        FROM payloads WHERE stream = %s ORDER BY version"""
    rows = cursor.execute(query, [stream], binary=True).fetchall()
    return {version: salted and kind.FromString(salted[_SALT_BYTES:]) for version, salted in rows}
