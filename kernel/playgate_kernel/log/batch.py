"""One transaction of the commit path: each command is decided at the head, and appended there."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import structlog
from eventsourcing.persistence import IntegrityError
from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.apply import apply
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command, Decision, Deferred
from playgate_kernel.domain.declarations import RULES
from playgate_kernel.domain.effort import BUDGET, OverBudget, within
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.log.events import HEAD, Log, scan
from playgate_kernel.log.failures import DATABASE_FAILURES
from playgate_kernel.log.recorder import LOG_LOCK, Answer, Append
from playgate_kernel.log.schema import require_known
from playgate_kernel.log.waiting import Outcome

# A statement of its own, because one that began before the lock was won would miss events.
_LOOK = f"""
    SELECT {HEAD}, (SELECT hash FROM events WHERE notification_id = %s::bigint),
        (SELECT max(format) FROM migrations), request_key, request_digest, receipt
    FROM (SELECT) AS always LEFT JOIN events ON request_key = ANY(%b::bytea[])
"""
_FAR_BEHIND = 50_000
# The rest go in the next batch, so that nobody waits behind a long one.
DECIDING_SECONDS = 0.008
_TURN_SECONDS = 0.002  # After deciding for this long on the event loop, other calls get a turn.


@dataclass(frozen=True, slots=True)
class Submission:
    command: Command
    size: int = 0
    request_key: bytes | None = None  # Stands for the principal and the request id.
    request_digest: bytes | None = None
    payloads: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def is_light(self) -> bool:
        """One that needed a child process is large, and so are its events."""
        return RULES[type(self.command.request)].is_light and not self.command.worked


class Diverged(Exception):
    """The log does not continue from our head, as after a restore, or is too far ahead of it."""


def commit(batch: "Batch", cursor: Cursor[Any], *, alone: bool) -> "Batch":
    """With no submissions it only catches up. `alone` is a guess that no other replica writes.

    A right guess makes the batch one statement, and a wrong one costs deciding it twice.
    """
    if not batch.submissions:
        batch.catch_up(cursor)
        return batch
    if alone:
        if batch.decide_and_append(cursor):
            return batch
        batch = batch.restarted()
    cursor.connection.execute(f"BEGIN; SELECT pg_advisory_xact_lock({LOG_LOCK})", prepare=False)
    batch.catch_up(cursor)
    if not batch.decide_and_append(cursor):
        raise Diverged
    cursor.connection.commit()
    return batch


class Batch:
    """Works on a branch, so nobody sees its events until it has been committed and published."""

    def __init__(self, log: Log, state: State, submissions: Sequence[Submission]) -> None:
        self._log, self._before, self.submissions = log, state, submissions
        self._answered: dict[bytes | None, Answer] = {}  # By request key.
        self._answers: dict[int, Answer] = {}  # Those of this batch, by position.
        self._new_keys = [each.request_key for each in submissions if each.request_key]
        self._deciding_ends = 0.0
        self.state = state.branch()
        self.events: list[tuple[pb.Event, bytes]] = []  # Other replicas' events, then ours.
        self.theirs = 0
        self.outcomes: list[Outcome] = []  # Of the first so many submissions.
        self.began = time.monotonic()

    def restarted(self) -> "Batch":
        return Batch(self._log, self._before, self.submissions)

    def catch_up(self, cursor: Cursor[Any]) -> None:
        state = self.state
        rows = cursor.execute(_LOOK, [state.position, self._new_keys], prepare=True).fetchall()
        head, our_hash, format = rows[0][:3]
        require_known(format)
        if (our_hash or b"") != state.head_hash or head > state.position + _FAR_BEHIND:
            raise Diverged
        self._answered = {row[3]: Answer(*row[3:]) for row in rows if row[3]}
        self._new_keys = [key for key in self._new_keys if key not in self._answered]
        while state.position < head:
            for stored in scan(cursor, state.position, head).stored:
                self.events.append((apply(state, stored, is_marked=True), stored))
        self.theirs = len(self.events)

    async def decide_light_commands(self) -> None:
        """Begins on the event loop, as far as that can go without loading or costly work.

        Two busy threads lose much of their time in handing each other the interpreter's lock.
        """
        next_turn = 0.0
        with suppress(Missing, OverBudget):
            while (submission := self._next()) and submission.is_light:
                if time.monotonic() > next_turn:
                    await asyncio.sleep(0)
                    next_turn = time.monotonic() + _TURN_SECONDS
                self.outcomes.append(self._outcome(submission, partial(within, BUDGET, decide)))

    def decide_and_append(self, cursor: Cursor[Any]) -> bool:
        """Whether the outcomes stand. Even a refusal does only if it was decided at the head."""

        def decide_loading(state: State, command: Command, now: int) -> Decision:
            return self._log.consult(state, partial(decide, command=command, now=now), cursor)

        while submission := self._next():
            self.outcomes.append(self._outcome(submission, decide_loading))
        ours = self.events[self.theirs :]
        salted = {k: v for s in self.submissions for k, v in s.payloads.items()}
        after = self.state.position - len(ours)
        head_hash = ours[0][0].previous_hash if ours else self.state.head_hash
        to = Append(cursor, after, head_hash, self._new_keys, self._answers)
        try:
            self._log.append(to, self.state, ours, salted)
        except IntegrityError:
            return False
        return True

    def _next(self) -> Submission | None:
        if not self.outcomes:
            self._deciding_ends = time.monotonic() + DECIDING_SECONDS
        elif len(self.outcomes) == len(self.submissions) or time.monotonic() > self._deciding_ends:
            return None
        return self.submissions[len(self.outcomes)]

    def _outcome(
        self, submission: Submission, decide: Callable[[State, Command, int], Decision]
    ) -> Outcome:
        key, digest = submission.request_key, submission.request_digest
        if first := self._answered.get(key):
            if first.request_digest == digest:
                return pb.Receipt.FromString(first.receipt)
            return PlaygateError(
                Reason.REQUEST_ID_REUSED, "You sent another request with this id. Use a new id."
            )
        try:
            decision = decide(self.state, submission.command, now())
        except Deferred as deferred:
            return Deferred(deferred.function, deferred.arguments)  # Without the rule's frames.
        except (Missing, OverBudget, *DATABASE_FAILURES):
            raise
        except Exception:
            rule = type(submission.command.request).__name__
            structlog.get_logger().exception("rule_failed", rule=rule)
            return PlaygateError(Reason.INTERNAL, "A rule failed, and nothing was changed.")
        self.state.merge(decision.state)
        self.events += decision.events
        if decision.refusal:
            return decision.refusal
        if decision.events and key:
            answer = Answer(key, digest, decision.receipt.SerializeToString())
            self._answered[key] = self._answers[self.state.position] = answer
        return decision.receipt


def now() -> int:
    """Postgres keeps microseconds, and views must hold the very time that events do."""
    return time.time_ns() // 1000 * 1000
