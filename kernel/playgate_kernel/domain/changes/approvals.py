"""Whether the approvals that a change has are enough, by today's directory and policies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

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


class Approvals:
    """Those of one change, in one state. Keep it for a decision: a module's are costly to judge."""

    def __init__(self, state: State, change: pb.Change) -> None:
        self._state, self._change = state, change
        latest = {each.by: each for each in change.approvals if self._may_still_give(each)}
        # Each person's latest approval, if they still have permission to give it.
        self.standing = [
            approval
            for approval in latest.values()
            if not policies.on_approval(state, change, approval, len(latest)).firm
        ]

    def _may_still_give(self, approval: pb.Approval) -> bool:
        state, change = self._state, self._change
        return bool(
            (giver := state.principal(approval.by))
            and authority.permission(state, giver, change, authority.approvers)
            and (
                not _is_waiver(approval)
                or authority.permission(state, giver, change, authority.waivers)
            )
            and (approval.kind != pb.APPROVAL_KIND_AUTOMATIC or not _has_findings(state, change))
        )

    def suffice(self) -> bool:
        return (
            self._change.state != pb.CHANGE_STATE_PROPOSED
            and bool(self.standing)
            and not self.lapsed_checks()
            and not self.missing()
        )

    def require_enough(self) -> None:
        require_no_failed_check(self._state, self._change)
        if self.suffice():
            return
        if lapsed := self.lapsed_checks():
            raise PlaygateError(
                Reason.APPROVAL_LAPSED,
                f"These are no longer passed or waived: {some(lapsed)}. Wait for the outside "
                "checks, or ask an admin to approve without them.",
            )
        givers = ", ".join(dict.fromkeys(each.by for each in self._change.approvals))
        raise PlaygateError(
            Reason.APPROVAL_LAPSED,
            f"The approval by {givers} would no longer be enough. "
            + (self.missing().message or "Have the change approved again."),
        )

    def missing(self) -> Objections:
        """The owning teams and the policy rules that need more approvals than the valid ones."""
        state, change, standing = self._state, self._change, self.standing
        if not may_need_several_approvers(state, change):
            return NO_OBJECTIONS
        of_teams = Objections(wanting=tuple(_missing_team_approvals(state, change, standing)))
        of_rules = (policies.on_approval(state, change, a, len(standing)) for a in standing)
        return Objections.of([of_teams, *of_rules])

    def lapsed_checks(self) -> list[str]:
        """The checks, and the cases answered by checks, that are no longer passed or waived.

        Unlike a case, a check can fail, start again or lose its reporter after the approval.
        """
        state, change = self._state, self._change
        if not has_checks(change):
            return []
        cases = (s for s in standings(state, change) if s.outcome == pb.OUTCOME_NOT_RUN)
        unanswered = [standing.case.name for standing in cases if standing.case.blocking]
        unanswered += map(waiver_name, awaited_checks(state, change))
        failed = map(waiver_name, blocking_checks(state, change, pb.OUTCOME_FAILED))
        waived = self._waived()
        return [*failed, *(name for name in unanswered if name not in waived)]

    def _waived(self) -> set[str]:
        """The names that all who must agree have waived."""
        givers_of: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for approval in self.standing:
            for name in approval.waived:
                givers_of[name] += (approval.by,)

        @cache  # Thousands of names can share the same few givers.
        def are_enough(givers: tuple[str, ...]) -> bool:
            given = [approval for approval in self.standing if approval.by in givers]
            return not awaited_teams(self._state, self._change, given)

        return {name for name, givers in givers_of.items() if are_enough(givers)}

    def on_release(self, who: pb.Principal, now: int, action: str) -> Objections:
        """What the policies say of a canary or a promotion."""
        if not self._state.policies:
            return NO_OBJECTIONS
        return policies.on_change(self._state, who, now, self._change, action, len(self.standing))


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
            for person in state.leaders_of(team)
            if team in ownership.teams_represented(state, person, part, waiving)
        ]
        named = some(people) if people else "it has none, so ask a global admin"
        yield f"team/{team}", f"It still needs the approval of {rank} of {team}: {named}."


def _has_findings(state: State, change: pb.Change) -> bool:
    """Newer rules may find something in a change that older ones approved by themselves."""
    return any(part.findings for part in with_current_findings(state, change).parts)
