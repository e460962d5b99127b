"""The invariants of executions: no step is recorded past a gate that a person did not open."""

from playgate import v1 as pb
from playgate_kernel.audit.step import Step, breach, invariant, require, require_same
from playgate_kernel.domain.lookup import find_live
from playgate_kernel.domain.running import executions, gates, starting
from playgate_kernel.domain.running.layout import lay_out


@invariant(1, "execution_started")
def execution_has_its_revisions_gates(step: Step) -> None:
    require(step.event.stream_version == 1, "Its id is taken.")
    pin = step.fact.pins[0]
    starting.require_starter(step.state, step.actor, pin.resource)
    resource = find_live(step.state, pin.resource)
    served = resource.live if pin.version == resource.live.version else resource.canary
    require(served.version, "Its revision was not being served.")
    require_same("The execution", step.fact, lay_out(step.state, served), "pins", "steps")


@invariant(1, "execution_claimed")
def executor_may_hold(step: Step) -> None:
    execution = _execution(step)
    executions.require_may_hold(step.state, step.actor, execution)
    require(step.fact.epoch == execution.epoch + 1, "Its epoch is not the next.")


@invariant(1, "gate_opened")
def gate_is_the_steps_own(step: Step) -> None:
    execution, opened = _execution(step), step.fact
    guarded = _next_step(step, execution.epoch, execution.done)
    due = pb.GATE_APPROVE if opened.tool else guarded.gate
    require(opened.level == due, "It is not of the level that its step calls for.")
    if opened.tool:
        executions.require_through(guarded)
    elif executions.is_through(guarded):
        reviewing = due == pb.GATE_REVIEW and step.follows("step_recorded", step.event.stream)
        require(reviewing, "Its step has no gate to open.")


@invariant(1, "gate_answered")
def gate_is_answered_with_standing(step: Step) -> None:
    gate = _execution(step).gate
    gates.require_answerable(step.state, step.actor, gate)
    require(step.fact.gate_id == gate.id, "It answers another gate than the open one.")
    answers = (pb.GATE_STATE_APPROVED, pb.GATE_STATE_REFUSED)
    require(step.fact.answer in answers, "It is neither a yes nor a no.")


@invariant(1, "gate_passed", "step_recorded")
def no_step_passes_a_shut_gate(step: Step) -> None:
    execution = _execution(step)
    if step.happened == "step_recorded":
        executions.require_through(_next_step(step, step.fact.epoch, step.fact.step))
    else:
        executions.require_epoch(step.actor, execution, step.fact.epoch)
        require(gates.has_unused_yes(execution), "No person's yes was waiting.")


@invariant(1, "execution_ended")
def execution_ends_as_it_stands(step: Step) -> None:
    execution = _execution(step)
    has_cause = {
        pb.EXECUTION_STATE_COMPLETED: execution.done == len(execution.steps),
        pb.EXECUTION_STATE_REFUSED: execution.gate.state == pb.GATE_STATE_REFUSED,
        pb.EXECUTION_STATE_FAILED: step.actor.name == execution.holder,
        pb.EXECUTION_STATE_STOPPED: executions.may_stop(step.state, step.actor, execution),
    }
    require(has_cause.get(step.fact.state), "Nothing had happened to end it that way.")


def _execution(step: Step) -> pb.Execution:
    execution = step.state.get(pb.Execution, step.event.stream)
    if execution is None:
        raise breach("Its execution is not under way.")
    refused = execution.gate.state == pb.GATE_STATE_REFUSED
    require(not refused or step.happened == "execution_ended", "It goes on past a refused gate.")
    return execution


def _next_step(step: Step, epoch: int, index: int) -> pb.ExecutionStep:
    request = pb.RecordStepRequest(execution_id=_execution(step).id, epoch=epoch, step=index)
    return executions.next_step(step, request)[1]
