"""The order in which a playbook's steps run."""

from collections.abc import Sequence

from playgate import v1 as pb

GATES_BEFORE = (pb.GATE_CONFIRM, pb.GATE_APPROVE)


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
    listed = list(steps)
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
