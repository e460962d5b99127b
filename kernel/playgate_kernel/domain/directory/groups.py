"""What the identity provider's groups give, which admins decide."""

from collections.abc import Iterator, Mapping

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import KERNEL
from playgate.quoting import quote
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.access.roles import by_admin
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory.identities import from_groups, mappings, refresh_access
from playgate_kernel.domain.directory.principals import access_problems
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.streams import SIGN_ON_STREAM, principal_stream

MAX_GROUPS = 1000
MAX_GROUP_NAME = 256


@rule(pb.MapGroupRequest)
def map_group(decision: Decision, request: pb.MapGroupRequest) -> None:
    mapped = _after_mapping(decision.state, decision.actor, request.mapping)
    decision.record(SIGN_ON_STREAM, group_mapped=request.mapping)
    _reapply(decision, mapped, request.mapping.group)


@rule(pb.UnmapGroupRequest, incident=by_admin)
def unmap_group(decision: Decision, request: pb.UnmapGroupRequest) -> None:
    mapped = _after_unmapping(decision.state, decision.actor, request.group)
    decision.record(SIGN_ON_STREAM, group_unmapped=pb.GroupUnmapped(group=request.group))
    _reapply(decision, mapped, request.group)


def _after_mapping(
    state: State, who: pb.Principal, mapping: pb.GroupMapping
) -> dict[str, pb.Access]:
    require_role(who, "map groups")
    group, mapped = mapping.group, mappings(state)
    if not (0 < len(group) <= MAX_GROUP_NAME and group.isprintable()):
        raise bad_field("group", f"must be 1 to {MAX_GROUP_NAME} printable characters")
    refuse_any(access_problems(state, pb.PRINCIPAL_KIND_PERSON, mapping.access))
    if mapped.get(group) == mapping.access:
        raise PlaygateError(Reason.NO_CHANGE, "The group is already mapped to that access.")
    if group not in mapped and len(mapped) >= MAX_GROUPS:
        raise PlaygateError(Reason.LIMIT_REACHED, f"{MAX_GROUPS:,} groups are mapped. Unmap one.")
    return mapped | {group: mapping.access}


def _after_unmapping(state: State, who: pb.Principal, group: str) -> dict[str, pb.Access]:
    require_role(who, "map groups")
    mapped = mappings(state)
    if mapped.pop(group, None) is None:
        raise PlaygateError(Reason.NOT_FOUND, f"The group {quote(group)} is not mapped.")
    return mapped


def _new_access(
    state: State, mapped: Mapping[str, pb.Access], group: str
) -> Iterator[tuple[str, pb.GroupsReapplied]]:
    for person in state.people_in_groups():
        if group in person.identity.groups:
            yield principal_stream(person.name), from_groups(mapped, person.identity.groups)


def _reapply(decision: Decision, mapped: Mapping[str, pb.Access], group: str) -> None:
    for stream, reapplied in _new_access(decision.state, mapped, group):
        decision.record(stream, actor=KERNEL, groups_reapplied=reapplied)


@folds(pb.SignOnSettings, "group_mapped", "group_unmapped")
def _mapped(
    settings: pb.SignOnSettings, fact: pb.GroupMapping | pb.GroupUnmapped, event: pb.Event
) -> None:
    if fact.group in (names := [each.group for each in settings.groups]):
        del settings.groups[names.index(fact.group)]
    if isinstance(fact, pb.GroupMapping):
        settings.groups.append(fact)


@folds(pb.Principal, "groups_reapplied")
def _reapplied(person: pb.Principal, fact: pb.GroupsReapplied, event: pb.Event) -> None:
    person.identity.groups[:] = fact.groups
    person.identity.from_groups.CopyFrom(fact.from_groups)
    refresh_access(person, event)


@invariant(1, "group_mapped", "group_unmapped", "groups_reapplied")
def groups_are_mapped_by_admins(step: Step) -> None:
    if step.happened == "groups_reapplied":
        require(step.owed, "No change of a group's mapping comes just before it.")
        return
    require(step.state.rules >= 2, "Rules 1 had no groups.")
    require(step.event.stream == SIGN_ON_STREAM, "It is not in the sign-on settings' stream.")
    if step.happened == "group_mapped":
        mapped = _after_mapping(step.state, step.actor, step.fact)
    else:
        mapped = _after_unmapping(step.state, step.actor, step.fact.group)
    for stream, reapplied in _new_access(step.state, mapped, step.fact.group):
        step.memory.owed.append(pb.Event(stream=stream, actor=KERNEL, groups_reapplied=reapplied))
