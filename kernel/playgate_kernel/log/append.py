"""The one statement that adds to the log, and does so only if the log is as we last saw it."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.log import payloads
from playgate_kernel.log.schema import MIGRATIONS

LOG_LOCK = "hashtextextended('playgate log', 0)"

_APPEND = f"""
    WITH look AS (
        SELECT pg_try_advisory_xact_lock({LOG_LOCK})
        AND (SELECT max(format) FROM migrations) <= {len(MIGRATIONS)}
        AND coalesce((SELECT hash FROM events ORDER BY notification_id DESC LIMIT 1), '') = %b
        AND NOT EXISTS (SELECT FROM events WHERE request_key = ANY(%b::bytea[])) AS unchanged
    ), appended AS (
        INSERT INTO events (
            notification_id, originator_id, originator_version, topic, state,
            request_key, request_digest, receipt
        ) SELECT * FROM unnest(
            %b::bigint[], %b::text[], %b::bigint[], %b::text[], %b::bytea[],
            %b::bytea[], %b::bytea[], %b::bytea[]
        ) WHERE (SELECT unchanged FROM look)
    ) SELECT unchanged FROM look"""


class Answer(NamedTuple):
    """Kept with a command's last event, so that a retry finds the first outcome."""

    request_key: bytes | None = None
    request_digest: bytes | None = None
    receipt: bytes | None = None


_NO_ANSWER = Answer()


def append(
    cursor: Cursor[Any],
    head_hash: bytes,
    new_keys: list[bytes],
    events: Sequence[tuple[pb.Event, bytes]],
    answers: Mapping[int, Answer],
    salted: Mapping[str, bytes],
) -> bool:
    """Whether the head had that hash, the request keys were new, and nobody else held the lock.

    If not, nothing is written. `answers` is by position, and `salted` is the payloads by digest.
    """
    rows = [
        (
            *(event.position, event.stream, event.stream_version, event.WhichOneof("payload")),
            *(stored, *answers.get(event.position, _NO_ANSWER)),
        )
        for event, stored in events
    ]
    columns = list(map(list, zip(*rows, strict=True))) or [[]] * 8
    kept, erased = payloads.kept_and_erased((event for event, _ in events), salted)
    with cursor.connection.transaction() if kept or erased else nullcontext():
        [(appended,)] = cursor.execute(_APPEND, [head_hash, new_keys, *columns], prepare=True)
        if appended:
            payloads.write(cursor, kept, erased)
    return bool(appended)
