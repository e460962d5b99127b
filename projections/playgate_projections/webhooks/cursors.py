"""How far each webhook has come. A row's key is the position of the event that added it."""

import random
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.messages import SECOND, nanoseconds, timestamp
from playgate_kernel.log.events import HEAD

LONGEST_PAUSE_SECONDS = 600
LONGEST_ASKED_PAUSE_SECONDS = 3600
MAX_FAILURES = 720  # At the longest pause, that is five days.


class Failure(NamedTuple):
    error: str  # It never holds any part of the URL.
    gone: bool = False  # The endpoint wants no more.
    wait_seconds: int = 0  # As the endpoint asked.


def healthy_at(delivery: pb.Delivery, position: int) -> pb.Delivery:
    """The delivery at this position, with no failure on record."""
    accepted = delivery.accept_time if delivery.HasField("accept_time") else None
    return pb.Delivery(position=position, accept_time=accepted)


def after_failure(delivery: pb.Delivery, failure: Failure) -> pb.Delivery:
    failures = delivery.failures + 1
    pause = min(2 ** min(failures - 1, 20), LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.2)
    pause = max(pause, min(failure.wait_seconds, LONGEST_ASKED_PAUSE_SECONDS))
    after = healthy_at(delivery, delivery.position)
    after.failures, after.error = failures, failure.error
    after.stopped = failure.gone or failures >= MAX_FAILURES
    if not after.stopped:
        after.retry_time.CopyFrom(timestamp(time.time_ns() + int(pause * SECOND)))
    return after


def is_due(delivery: pb.Delivery) -> bool:
    wait = (nanoseconds(delivery.retry_time) - time.time_ns()) / SECOND
    # A longer wait can only come from a clock that has since been set back.
    return not delivery.stopped and not 0 < wait <= LONGEST_ASKED_PAUSE_SECONDS


def read(webhook: pb.Webhook, cursor: Cursor[Any]) -> pb.Delivery:
    return read_all([webhook], cursor)[0]


def read_all(webhooks: Sequence[pb.Webhook], cursor: Cursor[Any]) -> list[pb.Delivery]:
    query = "SELECT webhook, delivery FROM webhook_cursors WHERE webhook = ANY(%b::bigint[])"
    keys = [webhook.position for webhook in webhooks]
    stored = dict(cursor.execute(query, [keys], binary=True).fetchall())
    return [
        pb.Delivery.FromString(stored[key]) if key in stored else pb.Delivery(position=key)
        for key in keys
    ]


def write(webhook: pb.Webhook, delivery: pb.Delivery, cursor: Cursor[Any]) -> None:
    """Never past the log's end, which a failover may have just moved back."""
    query = f"""INSERT INTO webhook_cursors SELECT %s, %s WHERE %s <= {HEAD}
        ON CONFLICT (webhook) DO UPDATE SET delivery = excluded.delivery"""
    cursor.execute(query, [webhook.position, delivery.SerializeToString(), delivery.position])


def resume(webhook: pb.Webhook, cursor: Cursor[Any]) -> None:
    """Makes a failed or stopped webhook due at once, unless it has moved on meanwhile."""
    if (delivery := read(webhook, cursor)).failures:
        resumed = healthy_at(delivery, delivery.position)
        query = "UPDATE webhook_cursors SET delivery = %s WHERE webhook = %s AND delivery = %s"
        values = [resumed.SerializeToString(), webhook.position, delivery.SerializeToString()]
        cursor.execute(query, values)
