"""An executor's hold on an execution, which lasts as long as its stream.

The lock keeps a second executor out while the first is connected, and is released once it is
not. The epoch keeps the first from recording anything, should it turn out to be alive after all.
"""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import name_of
from playgate.states import UNFINISHED
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.executions import gates, steps
from playgate_kernel.domain.lookup import content_of, find_execution, find_revision
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import execution_stream
from playgate_kernel.log import payloads
from playgate_kernel.log.database import Database
from playgate_kernel.log.locks import Locks
from playgate_kernel.services.commands import commit_once
from playgate_kernel.services.gateway import Caller

# A killed executor's stream takes a moment to close, so an immediate resume has to wait.
_TRIES, _PAUSE_SECONDS = 20, 0.05
_PATIENCE_SECONDS = 10

Update = pb.HoldExecutionResponse


class ExecutionCommands:
    def __init__(self, database: Database, heartbeat_seconds: float) -> None:
        self._holds = Locks(database, "execution", _PATIENCE_SECONDS)
        self._heartbeat_seconds = heartbeat_seconds
        # One thread, so that a release follows a take that was still under way at a cancellation.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="holds")

    async def hold_execution(
        self, caller: Caller, request: pb.HoldExecutionRequest
    ) -> AsyncIterator[Update]:
        name, epoch = request.execution_id, request.epoch
        execution = await _held_execution(caller, name, epoch)
        try:
            await self._take(caller, name, epoch)
            if not epoch:
                epoch = execution.epoch + 1
                claim = Command(steps.Claim(name, epoch), caller.credential)
                await commit_once(caller.store.writer, claim)
            for pin in execution.pins:
                yield Update(skill=await caller.store.consult(partial(_pinned, pin)))
            yield Update(start=await _payload(caller, name, 1))
            async for update in self._updates(caller, name, epoch):
                yield update
        finally:
            self._thread.submit(self._holds.release, name, caller)

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._holds.close))

    async def _take(self, caller: Caller, name: str, epoch: int) -> None:
        for _ in range(_TRIES):
            if await asyncio.wrap_future(self._thread.submit(self._holds.take, name, caller)):
                return
            await asyncio.sleep(_PAUSE_SECONDS)
        if epoch:
            raise PlaygateError(Reason.UNAVAILABLE, "Your last stream is still open. Try again.")
        raise PlaygateError(
            Reason.HELD_ELSEWHERE,
            "Another executor is connected to this run. End that one first; if its machine has "
            "gone, try again in a minute.",
        )

    async def _updates(self, caller: Caller, name: str, epoch: int) -> AsyncIterator[Update]:
        version = outputs = 0

        def has_moved(state: State) -> bool:
            now = state.get(pb.Execution, execution_stream(name))
            return now is None or now.stream_version > version

        while True:
            execution = await _held_execution(caller, name, epoch)
            if gates.has_unused_approval(execution):
                passing = Command(gates.PassGate(name, epoch), caller.credential)
                await commit_once(caller.store.writer, passing)
            elif execution.stream_version > version:
                for step in execution.steps[outputs : execution.done]:
                    yield Update(output=(await _payload(caller, name, step.output_event)).output)
                version, outputs = execution.stream_version, execution.done
                if ending := _event_with_note(execution):
                    yield Update(note=(await _payload(caller, name, ending)).note)
                yield Update(execution=execution)
                if execution.state not in UNFINISHED:
                    return
            else:
                await asyncio.wrap_future(self._thread.submit(self._holds.confirm, name, caller))
                yield Update()
            await caller.store.cache.until(has_moved, self._heartbeat_seconds)


async def _held_execution(caller: Caller, name: str, epoch: int) -> pb.Execution:
    execution = await caller.store.consult(lambda state: find_execution(state, name))
    steps.require_may_hold(caller.state, caller.identify(), execution)
    if epoch:
        steps.require_epoch(caller.identify(), execution, epoch)
    return execution


def _event_with_note(execution: pb.Execution) -> int:
    """The stream version at which a person ended it, if one did."""
    if execution.state == pb.EXECUTION_STATE_REFUSED:
        return execution.gate.answer_event
    return execution.stream_version if execution.state == pb.EXECUTION_STATE_STOPPED else 0


async def _payload(caller: Caller, name: str, version: int) -> pb.ExecutionPayload:
    read = partial(payloads.read, pb.ExecutionPayload, execution_stream(name), version)
    return await caller.store.query(read)


def _pinned(pin: pb.RevisionRef, state: State) -> pb.PinnedSkill:
    skill = content_of(find_revision(state, pin.resource, pin.version)).skill
    once = any(main.path == "PLAYBOOK.md" for main in skill.playbook_sources[:1])
    reading.drop_unserved(skill)
    return pb.PinnedSkill(name=name_of(pin.resource), skill=skill, scripts_run_once=once)
