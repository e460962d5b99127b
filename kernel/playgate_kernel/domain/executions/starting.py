"""Starting an execution: who may, for which agent, and on which revision."""

from collections.abc import Iterator

from playgate import inputs
from playgate import v1 as pb
from playgate.errors import Problem, bad_field, refuse_any
from playgate.names import fold, name_of
from playgate.quoting import quote
from playgate.routing import on_canary
from playgate.times import when
from playgate_kernel.domain.access import reading, roles
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.access.holding import closure
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.executions.layout import lay_out
from playgate_kernel.domain.executions.steps import payload_digest
from playgate_kernel.domain.lookup import content_of, find_served, require_enabled
from playgate_kernel.domain.quotas import require_room_for_execution
from playgate_kernel.domain.runs import logged, reports
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_same
from playgate_kernel.domain.streams import execution_stream

DEFAULT_TIMEOUT_SECONDS = 24 * 3600


@rule(pb.StartExecutionRequest)
def start(decision: Decision, request: pb.StartExecutionRequest) -> None:
    state, who, name = decision.state, decision.actor, f"skill/{request.skill}"
    require_starter(state, who, name)
    resource = find_served(state, name)
    refuse_any(_start_problems(request))
    require_room_for_execution(state, who.name)
    # Anybody may run a skill, but not anybody's runs may sway a canary or speak for an agent.
    trusted = reports.may_report(who) or roles.owns(state, who, name)
    agent = _agent_named(state, who, request, trusted)

    run = pb.Run(
        id=decision.command.fresh[:32],
        agent=agent,
        task_id=request.task_id,
        skill=name_of(resource.name),
        status=pb.RUN_STATUS_RUNNING,
        timeout_seconds=request.timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
    )
    if trusted:
        run.canary_id, run.canary_percent = resource.canary.change_id, resource.canary_percent
    routed = on_canary(run.canary_id, run.task_id, run.canary_percent)
    revision = resource.canary if routed else resource.live
    given = {each.name: each.text for each in request.payload.inputs}
    inputs.check(content_of(revision).skill.playbook.inputs, given)

    started = lay_out(state, revision)
    started.agent = run.agent
    started.payload_digest = payload_digest(decision, request.payload, "inputs", "persona")
    run.version = revision.version
    run.uses.extend(started.pins[1:])
    if request.payload.persona:
        reading.require_served(state, who, persona := f"persona/{request.payload.persona}")
        voice = find_served(state, persona)
        run.uses.add(resource=voice.name, version=voice.live.version)
    resources = [pin.resource for pin in started.pins]
    decision.record(execution_stream(run.id), resources, execution_started=started)
    logged.report_execution(decision, run, revision)
    decision.receipt.execution_id, decision.receipt.version = run.id, run.version


def _agent_named(
    state: State, who: pb.Principal, request: pb.StartExecutionRequest, trusted: bool
) -> str:
    """The agent that the run is for, as its name is stored, if it is for one."""
    is_agent, skill = roles.is_agent(who), f"skill/{request.skill}"
    agent = request.agent or (who.name if is_agent else "")
    if not agent:
        return ""
    if not trusted or (is_agent and fold(agent) != fold(who.name)):
        raise not_allowed(who, "run for an agent", "that agent; a runtime; an admin; the owner")
    if fold(skill) not in closure(state, [f"agent/{agent}"]):
        raise bad_field("agent", f"{quote(agent)} is not an agent that holds {skill}")
    return name_of(find_served(state, f"agent/{agent}").name)


def require_starter(state: State, who: pb.Principal, skill: str) -> None:
    if not (reports.may_report(who) or roles.is_person(who)):
        raise not_allowed(who, "run a skill", "a person; a runtime; an agent that holds it")
    reading.require_served(state, who, skill)


def _start_problems(request: pb.StartExecutionRequest) -> Iterator[Problem]:
    if len(request.task_id) > reports.MAX_TASK_ID:
        yield Problem("task_id", f"is longer than {reports.MAX_TASK_ID} characters")
    yield from reports.measure_problems("", request, "timeout_seconds")
    if len({each.name for each in request.payload.inputs}) < len(request.payload.inputs):
        yield Problem("payload.inputs", "gives one input twice; keep one")


@folds(pb.Execution, "execution_started")
def _started(execution: pb.Execution, fact: pb.ExecutionStarted, event: pb.Event) -> None:
    execution.id = event.stream.removeprefix("execution/")
    own = fact.pins[0]
    execution.skill, execution.version = name_of(own.resource), own.version
    execution.agent, execution.started_by = fact.agent, event.actor
    execution.pins.extend(fact.pins)
    execution.steps.extend(fact.steps)
    execution.position, execution.state = event.position, pb.EXECUTION_STATE_RUNNING
    execution.start_time.CopyFrom(when(event))


@invariant(1, "execution_started")
def execution_has_its_revisions_gates(step: Step) -> None:
    require(step.event.stream_version == 1, "Its id is taken.")
    pin = step.fact.pins[0]
    require_starter(step.state, step.actor, pin.resource)
    resource = find_served(step.state, pin.resource)
    served = resource.live if pin.version == resource.live.version else resource.canary
    require_enabled(step.state, f"agent/{step.fact.agent}")
    require(served.version, "Its revision was not being served.")
    require_same("The execution", step.fact, lay_out(step.state, served), "pins", "steps")
