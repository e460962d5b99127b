"""How each of a change's cases stands, and what that leaves for later changes."""

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.names import fold, kind_of
from playgate.states import OPEN
from playgate_kernel.domain.changes.checks import answered_cases
from playgate_kernel.domain.changes.failures import failing_cases
from playgate_kernel.domain.changes.trials import by_digest, is_evaluated, untried_cases
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.state import State

_NO_ANSWER = pb.EvalResult()


def standings(state: State, change: pb.Change) -> list[pb.Standing]:
    """The latest answer stands. A pass lasts for its attempt; a failure lasts until a pass."""
    spend(len(change.cases) + len(change.results) / 4)
    answers = {r.case.digest: r for r in change.results if r.outcome != pb.OUTCOME_NOT_RUN}
    pending = set(change.pending_cases)
    failing = failing_cases(state, change) if change.state in OPEN and change.cases else set()
    checked = dict(answered_cases(state, change))
    found = []
    for case in change.cases:
        standing = pb.Standing(case=case, outcome=pb.OUTCOME_NOT_RUN)
        answer = answers.get(case.digest, _NO_ANSWER)
        current = answer.attempt == change.attempt
        if case.digest in pending:
            standing.outcome = pb.OUTCOME_PENDING
        elif answer.outcome == pb.OUTCOME_FAILED or case.digest in failing:
            standing.outcome = pb.OUTCOME_FAILED
            standing.carried = not (current and answer.outcome == pb.OUTCOME_FAILED)
            if current and answer.live_outcome == pb.OUTCOME_FAILED:
                standing.case.blocking, standing.case.known_failure = False, True
        elif current:
            standing.outcome, standing.stand_in = pb.OUTCOME_PASSED, answer.stand_in
        elif not case.agent and (check := checked.get((case.resource, fold(case.name)))):
            standing.outcome, standing.answered_by = pb.OUTCOME_PASSED, check
        found.append(standing)
    return found


def uncovered(change: pb.Change) -> list[str]:
    """The skills in a change that have no case to run, and no outside check in its place."""
    covered = {case.resource for case in change.cases}
    covered |= {part.resource for part in change.parts if part.checks}
    skills = (
        p.resource for p in change.parts if is_evaluated(p) and kind_of(p.resource) == "skill"
    )
    return [skill for skill in skills if skill not in covered]


class Leftovers:
    """What a change's cases leave on the revision of each of its parts."""

    def __init__(self, state: State, change: pb.Change) -> None:
        self._state, self._change = state, change
        self._has_untried = any(case.untried for case in change.cases)
        self._by_digest: dict[str, pb.Standing] = {}

    def known_failures(self, part: pb.Part) -> list[str]:
        """The cases that will not block once this part is live."""
        live, rules = self._state.resource(part.resource).live, self._change.rules_version
        if not (live.known_failures or part.scope == pb.SCOPE_CASES or self._has_untried):
            return []
        # Only a new case can land failing. One that used to pass goes on blocking.
        older = by_digest(part.resource, as_skill(content_of(live)), rules)
        known, listed = [], set(live.known_failures)
        for key in by_digest(part.resource, as_skill(content_of(part)), rules):
            standing = self._standing(key)
            was_known = key in listed or (standing.case.untried and standing.case.known_failure)
            if (was_known and standing.outcome != pb.OUTCOME_PASSED) or (
                key not in older and standing.outcome == pb.OUTCOME_FAILED
            ):
                known.append(key)
        return known

    def still_untried(self, part: pb.Part) -> list[str]:
        """The untried cases that this part keeps, and did not answer either."""
        if not self._has_untried:
            return []
        rules = self._change.rules_version
        untried = untried_cases(self._state.resource(part.resource).live, rules)
        kept = by_digest(part.resource, content_of(part).skill, rules)
        unanswered = (key for key in kept if self._standing(key).outcome == pb.OUTCOME_NOT_RUN)
        return [key for key in unanswered if key in untried]

    def _standing(self, key: str) -> pb.Standing:
        # They can need a look in the database, which most promotions do without.
        if not self._by_digest:
            self._by_digest = {s.case.digest: s for s in standings(self._state, self._change)}
        return self._by_digest.get(key) or pb.Standing()
