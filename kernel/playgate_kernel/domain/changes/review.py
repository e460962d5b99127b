"""The three ways in which a change is approved: by a person, by a waiver, and automatically."""

from playgate import v1 as pb
from playgate.checks import waiver_name
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.names import KERNEL
from playgate.quoting import some
from playgate.states import OPEN
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.access.ownership import declares_owners
from playgate_kernel.domain.changes.approvals import Approvals, may_need_several_approvers
from playgate_kernel.domain.changes.cases import standings, uncovered
from playgate_kernel.domain.changes.checks import (
    awaited_checks,
    check_standings,
    require_no_failed_check,
)
from playgate_kernel.domain.changes.failures import has_failed_before
from playgate_kernel.domain.changes.integrity import (
    require_attempt,
    require_live_base,
    require_state,
    stale_parts,
)
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds, rule
from playgate_kernel.domain.kinds.detection import with_current_findings
from playgate_kernel.domain.lookup import find_change, resources_of_change
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.policy import policies
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel, require_same
from playgate_kernel.domain.wellformed import remark_problems

APPROVALS = ("change_approved", "change_approved_automatically", "change_approved_without_evals")


@rule(pb.ApproveRequest, watched=Watched("approve", resources_of_change), light=True)
def approve(decision: Decision, request: pb.ApproveRequest) -> None:
    refuse_any(remark_problems("note", request.note, required=False))
    change = find_change(decision.state, request.change_id)
    approval = approval_of(decision, change, request.attempt, request.note)
    not_run = unanswered(decision.state, change)
    if awaited := awaited_checks(decision.state, change):
        raise PlaygateError(
            Reason.EVALS_PENDING,
            f"Outside checks that have not passed yet: {some(awaited)}. Wait for their results, "
            "or ask an admin to approve without them.",
        )
    if not_run:
        raise PlaygateError(
            Reason.EVALS_NOT_RUN,
            f"Not run: {some(not_run)}. Fix the cause and re-run the evals, "
            "or ask an admin to approve without them.",
        )
    record_approval(decision, change, approval, "change_approved")


@rule(pb.ApproveWithoutEvalsRequest, watched=Watched("waive", resources_of_change), light=True)
def approve_without_evals(decision: Decision, request: pb.ApproveWithoutEvalsRequest) -> None:
    refuse_any(remark_problems("reason", request.reason))
    change = find_change(decision.state, request.change_id)
    _require_may_waive(decision, change)
    approval = approval_of(decision, change, request.attempt, request.reason)
    approval.waived.extend(unanswered(decision.state, change))
    if approval.waived:
        approval.kind = pb.APPROVAL_KIND_WAIVER
    happened = "change_approved_without_evals" if approval.waived else "change_approved"
    record_approval(decision, change, approval, happened)


def _require_may_waive(decision: Decision, change: pb.Change) -> None:
    state, who = decision.state, decision.actor
    authority.require_permission(state, who, change, authority.waivers, "waive the evals of")


def approve_if_earned(decision: Decision, change: pb.Change) -> None:
    if allowed := automatic_permission(decision.state, change):
        approval = pb.Approval(
            by=change.proposer,
            kind=pb.APPROVAL_KIND_AUTOMATIC,
            authority=allowed,
            note=f"Proposed by {allowed}, weakens nothing, and passed every case the first time.",
        )
        record_approval(decision, change, approval, "change_approved_automatically", KERNEL)


def automatic_permission(state: State, change: pb.Change) -> str | None:
    """The proposer's permission, if the change can be approved on the strength of it alone."""
    part, proposer = change.parts[0], state.principal(change.proposer)
    if (
        not change.pending_cases
        and change.cases  # Outside checks alone never earn it.
        and proposer is not None
        and change.state == pb.CHANGE_STATE_PROPOSED
        and part.scope == pb.SCOPE_PLAYBOOK
        and change.eval_run == 1
        and not change.origin.machine_written
        and not with_current_findings(state, change).parts[0].findings
        and all(r.outcome == pb.OUTCOME_PASSED and not r.stand_in for r in change.results)
        and all(r.outcome != pb.OUTCOME_FAILED for r in change.check_results)
        and all(s.outcome == pb.OUTCOME_PASSED for s in check_standings(state, change))
        and not stale_parts(state, change)
        and not policies.on_automatic_approval(state, change)
    ):
        permission = authority.permission(state, proposer, change, authority.sole_approvers)
        return permission if permission and not has_failed_before(state, part) else None
    return None


def unanswered(state: State, change: pb.Change) -> list[str]:
    """What only a waiver can set aside. Refuses if a case is pending, or anything has failed."""
    # A case that cannot block is still waited for: its result settles whether it blocks later.
    counted = [
        s for s in standings(state, change) if s.case.blocking or s.outcome == pb.OUTCOME_PENDING
    ]
    pending, failed, not_run = (
        [standing.case.name for standing in counted if standing.outcome == outcome]
        for outcome in (pb.OUTCOME_PENDING, pb.OUTCOME_FAILED, pb.OUTCOME_NOT_RUN)
    )
    if pending:
        raise PlaygateError(Reason.EVALS_PENDING, f"Still running: {some(pending)}. Wait for them.")
    if failed:
        raise PlaygateError(
            Reason.EVALS_FAILED,
            f"Failed: {some(failed)}. Only a pass clears that: amend it, or re-run its evals.",
        )
    require_no_failed_check(state, change)
    not_run += map(waiver_name, awaited_checks(state, change))
    return not_run + [f"({skill} has no case)" for skill in uncovered(change)]


def _needs_no_more(decision: Decision, change: pb.Change) -> bool:
    """Whether it is approved, and no policy wants the actor too for a step that lies ahead."""
    who, now, approvals = decision.actor, decision.now, Approvals(decision.state, change)
    return approvals.suffice() and (
        any(each.by == who.name for each in approvals.standing)
        or not any(approvals.on_release(who, now, step).wanting for step in ("canary", "promote"))
    )


def approval_of(decision: Decision, change: pb.Change, attempt: int, note: str) -> pb.Approval:
    state, who = decision.state, decision.actor
    permission = authority.require_permission(state, who, change, authority.approvers, "approve")
    require_attempt(change, who, attempt)
    # A change whose approval has lapsed keeps its state, and can be approved again.
    if change.state not in OPEN or _needs_no_more(decision, change):
        require_state(change, "approved", pb.CHANGE_STATE_PROPOSED)
    require_live_base(state, change)
    return pb.Approval(
        by=who.name,
        kind=pb.APPROVAL_KIND_GIVEN,
        authority=permission,
        note=note,
        stand_in=any(result.stand_in for result in change.results)
        and any(standing.stand_in for standing in standings(state, change)),
    )


def record_approval(
    decision: Decision, change: pb.Change, approval: pb.Approval, happened: str, actor: str = ""
) -> None:
    approval.attempt = change.attempt
    approval.time.CopyFrom(decision.time)
    fact = pb.ChangeApproved(approval=approval)
    if not actor and may_need_several_approvers(decision.state, change):
        fact.needs_another = needs_another(decision, change, approval)
    decision.record_on(change, actor, **{happened: fact})


def needs_another(decision: Decision, change: pb.Change, approval: pb.Approval) -> bool:
    """Refuses an approval that a policy forbids, or that would add nobody where one wants more."""
    state, who = decision.state, decision.actor
    earlier = Approvals(state, change)
    before = {standing.by for standing in earlier.standing}
    count = len(before | {who.name})
    policies.on_approval(state, change, approval, count).refuse_if_firm()
    after = copy(change)
    after.approvals.append(approval)
    wanting = Approvals(state, after).missing()
    if who.name in before and not _adds_to_their_last(earlier, change, approval):
        wanting.refuse()
    return bool(wanting)


def _adds_to_their_last(earlier: Approvals, change: pb.Change, approval: pb.Approval) -> bool:
    """An owner who has approved may still have to join the others in a waiver."""
    lapsed = earlier.lapsed_checks() if any(map(declares_owners, change.parts)) else []
    given = (each for each in earlier.standing if each.by == approval.by)
    return bool(set(lapsed).intersection(approval.waived).difference(*(a.waived for a in given)))


@folds(pb.Change, *APPROVALS)
def _approved(change: pb.Change, fact: pb.ChangeApproved, event: pb.Event) -> None:
    change.approvals.append(fact.approval)
    if change.state == pb.CHANGE_STATE_PROPOSED and not fact.needs_another:
        change.state = pb.CHANGE_STATE_REVIEWED


@invariant(1, "change_approved", "change_approved_without_evals")
def approver_has_standing(step: Step) -> None:
    given = step.fact.approval
    due = approval_of(step, step.change, given.attempt or step.change.attempt, given.note)
    require_same("The approval", given, due, "by", "stand_in")


@invariant(1, "change_approved")
def approval_has_every_pass(step: Step) -> None:
    not_run = unanswered(step.state, step.change)
    require(not not_run, f"Not run, and not waived: {some(not_run)}.")
    due = pb.Approval(kind=pb.APPROVAL_KIND_GIVEN)
    require_same("The approval", step.fact.approval, due, "kind", "waived")


@invariant(1, "change_approved_without_evals")
def waiver_is_an_admins(step: Step) -> None:
    _require_may_waive(step, step.change)
    waived = unanswered(step.state, step.change)
    due = pb.Approval(kind=pb.APPROVAL_KIND_WAIVER, waived=waived)
    require_same("The waiver", step.fact.approval, due, "kind", "waived")
    require(step.fact.approval.note.strip(), "The waiver has no reason.")


@invariant(1, "change_approved_automatically")
def automatic_approval_is_earned(step: Step) -> None:
    require_kernel(step)
    require(
        any(step.follows(each, step.event.stream) for each in ("eval_recorded", "check_reported"))
        and automatic_permission(step.state, step.change),
        "The change had not just met every condition for automatic approval.",
    )
    due = pb.Approval(by=step.change.proposer, kind=pb.APPROVAL_KIND_AUTOMATIC)
    require_same("The approval", step.fact.approval, due, "by", "kind", "waived")


@invariant(1, *APPROVALS)
def approval_is_of_this_attempt(step: Step) -> None:
    due = pb.Approval(attempt=step.change.attempt, time=step.time)
    require_same("The approval", step.fact.approval, due, "attempt", "time")


@invariant(1, *APPROVALS)
def policies_allow_the_approval(step: Step) -> None:
    """An automatic one has been put to them already, as one of its conditions."""
    by_hand = step.happened != "change_approved_automatically"
    asked = by_hand and may_need_several_approvers(step.state, step.change)
    due = bool(asked and needs_another(step, step.change, step.fact.approval))
    require(step.fact.needs_another == due, "It is wrong about whether another approver is needed.")
