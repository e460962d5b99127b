"""Recording a canary's counts, and acting on the verdict that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import le

from playgate import v1 as pb
from playgate.signals import FAILURES
from playgate_kernel.domain.canaries import tallies
from playgate_kernel.domain.canaries.tallies import current_tally
from playgate_kernel.domain.changes.release import record_rejection
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, remembers, rule
from playgate_kernel.domain.lookup import find_change, open_change
from playgate_kernel.domain.messages import SECOND, copy, nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel, require_same

QUIET_SECONDS = 300  # Counts that change no verdict are recorded this long after the last event.
_COUNT_EVENTS = ("canary_counted", "canary_found_safe", "canary_held", "order_carried_out")


@dataclass(frozen=True)
class CountCanary:
    """The kernel's command. It records nothing unless the verdict has changed or time is up."""

    change_id: str


@rule(CountCanary)
def count_canary(decision: Decision, command: CountCanary) -> None:
    change = find_change(decision.state, command.change_id)
    recorded = tallies.running(decision.state, change.id)
    if recorded is None or (tally := current_tally(decision.state, change)) is None:
        return
    is_time = abs(decision.now - nanoseconds(change.update_time)) >= QUIET_SECONDS * SECOND
    was_safe = recorded.verdict == pb.CANARY_VERDICT_SAFE
    if tally.verdict == pb.CANARY_VERDICT_HARM:
        signal = "" if tally.harmful_signal == FAILURES else f" `{tally.harmful_signal}`"
        reason = f"Its canary fails{signal} more often than the live revision."
        record_rejection(decision, change, reason)
    elif tally.verdict == pb.CANARY_VERDICT_SAFE and not was_safe:
        decision.record_on(change, canary_found_safe=pb.CanaryFoundSafe(tally=tally))
    elif tally.held and not recorded.held:
        decision.record_on(change, canary_held=pb.CanaryHeld(tally=tally, withdrawn=was_safe))
    elif tally.held != recorded.held or (is_time and _counts(tally) != _counts(recorded)):
        decision.record_on(change, canary_counted=pb.CanaryCounted(tally=tally))


def _counts(tally: pb.Tally) -> pb.Counts:
    counts = pb.Counts(stages=tally.stages)
    for score in (*tally.signals, *tally.other_scores):
        counts.scores.add(signal=score.signal, stages=score.stages, settled=score.settled)
    return counts


@folds(pb.Change, "canary_counted", "canary_found_safe", "canary_held")
def _counted(change: pb.Change, fact: pb.CanaryCounted, event: pb.Event) -> None:
    change.canary.CopyFrom(fact.tally)


@remembers(*_COUNT_EVENTS)
def _keep_tally(state: State, event: pb.Event) -> None:
    fact = getattr(event, event.WhichOneof("payload") or "")
    if fact.HasField("tally"):
        state.put(open_change(state, event).id, copy(fact.tally))


@remembers("change_promoted", "change_rejected")
def _end_tally(state: State, event: pb.Event) -> None:
    if (change := open_change(state, event)).state == pb.CHANGE_STATE_CANARY:
        state.put(change.id, pb.Tally())


@invariant(1, "canary_found_safe")
def safety_is_the_kernels(step: Step) -> None:
    require_kernel(step)
    require(step.fact.tally.verdict == pb.CANARY_VERDICT_SAFE, "Its verdict is not safe.")


@invariant(2, "canary_held")
def server_held_the_canary(step: Step) -> None:
    require_kernel(step)
    recorded = tallies.tally_of(step.state, step.change) or pb.Tally()
    require(
        step.fact.tally.held and not recorded.held, "The canary is not held, or was held already."
    )
    was_safe = recorded.verdict == pb.CANARY_VERDICT_SAFE
    require(step.fact.withdrawn == was_safe, "It misstates whether the canary had been safe.")


@invariant(2, "canary_counted")
def server_recorded_the_counts(step: Step) -> None:
    require_kernel(step)
    recorded = tallies.tally_of(step.state, step.change)
    require(
        recorded and recorded.verdict == step.fact.tally.verdict,
        "It changes the verdict, but is recorded as new counts only.",
    )


@invariant(1, *_COUNT_EVENTS, "change_promoted", "change_rejected")
def tally_matches_the_runs(step: Step) -> None:
    """Under rules 1 the log's own runs give the counts. Since then, the kernel does."""
    found, due = step.fact.tally, tallies.tally_of(step.state, step.change) or pb.Tally()
    # Progress is left out: its last digits depend on the machine's logarithm.
    fields = ["stages", "percent", "verdict", "alpha", "tolerance"]
    if step.state.rules > 1 and due.percent:
        recorded, due = due, tallies.with_counts(due, _counts(found))
        require(
            _counts_are_consistent(recorded, due),
            "Its counts are lower than before, or do not add up.",
        )
        require(_counts(found) == _counts(due), "Its signals or shares differ from the canary's.")
        fields += ["cost_factor", "obstacles", "held", "harmful_signal"]
    require_same("The tally", found, due, *fields)


def _counts_are_consistent(before: pb.Tally, after: pb.Tally) -> bool:
    nested = [(before.stages, after.stages)]
    for old, new in zip(before.signals, after.signals, strict=True):
        nested += [(old.stages, new.stages), (old.settled, new.settled), (new.settled, new.stages)]
    return all(all(map(le, _outcomes(part), _outcomes(whole))) for part, whole in nested) and all(
        stage.canary_disputed <= stage.canary_runs - stage.canary_failures for stage in after.stages
    )


def _outcomes(stages: Sequence[pb.Stage]) -> list[int]:
    return [
        number
        for stage in stages
        for number in (
            stage.canary_failures,
            stage.canary_runs - stage.canary_failures,
            stage.live_failures,
            stage.live_runs - stage.live_failures,
        )
    ]
