"""The verdict on a canary, from the counts of all its signals."""

from collections.abc import Iterator, Sequence
from math import log

from playgate import v1 as pb
from playgate.signals import (
    DEFAULT_COST_FACTOR,
    DEFAULT_TOLERANCE,
    FAILURES,
    settled_outcomes,
    total,
)
from playgate_kernel.domain.canaries.statistics import (
    canary_reports,
    harm,
    proportions_differ,
    safe,
)
from playgate_kernel.domain.messages import copy

ALPHA = 0.05
# The mean of runs that take microseconds is doubled by one pause of their process.
_NEGLIGIBLE_SECONDS = 0.001
_DISPUTED = pb.Obstacle(kind=pb.OBSTACLE_KIND_DISPUTED)


def judge(tally: pb.Tally, before: pb.Tally | None = None) -> pb.Tally:
    """A copy of the tally with its verdict. `before` is the one last recorded, if that is another.

    Harm is final. Safe stands until harm or an obstacle. Unset settings get their defaults.
    """
    before, judged = before or tally, copy(tally)
    judged.alpha = tally.alpha or ALPHA
    judged.tolerance = tally.tolerance or DEFAULT_TOLERANCE
    judged.cost_factor = tally.cost_factor or DEFAULT_COST_FACTOR
    _weigh_harm(judged)
    _weigh_safety(judged, before)
    if judged.harmful_signal or before.verdict == pb.CANARY_VERDICT_HARM:
        judged.verdict, judged.held = pb.CANARY_VERDICT_HARM, False
    return judged


def _weigh_harm(tally: pb.Tally) -> None:
    """Any of the signals may show harm, so they share alpha between them."""
    needed = log(1 + len(tally.signals)) - log(tally.alpha)
    progress = {FAILURES: _fraction(harm(tally.stages) / needed)}
    for score in tally.signals:
        progress[score.signal.name] = score.harm_progress = _fraction(harm(score.stages) / needed)
    worst = max(progress, key=progress.__getitem__)
    tally.harm_progress = progress[worst]
    tally.harmful_signal = worst if progress[worst] == 1 else ""


def _weigh_safety(tally: pb.Tally, before: pb.Tally) -> None:
    """Every signal must show safety, so each may use the whole of alpha."""

    def progress(stages: Sequence[pb.Stage], tolerance: float) -> float:
        evidence = safe(stages, tolerance) if canary_reports(stages) else 0.0
        return _fraction(evidence / -log(tally.alpha))

    for score in tally.signals:
        score.safe_progress = progress(settled_outcomes(score), score.signal.tolerance)
    of_scores = min((score.safe_progress for score in tally.signals), default=1.0)
    seen, was_safe = total(tally.stages), before.verdict == pb.CANARY_VERDICT_SAFE
    as_reported = of_failures = progress(tally.stages, tally.tolerance)
    obstacles = list(_cost_obstacles(seen, tally.cost_factor))
    if seen.canary_disputed:
        of_failures = progress(list(map(_with_disputes, tally.stages)), tally.tolerance)
        if was_safe:  # Or chance alone could withdraw the verdict, long after one label.
            disputes_matter = seen.canary_disputed > total(before.stages).canary_disputed
        else:
            disputes_matter = as_reported == 1 or (before.held and _DISPUTED in before.obstacles)
        if disputes_matter and of_failures < 1:
            obstacles.append(_DISPUTED)
    if not was_safe:  # Likewise, since scoring that is even looks uneven now and then.
        obstacles += [
            pb.Obstacle(kind=pb.OBSTACLE_KIND_UNEVEN_SCORING, signal=score.signal.name)
            for score in tally.signals
            if _is_uneven(score)
        ]

    tally.safe_progress = min(of_failures, of_scores)
    del tally.obstacles[:]
    tally.obstacles.extend(obstacles)
    tally.held = bool(obstacles) and (was_safe or before.held or min(as_reported, of_scores) == 1)
    is_safe = (was_safe or tally.safe_progress == 1) and not obstacles
    tally.verdict = pb.CANARY_VERDICT_SAFE if is_safe else pb.CANARY_VERDICT_INCONCLUSIVE


def _with_disputes(stage: pb.Stage) -> pb.Stage:
    disputed = copy(stage)
    disputed.canary_failures += stage.canary_disputed
    return disputed


def _cost_obstacles(seen: pb.Stage, factor: float) -> Iterator[pb.Obstacle]:
    if not (seen.canary_runs and seen.live_runs):
        return
    for kind, canary, live, negligible in (
        (pb.OBSTACLE_KIND_COST, seen.canary_cost_usd, seen.live_cost_usd, 0),
        (pb.OBSTACLE_KIND_DURATION, seen.canary_seconds, seen.live_seconds, _NEGLIGIBLE_SECONDS),
    ):
        # With a margin, or the sums' last digits would decide a ratio of exactly the factor.
        allowed = max(factor * live / seen.live_runs, negligible) * (1 + 1e-9)
        if canary / seen.canary_runs > allowed:
            yield pb.Obstacle(kind=kind)


def _is_uneven(score: pb.ScoreTally) -> bool:
    scored, passed = [], []
    for stage in score.settled:
        canary, live = stage.canary_runs, stage.live_runs
        scored.append((canary, canary + stage.canary_unscored, live, live + stage.live_unscored))
        canary, live = canary - stage.canary_failures, live - stage.live_failures
        passed.append((canary, canary + stage.canary_unscored, live, live + stage.live_unscored))
    # If no score means a pass, a better canary gets fewer scores. So passes must differ too.
    if score.signal.unscored == pb.UNSCORED_PASS and not proportions_differ(passed):
        return False
    return proportions_differ(scored)


def _fraction(progress: float) -> float:
    return min(max(progress, 0.0), 1.0)
