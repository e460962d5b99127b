"""All that differs from one kind of resource to another. The pipeline is the same for all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from playgate import v1 as pb
from playgate.errors import Problem
from playgate.names import fold, kind_of, name_of
from playgate_kernel.domain.access import roles
from playgate_kernel.domain.access.roles import ADMIN, Entitlement
from playgate_kernel.domain.kinds import agents, blueprints, knowledge, tools
from playgate_kernel.domain.kinds.fields import Reference, listed, required, under
from playgate_kernel.domain.kinds.findings import Detector, replaced, reworded
from playgate_kernel.domain.kinds.outside_checks import dropped_checks
from playgate_kernel.domain.kinds.owners import owners_problems
from playgate_kernel.domain.kinds.policy_validation import policy_problems
from playgate_kernel.domain.kinds.served_front_matter import changed_front_matter
from playgate_kernel.domain.kinds.signals import loosened_signals
from playgate_kernel.domain.kinds.skill_validation import skill_problems
from playgate_kernel.domain.kinds.step_findings import widened_steps
from playgate_kernel.domain.kinds.weakening import changed_inputs, playbook_findings, skill_findings
from playgate_kernel.domain.lookup import resource_problems, spec_of

MAX_MEMBERS = 1_000  # The writer asks about each at every step, and records an event for each.


@dataclass(frozen=True)
class Kind:
    problems: Callable[[Any], Iterable[Problem]]
    references: Callable[[Any], Iterable[Reference]] = lambda _: ()
    detectors: tuple[Detector, ...] = ()
    name_fault: Callable[[str], str | None] = lambda _: None
    proposers: tuple[Entitlement, ...] = (ADMIN, roles.ANY_LEAD)
    approvers: tuple[Entitlement, ...] = (ADMIN,)
    retirement_approvers: tuple[Entitlement, ...] = (ADMIN,)
    can_activate: bool = True
    is_for_teams: bool = True  # Whether teams' admins have a say in it.
    is_served: bool = True  # Whether watchers are sent it.


def _module_problems(module: pb.Module) -> Iterator[Problem]:
    if not module.parts:
        yield Problem("parts", "is empty; list the resources that go live together")
    if len(module.parts) > MAX_MEMBERS:
        yield Problem("parts", f"lists over {MAX_MEMBERS:,} resources; split the module")
        return
    seen = set()
    for index, member in enumerate(module.parts):
        kind = member.content.WhichOneof("kind")
        if kind in (None, "module"):
            yield Problem(f"parts[{index}].content", "must be set, and cannot be another module")
        elif (kind, fold(member.name)) in seen:
            yield Problem(f"parts[{index}]", f"{kind}/{member.name} is listed twice; keep one")
        else:
            yield from naming_problems(f"parts[{index}].name", f"{kind}/{member.name}")
            yield from content_problems(member.content, f"parts[{index}].content.")
        seen.add((kind, fold(member.name)))


KINDS: dict[str, Kind] = {
    "skill": Kind(
        skill_problems,
        references=lambda skill: listed("calls", "skill", skill.calls),
        detectors=(
            Detector(1, skill_findings),
            Detector(2, widened_steps),
            Detector(2, changed_inputs),
            Detector(2, dropped_checks),
            Detector(2, loosened_signals),
            Detector(2, changed_front_matter),
        ),
        proposers=(ADMIN, roles.HOLDERS_LEAD),
        approvers=(ADMIN, roles.OWNER_ADDING_CASES),
    ),
    "agent": Kind(
        agents.agent_problems,
        references=agents.references,
        detectors=(
            Detector(1, agents.wider_reach),
            Detector(2, agents.changed_behaviour),
            Detector(2, dropped_checks),
            Detector(2, loosened_signals),
        ),
        proposers=(ADMIN, roles.AGENTS_LEAD),
        approvers=(ADMIN, roles.AGENTS_LEAD_WITHIN_REACH),
    ),
    # A module gives no authority of its own: each member is a part, held to its own kind's row.
    "module": Kind(_module_problems, is_served=False),
    "tool": Kind(
        tools.tool_problems,
        detectors=(Detector(2, tools.tool_findings),),
        name_fault=tools.built_in_fault,
    ),
    "toolkit": Kind(
        tools.toolkit_problems,
        references=lambda kit: listed("tools", "tool", kit.tools),
        detectors=(Detector(2, tools.toolkit_findings),),
    ),
    "provider": Kind(
        tools.provider_problems,
        detectors=(Detector(2, tools.provider_findings),),
        name_fault=tools.provider_fault,
        proposers=(ADMIN,),
        is_for_teams=False,
    ),
    "persona": Kind(
        lambda persona: required("voice", persona.voice, "say how to sound"),
        detectors=(Detector(2, partial(reworded, field="voice")),),
        is_for_teams=False,
    ),
    "knowledge_base": Kind(
        knowledge.base_problems,
        references=lambda base: [("team", f"team/{base.team}")],
        detectors=(Detector(2, partial(replaced, field="team", noun="team that reviews it")),),
    ),
    "knowledge_item": Kind(
        knowledge.item_problems,
        proposers=(roles.ANY_PERSON, roles.GRANTED_AGENT),
        approvers=(ADMIN, roles.BASES_LEAD),
        retirement_approvers=(ADMIN, roles.BASES_LEAD),
        is_served=False,
    ),
    "policy": Kind(
        policy_problems,
        proposers=(roles.ANY_PERSON,),
        approvers=(roles.INDEPENDENT_ADMIN, roles.SOLE_ADMIN),
        retirement_approvers=(roles.INDEPENDENT_ADMIN, roles.SOLE_ADMIN),
        can_activate=False,
        is_for_teams=False,
        is_served=False,
    ),
    "blueprint": Kind(
        blueprints.blueprint_problems,
        references=blueprints.references,
        detectors=(Detector(2, blueprints.findings),),
        is_served=False,
    ),
}

PLAYBOOK = replace(
    KINDS["skill"],
    # A change of this scope leaves the rest of the skill as it is.
    detectors=(Detector(1, playbook_findings), Detector(2, widened_steps)),
    proposers=(ADMIN, roles.HOLDERS_LEAD, roles.HOLDER),
    approvers=(ADMIN, roles.OWNER),
)


def kind_for(part: pb.Part) -> Kind:
    return PLAYBOOK if part.scope == pb.SCOPE_PLAYBOOK else KINDS[kind_of(part.resource)]


def naming_problems(field: str, resource: str) -> Iterator[Problem]:
    if problems := list(resource_problems(field, resource)):
        yield from problems
    elif fault := KINDS[kind_of(resource)].name_fault(name_of(resource)):
        yield Problem(field, fault)


def content_problems(content: pb.Content, path: str) -> Iterator[Problem]:
    kind = content.WhichOneof("kind")
    assert kind is not None
    yield from owners_problems(f"{path}owners", content.owners)
    yield from under(path + kind, KINDS[kind].problems(spec_of(content)))


def references_of(content: pb.Content) -> list[Reference]:
    kind = content.WhichOneof("kind")
    found = KINDS[kind].references(spec_of(content)) if kind else ()
    return [(f"{kind}.{field}", fold(target)) for field, target in found]
