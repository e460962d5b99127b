"""What a standing order may say, and how one is recorded."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from playgate import v1 as pb
from playgate.errors import Problem, refuse_any
from playgate.names import KERNEL
from playgate_kernel.domain.changes.progress import base_of
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.messages import DAY, SECOND, nanoseconds

MAX_SHARE = 50
DEFAULT_HOLD_SECONDS = 30 * 60
MAX_DAYS_AHEAD = 366


def canary_order(request: pb.StartCanaryRequest) -> pb.Order | None:
    """The order that a request for a canary gives, if it gives one."""
    shares = request.ramp
    order = pb.Order(ramp=shares[1:], promote_when_safe=request.promote_when_safe)
    if request.HasField("hold_seconds"):
        order.hold_seconds = request.hold_seconds
    elif order.ramp:
        order.hold_seconds = DEFAULT_HOLD_SECONDS
    problems = list(ramp_problems(shares, order.hold_seconds))
    if shares and request.percent not in (0, shares[0]):
        problems.append(Problem("percent", "is not the ramp's first share; leave it out"))
    has_steps = bool(order.ramp or order.promote_when_safe)
    if request.HasField("hold_seconds") and not has_steps:
        problems.append(Problem("hold_seconds", "needs a later share, or promotion when safe"))
    refuse_any(problems)
    return order if has_steps else None


def ramp_problems(shares: Sequence[int], hold_seconds: float) -> Iterator[Problem]:
    if not all(low < high for low, high in pairwise([0, *shares, MAX_SHARE + 1])):
        yield Problem("ramp", f"must be rising shares from 1 to {MAX_SHARE}, such as 5, 25, 50")
    if not 0 <= hold_seconds * SECOND <= MAX_DAYS_AHEAD * DAY:
        yield Problem("hold_seconds", f"must be from 0 to {MAX_DAYS_AHEAD} days")


def time_problems(order: pb.Order, now: int) -> Iterator[Problem]:
    if (ahead := nanoseconds(order.promote_time) - now) <= 0:
        yield Problem("promote_time", "has passed; give a later time, or none to promote now")
    elif ahead > MAX_DAYS_AHEAD * DAY:
        yield Problem("promote_time", f"is more than {MAX_DAYS_AHEAD} days away")


def give(decision: Decision, change: pb.Change, order: pb.Order) -> None:
    """The caller has checked that the actor could release the change."""
    if order.HasField("promote_time"):
        refuse_any(time_problems(order, decision.now))
    if change.HasField("order"):
        cancel(decision, change, "Another order took its place.")
    order.by, order.attempt = decision.actor.name, change.attempt
    order.step_time.CopyFrom(decision.time)
    decision.record_on(change, order_given=pb.OrderGiven(order=order))


def cancel(decision: Decision, change: pb.Change, reason: str, actor: str = "") -> None:
    ended = pb.OrderEnded(by=change.order.by, reason=reason)
    decision.record_on(change, actor, order_cancelled=ended)


def record_cancellations(decision: Decision) -> None:
    """Records the cancellation of each order that the command has made obsolete."""
    for change in list(map(base_of, decision.state.own_unfolded(pb.Change).values())):
        if change.HasField("order") and change.order.cancelled_by:
            cancel(decision, change, change.order.cancelled_by, KERNEL)
