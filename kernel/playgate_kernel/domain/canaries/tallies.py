"""A running canary's counts and verdict, as they were last recorded and as they are now."""

from collections.abc import Iterable

from playgate import v1 as pb
from playgate.signals import LABELS, settled_outcomes, total
from playgate_kernel.domain.canaries.verdict import judge
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import counts_key

MAX_OTHER_SCORES = 20
MIN_OUTCOMES = 30  # What `fewest_outcomes` must reach before an order raises the share.


def running(state: State, change_id: str) -> pb.Tally | None:
    """A running canary's settings and counts, as the log last recorded them."""
    tally = state.get(pb.Tally, change_id)
    return tally if tally and tally.percent else None


def tally_of(state: State, change: pb.Change) -> pb.Tally | None:
    """The same, with their verdict."""
    recorded = running(state, change.id)
    return recorded and judge(recorded)


def current_tally(state: State, change: pb.Change) -> pb.Tally | None:
    """The same, with the counts of this moment, which are kept beside the log."""
    if (recorded := tally_of(state, change)) is None:
        return None
    return with_counts(recorded, state.find(pb.Counts, counts_key(change.id)) or pb.Counts())


def with_counts(recorded: pb.Tally, counts: pb.Counts) -> pb.Tally:
    tally, scores = copy(recorded), {score.signal.name: score for score in counts.scores}
    _fill(tally.stages, counts.stages)
    for score in tally.signals:
        counted = scores.pop(score.signal.name, pb.ScoreTally())
        _fill(score.stages, counted.stages)
        _fill(score.settled, counted.settled)
    del tally.other_scores[:]
    tally.other_scores.extend(sorted(scores.values(), key=_importance)[:MAX_OTHER_SCORES])
    return judge(tally, recorded)


def _fill(stages: Iterable[pb.Stage], counted: Iterable[pb.Stage]) -> None:
    by_share = {stage.percent: stage for stage in counted}
    for stage in stages:
        stage.CopyFrom(by_share.get(stage.percent, pb.Stage(percent=stage.percent)))


def _importance(score: pb.ScoreTally) -> tuple[bool, int, str]:
    name = score.signal.name
    return name != LABELS, -total(score.stages).canary_failures, name


def fewest_outcomes(tally: pb.Tally) -> int:
    """The canary's settled outcomes at its present share, in the signal that has the fewest."""
    return min(
        sum(stage.canary_runs for stage in stages if stage.percent == tally.percent)
        for stages in (tally.stages, *map(settled_outcomes, tally.signals))
    )
