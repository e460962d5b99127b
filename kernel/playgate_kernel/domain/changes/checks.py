"""Which outside checks apply to a change, and how each of them stands."""

from collections.abc import Iterator

from playgate import v1 as pb
from playgate.checks import applying, has_checks, reference
from playgate.errors import PlaygateError, Reason
from playgate.names import fold
from playgate.quoting import some
from playgate.states import OPEN
from playgate_kernel.domain.access.roles import is_granted_check
from playgate_kernel.domain.changes.failures import failing_cases
from playgate_kernel.domain.state import State


def counted_results(state: State, change: pb.Change, name: str) -> list[pb.CheckResult]:
    """A failure always counts. Anything else counts while its reporter is granted the check."""
    return [
        result
        for result in change.check_results
        if fold(result.name) == fold(name)
        and (
            result.outcome == pb.OUTCOME_FAILED
            or change.state not in OPEN
            or is_granted_check(state.principal(result.by), name)
        )
    ]


def check_standings(state: State, change: pb.Change) -> list[pb.Standing]:
    """As with cases, a pass lasts for its attempt, and a failure lasts until a pass."""
    if not has_checks(change):
        return []
    failing = failing_cases(state, change) if change.state in OPEN else set()
    found = []
    for part in change.parts:
        for name in applying(part):
            standing = pb.Standing(case=reference(part, name), outcome=pb.OUTCOME_NOT_RUN)
            results = counted_results(state, change, name)
            ended = (r for r in reversed(results) if r.outcome != pb.OUTCOME_PENDING)
            answer = next(ended, pb.CheckResult())
            failed = answer.outcome == pb.OUTCOME_FAILED
            if failed or standing.case.digest in failing:
                standing.outcome = pb.OUTCOME_FAILED
                standing.carried = not (failed and answer.attempt == change.attempt)
            elif results and results[-1].attempt == change.attempt:
                standing.outcome = results[-1].outcome
            found.append(standing)
    return found


def passed_checks(state: State, change: pb.Change) -> set[str]:
    """The names, in folded case, of those that stand as passed for every part that lists them."""
    standings = check_standings(state, change)
    others = {fold(s.case.name) for s in standings if s.outcome != pb.OUTCOME_PASSED}
    return {fold(standing.case.name) for standing in standings} - others


def answered_cases(state: State, change: pb.Change) -> Iterator[tuple[tuple[str, str], str]]:
    """The resource and folded name of each case that a check has passed, with that check.

    Only the base's checks can, so that a proposer cannot bring the check that vouches for it.
    """
    if not has_checks(change):
        return
    passed = passed_checks(state, change)
    for part in change.parts:
        for name in part.checks:
            if fold(name) in passed:
                for case in (name, *counted_results(state, change, name)[-1].cases):
                    yield (part.resource, fold(case)), name


def blocking_checks(state: State, change: pb.Change, *outcomes: int) -> list[str]:
    standings = check_standings(state, change)
    names = (s.case.name for s in standings if s.case.blocking and s.outcome in outcomes)
    return list(dict.fromkeys(names))


def awaited_checks(state: State, change: pb.Change) -> list[str]:
    """Those that are missing or pending, which only a waiver can set aside."""
    return blocking_checks(state, change, pb.OUTCOME_NOT_RUN, pb.OUTCOME_PENDING)


def require_no_failed_check(state: State, change: pb.Change) -> None:
    if failed := blocking_checks(state, change, pb.OUTCOME_FAILED):
        raise PlaygateError(
            Reason.EVALS_FAILED,
            f"Failed outside checks: {some(failed)}. Only a pass clears that: "
            "fix the change, or have the check run again.",
        )


def awaits_report(state: State, who: pb.Principal, change: pb.Change, name: str) -> bool:
    """Whether this attempt lacks a final result of the check, which somebody could give."""
    if change.state not in OPEN or not is_granted_check(who, name) or who.name in change.authors:
        return False
    results = [r for r in counted_results(state, change, name) if r.attempt == change.attempt]
    return not results or results[-1].outcome == pb.OUTCOME_PENDING


def checks_for_reader(state: State, who: pb.Principal, change: pb.Change) -> list[pb.Standing]:
    standings = check_standings(state, change)
    for standing in standings:
        standing.awaits_reader = awaits_report(state, who, change, standing.case.name)
    return standings
