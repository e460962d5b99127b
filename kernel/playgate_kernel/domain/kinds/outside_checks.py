"""The list of outside checks that skills and agents both have."""

from collections.abc import Iterator, Sequence

from playgate import v1 as pb
from playgate.checks import MAX_CHECKS
from playgate.errors import Problem
from playgate.names import digest, fold
from playgate_kernel.domain.kinds.fields import name_list_problems
from playgate_kernel.domain.kinds.findings import Found
from playgate_kernel.domain.kinds.served import served_part
from playgate_kernel.domain.lookup import spec_of


def checks_problems(names: Sequence[str]) -> Iterator[Problem]:
    if len(names) > MAX_CHECKS:
        yield Problem("checks", f"lists more than {MAX_CHECKS}; report several suites as one")
    else:
        yield from name_list_problems("checks", names)


def checked_digest(content: pb.Content) -> str:
    """The same for all content that would serve the same, whatever its tests and sources."""
    return digest(spec_of(served_part(content)).SerializeToString())


def lacking(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """Those of `names` that `others` do not have."""
    held = set(map(fold, others))
    return [name for name in names if fold(name) not in held]


def dropped_checks(before: pb.Skill | pb.Agent, after: pb.Skill | pb.Agent) -> Iterator[Found]:
    for name in lacking(before.checks, after.checks):
        yield Found("checks", "The outside check {} is no longer required.", (name,))
