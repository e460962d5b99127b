"""Runs the evals that changes are waiting for. What is due is in the log, so a crash loses none."""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import structlog

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_kernel.domain.changes.progress import base_of, is_pending, progress_of
from playgate_kernel.domain.changes.results import RecordEval
from playgate_kernel.domain.changes.trials import filed_trials
from playgate_kernel.domain.messages import SECOND, nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream
from playgate_kernel.evals.running import Prepared, prepare, run, stored_files
from playgate_kernel.log.batch import Batch
from playgate_kernel.log.locks import Locks
from playgate_kernel.log.shares import ACCOUNT, Allowance, Turns
from playgate_kernel.store import Store
from playgate_models.evals.runner import not_run
from playgate_models.model import Models

_MAX_CHANGES = 128  # Evaluated at once by one replica. One proposer's are half of them at most.
_RETRY_SECONDS = 0.5
_CLOSE_SECONDS = 5  # A database that has hung must not hold up a shutdown.
_GATHER_SECONDS = 0.02  # Under load, changes are claimed and their results committed in groups.


def _trials_in(change: pb.Change, part: pb.Part, state: State) -> list[Prepared]:
    return list(prepare(state, filed_trials(state, change, part), change.rules_version))


class EvalWorker:
    def __init__(
        self, store: Store, models: Models | None, deadline_seconds: float, model_calls: int
    ) -> None:
        self.models = models
        # Enough cases at once to keep the model busy, and no more: its own queue takes no turns.
        self.cases_at_once = 2 * model_calls
        self.turns = Turns(self.cases_at_once, self.cases_at_once)
        self._store = store
        self._deadline_seconds = deadline_seconds
        # So that two replicas do not both pay for a change's evals.
        self._leases = Locks(store.database, "evals", math.inf)
        self._lease_thread = ThreadPoolExecutor(1, thread_name_prefix="eval leases")
        self._due: dict[str, dict[str, pb.Change]] = defaultdict(dict)  # By proposer, then by id.
        self._running: dict[str, tuple[pb.Change, asyncio.Task[None]]] = {}
        self._wake = asyncio.Event()
        store.cache.listeners.append(self)

    def publishing(self, before: State, batch: Batch) -> None:
        self._notice(batch.state)

    def reloaded(self) -> None:
        self._due.clear()
        for _, task in self._running.values():
            task.cancel()
        self._notice(self._store.state)

    def _notice(self, state: State) -> None:
        for held in state.own_unfolded(pb.Change).values():
            change = base_of(held)
            if pending := is_pending(held):
                self._due[change.proposer][change.id] = change
                self._wake.set()
            elif change.proposer in self._due:
                self._due[change.proposer].pop(change.id, None)
            begun, task = self._running.get(change.id, (change, None))
            if task and (begun.eval_run != change.eval_run or not pending):
                task.cancel()  # Its answers could no longer count, so stop paying for them.

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._wake.clear()
                    with suppress(PlaygateError):
                        for change in await self._claim():
                            task = tasks.create_task(self._evaluate(change))
                            self._running[change.id] = change, task
                            task.add_done_callback(lambda _: self._wake.set())
                    await asyncio.sleep(_GATHER_SECONDS)
                    # Nothing announces the end of another replica's lease, so look again soon.
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_RETRY_SECONDS):
                            await self._wake.wait()
        finally:
            # On the leases' thread, so that a take or release under way keeps its connection.
            closed = asyncio.wrap_future(self._lease_thread.submit(self._leases.close))
            self._lease_thread.shutdown(wait=False)
            await asyncio.wait([closed], timeout=_CLOSE_SECONDS)

    async def _claim(self) -> list[pb.Change]:
        if self._store.state.held:
            return []
        self._running = {id: each for id, each in self._running.items() if not each[1].done()}
        running = {id: change.proposer for id, (change, _) in self._running.items()}
        lines = [list(due.values()) for due in self._due.values() if due]
        if self.models is None:
            chosen = self._choose(running, lines)
        elif chosen := await asyncio.wrap_future(
            self._lease_thread.submit(self._choose, running, lines)
        ):
            await self._store.writer.sync()  # The last holder may have just finished them.
        still_due = (self._due[change.proposer].get(change.id) for change in chosen)
        return list(filter(None, still_due))

    def _choose(self, running: dict[str, str], lines: list[list[pb.Change]]) -> list[pb.Change]:
        """Takes each proposer's oldest change in rotation, while that proposer has room."""
        for id in self._leases.held() - running.keys():
            self._leases.release(id, self)
        room, chosen = Allowance("changes being evaluated", _MAX_CHANGES), []
        for proposer in running.values():
            room.add(proposer)
        rotation = deque(map(iter, lines))
        while rotation:
            change = next(line := rotation.popleft(), None)
            if change is None or not room.has_room(change.proposer):
                continue
            if change.id not in running and self._lease(change):
                room.add(change.proposer)
                chosen.append(change)
            rotation.append(line)
        return chosen

    def _lease(self, change: pb.Change) -> bool:
        # With no model, or past the deadline, nothing is paid for, so no lease is needed.
        is_free = self.models is None or self._seconds_left(change) <= 0
        return is_free or self._leases.take(change.id, self)

    def _seconds_left(self, change: pb.Change) -> float:
        waited = max(time.time_ns() - nanoseconds(change.eval_time), 0)  # A clock can be set back.
        return self._deadline_seconds - waited / SECOND

    async def _evaluate(self, change: pb.Change) -> None:
        ACCOUNT.set(f"evals of {change.proposer}")
        under_way = asyncio.Semaphore(self.cases_at_once)  # Each holds a copy of the prompt.
        try:
            async with asyncio.TaskGroup() as tasks:
                async for trial in self._pending_trials(change):
                    await under_way.acquire()
                    task = tasks.create_task(self._try(change, trial))
                    task.add_done_callback(lambda _: under_way.release())
        except Exception:
            structlog.get_logger().exception("evals_interrupted", stream=change_stream(change.id))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _pending_trials(self, begun: pb.Change) -> AsyncIterator[Prepared]:
        """A part at a time, on a thread, so that many cases do not hold up the event loop."""
        progress = progress_of(self._store.state, change_stream(begun.id))
        if progress is None or progress.base.eval_run != begun.eval_run:
            return
        for part in begun.parts:
            asked = self._store.state.branch(), partial(_trials_in, begun, part)
            for trial in await self._store.query(partial(self._store.log.consult, *asked)):
                if ref := progress.pending_case(trial.ref.digest):
                    yield trial._replace(ref=ref)

    async def _try(self, change: pb.Change, trial: Prepared) -> None:
        result = None
        if (seconds := self._seconds_left(change)) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds), self.turns.turn():
                    result = await run(self.models, trial, stored_files(self._store))
        result = result or not_run(
            trial.case, f"No answer came within {self._deadline_seconds:g} s. Re-run the evals."
        )
        result.case.CopyFrom(trial.ref)
        while True:
            # The answer has been paid for, so it is kept through an outage of the database.
            with suppress(PlaygateError):
                await self._store.writer.instruct(RecordEval(change.id, change.eval_run, result))
                return
            await asyncio.sleep(_RETRY_SECONDS)
