"""A canary's figures and a standing order in plain words, for the cards."""

from collections.abc import Iterator
from typing import NamedTuple

from playgate import v1 as pb
from playgate.signals import LABELS, scored_outcomes, total
from playgate.spans import span
from playgate_client.describe import count, rate, word

_SHARES = (10, 25, 50)


class Row(NamedTuple):
    """One figure, for each arm."""

    title: str
    canary: str
    live: str


def rows(tally: pb.Tally) -> Iterator[Row]:
    """All that is counted by arm, other than the runs' own failures."""
    seen = total(tally.stages)
    for score in (*tally.signals, *tally.other_scores):
        name, scored = score.signal.name, total(score.stages)
        failed = failures(tally, score)
        title = "Labels" if name == LABELS else name
        yield Row(
            f"{title}: failed",
            rate(failed.canary_failures, failed.canary_runs),
            rate(failed.live_failures, failed.live_runs),
        )
        yield Row(
            f"{title}: {'given' if name == LABELS else 'scored'}",
            rate(scored.canary_runs, seen.canary_runs),
            rate(scored.live_runs, seen.live_runs),
        )
        if score.settled:
            settled = total(score.settled)
            yield Row(
                f"{title}: settled",
                rate(settled.canary_runs + settled.canary_unscored, seen.canary_runs),
                rate(settled.live_runs + settled.live_unscored, seen.live_runs),
            )
    if seen.canary_cost_usd or seen.live_cost_usd:
        yield _cost(seen)
    if seen.canary_seconds or seen.live_seconds:
        yield _duration(seen)


def failures(tally: pb.Tally, score: pb.ScoreTally) -> pb.Stage:
    return scored_outcomes(score.signal, total(score.stages), total(tally.stages))


def _cost(seen: pb.Stage) -> Row:
    arms = (seen.canary_cost_usd, seen.canary_runs), (seen.live_cost_usd, seen.live_runs)
    return Row("Mean cost", *(f"${usd / n:,.4f}" if n else "no data yet" for usd, n in arms))


def _duration(seen: pb.Stage) -> Row:
    arms = (seen.canary_seconds, seen.canary_runs), (seen.live_seconds, seen.live_runs)
    return Row("Mean duration", *(f"{s / n:,.3f} s" if n else "no data yet" for s, n in arms))


def next_share(change: pb.Change) -> int:
    """The share to suggest: the order's next, or one step up. From the highest, one step down."""
    higher = [*change.order.ramp, *(share for share in _SHARES if share > change.canary.percent)]
    return higher[0] if higher else _SHARES[-2]


def verdict_word(tally: pb.Tally) -> str:
    return "held" if tally.held else word(pb.CanaryVerdict, tally.verdict)


def signal(settings: pb.Signal) -> str:
    unscored = "is a pass" if settings.unscored == pb.UNSCORED_PASS else "is ignored"
    return (
        f"{settings.name}: within {settings.tolerance * 100:g} points, "
        f"settled after {span(settings.settle_seconds)}, and an unscored task {unscored}"
    )


def cost_limit(tally: pb.Tally) -> str:
    if not tally.cost_factor:
        return ""
    return f"{tally.cost_factor:g} times the live revision's mean cost and duration"


def cautions(tally: pb.Tally) -> Iterator[str]:
    """What a reader should know before trusting the verdict, or why there is none."""
    seen = total(tally.stages)
    for obstacle in tally.obstacles:
        if obstacle.kind == pb.OBSTACLE_KIND_UNEVEN_SCORING:
            yield (
                f"One arm was scored for {obstacle.signal} more than the other, beyond chance. It "
                "is not called safe while that lasts: pick the tasks to score blind to the arm."
            )
        elif obstacle.kind in (pb.OBSTACLE_KIND_COST, pb.OBSTACLE_KIND_DURATION):
            row = _cost(seen) if obstacle.kind == pb.OBSTACLE_KIND_COST else _duration(seen)
            yield (
                f"Its {row.title.lower()} is {row.canary}, against {row.live}. It is not called "
                f"safe while that is over {tally.cost_factor:g} times the live revision's."
            )
    for score in tally.other_scores:
        if not (failed := total(score.stages).canary_failures):
            continue
        runs = f"{count(failed, 'run')} on the canary, which count against a verdict of safe"
        if (name := score.signal.name) == LABELS:
            yield f"People's labels have failed {runs}."
        else:
            yield (
                f"The score {name} has failed {runs}. It is no signal, so it cannot roll the "
                f"canary back. To judge both arms by it, start a canary with it as a signal "
                f"(`--signal {name}`)."
            )
    # Counts that 0.1.0 recorded have no cost factor, and do not say what was judged.
    is_known = tally.cost_factor and seen.canary_runs + seen.live_runs
    if is_known and not seen.judged and tally.verdict != pb.CANARY_VERDICT_HARM:
        yield (
            "No run is known to have had a verdict or a score, so “safe” may mean only that it "
            "does not crash more than the live revision."
        )


def order(given: pb.Order) -> str:
    """What is left of an order, as words that follow `ordered Playgate to`."""
    if given.HasField("promote_time"):
        return f"promote it at {given.promote_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC"
    steps = []
    if given.ramp:
        steps.append("raise its share to " + " then ".join(f"{share}%" for share in given.ramp))
    if given.promote_when_safe:
        steps.append("promote it when it is safe")
    hold = f", holding each share for {span(given.hold_seconds)}" if given.hold_seconds else ""
    return " and ".join(steps) + hold


def order_status(change: pb.Change) -> str:
    given = change.order
    text = f"{given.by} has ordered Playgate to {order(given)}."
    if given.refusal:
        return f"{text} It is being refused, and lapses a day after that began: {given.refusal}"
    if given.ramp:
        return f"{text} A share also waits for 30 settled outcomes on the canary, in each signal."
    return text
