"""What both ends must agree on about signals and their counts."""

from collections.abc import Iterable
from typing import Any

from playgate import v1 as pb

FAILURES = "failures"  # The signal that every canary has: its runs' own verdicts.
LABELS = "(labels)"  # People's labels, as one score. No score can have this name.
DEFAULT_TOLERANCE = 0.05
DEFAULT_SETTLE_SECONDS = 3600
DEFAULT_COST_FACTOR = 2.0
COUNTS = tuple(field.name for field in pb.Stage.DESCRIPTOR.fields if field.name != "percent")


def settle_seconds(signal: pb.Signal) -> float:
    return signal.settle_seconds if signal.HasField("settle_seconds") else DEFAULT_SETTLE_SECONDS


def total(stages: Iterable[pb.Stage]) -> pb.Stage:
    """The counts over all shares."""
    sums: dict[str, Any] = dict.fromkeys(COUNTS, 0)
    for stage in stages:
        for field, value in stage.ListFields():
            if field.name in sums:
                sums[field.name] += value
    return pb.Stage(**sums)


def settled_outcomes(score: pb.ScoreTally) -> list[pb.Stage]:
    """What counts towards a signal's verdict of safe."""
    unscored_pass = score.signal.unscored == pb.UNSCORED_PASS
    return [
        pb.Stage(
            percent=stage.percent,
            canary_runs=stage.canary_runs + (stage.canary_unscored if unscored_pass else 0),
            canary_failures=stage.canary_failures,
            live_runs=stage.live_runs + (stage.live_unscored if unscored_pass else 0),
            live_failures=stage.live_failures,
        )
        for stage in score.settled
    ]


def scored_outcomes(signal: pb.Signal, scored: pb.Stage, seen: pb.Stage) -> pb.Stage:
    """A score's failures, and what they are out of. `seen` has the counts of all the runs."""
    # If no score means a pass, the failure rate among scored tasks alone would always be 100%.
    out_of = seen if signal.unscored == pb.UNSCORED_PASS else scored
    return pb.Stage(
        canary_runs=out_of.canary_runs,
        canary_failures=scored.canary_failures,
        live_runs=out_of.live_runs,
        live_failures=scored.live_failures,
    )
