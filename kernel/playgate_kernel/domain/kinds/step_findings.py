"""Whether a change lets a step use a tool that it could not use before."""

from collections.abc import Iterator

from playgate import v1 as pb
from playgate.steps import covers, known_tools, step_tools
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.kinds.findings import Found

_STEPS = "playbook.steps"
_MAX_COMPARISONS = 200_000


def widened_steps(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    steps = before.playbook.steps[:]
    limited = any(step.gate > pb.GATE_NONE or step.tools or step.no_tools for step in steps)
    if not limited or steps == after.playbook.steps[:]:
        return
    names = known_tools(before, after)
    if (comparisons := len(names) * (_weight(before) + _weight(after))) > _MAX_COMPARISONS:
        yield Found(_STEPS, "The steps changed, and have too many tools to compare.")
        return
    spend(comparisons / 8)
    # A tool that the skill did not have is a finding already.
    names = [name for name in names if any(covers(entry, name) for entry in before.tools)]
    old, new = step_tools(before, names), step_tools(after, names)
    # A new step may be an old one under another name, so it gets only what all of those had.
    common = set(names).intersection(*old.values())
    for step, tools in new.items():
        had = set(old.get(step, common))
        for tool in tools:
            if tool not in had:
                yield Found(_STEPS, "The step {} may now use {}.", (step, tool))
    yield from _widened_calls(before.playbook, after.playbook)


def _widened_calls(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    """A calling step's list limits the called skill, whose tools the caller need not have."""
    now = {step.name: step for step in new.steps}
    for step in old.steps:
        kept = now.get(step.name)
        if kept and step.HasField("call") and (step.tools or step.no_tools):
            allowed = kept.tools or ([] if kept.no_tools else ["*"])
            if not all(any(covers(entry, name) for entry in step.tools) for name in allowed):
                yield Found(_STEPS, "The skill that {} calls may use more tools.", (step.name,))


def _weight(skill: pb.Skill) -> int:
    """About how many comparisons one tool's name takes."""
    steps = skill.playbook.steps
    return len(skill.tools) + sum(1 + len(step.tools) + len(step.do) // 1000 for step in steps)
