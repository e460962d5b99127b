"""Taking an order's next step when it is due, as if the person who gave the order took it."""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.times import when
from playgate_kernel.domain.canaries.counting import CountCanary, count_canary
from playgate_kernel.domain.canaries.starting import set_share
from playgate_kernel.domain.canaries.tallies import MIN_OUTCOMES, current_tally, fewest_outcomes
from playgate_kernel.domain.changes.release import promote
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory.identities import can_sign_in
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.messages import DAY, SECOND, nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel


@dataclass(frozen=True)
class FollowOrder:
    """The kernel's command. It records nothing until a step is due, so any replica may send it."""

    change_id: str


@rule(FollowOrder)
def follow_order(decision: Decision, command: FollowOrder) -> None:
    state = decision.state
    count_canary(decision, CountCanary(command.change_id))  # A new verdict comes first.
    change = find_change(state, command.change_id)
    if not change.HasField("order"):
        return
    order, tally = change.order, current_tally(state, change)
    if why := _why_lapsed(state, order, decision.now):
        decision.record_on(change, order_lapsed=pb.OrderEnded(by=order.by, reason=why))
    elif not _is_due(state, order, tally, decision.now):
        return
    elif refusal := _refusal(decision, change):
        if refusal.message != order.refusal:
            refused = pb.OrderRefused(
                by=order.by, reason=refusal.reason.name, message=refusal.message
            )
            decision.record_on(change, order_refused=refused)
    else:
        done = pb.OrderCarriedOut(by=order.by, percent=_next_share(order), tally=tally)
        decision.record_on(change, order_carried_out=done)
        _take_step(decision, change)


def _next_share(order: pb.Order) -> int:
    return order.ramp[0] if order.ramp else 0


def _why_lapsed(state: State, order: pb.Order, now: int) -> str:
    if order.refusal:
        is_over = now >= state.in_the_past(nanoseconds(order.refuse_time)) + DAY
        return f"It was refused for a day. {order.refusal}" if is_over else ""
    is_over = order.HasField("promote_time") and now >= nanoseconds(order.promote_time) + DAY
    return "It was due over a day ago, while the server could not act." if is_over else ""


def _is_due(state: State, order: pb.Order, tally: pb.Tally | None, now: int) -> bool:
    if order.cancelled_by or (tally and tally.verdict == pb.CANARY_VERDICT_HARM):
        return False
    if order.HasField("promote_time"):
        return now >= nanoseconds(order.promote_time)
    held_for = now - state.in_the_past(nanoseconds(order.step_time))
    if tally is None or held_for < order.hold_seconds * SECOND:
        return False
    if order.ramp:
        return fewest_outcomes(tally) >= MIN_OUTCOMES
    return order.promote_when_safe and tally.verdict == pb.CANARY_VERDICT_SAFE


def _refusal(decision: Decision, change: pb.Change) -> PlaygateError | None:
    try:
        _take_step(Decision(decision.state, decision.actor, decision.now, decision.command), change)
    except PlaygateError as refusal:
        return refusal
    return None


def _take_step(decision: Decision, change: pb.Change) -> None:
    order = change.order
    giver = decision.state.principal(order.by)
    if giver is None or not can_sign_in(giver, decision.now):
        raise PlaygateError(Reason.NOT_ALLOWED, f"{order.by} can no longer sign in.")
    decision.actor = giver
    if share := _next_share(order):
        set_share(decision, change, share, pb.StartCanaryRequest(attempt=order.attempt))
    else:
        promote(decision, pb.PromoteRequest(change_id=change.id, attempt=order.attempt))


@folds(pb.Change, "order_carried_out")
def _carried_out(change: pb.Change, fact: pb.OrderCarriedOut, event: pb.Event) -> None:
    order = change.order
    if fact.HasField("tally"):
        change.canary.CopyFrom(fact.tally)
    del order.ramp[:1]
    order.step_time.CopyFrom(when(event))
    order.ClearField("refusal")
    order.ClearField("refuse_time")
    if not (fact.percent and (order.ramp or order.promote_when_safe)):
        change.ClearField("order")


@folds(pb.Change, "order_refused")
def _refused(change: pb.Change, fact: pb.OrderRefused, event: pb.Event) -> None:
    if not change.order.refusal:
        change.order.refuse_time.CopyFrom(when(event))
    change.order.refusal = fact.message


@invariant(2, "order_carried_out", "order_refused", "order_lapsed")
def server_followed_the_order(step: Step) -> None:
    require_kernel(step)
    require(
        step.fact.by and step.fact.by == step.change.order.by,
        "The person that it names has no standing order on the change.",
    )


@invariant(2, "order_carried_out")
def step_was_due(step: Step) -> None:
    """The step itself is the next event, and is held to all that its giver would have been."""
    order, fact = step.change.order, step.fact
    tally = fact.tally if fact.HasField("tally") else None
    require(fact.percent == _next_share(order), "It is not the order's next step.")
    require(_is_due(step.state, order, tally, step.now), "The step was not due.")
    require(not _why_lapsed(step.state, order, step.now), "The order had lapsed.")


@invariant(2, "order_lapsed")
def order_expired_after_a_day(step: Step) -> None:
    require(
        _why_lapsed(step.state, step.change.order, step.now),
        "The order had not been refused or overdue for a day.",
    )
