"""Eval results, and running a change's cases again."""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.changes import proposals
from playgate_kernel.domain.changes.failures import live_has_passed
from playgate_kernel.domain.changes.integrity import require_state
from playgate_kernel.domain.changes.progress import base_of, is_pending, progress_of
from playgate_kernel.domain.changes.proposals import (
    begin_evals,
    require_proposer_or_reviewer,
    require_room_for_results,
)
from playgate_kernel.domain.changes.review import approve_if_earned
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import after_run, folds, rule
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.step import (
    Step,
    breach,
    invariant,
    require,
    require_kernel,
    require_same,
)
from playgate_kernel.domain.streams import change_stream


@dataclass(frozen=True)
class RecordEval:
    """The eval worker's command. No RPC takes it, so no caller can submit a result."""

    change_id: str
    eval_run: int
    result: pb.EvalResult


@rule(RecordEval, light=True)
def record_eval(decision: Decision, command: RecordEval) -> None:
    state, stream = decision.state, change_stream(command.change_id)
    if held := state.unfolded(pb.Change, stream):
        spend(5 * len(base_of(held).parts))  # Its event names them all.
    progress = progress_of(state, stream)
    if not (progress and progress.pending_case(command.result.case.digest)):
        return
    if command.eval_run != progress.base.eval_run:
        return
    state.put_unfolded(pb.Change, stream, progress)  # So that its index is built only once.
    result = copy(command.result)
    result.attempt, result.eval_run = progress.base.attempt, progress.base.eval_run
    if result.live_outcome == pb.OUTCOME_FAILED and live_has_passed(state, result.case):
        result.live_outcome = pb.OUTCOME_PASSED
    decision.record(stream, progress.parts, eval_recorded=pb.EvalRecorded(result=result))
    if not is_pending(state.unfolded(pb.Change, stream)):
        approve_if_earned(decision, find_change(state, command.change_id))


@rule(pb.RerunEvalsRequest)
def rerun_evals(decision: Decision, request: pb.RerunEvalsRequest) -> None:
    change = find_change(decision.state, request.change_id)
    require_proposer_or_reviewer(decision, change, "re-run the evals of")
    require_state(change, "evaluated again", pb.CHANGE_STATE_PROPOSED)
    if not change.cases:
        raise PlaygateError(Reason.NO_EVAL_CASES, "The change has no case to run.")
    if change.pending_cases:
        raise PlaygateError(Reason.EVALS_PENDING, "Its evals are still running. Wait for them.")
    require_room_for_results(change)
    decision.record_on(change, evals_restarted=pb.EvalsRestarted())


@folds(pb.Change, "eval_recorded")
def _recorded(change: pb.Change, fact: pb.EvalRecorded, event: pb.Event) -> None:
    change.results.append(fact.result)


@after_run("eval_recorded")
def _no_longer_pending(change: pb.Change, events: list[pb.Event]) -> None:
    answered = {event.eval_recorded.result.case.digest for event in events}
    change.pending_cases[:] = [case for case in change.pending_cases if case not in answered]


@folds(pb.Change, "evals_restarted")
def _restarted(change: pb.Change, fact: pb.EvalsRestarted, event: pb.Event) -> None:
    begin_evals(change, event)


@invariant(1, "evals_restarted")
def rerun_is_allowed(step: Step) -> None:
    proposals.require_proposer_or_reviewer(step, step.change, "re-run the evals of")
    require_state(step.change, "evaluated again", pb.CHANGE_STATE_PROPOSED)
    require(not step.change.pending_cases, "The evals were still running.")


@invariant(1, "eval_recorded")
def result_is_the_kernels(step: Step) -> None:
    require_kernel(step)
    progress, result = progress_of(step.state, step.event.stream), step.fact.result
    if progress is None:
        raise breach("Its change is not open.")
    is_due = progress.pending_case(result.case.digest) == result.case
    require(is_due, "It answers a case that was not pending.")
    require_same("The result", result, progress.base, "attempt", "eval_run")
    outcomes = (pb.OUTCOME_PASSED, pb.OUTCOME_FAILED, pb.OUTCOME_NOT_RUN)
    require(result.outcome in outcomes, "It has no outcome.")


@invariant(1, "eval_recorded")
def only_an_untried_case_is_excused(step: Step) -> None:
    result = step.fact.result
    if result.live_outcome:
        require(
            result.case.untried, "It reports on the live revision for a case that has run before."
        )
    if result.live_outcome == pb.OUTCOME_FAILED:
        require(
            not live_has_passed(step.state, result.case),
            "It blames the live revision for a case that the live revision has passed.",
        )
