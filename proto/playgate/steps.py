"""The order in which a playbook's steps run, and the tools that each may use."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from playgate import v1 as pb
from playgate.names import fold

GATES_BEFORE = (pb.GATE_CONFIRM, pb.GATE_APPROVE)
_GATES = (*GATES_BEFORE, pb.GATE_REVIEW)
_LOOKS_LIKE_A_TOOL = re.compile(r"(?<=`)[\w.-]++(?=`)|\b[^\W_]++(?:[._]++[^\W_]++)++")


def to_run(playbook: pb.Playbook) -> list[pb.Step]:
    """What an executor does, in order. A playbook without steps is done in one."""
    return ordered(playbook.steps) or [pb.Step(name="Follow the playbook")]


def label(step: pb.ExecutionStep) -> str:
    """A step's name in its execution, where a called skill's steps could have the same names."""
    return f"{step.skill}: {step.name}" if step.depth else step.name


def ordered(steps: Sequence[pb.Step]) -> list[pb.Step]:
    """The steps as listed, except that what a step requires is moved ahead of it.

    Every step comes out once even from an invalid playbook: an unknown requirement is skipped, and
    a cycle leaves one of its steps ahead of something that it requires.
    """
    listed = list(steps[:])  # Slicing a repeated field is quicker than iterating over it.
    if not any(step.requires for step in listed):
        return listed
    place = {step.name: index for index, step in enumerate(listed)}
    result = []
    seen = set()
    stack = [(index, False) for index in reversed(range(len(listed)))]
    while stack:
        index, ready = stack.pop()
        if ready:
            result.append(listed[index])
        elif index not in seen:
            seen.add(index)
            stack.append((index, True))
            required = {place[name] for name in listed[index].requires if name in place} - seen
            stack.extend((other, False) for other in sorted(required, reverse=True))
    return result


def is_pattern(entry: str) -> bool:
    return entry.endswith("*")


def covers(entry: str, name: str) -> bool:
    """Whether an entry in a list of tools, a name or a prefix ending in `*`, takes in a name."""
    entry, name = fold(entry), fold(name)
    return name.startswith(entry[:-1]) if is_pattern(entry) else name == entry


def step_tools(skill: pb.Skill, names: Iterable[str]) -> dict[str, list[str]]:
    """For each step by name, those of the named tools that it may use.

    For a step that calls a skill, they are those that it leaves to that skill, whose own list of
    tools then applies in place of this skill's.
    """
    steps = to_run(skill.playbook)
    usable: dict[str, list[str]] = {step.name: [] for step in steps}
    for name in names:
        entries = [entry for entry in skill.tools if covers(entry, name)]
        for step, allowed in zip(steps, may_use(steps, name, entries), strict=True):
            if allowed and (entries or step.HasField("call")):
                usable[step.name].append(name)
    return usable


def known_tools(*skills: pb.Skill) -> list[str]:
    """Names by which to compare revisions when no host's tools are at hand.

    A pattern stands for the tools under it that nothing names.
    """
    found = [entry for skill in skills for entry in skill.tools]
    for step in (step for skill in skills for step in skill.playbook.steps):
        found += step.tools
        if step.gate in _GATES:
            found += _LOOKS_LIKE_A_TOOL.findall(step.do)
    return list(dict.fromkeys(found))


def may_use(steps: Sequence[pb.Step], name: str, entries: Sequence[str]) -> list[bool]:
    """For each step, in running order, whether its list and the gates leave it a tool.

    `entries` are those in the skill's list that cover the tool. With none, no text can mean it.
    """
    listings = [_closest(step.tools, name) for step in steps]
    guard = max(
        (n for step, n in zip(steps, listings, strict=True) if step.gate in _GATES), default=0
    )
    if guard:
        # A wider pattern than the gated step's own does not list the tool.
        return [listing >= guard for listing in listings]
    # The skill and the host may spell a name in different letter case.
    spellings = {name, *filterfalse(is_pattern, entries)} if entries else set()
    named = [any(_mentions(step, spelling) for spelling in spellings) for step in steps]
    first = named.index(True) if any(named) else None
    guarded = range(0)
    if first is not None and steps[first].gate in _GATES and not has_list(steps[first]):
        # A review follows its step's calls, so later steps have nothing to wait for.
        guarded = range(len(steps) if steps[first].gate in GATES_BEFORE else first)
    allowed = []
    for index, step in enumerate(steps):
        if index not in guarded:
            allowed.append(bool(listings[index]) or not has_list(step))
        elif has_list(step):
            allowed.append(fold(name) in map(fold, step.tools))
        else:
            allowed.append(named[index] and step.gate in GATES_BEFORE)
    return allowed


def has_list(step: pb.Step) -> bool:
    return bool(step.tools) or step.no_tools


def _closest(entries: Iterable[str], name: str) -> float:
    """How closely a list names a tool: 0 for not at all, more for a longer prefix, most by name."""
    covering = (entry for entry in entries if covers(entry, name))
    return max((len(e) if is_pattern(e) else math.inf for e in covering), default=0)


def _mentions(step: pb.Step, name: str) -> bool:
    """Whether the step's text has the name as a whole, and not as a part of a longer one."""
    text = f"{step.name}\n{step.do}"
    if name not in text or is_pattern(name):
        return False
    return bool(re.search(rf"(?<![\w-])(?<!\w\.){re.escape(name)}(?![\w-]|\.\w)", text))
