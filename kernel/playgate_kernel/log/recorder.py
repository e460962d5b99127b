"""The log as `eventsourcing`'s recorder and mapper."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from eventsourcing.persistence import IntegrityError, Mapper, StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder
from psycopg import Cursor
from psycopg.errors import UniqueViolation

from playgate import v1 as pb
from playgate_kernel.log.schema import MIGRATIONS

LOG_LOCK = "hashtextextended('playgate log', 0)"
_APPEND = f"""
    WITH look AS (
        SELECT pg_try_advisory_xact_lock({LOG_LOCK})
        AND (SELECT max(format) FROM migrations) <= {len(MIGRATIONS)}
        AND coalesce((SELECT hash FROM events ORDER BY notification_id DESC LIMIT 1), '') = %b
        AND NOT EXISTS (SELECT FROM events WHERE request_key = ANY(%s::bytea[])) AS unchanged
    ), appended AS (
        INSERT INTO events (
            notification_id, originator_id, originator_version, topic, state,
            request_key, request_digest, receipt
        ) SELECT (e->>0)::bigint, e->>1, (e->>2)::bigint, e->>3,
            substr(%b, (e->>4)::integer, (e->>5)::integer),
            decode(e->>6, 'hex'), decode(e->>7, 'hex'), decode(e->>8, 'hex')
        FROM jsonb_array_elements(%s::jsonb) AS e WHERE (SELECT unchanged FROM look)
    ) SELECT unchanged FROM look"""
_as_json = json.JSONEncoder(default=bytes.hex).encode


class Answer(NamedTuple):
    """Kept with a command's last event, so that a retry finds the first outcome."""

    request_key: bytes
    request_digest: bytes | None
    receipt: bytes


class Append(NamedTuple):
    """Where events are to go, and what must still be true of the log for that."""

    cursor: Cursor[Any]
    after: int  # The position of the head.
    head_hash: bytes
    new_keys: list[bytes]  # Request keys that no event has.
    answers: Mapping[int, Answer]  # By position.


class Recorder(PostgresApplicationRecorder):
    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        """One statement, which writes nothing unless the log is as the writer last saw it.

        The library's own append draws positions from a sequence, which leaves gaps, and retries on
        a lost connection, so that a write which did commit can conflict with itself.
        """
        to: Append = kwargs["to"]
        # No parameter is a list, because psycopg takes longer over one than Postgres does over a
        # row. The events go joined together, and each one's envelope says where it lies.
        joined, envelopes = bytearray(), []
        for at, each in enumerate(stored_events, to.after + 1):
            columns = at, each.originator_id, each.originator_version, each.topic
            envelopes.append((*columns, len(joined) + 1, len(each.state), *to.answers.get(at, ())))
            joined += each.state
        keys = ",".join([rf"\\x{key.hex()}" for key in to.new_keys])
        values = to.head_hash, f"{{{keys}}}", joined, _as_json(envelopes)
        try:
            [(done,)] = to.cursor.execute(_APPEND, values, prepare=True)
        except UniqueViolation:
            # A statement sees the log as of its start, a moment before it has the lock. If another
            # replica commits in that moment, the positions clash.
            done = False
        if not done:
            raise IntegrityError("The log has moved on, or another replica is writing to it.")


class ProtobufMapper(Mapper[str]):
    """An event is serialised once, as it is decided, because the next one holds its hash."""

    def __init__(self) -> None:
        """Protobuf is the encoding, so there is no transcoder."""

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        event, stored = domain_event
        return StoredEvent(event.stream, event.stream_version, event.WhichOneof("payload"), stored)

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        return pb.Event.FromString(stored_event.state)
