"""A canary's failure rates as lines in a square of 100 by 100."""

from collections.abc import Sequence
from typing import NamedTuple

from playgate import v1 as pb

_CEILINGS = (2, 4, 10, 20, 40, 60, 80, 100)


class Chart(NamedTuple):
    ceiling: int  # The failure rate, in percent, at the top edge.
    paths: dict[str, str]  # An SVG path for each arm that has outcomes.


def of(points: Sequence[pb.CanaryPoint], signal: int | None = None) -> Chart:
    """Of the runs' own failures, or of the signal with that index."""
    start, end = (point.time.ToMilliseconds() for point in (points[0], points[-1]))
    # The runs of one batch share a moment, of which only the last count is drawn.
    totals = {
        100 * (p.time.ToMilliseconds() - start) / (end - start or 1): (
            p.totals if signal is None else p.signals[signal]
        )
        for p in points
    }
    rates = {
        arm: [
            (x, 100 * getattr(seen, f"{arm}_failures") / runs)
            for x, seen in totals.items()
            if (runs := getattr(seen, f"{arm}_runs"))
        ]
        for arm in ("live", "canary")
    }
    highest = max((rate for line in rates.values() for _, rate in line), default=0)
    ceiling = next(ceiling for ceiling in _CEILINGS if ceiling >= highest)
    return Chart(ceiling, {arm: _path(line, ceiling) for arm, line in rates.items() if line})


def _path(line: list[tuple[float, float]], ceiling: int) -> str:
    # The last rate holds to the right edge, so that a single point draws a line too.
    return "M" + " L".join(f"{x:.1f},{100 - 100 * y / ceiling:.1f}" for x, y in line) + " H100"
