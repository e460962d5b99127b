"""Who may read what."""

from collections.abc import Iterable

from playgate import v1 as pb
from playgate.checks import lists_check
from playgate.names import base_of, fold, kind_of
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.access.holding import closure, holders, remembered
from playgate_kernel.domain.access.roles import held, is_agent, is_person, is_responder
from playgate_kernel.domain.kinds.table import KINDS
from playgate_kernel.domain.lookup import find_live
from playgate_kernel.domain.state import State

_SERVED = frozenset(name for name, kind in KINDS.items() if kind.is_served)


def browsable_kinds(who: pb.Principal) -> set[str]:
    """The kinds whose changes, history and whole content somebody may read."""
    if is_person(who):
        return set(KINDS)
    kinds = {"skill" if kind == "playbook" else kind for kind in who.access.proposes}
    if who.access.checks:
        kinds |= {"skill", "agent"}
    if {pb.ROLE_AUDITOR, pb.ROLE_RELEASE} & set(who.access.roles):
        kinds = set(KINDS)
    if pb.ROLE_RUNTIME in who.access.roles:
        kinds.discard("knowledge_item")
    # A module's content shows its members, which can be of any kind.
    return kinds if kinds == set(KINDS) else kinds - {"module"}


def can_browse(who: pb.Principal, change: pb.Change) -> bool:
    kinds = {kind_of(part.resource) for part in change.parts}
    return kinds <= browsable_kinds(who) or _is_its_checker(who, change)


def _is_its_checker(who: pb.Principal, change: pb.Change) -> bool:
    """It reads the whole of a module that it must check. A runtime never sees pending knowledge."""
    return pb.ROLE_RUNTIME not in who.access.roles and any(
        lists_check(part, name) for name in who.access.checks for part in change.parts
    )


def require_browser(who: pb.Principal, kinds: Iterable[str] = ()) -> set[str]:
    allowed = browsable_kinds(who)
    if not allowed or not set(kinds) <= allowed:
        raise not_allowed(who, "read this", "a person; a service that may propose this kind")
    return allowed


def require_lister(who: pb.Principal, kinds: Iterable[str] = ()) -> set[str]:
    """The kinds whose resources and revisions somebody may list, which shows no content."""
    if not is_responder(who):
        return require_browser(who, kinds)
    allowed = browsable_kinds(who) | (KINDS.keys() - {"policy"})
    return allowed if set(kinds) <= allowed else require_browser(who, kinds)


def responds_to(who: pb.Principal, change: pb.Change) -> bool:
    """A responder reads, in outline, the changes that are or were on canary."""
    return is_responder(who) and change.canary.percent > 0


def require_reader(who: pb.Principal, change: pb.Change) -> None:
    """A proposer can always follow its own change, if only in outline."""
    if (
        who.name != change.proposer
        and not responds_to(who, change)
        and not _is_its_checker(who, change)
    ):
        require_browser(who, [kind_of(part.resource) for part in change.parts])


def require_person(who: pb.Principal, doing: str) -> None:
    if not is_person(who):
        raise not_allowed(who, doing, "a person")


def served_kinds(who: pb.Principal) -> frozenset[str]:
    """The kinds of which somebody may be served anything that is live or on canary."""
    if is_person(who) or pb.ROLE_RUNTIME in who.access.roles:
        return _SERVED
    return _SERVED & browsable_kinds(who)


def held_by(state: State, who: pb.Principal) -> frozenset[str]:
    """What an agent is served: itself, what it holds, and the personas that it could be given."""
    return _served_to(state, who.name) if is_agent(who) else frozenset()


@remembered
def _served_to(state: State, agent: str) -> frozenset[str]:
    return frozenset(closure(state, [f"agent/{agent}"]) | state.live_names("persona"))


def may_search(who: pb.Principal) -> bool:
    runs_tasks = is_agent(who) or pb.ROLE_RUNTIME in who.access.roles
    return runs_tasks or "knowledge_item" in browsable_kinds(who)


def readable_bases(state: State, who: pb.Principal) -> set[str]:
    """The live knowledge bases whose promoted items somebody may read."""
    live = state.live_names("knowledge_base") - state.disabled()
    if "knowledge_item" in browsable_kinds(who):
        return live
    if pb.ROLE_RUNTIME in who.access.roles:
        return {base for base in live if holders(state, base)}
    return live.intersection(held(state, who))


def require_served(state: State, who: pb.Principal, resource: str) -> None:
    if (kind := kind_of(resource)) == "knowledge_item":
        allowed = fold(base_of(resource)) in readable_bases(state, who)
    else:
        allowed = kind in served_kinds(who) or fold(resource) in held_by(state, who)
    if not allowed:
        raise not_allowed(
            who, f"read {resource[:160]}", "a person; a runtime; an agent that holds it"
        )


def drop_unserved(skill: pb.Skill) -> None:
    """Whoever only runs a skill must not see what its cases expect."""
    del skill.evals[:], skill.playbook_sources[:], skill.case_sources[:]


def drop_cases(agent: pb.Agent) -> None:
    if agent.evals or agent.case_sources:  # Clearing a field would make the content an agent's.
        del agent.evals[:], agent.case_sources[:]


def agent_meant(state: State, who: pb.Principal, name: str) -> pb.Resource:
    """The agent that a caller asks on behalf of, or an empty resource for none."""
    if is_agent(who):
        if name and fold(name) != fold(who.name):
            raise not_allowed(who, "ask on behalf of another agent", "a person; a runtime")
        name = who.name
    if not name:
        return pb.Resource()
    require_served(state, who, f"agent/{name}")
    return find_live(state, f"agent/{name}")
