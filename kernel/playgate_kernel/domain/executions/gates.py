"""Gates: the questions that an execution puts to people, and who may answer them."""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import name_of
from playgate.quoting import quote
from playgate.times import when
from playgate_kernel.domain.access import roles
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds, rule
from playgate_kernel.domain.executions import steps
from playgate_kernel.domain.executions.steps import close_gate, under_way
from playgate_kernel.domain.lookup import find_execution
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.wellformed import remark_problems

MAX_TOOL_NAME = 256


def _skill_of_gate(state: State, request: pb.AnswerGateRequest) -> list[str]:
    return [f"skill/{execution_of(state, request.gate_id).skill}"]


@rule(pb.OpenGateRequest)
def open_gate(decision: Decision, request: pb.OpenGateRequest) -> None:
    execution, step = steps.next_step(decision, request)
    if request.tool:
        steps.require_past_gate(step)
    elif step.approved or steps.is_past_gate(step):
        raise PlaygateError(
            Reason.WRONG_STATE, f"{quote(step.name)} has no gate to open. Do the step."
        )
    if len(request.tool) > MAX_TOOL_NAME:
        raise bad_field("tool", f"is longer than {MAX_TOOL_NAME} characters")
    if not request.payload.summary.strip():
        raise bad_field("payload.summary", "is required; say what the person is to allow")
    opened = pb.GateOpened(level=pb.GATE_APPROVE if request.tool else step.gate, tool=request.tool)
    opened.payload_digest = steps.payload_digest(decision, request.payload, "summary")
    steps.record_gate(decision, execution, opened)


@rule(pb.AnswerGateRequest, watched=Watched("answer a gate", _skill_of_gate))
def answer_gate(decision: Decision, request: pb.AnswerGateRequest) -> None:
    execution = execution_of(decision.state, request.gate_id)
    gate = execution.gate
    if gate.id != request.gate_id:
        raise _not_open()
    answered = pb.GateAnswered(gate_id=gate.id, answer=request.answer)
    answered.authority = require_answerable(decision.state, decision.actor, gate)
    if request.answer not in (pb.GATE_STATE_APPROVED, pb.GATE_STATE_REFUSED):
        raise bad_field("answer", "is required: approved or refused")
    approved = request.answer == pb.GATE_STATE_APPROVED
    answered.edited = request.payload.HasField("output")
    if answered.edited and not (approved and gate.level == pb.GATE_REVIEW):
        raise bad_field("payload.output", "only the approval of a review can edit an output")
    refuse_any(remark_problems("payload.note", request.payload.note, required=False))
    answered.payload_digest = steps.payload_digest(decision, request.payload, "note", "output")

    execution = steps.record(decision, execution, gate_answered=answered)
    decision.receipt.gate_id = gate.id
    if approved:
        steps.end_if_done(decision, execution)
    else:
        steps.end(decision, execution, pb.ExecutionEnded(state=pb.EXECUTION_STATE_REFUSED))


@dataclass(frozen=True)
class PassGate:
    """Sent just before an executor is told of an approval, so an unsent one survives a crash."""

    execution_id: str
    epoch: int


@rule(PassGate)
def pass_gate(decision: Decision, command: PassGate) -> None:
    execution = find_execution(decision.state, command.execution_id)
    steps.require_epoch(decision.actor, execution, command.epoch)
    if has_unused_approval(execution):
        passed = pb.GatePassed(gate_id=execution.gate.id, epoch=command.epoch)
        steps.record(decision, execution, gate_passed=passed)


def has_unused_approval(execution: pb.Execution) -> bool:
    running = execution.state == pb.EXECUTION_STATE_RUNNING
    return running and execution.steps[execution.done].approved


def execution_of(state: State, gate_id: str) -> pb.Execution:
    try:
        return find_execution(state, gate_id[16:])
    except PlaygateError:
        raise PlaygateError(
            Reason.NOT_FOUND, f"There is no gate {quote(gate_id)}. List the gates for its whole id."
        ) from None


def permission(state: State, who: pb.Principal, gate: pb.GateRecord) -> str:
    """Why somebody may answer a gate, such as "an admin". Empty if they may not."""
    if not roles.is_person(who):
        return ""
    if roles.is_admin(who):
        return roles.ADMIN.name
    if roles.owns(state, who, f"skill/{gate.skill}"):
        return roles.OWNER.name
    started_it = gate.level != pb.GATE_APPROVE and who.name == gate.started_by
    return "the person who started the run" if started_it else ""


def require_answerable(state: State, who: pb.Principal, gate: pb.GateRecord) -> str:
    if not (found := permission(state, who, gate)):
        starter = "" if gate.level == pb.GATE_APPROVE else "; the person who started the run"
        raise not_allowed(who, "answer this gate", f"an admin; the owner of {gate.skill}{starter}")
    if gate.state != pb.GATE_STATE_OPEN:
        raise _not_open()
    return found


def shown_to(state: State, who: pb.Principal, gate: pb.GateRecord) -> pb.GateRecord:
    """The gate, saying whether its reader can answer it, by the very rule that decides."""
    shown = copy(gate)
    try:
        shown.can_answer = bool(require_answerable(state, who, gate))
    except PlaygateError as refusal:
        shown.why_not = refusal.message
    return shown


def awaiting(state: State, who: pb.Principal) -> list[pb.GateRecord]:
    """The gates that somebody can answer now, newest first."""
    latest = (execution.gate for execution in state.own(pb.Execution).values())
    shown = (shown_to(state, who, gate) for gate in latest if gate.state == pb.GATE_STATE_OPEN)
    return sorted((gate for gate in shown if gate.can_answer), key=lambda gate: -gate.position)


def _not_open() -> PlaygateError:
    return PlaygateError(Reason.WRONG_STATE, "The gate is not open. List the gates that are.")


@folds(pb.Execution, "gate_opened")
def _opened(execution: pb.Execution, fact: pb.GateOpened, event: pb.Event) -> None:
    step = execution.steps[execution.done]
    gate = pb.GateRecord(
        id=fact.gate_id,
        execution_id=execution.id,
        skill=step.skill,
        version=next(pin.version for pin in execution.pins if name_of(pin.resource) == step.skill),
        step=step.name,
        level=fact.level,
        tool=fact.tool,
        again=step.interrupted,
        started_by=execution.started_by,
        state=pb.GATE_STATE_OPEN,
        open_time=when(event),
        position=event.position,
        question_event=step.output_event if fact.level == pb.GATE_REVIEW else event.stream_version,
    )
    execution.gate.CopyFrom(gate)
    execution.state = pb.EXECUTION_STATE_WAITING


@folds(pb.Execution, "gate_answered")
def _answered(execution: pb.Execution, fact: pb.GateAnswered, event: pb.Event) -> None:
    gate, step = execution.gate, execution.steps[execution.done]
    close_gate(execution, fact.answer, event)
    gate.answered_by, gate.authority, gate.edited = event.actor, fact.authority, fact.edited
    gate.answer_event = event.stream_version
    if fact.answer != pb.GATE_STATE_APPROVED:
        return
    if gate.level == pb.GATE_REVIEW:
        step.output_event = event.stream_version if fact.edited else step.output_event
        execution.done += 1
    elif gate.tool:
        step.let_through = True
    else:
        step.approved = True


@folds(pb.Execution, "gate_passed")
def _passed(execution: pb.Execution, fact: pb.GatePassed, event: pb.Event) -> None:
    step = execution.steps[execution.done]
    step.approved, step.let_through = False, True


@invariant(1, "gate_opened")
def gate_is_the_steps_own(step: Step) -> None:
    execution, opened = under_way(step), step.fact
    guarded = step_due(step, execution.epoch, execution.done)
    due = pb.GATE_APPROVE if opened.tool else guarded.gate
    require(opened.level == due, "The gate is not of the kind that its step declares.")
    if opened.tool:
        steps.require_past_gate(guarded)
    elif steps.is_past_gate(guarded):
        reviewing = due == pb.GATE_REVIEW and step.follows("step_recorded", step.event.stream)
        require(reviewing, "Its step has no gate to open.")


@invariant(1, "gate_answered")
def gate_is_answered_with_standing(step: Step) -> None:
    gate = under_way(step).gate
    require_answerable(step.state, step.actor, gate)
    require(step.fact.gate_id == gate.id, "It answers a gate other than the open one.")
    answers = (pb.GATE_STATE_APPROVED, pb.GATE_STATE_REFUSED)
    require(step.fact.answer in answers, "The answer is neither an approval nor a refusal.")


@invariant(1, "gate_passed", "step_recorded")
def no_step_passes_a_shut_gate(step: Step) -> None:
    execution = under_way(step)
    if step.happened == "step_recorded":
        steps.require_past_gate(step_due(step, step.fact.epoch, step.fact.step))
    else:
        steps.require_epoch(step.actor, execution, step.fact.epoch)
        require(has_unused_approval(execution), "The gate had no unused approval.")


def step_due(step: Step, epoch: int, index: int) -> pb.ExecutionStep:
    request = pb.RecordStepRequest(execution_id=under_way(step).id, epoch=epoch, step=index)
    return steps.next_step(step, request)[1]
