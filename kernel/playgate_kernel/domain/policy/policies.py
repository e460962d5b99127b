"""Puts a step of the pipeline, or a tool call, to the live policies."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from playgate import v1 as pb
from playgate.errors import Problem, refuse_any
from playgate.names import base_of, fold, kind_of, name_of
from playgate_kernel.domain.access import reading, roles
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.lookup import content_of, find_live
from playgate_kernel.domain.messages import SECOND, nanoseconds, timestamp
from playgate_kernel.domain.pipeline.verdict import judge
from playgate_kernel.domain.policy.arguments import as_number, flatten
from playgate_kernel.domain.policy.cedar import Objections, Rulebook, rulebook
from playgate_kernel.domain.state import State

_ANY_NUMBER_OF_APPROVERS = 1_000
_MAX_TOOL_NAME = 1_000
_NONE = Objections()
_APPROVING = {
    pb.APPROVAL_KIND_GIVEN: ("approve",),
    pb.APPROVAL_KIND_AUTOMATIC: ("approve", "auto_approve"),
    pb.APPROVAL_KIND_WAIVER: ("approve", "waive"),
}
_RISKS = ("unrated", "low", "medium", "high")


class _Entity(NamedTuple):
    type: str
    id: str
    parents: tuple[tuple[str, str], ...] = ()
    risk: str = ""


def require_proposable(state: State, who: pb.Principal, now: int, change: pb.Change) -> None:
    """Approvers come later, so a rule that only wants those lets a proposal in."""
    on_change(state, who, now, change, "propose", 0).refuse_if_firm()


def on_approval(
    state: State, change: pb.Change, approval: pb.Approval, approvers: int
) -> Objections:
    """Today's rules, but as of when it was given: a freeze on approving undoes no approval."""
    giver = state.principal(approval.by) if state.policies else None
    if giver is None:
        return _NONE
    return Objections.of(
        on_change(state, giver, nanoseconds(approval.time), change, action, approvers)
        for action in _APPROVING[approval.kind]
    )


def on_automatic_approval(state: State, change: pb.Change) -> Objections:
    kind, time = pb.APPROVAL_KIND_AUTOMATIC, timestamp(state.time)
    return on_approval(state, change, pb.Approval(by=change.proposer, kind=kind, time=time), 1)


def on_change(
    state: State, who: pb.Principal, now: int, change: pb.Change, action: str, approvers: int
) -> Objections:
    """Each part is asked about alone. A policy's part is exempt, and exempts no other."""
    parts = [p for p in change.parts if kind_of(p.resource) != "policy"] if state.policies else []
    if not (parts and (book := rulebook(state.policies, action))):
        return _NONE
    tally = state.get(pb.Tally, change.id) if action in ("canary", "promote") else None
    verdict = judge(tally).verdict if tally and tally.percent else None
    shared = (
        ("machine_written", change.origin.machine_written),
        ("by_author", action == "propose" or who.name in change.authors),
        ("canary", _Entity("Canary", _word(pb.CanaryVerdict, verdict) if verdict else "none")),
    )
    return Objections.of(
        _ask(
            book,
            action,
            _principal(who),
            _resource(state, part),
            (
                *shared,
                ("scope", _Entity("Scope", _word(pb.Scope, part.scope))),
                ("is_new", not part.base),
                ("weakens", any(f.kind == pb.FINDING_KIND_WEAKENING for f in part.findings)),
            ),
            now // SECOND,
            approvers,
        )
        for part in parts
    )


# One decision asks the same thing several times, and a promotion repeats what its approval asked.
@lru_cache(maxsize=1024)
def _ask(
    book: Rulebook,
    action: str,
    who: _Entity,
    what: _Entity,
    facts: tuple[tuple[str, bool | _Entity], ...],
    second: int,
    approvers: int,
) -> Objections:
    context = {name: fact if isinstance(fact, bool) else _value(fact) for name, fact in facts}
    request = _request(who, action, what, second, context)
    return book.objections(request, [_json(who), _json(what)], approvers, _ANY_NUMBER_OF_APPROVERS)


def check_action(
    state: State, who: pb.Principal, now: int, request: pb.CheckActionRequest
) -> pb.CheckActionResponse:
    if not (who.kind == pb.PRINCIPAL_KIND_AGENT or "tool" in reading.served_kinds(who)):
        raise not_allowed(who, "check an action", "a person; a runtime; an agent")
    if not 0 < len(request.tool.strip()) <= _MAX_TOOL_NAME:
        refuse_any([Problem("tool", f"must be a name of 1 to {_MAX_TOOL_NAME:,} characters")])
    arguments = flatten(request.arguments)
    agent = reading.agent_meant(state, who, request.agent)
    skill = _Entity("Resource", "", risk="unrated")
    if request.skill:
        reading.require_served(state, who, f"skill/{request.skill}")
        found = find_live(state, f"skill/{request.skill}")
        # A task may be on either arm of a canary, so the higher risk counts.
        skill = _resource(state, pb.Part(resource=found.name, content=found.canary.content))

    objections = _NONE
    if state.policies and (book := rulebook(state.policies, "call_tool")):
        caller = _Entity("Agent", fold(name_of(agent.name)), _in("Team", [roles.team_of(agent)]))
        tool = _Entity("Tool", fold(request.tool.strip()))
        numbers, texts = _Entity("Numbers", ""), _Entity("Texts", "")
        context = {"skill": _value(skill), "numbers": _value(numbers), "texts": _value(texts)}
        entities = [
            *map(_json, (caller, tool, skill)),
            {**_json(numbers), "tags": {name: as_number(text) for name, text in arguments.items()}},
            {**_json(texts), "tags": arguments},
        ]
        asked = _request(caller, "call_tool", tool, now // SECOND, context)
        # A gate is one person's answer, so a rule that wants more than one denies.
        objections = book.objections(asked, entities, approvers=0, enough=1)
    if not objections:
        return pb.CheckActionResponse(ruling=pb.RULING_ALLOW, message="No rule forbids it.")
    return pb.CheckActionResponse(
        ruling=pb.RULING_DENY if objections.firm else pb.RULING_NEEDS_APPROVAL,
        rule=(objections.firm or objections.wanting)[0][0],
        message=objections.message,
    )


def _principal(who: pb.Principal) -> _Entity:
    words = [_word(pb.PrincipalKind, who.kind), *(_word(pb.Role, r) for r in who.access.roles)]
    return _Entity("Principal", fold(who.name), _in("Role", words) + _in("Team", who.access.leads))


def _resource(state: State, part: pb.Part) -> _Entity:
    """As it is and as it would be, so that no change slips out of a rule by what it changes."""
    kind = kind_of(part.resource)
    sides = content_of(state.resource(part.resource).live), content_of(part)
    teams = _in("Team", _teams(state, part.resource, sides))
    risk = _RISKS[max(side.skill.risk for side in sides)]
    return _Entity("Resource", fold(part.resource), (("Kind", kind), *teams), risk)


def _teams(state: State, resource: str, sides: Iterable[pb.Content]) -> Iterator[str]:
    yield from (side.agent.team or side.knowledge_base.team for side in sides)
    if kind_of(resource) == "skill":
        yield from map(roles.team_of, roles.holders(state, resource))
    elif kind_of(resource) == "knowledge_item":
        yield roles.team_of(state.resource(base_of(resource)))


def _in(kind: str, names: Iterable[str]) -> tuple[tuple[str, str], ...]:
    return tuple((kind, name) for name in sorted({fold(name) for name in names if name}))


def _word(enum: Any, number: int) -> str:
    return str(enum.Name(number)).rpartition("_")[2].lower()


def _request(
    who: _Entity, action: str, what: _Entity, second: int, context: dict[str, Any]
) -> dict[str, Any]:
    time = datetime.fromtimestamp(second, UTC)
    now = {"__extn": {"fn": "datetime", "arg": f"{time:%Y-%m-%dT%H:%M:%SZ}"}}
    return {
        "principal": _uid(who),
        "action": {"type": "Action", "id": action},
        "resource": _uid(what),
        "context": {**context, "now": now, "weekday": time.isoweekday(), "hour": time.hour},
    }


def _uid(entity: tuple[Any, ...]) -> dict[str, str]:
    return {"type": entity[0], "id": entity[1]}


def _value(entity: tuple[Any, ...]) -> dict[str, Any]:
    return {"__entity": _uid(entity)}


def _json(entity: _Entity) -> dict[str, Any]:
    attributes: dict[str, Any] = {"name": entity.id}
    if entity.type == "Resource":
        attributes = {"name": name_of(entity.id), "risk": _value(("Risk", entity.risk))}
    return {"uid": _uid(entity), "attrs": attributes, "parents": list(map(_uid, entity.parents))}
