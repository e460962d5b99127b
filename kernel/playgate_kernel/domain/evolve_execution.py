"""How an event changes an execution."""

from typing import Any

from playgate import v1 as pb
from playgate.names import name_of


def evolve_execution(execution: pb.Execution, happened: str, fact: Any, event: pb.Event) -> None:
    execution.update_time.CopyFrom(event.time)
    match happened:
        case "execution_started":
            execution.id = event.stream.removeprefix("execution/")
            own = fact.pins[0]
            execution.skill, execution.version = name_of(own.resource), own.version
            execution.agent, execution.started_by = fact.agent, event.actor
            execution.pins.extend(fact.pins)
            execution.steps.extend(fact.steps)
            execution.position, execution.state = event.position, pb.EXECUTION_STATE_RUNNING
            execution.start_time.CopyFrom(event.time)
        case "execution_claimed":
            execution.epoch, execution.holder = fact.epoch, event.actor
            step = execution.steps[execution.done]
            step.interrupted = step.interrupted or step.let_through
            step.let_through = False
            if execution.gate.tool:  # The conversation that wanted the tool is gone.
                _close_gate(execution, pb.GATE_STATE_WITHDRAWN, event)
        case "gate_opened":
            _open_gate(execution, fact, event)
        case "gate_answered":
            _answer_gate(execution, fact, event)
        case "gate_passed":
            step = execution.steps[execution.done]
            step.approved, step.let_through = False, True
        case "step_recorded":
            step = execution.steps[fact.step]
            step.report.CopyFrom(fact.report)
            step.output_event = event.stream_version
            if step.gate != pb.GATE_REVIEW:  # That step is done once its review is approved.
                execution.done += 1
        case "execution_ended":
            _close_gate(execution, pb.GATE_STATE_WITHDRAWN, event)
            execution.state = fact.state
            if fact.HasField("report"):
                execution.steps[execution.done].report.CopyFrom(fact.report)
        case "execution_erased":
            execution.erased = True


def _open_gate(execution: pb.Execution, fact: pb.GateOpened, event: pb.Event) -> None:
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
        open_time=event.time,
        position=event.position,
        question_event=step.output_event if fact.level == pb.GATE_REVIEW else event.stream_version,
    )
    execution.gate.CopyFrom(gate)
    execution.state = pb.EXECUTION_STATE_WAITING


def _answer_gate(execution: pb.Execution, fact: pb.GateAnswered, event: pb.Event) -> None:
    gate, step = execution.gate, execution.steps[execution.done]
    _close_gate(execution, fact.answer, event)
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


def _close_gate(execution: pb.Execution, state: pb.GateState.ValueType, event: pb.Event) -> None:
    if execution.gate.state == pb.GATE_STATE_OPEN:
        execution.gate.state, execution.state = state, pb.EXECUTION_STATE_RUNNING
        execution.gate.close_time.CopyFrom(event.time)
