"""What members and teams' admins may do, and what the owners of a shared resource may do together.

All of it is worked out from today's catalog and directory, so an approval lapses by itself.
"""

from collections.abc import Iterator
from typing import NamedTuple

from playgate import v1 as pb
from playgate.names import fold, kind_of
from playgate_kernel.domain.access import roles
from playgate_kernel.domain.access.holding import references
from playgate_kernel.domain.access.roles import Claim, Entitlement, owning_teams
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.kinds.table import KINDS, references_of
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.state import State


class ApprovingTeams(NamedTuple):
    """The teams whose admins must all agree to a part. With none, it takes a global admin."""

    teams: frozenset[str] = frozenset()
    joint: bool = False  # Whether each team may approve separately, or one person must for all.


def approving_teams(state: State, part: pb.Part, change: pb.Change) -> ApprovingTeams:
    if not KINDS[kind_of(part.resource)].is_for_teams:
        return ApprovingTeams()
    live = state.resource(part.resource).live
    before, after = content_of(live), content_of(part)
    if part.scope != pb.SCOPE_RETIRE and _needs_global_admin(_agent_in(before), _agent_in(after)):
        return ApprovingTeams()
    present = present_teams(state, part)
    if not present:
        return ApprovingTeams()
    owners = present | named_teams(part)
    # An agent that moves takes all that it holds to its new team.
    kept = live.refers_to if fold(before.agent.team) == fold(after.agent.team) else ()
    gained = _reach(state, after) - {*kept, *_declared_tools(state, before)}
    teams = set(owners)
    for theirs in _owners_reached(state, gained, change):
        if not theirs:
            return ApprovingTeams()
        if not owners <= theirs:  # Otherwise a team would become its owner without consent.
            teams |= theirs
    return ApprovingTeams(frozenset(teams), declares_owners(part) and teams == owners)


def declares_owners(part: pb.Part) -> bool:
    return bool(part.owners or part.former_owners)


def present_teams(state: State, part: pb.Part) -> set[str]:
    """A name that was never used belongs to the teams that its first content names."""
    teams = owning_teams(state, part.resource)
    if teams or state.resource(part.resource).revision_events:
        return teams
    return named_teams(part)


def named_teams(part: pb.Part) -> set[str]:
    content = content_of(part)
    return {*part.owners, fold(content.agent.team or content.knowledge_base.team)} - {""}


def _agent_in(content: pb.Content) -> pb.Agent:
    return content.blueprint.agent if content.HasField("blueprint") else content.agent


def _needs_global_admin(before: pb.Agent, after: pb.Agent) -> bool:
    """No team can own a capability flag or a repository."""
    had, has = (set(agent.graph.code_task.repositories) for agent in (before, after))
    return set(before.capabilities) != set(after.capabilities) or not has <= had


def _reach(state: State, content: pb.Content) -> set[str]:
    return {target for _, target in references_of(content)} | _declared_tools(state, content)


def _declared_tools(state: State, content: pb.Content) -> set[str]:
    """A skill may list any word as a tool. Those that the catalog has are somebody's."""
    names = (f"tool/{fold(tool)}" for tool in content.skill.tools)
    return {name for name in names if state.resource(name).revision_events}


def _owners_reached(state: State, names: set[str], change: pb.Change) -> Iterator[set[str]]:
    """The owning teams of each resource named, and of all that it would lead to."""
    if not names:
        return
    spend(len(change.parts) / 20)
    pending = {fold(part.resource): part for part in change.parts}
    waiting, seen = sorted(names), set()
    while waiting:
        if (name := waiting.pop()) in seen or kind_of(name) in ("team", "provider"):
            continue
        spend(1)
        seen.add(name)
        waiting += references(state.resource(name))
        if part := pending.get(name):
            waiting += [target for _, target in references_of(content_of(part))]
        yield present_teams(state, part) if part else owning_teams(state, name)


def admin_teams(who: pb.Principal) -> set[str]:
    return set(map(fold, who.access.admin_of))


def administers(state: State, who: pb.Principal, name: str) -> bool:
    """Whether only teams of which somebody is an admin own a resource."""
    if not (who.access.admin_of and kind_of(name) in KINDS and KINDS[kind_of(name)].is_for_teams):
        return False
    teams = owning_teams(state, name)
    return bool(teams) and teams <= admin_teams(who)


def by_responder_or_owner(
    state: State, who: pb.Principal, request: pb.ActivateRequest | pb.DisableRequest
) -> bool:
    return roles.by_responder(state, who, request) or administers(state, who, request.resource)


def leads_suffice(state: State, part: pb.Part) -> bool:
    if kind_of(part.resource) != "skill":
        return False
    return part.scope == pb.SCOPE_PLAYBOOK or roles.only_adds_cases(state, part)


def joint_teams(state: State, part: pb.Part, change: pb.Change) -> frozenset[str]:
    """The teams that can approve a part together, if there are several."""
    stake = approving_teams(state, part, change) if declares_owners(part) else ApprovingTeams()
    return stake.teams if stake.joint and len(stake.teams) > 1 else frozenset()


def teams_represented(state: State, who: pb.Principal, part: pb.Part, waiving: bool) -> set[str]:
    by_leads = who.access.leads and not waiving and leads_suffice(state, part)
    return admin_teams(who).union(map(fold, who.access.leads) if by_leads else ())


def _is_member(claim: Claim) -> bool:
    state, access, part = claim.state, claim.who.access, claim.part
    if access.member_of or access.admin_of:
        mine = set(map(fold, (*access.member_of, *access.admin_of)))
        if not mine.isdisjoint(present_teams(state, part)):
            return True
    # A lead counts as a member only of teams that the resource declares as owners.
    return any(roles.leads(claim.who, team) for team in state.resource(part.resource).live.owners)


def _is_teams_admin(claim: Claim) -> bool:
    if not claim.who.access.admin_of:
        return False
    teams = approving_teams(claim.state, claim.part, claim.change).teams
    return bool(teams) and teams <= admin_teams(claim.who)


def _has_a_share(claim: Claim, waiving: bool) -> bool:
    state, who, part, change = claim
    mine = teams_represented(state, who, part, waiving) if declares_owners(part) else set()
    return bool(mine) and not mine.isdisjoint(joint_teams(state, part, change))


MEMBER = Entitlement("a member of a team that owns it", _is_member)
TEAMS_ADMIN = Entitlement("an admin of every team that it affects", _is_teams_admin)
# These two give only a share of an approval. `approvals.awaited_teams` adds the shares up.
CO_OWNER = Entitlement("one of its owners, with the others", lambda c: _has_a_share(c, False))
CO_ADMIN = Entitlement("an owning team's admin, with the others", lambda c: _has_a_share(c, True))
