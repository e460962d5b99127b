"""Trying a skill's or an agent's cases without filing anything."""

import asyncio
from collections.abc import AsyncIterator

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import digest, kind_of
from playgate_kernel.domain.access import authority, reading
from playgate_kernel.domain.changes.drafts import Given, parts_of
from playgate_kernel.domain.changes.proposals import require_grant
from playgate_kernel.domain.changes.trials import trials_of
from playgate_kernel.domain.lookup import content_of, find_live
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.evals.running import Prepared, prepare, run, stored_files
from playgate_kernel.evals.worker import EvalWorker
from playgate_kernel.log.shares import Allowance
from playgate_kernel.services.files import require_uploaded
from playgate_kernel.services.gateway import Caller
from playgate_models.evals.setting import Load

MAX_WAITING_CASES = 4000


class Trials:
    def __init__(self, worker: EvalWorker) -> None:
        self._worker = worker
        self._waiting = Allowance("cases being tried", MAX_WAITING_CASES)

    async def try_evals(
        self, caller: Caller, request: pb.TryEvalsRequest
    ) -> AsyncIterator[pb.TryEvalsResponse]:
        trials = await caller.store.work_out(_trials, caller.identify(), request.draft)
        unstored = {digest(data): data for data in request.files}
        await require_uploaded(caller, request.draft.content, unstored)
        load = stored_files(caller.store, unstored)
        # A module can have more than the limit, and then counts as a whole share.
        share = min(len(trials), MAX_WAITING_CASES // 2)
        self._waiting.take(caller.account, share)
        tasks = [asyncio.create_task(self._run(trial, load)) for trial in trials]
        try:
            for finished in asyncio.as_completed(tasks):
                yield pb.TryEvalsResponse(result=await finished, total=len(trials))
        finally:
            self._waiting.give_back(caller.account, share)
            for task in tasks:
                task.cancel()

    async def _run(self, trial: Prepared, load: Load) -> pb.EvalResult:
        async with self._worker.turns.turn():
            result = await run(self._worker.models, trial, load)
        result.case.CopyFrom(trial.ref)
        return result


def _trials(state: State, who: pb.Principal, draft: pb.Draft) -> list[Prepared]:
    is_agent = kind_of(draft.resource) == "agent"
    kinds = reading.require_browser(who, ["agent" if is_agent else "skill"])
    draft = copy(draft)
    draft.ClearField("base")
    if draft.WhichOneof("edit") is None:
        live = content_of(find_live(state, draft.resource).live)
        edit = pb.Draft(content=live) if is_agent else pb.Draft(playbook=live.skill.playbook)
        draft.MergeFrom(edit)
    require_grant(state, who, draft, "try")
    change = pb.Change(parts=parts_of(state, draft, Given({})))
    authority.require_permission(state, who, change, authority.proposers, "try")
    readable = (t for t in trials_of(state, change.parts) if kind_of(t.ref.resource) in kinds)
    if trials := list(prepare(state, readable, state.rules)):
        return trials
    raise PlaygateError(
        Reason.NO_EVAL_CASES, f"{draft.resource} has no case to run. Add one: playgate evals add"
    )
