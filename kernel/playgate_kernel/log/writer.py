"""The one writer of a process. When it has nothing to write, it polls for the others' events."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import structlog
from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.decision import Command
from playgate_kernel.log import snapshots
from playgate_kernel.log.batch import Batch, Diverged, Submission, commit
from playgate_kernel.log.cache import StateCache
from playgate_kernel.log.database import PATIENCE_SECONDS
from playgate_kernel.log.events import Log
from playgate_kernel.log.failures import DATABASE_FAILURES, explain, stopping, unavailable
from playgate_kernel.log.waiting import Outcome, Queue, settle

T = TypeVar("T")

POLL_SECONDS = 0.05  # How soon an idle replica learns of the others' writes.
BATCH_COMMANDS = 256
BATCH_BYTES = 2**20

logger = structlog.get_logger()


class Writer:
    """Batches are committed on a thread of their own, and published on the event loop."""

    def __init__(self, log: Log, cache: StateCache, max_waiting: int) -> None:
        self.queue: Queue[Submission] = Queue("commands", max_waiting)
        # Goes up whenever the database may have been replaced, or have lost unflushed writes.
        self.interruptions = 0
        self._log, self._cache = log, cache
        self._syncing: list[asyncio.Future[None]] = []
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="writer")
        self._cursor: Cursor[Any] | None = None
        self._alone = True  # Whether the last batch found no other replica's events.
        self._closed = False

    async def submit(self, submission: Submission, *, urgent: bool = False) -> pb.Receipt:
        is_the_kernels = submission.command.credential is None
        return await self.queue.put(
            submission, submission.size, always=is_the_kernels, urgent=urgent
        )

    async def instruct(self, request: object) -> pb.Receipt:
        """Submits one of the kernel's own commands."""
        return await self.submit(Submission(Command(request)))

    async def sync(self) -> None:
        """Returns once the state holds all that any replica had committed before this call."""
        if self._closed:
            raise stopping()
        self._syncing.append(done := asyncio.get_running_loop().create_future())
        self.queue.arrived.set()
        await done

    async def load(self) -> None:
        state, snapshot_position = await self._on_thread(snapshots.restore, math.inf)
        self._log.forget()
        self._cache.confirmed = time.monotonic()
        self._cache.replace(state, snapshot_position)

    async def run(self) -> None:
        loop, arrived = asyncio.get_running_loop(), self.queue.arrived
        try:
            while True:
                if not (self.queue or self._syncing):
                    arrived.clear()
                    poll = loop.call_later(POLL_SECONDS, arrived.set)
                    await arrived.wait()
                    poll.cancel()
                await self._round()
        finally:
            self.close()

    def close(self) -> None:
        """Answers all who still wait. Their request ids will tell them what landed."""
        if self._closed:
            return
        self._closed, self._cache.failure = True, stopping()
        self.queue.close()
        for done in self._syncing:
            settle(done, self._cache.failure)
        self._cache.moved.close()
        self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    async def _round(self) -> None:
        taken = self.queue.take(BATCH_COMMANDS, BATCH_BYTES)
        syncing, self._syncing = self._syncing, []
        outcomes: Sequence[Outcome] = [_STOPPING] * len(taken)
        failure: PlaygateError | None = _STOPPING
        try:
            outcomes = await self._attempt([waiting.item for waiting in taken])
            failure = self._cache.failure
        finally:
            self.queue.put_back(taken[len(outcomes) :])
            for waiting, outcome in zip(taken, outcomes, strict=False):
                settle(waiting.answer, outcome)
            for done in syncing:
                settle(done, failure)

    async def _attempt(self, submissions: Sequence[Submission]) -> list[Outcome]:
        cache = self._cache
        try:
            outcomes = await self._commit(submissions)
        except Exception as error:
            if not submissions or isinstance(error, (PlaygateError, *DATABASE_FAILURES)):
                return [self._note_failure(error)] * len(submissions)
            # Unless the log is at fault, it is something that Postgres would not store.
            await self._attempt([])
            if cache.failure:
                return [cache.failure] * len(submissions)
            if len(submissions) > 1:
                return [(await self._attempt([alone]))[0] for alone in submissions]
            logger.error("commit_failed", exc_info=error)
            return [PlaygateError(Reason.INTERNAL, Reason.INTERNAL.meaning)]
        if cache.failure:
            logger.info("log_reachable")
        cache.failure, cache.confirmed = None, time.monotonic()
        return outcomes

    async def _commit(self, submissions: Sequence[Submission]) -> list[Outcome]:
        for tries_left in (2, 1, 0):
            batch = Batch(self._log, self._cache.state, submissions)
            if submissions and self._alone:
                await batch.decide_light_commands()
            try:
                work = partial(commit, batch, alone=self._alone)
                batch = await self._on_thread(work, PATIENCE_SECONDS)
                break
            except Diverged:
                logger.warning("reloading", position=self._cache.state.position)
                await self.load()
                if not tries_left:
                    raise unavailable() from None
            except DATABASE_FAILURES as error:
                # The commit may have landed all the same. If so, the request ids will find it.
                if not tries_left or self._cache.failure:
                    raise
                explain(error)
        self._alone = not batch.theirs
        if batch.events:
            self._cache.publish(batch)
        return batch.outcomes

    def _note_failure(self, error: Exception) -> PlaygateError:
        if self._cache.failure is None:
            logger.error("log_unreachable", exc_info=error)
        self._cache.failure = error if isinstance(error, PlaygateError) else explain(error)
        return self._cache.failure

    async def _on_thread(self, work: Callable[[Cursor[Any]], T], seconds: float) -> T:
        database = self._log.database

        def connected() -> T:
            try:
                if self._cursor is None:
                    self._cursor = database.connect().cursor(binary=True)
                    # Or a plan that was made while the log was tiny goes on reading all of it.
                    self._cursor.connection.execute("SET enable_seqscan = off")
                with database.watched(self._cursor.connection, seconds):
                    return work(self._cursor)
            except Exception:
                self._disconnect()  # Which also rolls back, and lets go of the lock.
                raise

        return await asyncio.get_running_loop().run_in_executor(self._thread, connected)

    def _disconnect(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
        self._cursor = None
        self.interruptions += 1


_STOPPING = stopping()
