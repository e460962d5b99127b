"""Outside checks: the tests of a skill or an agent that a team runs for itself and reports."""

from collections.abc import MutableSequence

from playgate import v1 as pb
from playgate.names import fold

MAX_CHECKS = 20  # That one skill or agent lists.
MAX_TEXT = 1_000  # Of a result's address, and of its detail.


def listed_checks(content: pb.Content) -> MutableSequence[str]:
    """The content's own list, which is empty for the kinds that have none."""
    return content.agent.checks if content.HasField("agent") else content.skill.checks


def applying(part: pb.Part) -> list[str]:
    return [*part.checks, *part.new_checks]


def has_checks(change: pb.Change) -> bool:
    return any(part.checks or part.new_checks for part in change.parts)


def lists_check(part: pb.Part, name: str) -> bool:
    return fold(name) in map(fold, applying(part))


def reference(part: pb.Part, name: str) -> pb.CaseRef:
    """A check is tracked, and its failures are remembered, as one more case of its part.

    A change to only the cases and the list serves nothing new, so no result blocks it.
    """
    return pb.CaseRef(
        resource=part.resource,
        name=name,
        digest=f"{fold(name)}@{part.checked_digest}",
        blocking=part.scope != pb.SCOPE_CASES,
    )


def waiver_name(name: str) -> str:
    """What a waiver calls a check, among the cases that it sets aside."""
    return f"(check {name})"
