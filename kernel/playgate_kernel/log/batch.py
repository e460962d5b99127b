"""One transaction of the commit path: lock, catch up, decide each command, append, commit."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import structlog
from psycopg import Connection, Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.apply import apply
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command, Decision
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.log import payloads
from playgate_kernel.log.database import OUTAGE
from playgate_kernel.log.schema import require_known
from playgate_kernel.log.store import HEAD, Log, Row, scan

_LOCK = "BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('playgate log', 0))"
# A statement of its own, because one that began before the lock was won would miss events.
_LOOK = f"""
    SELECT {HEAD}, (SELECT hash FROM events WHERE notification_id = %s::bigint),
        (SELECT max(format) FROM migrations), request_key, request_digest, receipt
    FROM (SELECT) AS always LEFT JOIN events ON request_key = ANY(%b::bytea[])
"""
_FAR_BEHIND = 50_000


@dataclass(frozen=True, slots=True)
class Submission:
    command: Command
    size: int = 0
    request_key: bytes | None = None  # Stands for the principal and the request id.
    request_digest: bytes | None = None
    payloads: Mapping[str, bytes] = field(default_factory=dict)


class Diverged(Exception):
    """The log does not continue from our head, as after a restore, or is too far ahead of it."""


class Batch:
    """Works on a branch, so nobody sees its events until it has been committed and published."""

    def __init__(self, log: Log, state: State, submissions: Sequence[Submission]) -> None:
        self._log = log
        self._submissions = submissions
        self._answered: dict[bytes | None, tuple[bytes | None, bytes]] = {}
        self._rows: list[Row] = []
        self.state = state.branch()
        self.events: list[tuple[pb.Event, bytes]] = []  # Other replicas' events, then ours.
        self.theirs = 0
        self.outcomes: list[pb.Receipt | PlaygateError] = []
        self.began = time.monotonic()

    def run(self, connection: Connection[Any]) -> None:
        """With no submissions it only catches up, which needs no lock."""
        cursor = connection.cursor()
        if not self._submissions:
            self._catch_up(cursor)
            return
        cursor.execute(_LOCK, prepare=False)
        self._catch_up(cursor)
        self.outcomes = [self._outcome(cursor, submission) for submission in self._submissions]
        if self._rows:
            self._log.append(cursor, self._rows)
            salted = {k: v for s in self._submissions for k, v in s.payloads.items()}
            payloads.write(cursor, (event for event, _ in self.events[self.theirs :]), salted)
        connection.commit()

    def _catch_up(self, cursor: Cursor[Any]) -> None:
        state = self.state
        keys = [s.request_key for s in self._submissions if s.request_key]
        rows = cursor.execute(_LOOK, [state.position, keys], prepare=True, binary=True).fetchall()
        head, our_hash, format = rows[0][:3]
        require_known(format)
        if (our_hash or b"") != state.head_hash or head > state.position + _FAR_BEHIND:
            raise Diverged
        self._answered = {key: (digest, receipt) for *_, key, digest, receipt in rows if key}
        while state.position < head:
            for stored in scan(cursor, state.position, head).stored:
                self.events.append((apply(state, stored), stored))
        self.theirs = len(self.events)

    def _outcome(self, cursor: Cursor[Any], submission: Submission) -> pb.Receipt | PlaygateError:
        key, digest = submission.request_key, submission.request_digest
        if key in self._answered:
            first_digest, receipt = self._answered[key]
            if first_digest == digest:
                return pb.Receipt.FromString(receipt)
            return PlaygateError(
                Reason.REQUEST_ID_REUSED, "You sent another request with this id. Use a new id."
            )
        try:
            decision = self._decide(cursor, submission.command)
        except OUTAGE:
            raise
        except Exception:
            rule = type(submission.command.request).__name__
            structlog.get_logger().exception("rule_failed", rule=rule)
            return PlaygateError(Reason.INTERNAL, "A rule failed, and nothing was changed.")
        self.state.merge(decision.state)
        self.events += decision.events
        self._rows += [
            Row(e.position, e.stream, e.stream_version, e.WhichOneof("payload") or "", stored)
            for e, stored in decision.events
        ]
        if decision.refusal:
            return decision.refusal
        if decision.events and key:
            receipt = decision.receipt.SerializeToString()
            self._answered[key] = digest, receipt
            self._rows[-1] = self._rows[-1]._replace(
                request_key=key, request_digest=digest, receipt=receipt
            )
        return decision.receipt

    def _decide(self, cursor: Cursor[Any], command: Command) -> Decision:
        while True:
            try:
                # Postgres keeps microseconds, and views must hold the very time that events do.
                return decide(self.state, command, time.time_ns() // 1000 * 1000)
            except Missing as missing:
                self._log.load(self.state, missing, cursor)
