"""Who may give and cancel a standing order, and what cancels one by itself."""

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.names import KERNEL, fold
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.changes.release import rejecters, releasable
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, remembers, rule
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.orders import terms
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.streams import change_stream

_CANCELLING_EVENTS = {
    "change_amended": "The change was amended or rebased.",
    "revision_activated": "An earlier revision was activated.",
    "resource_disabled": "What it changes was disabled.",
    "store_restored": "The store was restored from a backup.",
}


@rule(pb.CancelOrderRequest)
def cancel_order(decision: Decision, request: pb.CancelOrderRequest) -> None:
    change = find_change(decision.state, request.change_id)
    _require_canceller(decision, change)
    terms.cancel(decision, change, "It is no longer wanted.")


def _require_canceller(decision: Decision, change: pb.Change) -> None:
    if decision.actor.name != change.order.by:
        verb = "cancel another's order for"
        authority.require_permission(decision.state, decision.actor, change, rejecters, verb)
    if not change.HasField("order"):
        raise PlaygateError(Reason.NO_CHANGE, "The change has no standing order.")


@folds(pb.Change, "order_given")
def _given(change: pb.Change, fact: pb.OrderGiven, event: pb.Event) -> None:
    change.order.CopyFrom(fact.order)


@folds(pb.Change, "order_cancelled", "order_lapsed")
def _ended(change: pb.Change, fact: pb.OrderEnded, event: pb.Event) -> None:
    change.ClearField("order")


@remembers(*_CANCELLING_EVENTS)
def _mark_obsolete_orders(state: State, event: pb.Event) -> None:
    happened, resources = event.WhichOneof("payload") or "", set(map(fold, event.resources))
    for change in state.changes_with_orders():
        stream = change_stream(change.id)
        if happened == "change_amended":
            is_obsolete = stream == event.stream
        else:
            names = {fold(part.resource) for part in change.parts}
            is_obsolete = happened == "store_restored" or bool(names & resources)
        if is_obsolete:
            state.put(stream, obsolete := copy(change))
            obsolete.order.cancelled_by = _CANCELLING_EVENTS[happened]


@invariant(2, "order_given")
def order_giver_may_release(step: Step) -> None:
    change, order = step.change, step.fact.order
    releasable(step.state, step.actor, change, change.attempt, "promote")
    require(not change.HasField("order"), "The change has an order already.")
    require(
        (order.by, order.attempt, order.step_time) == (step.actor.name, change.attempt, step.time),
        "The order does not name the actor, the current attempt and the event's time.",
    )
    if order.HasField("promote_time"):
        refuse_any(terms.time_problems(order, step.now))
        require(
            not (order.ramp or order.promote_when_safe),
            "The order has both a promotion time and a canary plan.",
        )
    else:
        require(change.state == pb.CHANGE_STATE_CANARY, "The change has no canary.")
        refuse_any(terms.ramp_problems([change.canary.percent, *order.ramp], order.hold_seconds))


@invariant(2, "order_cancelled")
def cancellation_has_a_cause(step: Step) -> None:
    if step.event.actor == KERNEL:
        require(step.change.order.cancelled_by, "No event had made the order obsolete.")
    else:
        _require_canceller(step, step.change)
    require(
        step.fact.by == step.change.order.by, "It names the wrong person as having given the order."
    )
