"""What a change's outside checks come to, for whatever shows them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from playgate import v1 as pb
from playgate.checks import waiver_name
from playgate.names import fold
from playgate_client import describe

_SHOWN_RESULTS = 20


class Check(NamedTuple):
    name: str
    outcome: pb.Outcome.ValueType
    remarks: list[str]
    stands: pb.CheckResult | None  # The result that gave the outcome.
    results: Sequence[pb.CheckResult]  # The latest ones, of any attempt.


def checks(change: pb.Change) -> Iterator[Check]:
    waived = {name for given in change.approvals for name in given.waived}
    for standing in change.card.checks:
        ref, outcome = standing.case, standing.outcome
        results = [r for r in change.check_results if fold(r.name) == fold(ref.name)]
        remarks = describe.remarks(standing, waived=waiver_name(ref.name) in waived)
        failures = sum(result.outcome == pb.OUTCOME_FAILED for result in results)
        if failures and outcome != pb.OUTCOME_FAILED:
            remarks.append(f"after {describe.count(failures, 'failure')}")
        if outcome == pb.OUTCOME_NOT_RUN and any(r.attempt == change.attempt for r in results):
            remarks.append("the service that reported it may no longer do so")
        yield Check(
            f"{ref.resource}: {ref.name}" if len(change.parts) > 1 else ref.name,
            outcome,
            remarks,
            next((result for result in reversed(results) if result.outcome == outcome), None),
            results[-_SHOWN_RESULTS:],
        )


def outcome_word(outcome: int) -> str:
    return "missing" if outcome == pb.OUTCOME_NOT_RUN else describe.word(pb.Outcome, outcome)


def reported(result: pb.CheckResult) -> str:
    return f"attempt {result.attempt}: {outcome_word(result.outcome)}, by {result.by}"


def holding(change: pb.Change) -> list[pb.Standing]:
    """The checks that block the change and have not passed, failures first."""
    held = (s for s in change.card.checks if s.case.blocking and s.outcome != pb.OUTCOME_PASSED)
    return sorted(held, key=lambda standing: standing.outcome)
