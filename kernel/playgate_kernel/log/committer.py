"""The one writer of a process, and the keeper of the state that everything else reads."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import structlog
from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.log import snapshots
from playgate_kernel.log.batch import Batch, Diverged, Submission, commit
from playgate_kernel.log.database import OUTAGE, PATIENCE_SECONDS, stopping, unavailable
from playgate_kernel.log.readers import Readers
from playgate_kernel.log.store import Log

T = TypeVar("T")

POLL_SECONDS = 0.05  # How soon an idle replica learns of the others' writes.
BATCH_COMMANDS = 256
BATCH_BYTES = 2**20
WAITING_BYTES = 128 * 2**20

logger = structlog.get_logger()


class Listener(Protocol):
    def publishing(self, before: State, batch: Batch) -> None:
        """A batch has been committed. Its callers have not been answered yet."""

    def reloaded(self) -> None:
        """The state was replaced, and need not continue from the one before."""


class Committer:
    """There is no timer: a batch is whatever queued during the last commit.

    Batches run on a thread of their own. The state changes only on the event loop, between them.
    """

    def __init__(self, log: Log, max_waiting: int, max_queries: int = 1000) -> None:
        self.log = log
        self.query = Readers(log.database, max_queries).query
        self.state = State()
        self.listeners: list[Listener] = []
        self.snapshot_position = 0
        self.failure: PlaygateError | None = None  # Why the last look at the log failed, if it did.
        self.confirmed = 0.0  # When the state was last at the head, by the monotonic clock.
        self._max_waiting = max_waiting
        self._waiting: deque[tuple[Submission, asyncio.Future[pb.Receipt]]] = deque()
        self._waiting_bytes = 0
        self._syncing: list[asyncio.Future[None]] = []
        self._work = asyncio.Event()
        self._moved = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="committer")
        self._cursor: Cursor[Any] | None = None
        self._alone = True  # Whether the last batch found no other replica's events.
        self._stopped = False
        self._unhurried = True

    async def submit(self, submission: Submission) -> pb.Receipt:
        full = len(self._waiting) >= self._max_waiting or self._waiting_bytes > WAITING_BYTES
        if full and submission.command.credential is not None:
            raise PlaygateError(Reason.OVERLOADED, "Too many commands are waiting. Try again soon.")
        answer = self._promise()
        self._waiting.append((submission, answer))
        self._waiting_bytes += submission.size
        self._work.set()
        receipt: pb.Receipt = await answer
        return receipt

    async def instruct(self, request: object) -> pb.Receipt:
        """Submits one of the kernel's own commands."""
        return await self.submit(Submission(Command(request)))

    async def sync(self) -> State:
        """The state, once it holds everything that any replica had committed before this call."""
        done = self._promise()
        self._syncing.append(done)
        self._work.set()
        await done
        return self.state

    async def at_least(self, position: int) -> State:
        """The state, brought to the head only if it is short of a position."""
        return await self.sync() if position > self.state.position else self.state

    def _promise(self) -> asyncio.Future[Any]:
        if self._stopped:
            raise stopping()
        return asyncio.get_running_loop().create_future()

    async def until(
        self, condition: Callable[[State], object], seconds: float | None = None
    ) -> None:
        """Waits for the state to meet a condition, or for the time to pass."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition(self.state):
                    if not self._unhurried:
                        raise stopping()
                    await self._moved.wait()

    def end_waits(self) -> None:
        """So that no long poll holds up a shutdown."""
        self._unhurried = False
        self._announce()

    async def consult(self, question: Callable[[State], T]) -> T:
        """Asks the rules something without changing anything, loading what they lack."""
        branch = self.state.branch()
        while True:
            try:
                return question(branch)
            except Missing as missing:
                await self.query(partial(self.log.load, branch, missing))

    async def load(self) -> None:
        self.state, self.snapshot_position = await self._on_thread(snapshots.restore, math.inf)
        self.confirmed = time.monotonic()
        self.log.event.cache_clear()
        for listener in self.listeners:
            listener.reloaded()
        self._announce()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                if not (self._waiting or self._syncing):
                    self._work.clear()
                    poll = loop.call_later(POLL_SECONDS, self._work.set)
                    await self._work.wait()
                    poll.cancel()
                await self._round()
        finally:
            self.close()

    def close(self) -> None:
        """Answers all who still wait. Their request ids will tell them what landed."""
        if self._stopped:
            return
        self._stopped, self.failure = True, stopping()
        for _, answer in self._waiting:
            _settle(answer, self.failure)
        for done in self._syncing:
            _settle(done, self.failure)
        self.end_waits()
        self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    async def _round(self) -> None:
        taken, syncing, self._syncing = self._take(), self._syncing, []
        outcomes: Sequence[pb.Receipt | PlaygateError] = [_STOPPING] * len(taken)
        failure: PlaygateError | None = _STOPPING
        try:
            outcomes = await self._attempt([submission for submission, _ in taken])
            failure = self.failure
        finally:
            for (_, answer), outcome in zip(taken, outcomes, strict=True):
                _settle(answer, outcome)
            for done in syncing:
                _settle(done, failure)

    async def _attempt(self, submissions: Sequence[Submission]) -> list[pb.Receipt | PlaygateError]:
        try:
            outcomes = await self._commit(submissions)
        except Exception as error:
            if not submissions or isinstance(error, (PlaygateError, *OUTAGE)):
                return [self._note_failure(error)] * len(submissions)
            # Unless the log is at fault, it is something that Postgres would not store.
            await self._attempt([])
            if self.failure:
                return [self.failure] * len(submissions)
            if len(submissions) > 1:
                return [(await self._attempt([alone]))[0] for alone in submissions]
            logger.error("commit_failed", exc_info=error)
            return [PlaygateError(Reason.INTERNAL, Reason.INTERNAL.meaning)]
        if self.failure:
            logger.info("log_reachable")
        self.failure, self.confirmed = None, time.monotonic()
        return outcomes

    def _take(self) -> list[tuple[Submission, asyncio.Future[pb.Receipt]]]:
        taken: list[tuple[Submission, asyncio.Future[pb.Receipt]]] = []
        size = 0
        while self._waiting and len(taken) < BATCH_COMMANDS and size < BATCH_BYTES:
            submission, answer = self._waiting.popleft()
            self._waiting_bytes -= submission.size
            if not answer.cancelled():
                taken.append((submission, answer))
                size += submission.size
        return taken

    async def _commit(self, submissions: Sequence[Submission]) -> list[pb.Receipt | PlaygateError]:
        for tries_left in (2, 1, 0):
            work = partial(commit, self.log, self.state, submissions, alone=self._alone)
            try:
                batch = await self._on_thread(work, PATIENCE_SECONDS)
                break
            except Diverged:
                logger.warning("reloading", position=self.state.position)
                await self.load()
                if not tries_left:
                    raise unavailable() from None
            except OUTAGE:
                # The commit may have landed all the same. If so, the request ids will find it.
                if not tries_left or self.failure:
                    raise
        self._alone = not batch.theirs
        if batch.events:
            for listener in self.listeners:
                listener.publishing(self.state, batch)
            self.state.merge(batch.state)
            self._announce()
        return batch.outcomes

    def _announce(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    def _note_failure(self, error: Exception) -> PlaygateError:
        if self.failure is None:
            logger.error("log_unreachable", exc_info=error)
        self.failure = error if isinstance(error, PlaygateError) else unavailable()
        return self.failure

    async def _on_thread(self, work: Callable[[Cursor[Any]], T], seconds: float) -> T:
        def connected() -> T:
            try:
                if self._cursor is None:
                    self._cursor = self.log.database.connect().cursor(binary=True)
                    # Or a plan that was made while the log was tiny goes on reading all of it.
                    self._cursor.connection.execute("SET enable_seqscan = off")
                with self.log.database.watched(self._cursor.connection, seconds):
                    return work(self._cursor)
            except Exception:
                self._disconnect()  # Which also rolls back, and lets go of the lock.
                raise

        return await asyncio.get_running_loop().run_in_executor(self._thread, connected)

    def _disconnect(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
        self._cursor = None


_STOPPING = stopping()


def _settle(future: asyncio.Future[Any], outcome: object) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, PlaygateError):
        # A copy, because one that is raised again and again grows its traceback for ever.
        future.set_exception(PlaygateError(outcome.reason, outcome.message, outcome.problems))
    else:
        future.set_result(outcome)
