"""Turns what a caller wants done into the parts of a change."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from google.protobuf.field_mask_pb2 import FieldMask

from playgate import v1 as pb
from playgate.cases import as_skill, seen_digest
from playgate.checks import listed_checks
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import digest, kind_of, normal
from playgate.prompt import render
from playgate.rollback import restored
from playgate_kernel.domain.effort import BYTES_PER_UNIT, spend
from playgate_kernel.domain.kinds.blanks import blank_problems
from playgate_kernel.domain.kinds.blueprints import instantiate
from playgate_kernel.domain.kinds.detection import findings_of
from playgate_kernel.domain.kinds.fields import under
from playgate_kernel.domain.kinds.file_findings import changed_digests
from playgate_kernel.domain.kinds.outside_checks import checked_digest, lacking
from playgate_kernel.domain.kinds.owners import as_stored
from playgate_kernel.domain.kinds.table import content_problems, naming_problems
from playgate_kernel.domain.lookup import (
    content_of,
    find_live,
    find_resource,
    find_revision,
    spec_of,
)
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.domain.wellformed import MAX_PROBLEMS

MAX_CONTENT_BYTES = 2 * 2**20
_UNITS_PER_PART = 20


class Given(NamedTuple):
    """What an attempt depends on, besides the state and the content."""

    file_facts: Mapping[str, pb.FileFacts]
    vouched: Collection[str] = ()
    without_model: Callable[[Any], pb.EvalResult] | None = None  # As on the `Command`.


def draft_problems(draft: pb.Draft) -> Iterator[Problem]:
    """What is wrong with a draft, without looking at the state."""
    yield from naming_problems("draft.resource", draft.resource)
    kind, edit = kind_of(draft.resource), draft.WhichOneof("edit")
    if edit is None or (edit == "retire" and not draft.retire):
        edits = ", ".join(field.name for field in draft.DESCRIPTOR.oneofs_by_name["edit"].fields)
        yield Problem("draft", f"set one of {edits}")
    elif edit == "instantiate" and kind != "agent":
        yield Problem("draft.instantiate", "a blueprint makes an agent; name one as agent/NAME")
    elif edit == "playbook" and kind != "skill":
        yield Problem("draft.playbook", "only a skill has that; name one as skill/NAME")
    elif edit == "add_case" and kind not in ("skill", "agent"):
        yield Problem("draft.add_case", "only a skill or an agent has that; name one as KIND/NAME")
    elif edit == "content" and draft.content.WhichOneof("kind") != kind:
        yield Problem("draft.content", "must be of the kind that `draft.resource` names")
    elif draft.update_mask.paths and not (
        edit == "content"
        and _spec_mask(draft).IsValidForDescriptor(spec_of(draft.content).DESCRIPTOR)
    ):
        yield Problem("draft.update_mask", "must name fields of the kind given in `draft.content`")


def _spec_mask(draft: pb.Draft) -> FieldMask:
    return FieldMask(paths=[path for path in draft.update_mask.paths if path != "owners"])


def parts_of(
    state: State, draft: pb.Draft, given: Given, others: Sequence[Problem] = ()
) -> list[pb.Part]:
    """The draft's parts, or one error that lists its problems and the request's `others`."""
    spend(len(draft.update_mask.paths))
    if surface := list(draft_problems(draft)):
        refuse_any([*surface, *others])
    content, scope = edited(state, draft)
    refuse_any([*_problems_in(state, content, draft), *others])
    return parts_for(state, draft, _with_owners(state, draft, content), scope, given)


def _with_owners(state: State, draft: pb.Draft, content: pb.Content) -> pb.Content:
    """Owners change only where a draft names others, and never by going back to a revision."""
    is_plain = not (content.owners or content.HasField("module"))
    if draft.retire or (is_plain and not state.resource(draft.resource).live.owners):
        return content
    content = copy(content)
    for name, each in [(draft.resource, content), *members_of(content)]:
        cleared = draft.clear_owners and each is content
        if draft.HasField("content") and (each.owners or cleared):
            each.owners[:] = as_stored(each.owners)
        else:
            each.owners[:] = state.resource(name).live.owners
    return content


def parts_for(
    state: State, draft: pb.Draft, content: pb.Content, scope: pb.Scope.ValueType, given: Given
) -> list[pb.Part]:
    first = _part(state, normal(draft.resource), content, scope, given)
    if draft.HasField("base"):
        first.base = draft.base
    members = (
        _part(state, name, each, pb.SCOPE_WHOLE, given) for name, each in members_of(content)
    )
    return [first, *(member for member in members if not is_live(state, member))]


def members_of(content: pb.Content) -> list[tuple[str, pb.Content]]:
    """The KIND/NAME and content of each member, if the content is a module's."""
    members = content.module.parts
    return [(f"{m.content.WhichOneof('kind')}/{normal(m.name)}", m.content) for m in members]


def may_change_files(draft: pb.Draft) -> bool:
    whole = draft.WhichOneof("edit") in ("content", "restore", "rollback_to")
    return whole and kind_of(draft.resource) in ("skill", "agent", "module")


def is_live(state: State, part: pb.Part) -> bool:
    return content_of(part) == content_of(state.resource(part.resource).live)


def edited(state: State, draft: pb.Draft) -> tuple[pb.Content, pb.Scope.ValueType]:
    """The whole content after the edit, and how much of it the edit replaces."""
    if draft.HasField("content") and not draft.update_mask.paths:
        return draft.content, pb.SCOPE_WHOLE
    if draft.HasField("instantiate"):
        spend(
            len(state.resource(f"blueprint/{draft.instantiate.blueprint}").live.content)
            / BYTES_PER_UNIT
        )
        return pb.Content(agent=instantiate(state, draft.instantiate)), pb.SCOPE_WHOLE
    if draft.HasField("restore"):
        return _restored(state, draft)
    content = content_of(find_live(state, draft.resource).live)
    match draft.WhichOneof("edit"):
        case "retire":
            return pb.Content(), pb.SCOPE_RETIRE
        case "content":
            _spec_mask(draft).MergeMessage(spec_of(draft.content), spec_of(content), True, True)
            if "owners" in draft.update_mask.paths:
                content.owners[:] = draft.content.owners
            return content, pb.SCOPE_WHOLE
        case "add_case":
            spec_of(content).evals.append(draft.add_case)
            return content, pb.SCOPE_WHOLE
        case "rollback_to":
            older = content_of(find_revision(state, draft.resource, draft.rollback_to))
            if not older.HasField("skill"):
                return older, pb.SCOPE_WHOLE
            playbook = older.skill.playbook
        case _:
            playbook = draft.playbook
    content.skill.playbook.CopyFrom(playbook)
    return content, pb.SCOPE_PLAYBOOK


def _restored(state: State, draft: pb.Draft) -> tuple[pb.Content, pb.Scope.ValueType]:
    live = content_of(find_resource(state, draft.resource).live)
    content = restored(live, content_of(find_revision(state, draft.resource, draft.restore)))
    live.skill.playbook.CopyFrom(content.skill.playbook)
    # A playbook change needs a case. A whole one can be approved without, by an admin.
    only_the_playbook = live == content and (content.skill.evals or content.skill.checks)
    return content, pb.SCOPE_PLAYBOOK if only_the_playbook else pb.SCOPE_WHOLE


def _problems_in(state: State, content: pb.Content, draft: pb.Draft) -> Iterator[Problem]:
    spend((size := content.ByteSize()) / BYTES_PER_UNIT)
    if size > MAX_CONTENT_BYTES:
        yield Problem("draft", "makes a revision of over 2 MiB; move long text into bundled files")
    elif not draft.retire:
        found = chain(content_problems(content, "draft.content."), _blanks(state, content, draft))
        for field, text in islice(found, MAX_PROBLEMS):
            if draft.HasField("playbook"):
                field = field.replace("draft.content.skill.playbook", "draft.playbook")
            yield Problem(field, text)


def _blanks(state: State, content: pb.Content, draft: pb.Draft) -> Iterator[Problem]:
    if draft.rollback_to or draft.restore:
        return  # Going back adds nothing that was not stored.
    for index, (name, each) in enumerate([(draft.resource, content), *members_of(content)]):
        path = f"draft.content.module.parts[{index - 1}].content" if index else "draft.content"
        yield from under(path, blank_problems(each, partial(_live_content, state, name)))


def _live_content(state: State, name: str) -> pb.Content:
    return content_of(state.resource(name).live)


def _part(
    state: State, name: str, content: pb.Content, scope: pb.Scope.ValueType, given: Given
) -> pb.Part:
    resource = state.resource(name)
    spend(_UNITS_PER_PART + len(resource.live.content) / BYTES_PER_UNIT)
    before = content_of(resource.live)
    stored = _without_owners(content).SerializeToString()
    part = pb.Part(
        resource=resource.name,
        scope=scope,
        base=resource.live.version,
        content=stored,
        digest=digest(stored),
    )
    if state.rules >= 2 and (content.owners or before.owners):
        part.owners.extend(as_stored(content.owners))
        part.former_owners.extend(before.owners)
    if seen := _prompt_digests(content, state.rules):
        part.prompt_digest, *earlier = seen
        part.earlier_prompt_digests.extend(earlier)
    if seen and given.file_facts:
        changed = changed_digests(as_skill(before), as_skill(content))
        part.file_facts.extend(filter(None, map(given.file_facts.get, changed)))
    if scope != pb.SCOPE_RETIRE and (listed_checks(before) or listed_checks(content)):
        part.checks.extend(listed_checks(before))
        part.new_checks.extend(lacking(listed_checks(content), part.checks))
    if part.checks or part.new_checks:
        part.checked_digest = checked_digest(content)
    part.findings.extend(findings_of(state.rules, part, before, content, given.vouched))
    if scope == pb.SCOPE_WHOLE and part.base and _differ_only_in_tests(before, content):
        part.scope = pb.SCOPE_CASES
    return part


def _prompt_digests(content: pb.Content, rules: int) -> list[str]:
    """Digests of all that evals show a model of the content: today's, then earlier rules'."""
    if content.HasField("agent") and rules >= 2:
        return [seen_digest(f"{content.agent.model}\0{content.agent.prompt}")]
    if not content.HasField("skill"):
        return []
    skill, digests = content.skill, []
    if rules >= 2:
        digests.append(seen_digest(render(skill, rules=rules), skill.files))
    # Rules 1 showed no file, and worded a gate otherwise. The rest is the same.
    if rules < 2 or skill.files or any(step.gate for step in skill.playbook.steps[:]):
        digests.append(seen_digest(render(skill, rules=1)))
    return list(dict.fromkeys(digests))


def _without_owners(content: pb.Content) -> pb.Content:
    if content.owners:
        content = copy(content)
        del content.owners[:]
    return content


def _differ_only_in_tests(before: pb.Content, after: pb.Content) -> bool:
    """Whether two skills or agents differ in nothing but their cases and outside checks."""
    if not (before.HasField("skill") or (before.HasField("agent") and before != after)):
        return False
    before, after = copy(before), copy(after)
    for spec in map(spec_of, (before, after)):
        del spec.checks[:], spec.evals[:], spec.case_sources[:]
    return before == after


def require_effect(state: State, change: pb.Change) -> None:
    first = change.parts[0]
    if len(change.parts) == 1 and is_live(state, first):
        raise PlaygateError(
            Reason.NO_CHANGE,
            f"That is what revision {first.base} of {first.resource} holds already.",
        )
    if len(change.parts) == 1 and kind_of(first.resource) == "module" and not first.base:
        raise PlaygateError(Reason.NO_CHANGE, f"Every part of {first.resource} is live already.")
    if first.scope == pb.SCOPE_PLAYBOOK and not (change.cases or first.checks):
        raise PlaygateError(
            Reason.NO_EVAL_CASES,
            f"{first.resource} has no eval case to check a playbook change with. Add one first: "
            f"playgate evals add {first.resource.removeprefix('skill/')} --help",
        )
