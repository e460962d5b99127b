"""All that differs from one kind of resource to another. The pipeline is the same for all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from playgate import v1 as pb
from playgate.errors import Problem
from playgate.names import fold, kind_of
from playgate_kernel.domain import roles
from playgate_kernel.domain.lookup import spec_of
from playgate_kernel.domain.messages import name_problems
from playgate_kernel.domain.roles import ADMIN, Standing
from playgate_kernel.domain.skill_validation import skill_problems
from playgate_kernel.domain.weakening import skill_findings

Reference = tuple[str, str]  # A field, and the resource or team that it names as KIND/NAME.


@dataclass(frozen=True)
class Kind:
    problems: Callable[[Any], Iterable[Problem]]
    references: Callable[[Any], Iterable[Reference]] = lambda _: ()
    findings: Callable[[Any, Any], Iterable[pb.Finding]] = lambda before, after: ()
    proposers: tuple[Standing, ...] = (ADMIN, roles.ANY_LEAD)
    approvers: tuple[Standing, ...] = (ADMIN,)
    retirement_approvers: tuple[Standing, ...] = (ADMIN,)
    can_activate: bool = True
    is_served: bool = True


def listed(field: str, kind: str, names: Iterable[str]) -> list[Reference]:
    return [(f"{field}[{index}]", f"{kind}/{name}") for index, name in enumerate(names)]


def _agent_problems(agent: pb.Agent) -> Iterator[Problem]:
    yield from name_problems("team", agent.team)


def _module_problems(module: pb.Module) -> Iterator[Problem]:
    if not module.parts:
        yield Problem("parts", "is empty; list the resources that go live together")
    seen = set()
    for index, member in enumerate(module.parts):
        kind = member.content.WhichOneof("kind")
        yield from name_problems(f"parts[{index}].name", member.name)
        if kind in (None, "module"):
            yield Problem(f"parts[{index}].content", "must be set, and cannot be another module")
        elif (kind, fold(member.name)) in seen:
            yield Problem(f"parts[{index}]", f"{kind}/{member.name} is listed twice; keep one")
        else:
            yield from content_problems(member.content, f"parts[{index}].content.")
        seen.add((kind, fold(member.name)))


KINDS: dict[str, Kind] = {
    "skill": Kind(
        skill_problems,
        references=lambda skill: listed("calls", "skill", skill.calls),
        findings=skill_findings,
        proposers=(ADMIN, roles.HOLDERS_LEAD),
        approvers=(ADMIN, roles.OWNER_ADDING_CASES),
    ),
    "agent": Kind(
        _agent_problems,
        references=lambda agent: [
            ("team", f"team/{agent.team}"),
            *listed("skills", "skill", agent.skills),
        ],
        proposers=(ADMIN, roles.AGENTS_LEAD),
        approvers=(ADMIN, roles.AGENTS_LEAD_WITHIN_REACH),
    ),
    # A module gives no authority of its own: each member is a part, held to its own kind's row.
    "module": Kind(_module_problems, can_activate=False, is_served=False),
}

PLAYBOOK = replace(
    KINDS["skill"],
    proposers=(ADMIN, roles.HOLDERS_LEAD, roles.HOLDER),
    approvers=(ADMIN, roles.OWNER),
)


def kind_for(part: pb.Part) -> Kind:
    return PLAYBOOK if part.scope == pb.SCOPE_PLAYBOOK else KINDS[kind_of(part.resource)]


def content_problems(content: pb.Content, path: str) -> Iterator[Problem]:
    kind = content.WhichOneof("kind")
    assert kind is not None
    for field, text in KINDS[kind].problems(spec_of(content)):
        yield Problem(f"{path}{kind}.{field}", text)


def references_of(content: pb.Content) -> list[Reference]:
    kind = content.WhichOneof("kind")
    found = KINDS[kind].references(spec_of(content)) if kind else ()
    return [(f"{kind}.{field}", fold(target)) for field, target in found]
