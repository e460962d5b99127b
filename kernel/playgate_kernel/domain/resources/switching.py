"""Disabling a resource in an incident, and enabling it again."""

from collections.abc import Sequence

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.names import kind_of
from playgate_kernel.domain.access import authority, ownership, reading, roles
from playgate_kernel.domain.changes.release import reject_canary
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds, rule
from playgate_kernel.domain.executions import steps
from playgate_kernel.domain.indexes import resources_used
from playgate_kernel.domain.lookup import find_live, find_resource, resource_problems
from playgate_kernel.domain.resources.acts import act_of
from playgate_kernel.domain.resources.previous import switchable_parts
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_same
from playgate_kernel.domain.streams import resource_stream, run_stream
from playgate_kernel.domain.wellformed import remark_problems

# A resource's name, and the event that it is due.
Switches = list[tuple[str, pb.ResourceSwitched]]


def _named(_: State, request: pb.DisableRequest | pb.EnableRequest) -> list[str]:
    return [request.resource]


@rule(
    pb.DisableRequest, watched=Watched("disable", _named), incident=ownership.by_responder_or_owner
)
def disable(decision: Decision, request: pb.DisableRequest) -> None:
    state = decision.state
    switches = _to_disable(state, decision.actor, request.resource, request.reason)
    running = {each.id: each for name, _ in switches for each in state.executions_using(name)}
    state.require(pb.RunRecord, map(run_stream, running))
    for name, _ in switches:
        reject_canary(decision, state.resource(name), f"{name} was disabled: {request.reason}")
    # Again, as the audit will see it: the end of a canary can change who owns what it called.
    switches = _to_disable(state, decision.actor, request.resource, request.reason)
    _record(decision, "resource_disabled", switches)
    for execution in running.values():
        steps.end(decision, execution, pb.ExecutionEnded(state=pb.EXECUTION_STATE_STOPPED))
    decision.receipt.ClearField("execution_id")


@rule(pb.EnableRequest, watched=Watched("enable", _named), incident=roles.by_operator)
def enable(decision: Decision, request: pb.EnableRequest) -> None:
    switches = _to_enable(decision.state, decision.actor, request.resource, request.reason)
    _record(decision, "resource_enabled", switches)


def _to_disable(state: State, who: pb.Principal, name: str, reason: str) -> Switches:
    refuse_any([*resource_problems("resource", name), *remark_problems("reason", reason)])
    fit = pb.ROLE_OPERATOR, pb.ROLE_RESPONDER
    permission = authority.require_role_or_teams(state, who, "disable", [name], *fit)
    if kind_of(name) == "policy":
        raise PlaygateError(
            Reason.WRONG_STATE, "A policy cannot be disabled. Propose to change or retire it."
        )
    named = find_live(state, name)
    parts = switchable_parts(state, named) if kind_of(name) == "module" else []
    if kind_of(name) == "module" and not parts:
        raise PlaygateError(
            Reason.WRONG_STATE, f"{named.name} has no live part but policies, which stay in force."
        )
    authority.require_role_or_teams(state, who, "disable", [part.name for part in parts], *fit)
    resources = [each for each in (named, *parts) if not each.HasField("disabled")]
    if not resources:
        raise PlaygateError(Reason.NO_CHANGE, f"{named.name} is disabled already.")
    return _switches(named, resources, reason, permission)


def _to_enable(state: State, who: pb.Principal, name: str, reason: str) -> Switches:
    refuse_any([*resource_problems("resource", name), *remark_problems("reason", reason)])
    permission = authority.require_role_or_teams(state, who, "enable", [name], pb.ROLE_OPERATOR)
    reading.require_person(who, "enable")
    named = find_resource(state, name)
    # A part that was disabled for a reason of its own stays so.
    disabled = map(state.resource, sorted(state.disabled()))
    resources = [each for each in disabled if named.name in (each.name, each.disabled.module)]
    if not resources:
        raise PlaygateError(Reason.NO_CHANGE, f"{named.name} is not disabled.")
    names = [each.name for each in resources]
    authority.require_role_or_teams(state, who, "enable", names, pb.ROLE_OPERATOR)
    return _switches(named, resources, reason, permission)


def _switches(
    named: pb.Resource, resources: Sequence[pb.Resource], reason: str, permission: str
) -> Switches:
    module = named.name if kind_of(named.name) == "module" else ""
    return [
        (
            resource.name,
            pb.ResourceSwitched(
                reason=reason,
                authority=permission,
                module=module,
                version=resource.live.version or resource.retired_version,
                change_id=resource.live.change_id,
            ),
        )
        for resource in resources
    ]


def _record(decision: Decision, happened: str, switches: Switches) -> None:
    for name, fact in switches:
        decision.record(resource_stream(name), [name], **{happened: fact})  # type: ignore[arg-type]
        decision.receipt.acts.append(act_of(decision.events[-1][0]))


@folds(pb.Resource, "resource_disabled")
def _disabled(resource: pb.Resource, fact: pb.ResourceSwitched, event: pb.Event) -> None:
    resource.disabled.CopyFrom(act_of(event))
    resource.incident_position = event.position


@folds(pb.Resource, "resource_enabled")
def _enabled(resource: pb.Resource, fact: pb.ResourceSwitched, event: pb.Event) -> None:
    resource.ClearField("disabled")
    resource.incident_position = event.position


@invariant(1, "resource_disabled", "resource_enabled")
def actor_may_disable_or_enable(step: Step) -> None:
    require(step.state.rules >= 2, "Rules 1 had no disabling.")
    name = step.event.resources[0]
    require(
        not step.state.resource(name).HasField("canary"),
        "The resource's canary was not rejected first.",
    )
    if step.owed:
        return
    plan = _to_disable if step.happened == "resource_disabled" else _to_enable
    first, *rest = plan(step.state, step.actor, step.fact.module or name, step.fact.reason)
    due = pb.Event(stream=resource_stream(first[0]), resources=[first[0]])
    getattr(due, step.happened).CopyFrom(first[1])
    require_same("It", step.event, due, "stream", "resources", step.happened)
    for other, fact in rest:
        step.owe(other, **{step.happened: fact})


@invariant(2, "execution_claimed", "gate_opened", "gate_answered", "gate_passed", "step_recorded")
def nothing_disabled_is_executed(step: Step) -> None:
    used = resources_used(steps.under_way(step))
    require(
        step.state.disabled().isdisjoint(used), "The execution went on using a disabled resource."
    )
