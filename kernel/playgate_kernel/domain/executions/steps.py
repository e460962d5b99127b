"""Executions: runs whose steps the kernel records one by one, in order, and never past a gate."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import word_for
from playgate.quoting import quote
from playgate.states import UNFINISHED
from playgate.steps import GATES_BEFORE, label
from playgate.times import when
from playgate_kernel.domain.access import reading, roles
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import after_each, folds, rule
from playgate_kernel.domain.indexes import resources_used
from playgate_kernel.domain.lookup import find_execution, find_revision, find_run
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.runs import logged, reports
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, breach, invariant, require
from playgate_kernel.domain.streams import execution_stream

MAX_REPORT_BYTES = 16 * 2**10
StepRequest = pb.OpenGateRequest | pb.RecordStepRequest | pb.FailStepRequest


@dataclass(frozen=True)
class Claim:
    """Sent by the service that has made sure that no other executor is connected."""

    execution_id: str
    epoch: int


@rule(Claim)
def claim(decision: Decision, command: Claim) -> None:
    execution = find_execution(decision.state, command.execution_id)
    require_may_hold(decision.state, decision.actor, execution)
    require_unfinished(execution)
    if command.epoch != execution.epoch + 1:
        raise not_the_holder()
    record(decision, execution, execution_claimed=pb.ExecutionClaimed(epoch=command.epoch))


@rule(pb.RecordStepRequest)
def record_step(decision: Decision, request: pb.RecordStepRequest) -> None:
    execution, step = next_step(decision, request)
    require_past_gate(step)
    refuse_any(_report_problems(request.report))
    recorded = pb.StepRecorded(step=request.step, epoch=request.epoch, report=request.report)
    recorded.payload_digest = payload_digest(
        decision, request.payload, "output", "summary", "timeline", "errors"
    )
    execution = record(decision, execution, step_recorded=recorded)
    if step.gate == pb.GATE_REVIEW:
        record_gate(decision, execution, pb.GateOpened(level=pb.GATE_REVIEW))
    else:
        end_if_done(decision, execution)


@rule(pb.FailStepRequest)
def fail_step(decision: Decision, request: pb.FailStepRequest) -> None:
    execution, _ = next_step(decision, request)
    refuse_any(_report_problems(request.report))
    ended = pb.ExecutionEnded(state=pb.EXECUTION_STATE_FAILED, report=request.report)
    ended.payload_digest = payload_digest(decision, request.payload, "timeline", "errors")
    end(decision, execution, ended)


@rule(pb.StopExecutionRequest)
def stop(decision: Decision, request: pb.StopExecutionRequest) -> None:
    execution, who = find_execution(decision.state, request.execution_id), decision.actor
    if not may_stop(decision.state, who, execution):
        raise not_allowed(who, "stop this run", "whoever started it; an admin; the skill's owner")
    require_unfinished(execution)
    ended = pb.ExecutionEnded(state=pb.EXECUTION_STATE_STOPPED)
    ended.payload_digest = payload_digest(decision, request.payload, "note")
    end(decision, execution, ended)


def may_stop(state: State, who: pb.Principal, execution: pb.Execution) -> bool:
    return may_hold(who, execution) or roles.owns(state, who, f"skill/{execution.skill}")


def may_hold(who: pb.Principal, execution: pb.Execution) -> bool:
    """Not just any runtime, since holding an execution is reading its text."""
    return who.name == execution.started_by or roles.is_admin(who)


def require_may_hold(state: State, who: pb.Principal, execution: pb.Execution) -> None:
    if not may_hold(who, execution):
        raise not_allowed(who, "execute this run", "whoever started it; an admin")
    reading.require_served(state, who, f"skill/{execution.skill}")


def require_epoch(who: pb.Principal, execution: pb.Execution, epoch: int) -> None:
    if (who.name, epoch) != (execution.holder, execution.epoch):
        raise not_the_holder()


def not_the_holder() -> PlaygateError:
    return PlaygateError(
        Reason.HELD_ELSEWHERE, "This executor does not hold the run. Leave it to the one that does."
    )


def require_unfinished(execution: pb.Execution) -> None:
    if execution.state not in UNFINISHED:
        how = word_for(pb.ExecutionState, execution.state)
        raise PlaygateError(Reason.WRONG_STATE, f"The run has ended ({how}). Start another.")


def next_step(decision: Decision, request: StepRequest) -> tuple[pb.Execution, pb.ExecutionStep]:
    """The step that the request names, if it is the next and the caller holds the execution."""
    execution = find_execution(decision.state, request.execution_id)
    require_may_hold(decision.state, decision.actor, execution)
    require_epoch(decision.actor, execution, request.epoch)
    require_unfinished(execution)
    step = execution.steps[execution.done]
    if execution.state == pb.EXECUTION_STATE_WAITING:
        raise PlaygateError(
            Reason.GATE_SHUT, f"A person has yet to answer the gate of {quote(step.name)}. Wait."
        )
    if request.step != execution.done:
        raise PlaygateError(
            Reason.WRONG_STATE, f"The next step is {execution.done}, {quote(step.name)}. Do that."
        )
    return execution, step


def is_past_gate(step: pb.ExecutionStep) -> bool:
    return step.let_through or step.gate not in GATES_BEFORE


def require_past_gate(step: pb.ExecutionStep) -> None:
    if not is_past_gate(step):
        raise PlaygateError(
            Reason.GATE_SHUT,
            f"{quote(step.name)} needs a person's approval first. Open its gate.",
        )


def _report_problems(report: pb.StepReport) -> Iterator[Problem]:
    yield from reports.measure_problems("report.", report, "duration_seconds", "cost_usd")
    if report.ByteSize() > MAX_REPORT_BYTES:
        yield Problem("report.outputs", "is over 16 KiB; give the outputs' names only")


def payload_digest(decision: Decision, payload: pb.ExecutionPayload, *fields: str) -> str:
    """Of the command's payload, which may have these fields only."""
    given = [field.name for field, _ in payload.ListFields()]
    problems = [
        Problem(f"payload.{name}", "has no use here") for name in given if name not in fields
    ]
    if payload.ByteSize() > reports.MAX_PAYLOAD_BYTES:
        problems.append(Problem("payload", "is over 2 MiB; shorten it"))
    refuse_any(problems)
    return decision.command.payload_digest if given else ""


def record(decision: Decision, execution: pb.Execution, **payload: Any) -> pb.Execution:
    """Records an event of an execution, and gives the execution as it then is."""
    decision.record(execution_stream(execution.id), [f"skill/{execution.skill}"], **payload)
    decision.receipt.execution_id = execution.id
    return find_execution(decision.state, execution.id)


def record_gate(decision: Decision, execution: pb.Execution, opened: pb.GateOpened) -> None:
    # A random prefix makes the id unique, and the rest of it identifies the execution.
    opened.gate_id = decision.receipt.gate_id = decision.command.fresh[:16] + execution.id
    record(decision, execution, gate_opened=opened)


def end_if_done(decision: Decision, execution: pb.Execution) -> None:
    if execution.done == len(execution.steps):
        end(decision, execution, pb.ExecutionEnded(state=pb.EXECUTION_STATE_COMPLETED))


def end(decision: Decision, execution: pb.Execution, ended: pb.ExecutionEnded) -> None:
    run = copy(find_run(decision.state, execution.id).run)
    revision = find_revision(decision.state, f"skill/{run.skill}", run.version)
    execution = record(decision, execution, execution_ended=ended)
    completed = ended.state == pb.EXECUTION_STATE_COMPLETED
    run.status = pb.RUN_STATUS_COMPLETED if completed else pb.RUN_STATUS_FAILED
    run.verdict = pb.VERDICT_PASS if completed else pb.VERDICT_FAIL
    _add_up(execution, run)
    logged.report_execution(decision, run, revision)


def _add_up(execution: pb.Execution, run: pb.Run) -> None:
    reported = [step for step in execution.steps if step.HasField("report")]
    run.duration_seconds = sum(step.report.duration_seconds for step in reported)
    run.cost_usd = sum(step.report.cost_usd for step in reported)
    run.outputs.extend(dict.fromkeys(name for s in reported for name in s.report.outputs))
    for step in reported:
        if step.kind != pb.STEP_KIND_CALL or step.report.errors:
            run.steps.add(
                name=label(step),
                retries=step.report.retries,
                errors=step.report.errors,
                duration_seconds=step.report.duration_seconds,
            )


@folds(pb.Execution, "execution_claimed")
def _claimed(execution: pb.Execution, fact: pb.ExecutionClaimed, event: pb.Event) -> None:
    execution.epoch, execution.holder = fact.epoch, event.actor
    step = execution.steps[execution.done]
    step.interrupted = step.interrupted or step.let_through
    step.let_through = False
    if execution.gate.tool:  # The conversation that wanted the tool is gone.
        close_gate(execution, pb.GATE_STATE_WITHDRAWN, event)


@folds(pb.Execution, "step_recorded")
def _step_recorded(execution: pb.Execution, fact: pb.StepRecorded, event: pb.Event) -> None:
    step = execution.steps[fact.step]
    step.report.CopyFrom(fact.report)
    step.output_event = event.stream_version
    if step.gate != pb.GATE_REVIEW:  # That step is done once its review is approved.
        execution.done += 1


@folds(pb.Execution, "execution_ended")
def _ended(execution: pb.Execution, fact: pb.ExecutionEnded, event: pb.Event) -> None:
    close_gate(execution, pb.GATE_STATE_WITHDRAWN, event)
    execution.state = fact.state
    if fact.HasField("report"):
        execution.steps[execution.done].report.CopyFrom(fact.report)


def close_gate(execution: pb.Execution, state: pb.GateState.ValueType, event: pb.Event) -> None:
    if execution.gate.state == pb.GATE_STATE_OPEN:
        execution.gate.state, execution.state = state, pb.EXECUTION_STATE_RUNNING
        execution.gate.close_time.CopyFrom(when(event))


@after_each(pb.Execution)
def _touch_execution(execution: pb.Execution, event: pb.Event) -> None:
    execution.update_time.CopyFrom(when(event))


@invariant(1, "execution_claimed")
def executor_may_hold(step: Step) -> None:
    execution = under_way(step)
    require_may_hold(step.state, step.actor, execution)
    require(
        step.fact.epoch == execution.epoch + 1,
        "Its epoch is not one more than the previous executor's.",
    )


@invariant(1, "execution_ended")
def execution_ends_as_it_stands(step: Step) -> None:
    execution = under_way(step)
    has_cause = {
        pb.EXECUTION_STATE_COMPLETED: execution.done == len(execution.steps),
        pb.EXECUTION_STATE_REFUSED: execution.gate.state == pb.GATE_STATE_REFUSED,
        pb.EXECUTION_STATE_FAILED: step.actor.name == execution.holder,
        pb.EXECUTION_STATE_STOPPED: (
            may_stop(step.state, step.actor, execution)
            or step.state.disabled() & resources_used(execution)
        ),
    }
    require(
        has_cause.get(step.fact.state),
        "Nothing had happened that could end the execution in that state.",
    )


def under_way(step: Step) -> pb.Execution:
    execution = step.state.get(pb.Execution, step.event.stream)
    if execution is None:
        raise breach("Its execution is not under way.")
    refused = execution.gate.state == pb.GATE_STATE_REFUSED
    require(not refused or step.happened == "execution_ended", "It goes on past a refused gate.")
    return execution
