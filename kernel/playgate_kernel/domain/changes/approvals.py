"""Whether the approvals that a change has are enough, by today's directory and policies."""

from collections.abc import Iterator, Sequence

from playgate import v1 as pb
from playgate.checks import has_checks, waiver_name
from playgate.errors import PlaygateError, Reason
from playgate.quoting import some
from playgate_kernel.domain.access import authority, ownership
from playgate_kernel.domain.access.roles import Claim
from playgate_kernel.domain.changes.cases import standings, uncovered
from playgate_kernel.domain.changes.checks import (
    awaited_checks,
    blocking_checks,
    require_no_failed_check,
)
from playgate_kernel.domain.kinds.detection import with_current_findings
from playgate_kernel.domain.lookup import find_principal
from playgate_kernel.domain.policy import policies
from playgate_kernel.domain.policy.cedar import NO_OBJECTIONS, Objections
from playgate_kernel.domain.state import State


def standing_approvals(state: State, change: pb.Change) -> list[pb.Approval]:
    """Each person's latest approval, if they still have permission to give it."""
    given = {
        approval.by: approval
        for approval in change.approvals
        if (giver := state.principal(approval.by))
        and authority.permission(state, giver, change, authority.approvers)
        and (
            not _is_waiver(approval)
            or authority.permission(state, giver, change, authority.waivers)
        )
        and (approval.kind != pb.APPROVAL_KIND_AUTOMATIC or not _has_findings(state, change))
    }
    return [
        a for a in given.values() if not policies.on_approval(state, change, a, len(given)).firm
    ]


def _is_waiver(approval: pb.Approval) -> bool:
    return approval.kind == pb.APPROVAL_KIND_WAIVER


def may_need_several_approvers(state: State, change: pb.Change) -> bool:
    return bool(state.policies) or any(map(ownership.declares_owners, change.parts))


def awaited_teams(
    state: State, change: pb.Change, given: Sequence[pb.Approval]
) -> dict[str, pb.Part]:
    """The owning teams that none of these approvals covers, each with a part that needs it."""
    awaited: dict[str, pb.Part] = {}
    change = with_current_findings(state, change)
    for part in filter(ownership.declares_owners, change.parts):
        teams = set(ownership.joint_teams(state, part, change))
        for approval in given:
            giver, waiving = find_principal(state, approval.by), _is_waiver(approval)
            alone = authority.sole_waivers if waiving else authority.sole_approvers
            if authority.permission_for_part(Claim(state, giver, part, change), alone):
                teams.clear()
            teams -= ownership.teams_represented(state, giver, part, waiving)
        awaited |= dict.fromkeys(sorted(teams), part)
    return awaited


def _missing_team_approvals(
    state: State, change: pb.Change, given: Sequence[pb.Approval]
) -> Iterator[tuple[str, str]]:
    # Once one owner has had to waive, the others will have to as well.
    waiving = bool(uncovered(change)) or any(map(_is_waiver, given))
    for team, part in awaited_teams(state, change, given).items():
        rank = "a lead" if ownership.leads_suffice(state, part) and not waiving else "an admin"
        people = [
            person.name
            for person in state.people_of(team)
            if team in ownership.teams_represented(state, person, part, waiving)
        ]
        named = some(people) if people else "it has none, so ask a global admin"
        yield f"team/{team}", f"It still needs the approval of {rank} of {team}: {named}."


def _has_findings(state: State, change: pb.Change) -> bool:
    """Newer rules may find something in a change that older ones approved by themselves."""
    return any(part.findings for part in with_current_findings(state, change).parts)


def missing_approvers(state: State, change: pb.Change) -> Objections:
    """The owning teams and the policy rules that need more approvals than the valid ones."""
    if not may_need_several_approvers(state, change):
        return NO_OBJECTIONS
    standing = standing_approvals(state, change)
    of_teams = Objections(wanting=tuple(_missing_team_approvals(state, change, standing)))
    of_rules = (policies.on_approval(state, change, a, len(standing)) for a in standing)
    return Objections.of([of_teams, *of_rules])


def lapsed_checks(state: State, change: pb.Change) -> list[str]:
    """The checks, and the cases answered by checks, that are no longer passed or waived.

    Unlike a case, a check can fail, start again or lose its reporter after the approval.
    """
    if not has_checks(change):
        return []
    cases = (s for s in standings(state, change) if s.outcome == pb.OUTCOME_NOT_RUN)
    unanswered = [standing.case.name for standing in cases if standing.case.blocking]
    unanswered += map(waiver_name, awaited_checks(state, change))
    standing = standing_approvals(state, change)
    waived = {
        name
        for name in {name for given in standing for name in given.waived}
        if not awaited_teams(state, change, [given for given in standing if name in given.waived])
    }
    failed = map(waiver_name, blocking_checks(state, change, pb.OUTCOME_FAILED))
    return [*failed, *(name for name in unanswered if name not in waived)]


def require_checks_still_pass(state: State, change: pb.Change) -> None:
    require_no_failed_check(state, change)
    if lapsed := lapsed_checks(state, change):
        raise PlaygateError(
            Reason.APPROVAL_LAPSED,
            f"These are no longer passed or waived: {some(lapsed)}. Wait for the outside checks, "
            "or ask an admin to approve without them.",
        )


def is_approved(state: State, change: pb.Change) -> bool:
    return (
        change.state != pb.CHANGE_STATE_PROPOSED
        and not lapsed_checks(state, change)
        and bool(standing_approvals(state, change))
        and not missing_approvers(state, change)
    )


def on_release(
    state: State, who: pb.Principal, now: int, change: pb.Change, action: str
) -> Objections:
    """What the policies say of a canary or a promotion."""
    if not state.policies:
        return NO_OBJECTIONS
    approvers = len(standing_approvals(state, change))
    return policies.on_change(state, who, now, change, action, approvers)
