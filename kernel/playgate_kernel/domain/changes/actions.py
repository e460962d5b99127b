"""What somebody can do to a change now, and whether it belongs in their inbox."""

from collections.abc import Callable
from typing import Any

from playgate import v1 as pb
from playgate.checks import applying
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.access.reading import (
    can_browse,
)
from playgate_kernel.domain.canaries import starting
from playgate_kernel.domain.changes import checks, proposals, release, results, review
from playgate_kernel.domain.changes.approvals import Approvals
from playgate_kernel.domain.changes.cases import standings
from playgate_kernel.domain.changes.integrity import stale_parts
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.messages import DAY, timestamp
from playgate_kernel.domain.orders import giving
from playgate_kernel.domain.orders.terms import MAX_SHARE
from playgate_kernel.domain.rehearsal import Rehearsal, WouldRecord
from playgate_kernel.domain.state import State

UNITS_PER_PART = 20


def _as_read(change: pb.Change) -> dict[str, Any]:
    """Whoever has the card has read this attempt, and can name it."""
    return {"change_id": change.id, "attempt": change.attempt}


def _waive(decision: Decision, change: pb.Change) -> None:
    request = pb.ApproveWithoutEvalsRequest(**_as_read(change), reason="?")
    try:
        review.approve_without_evals(decision, request)
    except WouldRecord as event:
        if "change_approved_without_evals" not in event.args:
            raise PlaygateError(Reason.NO_CHANGE, "There is no case or check to waive.") from None


def _canary(decision: Decision, change: pb.Change) -> None:
    another_share = change.canary.percent % MAX_SHARE + 1
    starting.start_canary(
        decision, pb.StartCanaryRequest(**_as_read(change), percent=another_share)
    )


def _schedule(decision: Decision, change: pb.Change) -> None:
    tomorrow = timestamp(decision.now + DAY)
    release.promote(decision, pb.PromoteRequest(**_as_read(change), promote_time=tomorrow))


_ACTIONS: dict[pb.Action.ValueType, Callable[[Decision, pb.Change], object]] = {
    pb.ACTION_APPROVE: lambda d, c: review.approve(d, pb.ApproveRequest(**_as_read(c))),
    pb.ACTION_WAIVE: _waive,
    pb.ACTION_RERUN: lambda d, c: results.rerun_evals(d, pb.RerunEvalsRequest(change_id=c.id)),
    pb.ACTION_AMEND: lambda d, c: proposals.amendable(d, c.id),
    pb.ACTION_REBASE: lambda d, c: proposals.rebase(d, pb.RebaseRequest(change_id=c.id)),
    pb.ACTION_CANARY: _canary,
    pb.ACTION_PROMOTE: lambda d, c: release.promote(d, pb.PromoteRequest(**_as_read(c))),
    pb.ACTION_REJECT: lambda d, c: release.reject(d, pb.RejectRequest(**_as_read(c), reason="?")),
}


def options(state: State, who: pb.Principal, now: int, change: pb.Change) -> list[pb.Option]:
    """Rehearses each action with the same rule that would decide it."""
    spend(UNITS_PER_PART * len(change.parts))
    rehearsal, found = Rehearsal(state, who, now), []
    for action, attempt in _ACTIONS.items():
        found.append(option := rehearsal.option(action, attempt, change))
        # A policy that forbids a release today, as on a Friday, may allow it when an order is due.
        if action == pb.ACTION_PROMOTE and option.reason == Reason.FORBIDDEN_BY_POLICY.name:
            found.append(rehearsal.option(pb.ACTION_SCHEDULE, _schedule, change))
    if change.HasField("order"):
        request = pb.CancelOrderRequest(change_id=change.id)
        found.append(rehearsal.option(pb.ACTION_CANCEL_ORDER, giving.cancel_order, request))
    return found


def awaits(state: State, who: pb.Principal, change: pb.Change) -> bool:
    """Whether an open change belongs in somebody's inbox."""
    if not can_browse(who, change):
        return False
    if _has_next_step(state, who, change) or _awaits_check(state, who, change):
        return True
    return who.name == change.proposer and _needs_fixing(state, change)


def _has_next_step(state: State, who: pb.Principal, change: pb.Change) -> bool:
    if change.state == pb.CHANGE_STATE_CANARY and pb.ROLE_OPERATOR in who.access.roles:
        return True
    if change.state != pb.CHANGE_STATE_PROPOSED:
        return bool(authority.permission(state, who, change, authority.releasers))
    if not authority.permission(state, who, change, authority.approvers):
        return False
    # A change that waits for a second approver does not wait for its first.
    approvals = Approvals(state, change)
    return all(each.by != who.name for each in approvals.standing) or not approvals.missing()


def _awaits_check(state: State, who: pb.Principal, change: pb.Change) -> bool:
    names = (name for part in change.parts for name in applying(part))
    return any(checks.awaits_report(state, who, change, name) for name in names)


def _needs_fixing(state: State, change: pb.Change) -> bool:
    tried = *standings(state, change), *checks.check_standings(state, change)
    failed = (s.case.blocking and s.outcome == pb.OUTCOME_FAILED for s in tried)
    return bool(stale_parts(state, change)) or any(failed)
