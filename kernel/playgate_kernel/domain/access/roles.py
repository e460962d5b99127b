"""The ways to have permission over a change. `KINDS` says which of them may do what."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from playgate import v1 as pb
from playgate.names import base_of, fold, kind_of, name_of
from playgate_kernel.domain.access.holding import closure, holders, references, remembered
from playgate_kernel.domain.kinds.agents import reach
from playgate_kernel.domain.kinds.outside_checks import lacking
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.messages import DAY, nanoseconds
from playgate_kernel.domain.state import State

SOLE_ADMIN_DAYS = 7


class Claim(NamedTuple):
    """Somebody, and the part of a change that they would act on."""

    state: State
    who: pb.Principal
    part: pb.Part
    change: pb.Change


class Entitlement(NamedTuple):
    """One way to have permission. Events record its name."""

    name: str
    holds: Callable[[Claim], bool]


def is_person(who: pb.Principal) -> bool:
    return who.kind == pb.PRINCIPAL_KIND_PERSON


def is_agent(who: pb.Principal) -> bool:
    return who.kind == pb.PRINCIPAL_KIND_AGENT


def is_admin(who: pb.Principal) -> bool:
    return pb.ROLE_ADMIN in who.access.roles


def is_responder(who: pb.Principal) -> bool:
    return pb.ROLE_RESPONDER in who.access.roles


def by_admin(state: State, who: pb.Principal, request: object) -> bool:
    return is_admin(who)


def by_operator(state: State, who: pb.Principal, request: object) -> bool:
    """By an operator or an admin."""
    return is_person(who) and (is_admin(who) or pb.ROLE_OPERATOR in who.access.roles)


def by_responder(state: State, who: pb.Principal, request: object) -> bool:
    """By a responder, an operator or an admin."""
    return is_responder(who) or is_admin(who) or pb.ROLE_OPERATOR in who.access.roles


def is_granted_check(who: pb.Principal | None, name: str) -> bool:
    return who is not None and fold(name) in map(fold, who.access.checks)


def leads(who: pb.Principal, team: str) -> bool:
    return fold(team) in map(fold, led_teams(who))


def led_teams(who: pb.Principal) -> list[str]:
    """A team's admin may do all that its lead may."""
    return [*who.access.leads, *who.access.admin_of]


def team_of(resource: pb.Resource) -> str:
    # They are sorted, so an agent's team comes after all of its skills.
    last_first = reversed(resource.live.refers_to)
    return next((name_of(name) for name in last_first if kind_of(name) == "team"), "")


@remembered
def _holding_teams(state: State, name: str) -> frozenset[str]:
    return frozenset(map(team_of, holders(state, name)))


def owning_teams(state: State, name: str) -> set[str]:
    """Those that it declares, and those whose agents are served it, in folded case.

    An agent and a knowledge base are also their own team's, and an item is also its base's owners'.
    """
    resource, kind = state.resource(name), kind_of(name)
    if kind == "knowledge_item":
        return {*resource.live.owners, *owning_teams(state, base_of(name))}
    teams = {*resource.live.owners, *_holding_teams(state, name)}
    if kind in ("agent", "knowledge_base"):
        teams.add(team_of(resource))
    return teams - {""}


@remembered
def owned_by(state: State, team: str) -> frozenset[str]:
    """`owning_teams` the other way round, in folded case. It leaves out a base's items."""
    referrers = (resource.name for resource in state.referrers(f"team/{team}"))
    served = closure(state, (name for name in referrers if kind_of(name) != "blueprint"))
    owned = (name for name in served if kind_of(name) != "team")
    return frozenset((*state.declaring(team), *owned))


def owns(state: State, who: pb.Principal, skill: str) -> bool:
    led = set(map(fold, led_teams(who)))
    teams = owning_teams(state, skill) if led else set()
    return bool(teams) and teams <= led


def held(state: State, who: pb.Principal) -> set[str]:
    """What an agent itself refers to, in either arm of a canary. Anybody else holds nothing."""
    return references(state.resource(f"agent/{who.name}")) if is_agent(who) else set()


def grant_name(part: pb.Part) -> str:
    """What a service must be granted in order to propose this part."""
    return "playbook" if part.scope == pb.SCOPE_PLAYBOOK else kind_of(part.resource)


def _is_owner(claim: Claim) -> bool:
    return owns(claim.state, claim.who, claim.part.resource)


def _is_owner_adding_cases(claim: Claim) -> bool:
    return only_adds_cases(claim.state, claim.part) and _is_owner(claim)


def only_adds_cases(state: State, part: pb.Part) -> bool:
    return (
        part.scope == pb.SCOPE_CASES
        and not part.findings
        and not _lists_first_evidence(state, part)
    )


def _lists_first_evidence(state: State, part: pb.Part) -> bool:
    """Whether it gives a skill with no case its first outside check, which stands in for one."""
    if part.checks or not part.new_checks:
        return False
    return not content_of(state.resource(part.resource).live).skill.evals


def _keeps_and_leads_its_owners(claim: Claim) -> bool:
    owners = claim.part.former_owners
    same = claim.part.scope == pb.SCOPE_RETIRE or claim.part.owners == owners
    return same and all(leads(claim.who, team) for team in owners)


def _leads_a_holder(claim: Claim) -> bool:
    return any(leads(claim.who, team) for team in _holding_teams(claim.state, claim.part.resource))


def _is_holder(claim: Claim) -> bool:
    own = held(claim.state, claim.who)
    return fold(claim.part.resource) in _and_what_they_reach(claim.state, own)


def _and_what_they_reach(state: State, names: Collection[str]) -> Collection[str]:
    return closure(state, names) if state.rules >= 2 else names


@remembered
def _owners_of_its_skills(state: State, agent: str) -> frozenset[str]:
    served = _and_what_they_reach(state, state.resource(agent).live.refers_to)
    skills = (name for name in served if kind_of(name) == "skill")
    return frozenset(team for skill in skills for team in owning_teams(state, skill))


def _leads_the_agent(claim: Claim) -> bool:
    agent = claim.state.resource(claim.part.resource)
    return leads(claim.who, team_of(agent) or content_of(claim.part).agent.team)


def _leads_the_agent_within_its_reach(claim: Claim) -> bool:
    state, who, agent = claim.state, claim.who, claim.state.resource(claim.part.resource)
    return (
        leads(who, team_of(agent))
        and _keeps_and_leads_its_owners(claim)
        and (state.rules < 2 or all(leads(who, team) for team in _holding_teams(state, agent.name)))
        and reach(content_of(agent.live).agent) == reach(content_of(claim.part).agent)
        and not lacking(claim.part.checks, content_of(claim.part).agent.checks)
        and all(finding.field != "evals" for finding in claim.part.findings)
        and all(leads(who, team) for team in _owners_of_its_skills(state, agent.name))
    )


def _is_granted_the_base(claim: Claim) -> bool:
    return fold(base_of(claim.part.resource)) in held(claim.state, claim.who)


def _leads_the_base(claim: Claim) -> bool:
    base = claim.state.resource(base_of(claim.part.resource))
    return leads(claim.who, team_of(base)) and _keeps_and_leads_its_owners(claim)


def _is_independent_admin(claim: Claim) -> bool:
    return is_admin(claim.who) and claim.who.name not in claim.change.authors


def _is_sole_admin(claim: Claim) -> bool:
    """Looks back, or an admin could demote the others, approve alone, and restore them."""
    state = claim.state
    since = state.in_the_past(nanoseconds(claim.change.propose_time)) - SOLE_ADMIN_DAYS * DAY
    return (
        is_admin(claim.who)
        and len(state.admins()) == 1
        and all(
            state.in_the_past(nanoseconds(other.admin_until)) < since
            for other in state.former_admins()
        )
    )


ADMIN = Entitlement("an admin", lambda claim: is_admin(claim.who))
ANY_LEAD = Entitlement("a team's lead", lambda claim: bool(led_teams(claim.who)))
GRANTED_SERVICE = Entitlement(
    "a service granted this kind", lambda claim: grant_name(claim.part) in claim.who.access.proposes
)
OWNER = Entitlement("the skill's owner", _is_owner)
OWNER_ADDING_CASES = Entitlement("the skill's owner, if it only adds cases", _is_owner_adding_cases)
HOLDERS_LEAD = Entitlement("the lead of a team whose agent holds the skill", _leads_a_holder)
HOLDER = Entitlement("the agent that holds the skill", _is_holder)
AGENTS_LEAD = Entitlement("the lead of the agent's team", _leads_the_agent)
AGENTS_LEAD_WITHIN_REACH = Entitlement(
    "the lead of the agent's team, if they own all its skills and its reach stays the same",
    _leads_the_agent_within_its_reach,
)
ANY_PERSON = Entitlement("any person", lambda claim: is_person(claim.who))
GRANTED_AGENT = Entitlement("an agent granted the item's base", _is_granted_the_base)
BASES_LEAD = Entitlement("the lead of the base's team", _leads_the_base)
INDEPENDENT_ADMIN = Entitlement("an admin who is not among its authors", _is_independent_admin)
SOLE_ADMIN = Entitlement(
    f"the only admin since {SOLE_ADMIN_DAYS} days before it was proposed", _is_sole_admin
)
