"""Puts a tool call to the live policies."""

from playgate import v1 as pb
from playgate.errors import bad_field, disabled
from playgate.names import fold, name_of
from playgate_kernel.domain.access import reading, roles
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.lookup import find_live
from playgate_kernel.domain.messages import SECOND
from playgate_kernel.domain.policy.arguments import as_number, flatten
from playgate_kernel.domain.policy.cedar import NO_OBJECTIONS, Objections, Rulebook, rulebook
from playgate_kernel.domain.policy.entities import (
    Entity,
    as_json,
    cedar_request,
    parents,
    reference,
    resource_entity,
)
from playgate_kernel.domain.resources.disabled import disabled_for_call
from playgate_kernel.domain.state import State

_MAX_TOOL_NAME = 1_000
_CHARACTERS_PER_UNIT = 8


def check_action(
    state: State, who: pb.Principal, now: int, request: pb.CheckActionRequest
) -> pb.CheckActionResponse:
    if not (roles.is_agent(who) or "tool" in reading.served_kinds(who)):
        raise not_allowed(who, "check an action", "a person; a runtime; an agent")
    if not 0 < len(request.tool.strip()) <= _MAX_TOOL_NAME:
        raise bad_field("tool", f"must be a name of 1 to {_MAX_TOOL_NAME:,} characters")
    spend(len(request.arguments) / _CHARACTERS_PER_UNIT)
    arguments = flatten(request.arguments)
    agent = reading.agent_meant(state, who, request.agent)
    skill = Entity("Resource", "", risk="unrated")
    if request.skill:
        reading.require_served(state, who, f"skill/{request.skill}")
        found = find_live(state, f"skill/{request.skill}")
        # A task may be on either arm of a canary, so the higher risk counts.
        skill = resource_entity(state, pb.Part(resource=found.name, content=found.canary.content))

    skill_name = f"skill/{request.skill}"
    if name := disabled_for_call(state, agent, skill_name, request.tool.strip()):
        return pb.CheckActionResponse(ruling=pb.RULING_DENY, message=disabled(name).message)
    objections = NO_OBJECTIONS
    if state.policies and (book := rulebook(state.policies, "call_tool")):
        tool = Entity("Tool", fold(request.tool.strip()))
        objections = _ask(book, agent, tool, skill, arguments, now)
    if not objections:
        return pb.CheckActionResponse(ruling=pb.RULING_ALLOW, message="No rule forbids it.")
    return pb.CheckActionResponse(
        ruling=pb.RULING_DENY if objections.firm else pb.RULING_NEEDS_APPROVAL,
        rule=(objections.firm or objections.wanting)[0][0],
        message=objections.message,
    )


def _ask(
    book: Rulebook,
    agent: pb.Resource,
    tool: Entity,
    skill: Entity,
    arguments: dict[str, str],
    now: int,
) -> Objections:
    caller = Entity("Agent", fold(name_of(agent.name)), parents("Team", [roles.team_of(agent)]))
    numbers, texts = Entity("Numbers", ""), Entity("Texts", "")
    context = {"skill": reference(skill), "numbers": reference(numbers), "texts": reference(texts)}
    entities = [
        *map(as_json, (caller, tool, skill)),
        {**as_json(numbers), "tags": {name: as_number(text) for name, text in arguments.items()}},
        {**as_json(texts), "tags": arguments},
    ]
    request = cedar_request(caller, "call_tool", tool, now // SECOND, context)
    # A gate is one person's answer, so a rule that wants more than one denies.
    return book.objections(request, entities, approvers=0, enough=1)
