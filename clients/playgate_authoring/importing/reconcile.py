"""What a skill becomes when its files and its live revision have both moved on."""

from collections.abc import Callable, Sequence
from typing import Any

from playgate import v1 as pb
from playgate.merge import Merger
from playgate_authoring.formats.skills import Blobs, skill_files


def as_files_see(revision: pb.Skill, files: pb.Skill) -> pb.Skill:
    """A revision as the base of an import. Whatever the files are silent on will be kept."""
    return pb.Skill(
        playbook=revision.playbook,
        tools=revision.tools if files.tools else [],
        checks=revision.checks if files.checks else [],
        signals=revision.signals if files.signals else [],
        files=revision.files if files.files else [],
        evals=revision.evals,
        front_matter=revision.front_matter,
    )


def combine(
    base: pb.Skill, live: pb.Skill, files: pb.Skill, fetch: Callable[[str], bytes], blobs: Blobs
) -> pb.Skill:
    """The live skill with what the files changed since `base`, or MERGE_CONFLICT.

    `blobs` gets the bundled files that were merged by line.
    """
    old, ours, theirs = sides = [pb.Content(skill=side) for side in (base, live, files)]
    for side in sides:
        for apart in "calls", "playbook_sources", "case_sources":
            side.skill.ClearField(apart)
    if not files.evals:
        old.skill.ClearField("evals")

    merger = Merger(read=lambda each: [fetch(f.digest) if f.digest else b"" for f in each])
    merged = merger.merge(old, ours, theirs).skill
    merger.require_settled()
    blobs.update(merger.files)
    called = [step.call.skill for step in merged.playbook.steps if step.call.skill]
    kept = [name for name in live.calls if name in called or name not in base.calls]
    merged.calls.extend(dict.fromkeys(kept + called))
    merged.playbook_sources.extend(files.playbook_sources)
    merged.case_sources.extend(files.case_sources or live.case_sources)
    return merged


def narrowest(
    name: str,
    live: pb.Skill,
    whole: pb.Skill,
    fetch: Callable[[str], bytes],
    owners: Sequence[str] = (),
) -> tuple[pb.Scope.ValueType, pb.Skill]:
    """The least change to `live` that exports the same files as `whole`. No scope means none."""
    # The same files can give more once a release has learnt a key.
    kept = ("calls", "tools", "front_matter")
    if not live.playbook_sources or any(getattr(live, f) != getattr(whole, f) for f in kept):
        return pb.SCOPE_WHOLE, whole
    choices = [
        (pb.SCOPE_UNSPECIFIED, live),
        (pb.SCOPE_CASES, _with(live, evals=whole.evals, case_sources=whole.case_sources)),
    ]
    if live.evals or live.checks:  # The kernel takes a playbook change only if something tests it.
        choices.append((pb.SCOPE_PLAYBOOK, _with(live, playbook=whole.playbook)))
    wanted, _ = skill_files(name, whole, fetch, owners)
    for scope, skill in choices:
        same_cases = {c.name: c for c in skill.evals} == {c.name: c for c in whole.evals}
        if (
            same_cases
            and skill.playbook == whole.playbook
            and skill_files(name, skill, fetch, owners)[0] == wanted
        ):
            return scope, skill
    return pb.SCOPE_WHOLE, whole


def _with(skill: pb.Skill, **fields: Any) -> pb.Skill:
    held = {field.name: value for field, value in skill.ListFields()}
    return pb.Skill(**held | fields)
