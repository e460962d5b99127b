"""A service's report of an outside check."""

import re
from collections.abc import Iterator

from playgate import v1 as pb
from playgate.checks import MAX_TEXT, applying, has_checks
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold
from playgate.quoting import quote, some
from playgate.states import OPEN
from playgate_kernel.domain.access import authority, reading
from playgate_kernel.domain.access.roles import is_granted_check
from playgate_kernel.domain.changes.checks import passed_checks
from playgate_kernel.domain.changes.integrity import require_attempt, require_state
from playgate_kernel.domain.changes.review import approve_if_earned
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds, rule
from playgate_kernel.domain.lookup import find_change, resources_of_change
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.wellformed import name_problems

MAX_REPORTS = 200  # Of one service, for one check of one change.
_OUTCOMES = (pb.OUTCOME_PASSED, pb.OUTCOME_FAILED, pb.OUTCOME_PENDING)
# Pages link to it, so it has a host, no password, and nothing that hides where it leads.
_URL = re.compile(r"https?://[A-Za-z0-9._:\[\]-]+([/?#][!-~]*)?")


@rule(pb.ReportCheckRequest, watched=Watched("report a check of", resources_of_change))
def report_check(decision: Decision, request: pb.ReportCheckRequest) -> None:
    change = find_change(decision.state, request.change_id)
    reported = pb.CheckReported(result=_result_of(decision, change, request))
    approve_if_earned(decision, decision.record_on(change, check_reported=reported))


def _result_of(
    decision: Decision, change: pb.Change, given: pb.ReportCheckRequest | pb.CheckResult
) -> pb.CheckResult:
    who = decision.actor
    refuse_any(_problems(given))
    doing = f"report the check {given.name}"
    if not is_granted_check(who, given.name):
        raise authority.not_allowed(who, doing, "a service that an admin has granted that check")
    if who.name in change.authors:
        allowed = "another service that is granted it"
        raise authority.not_allowed(who, f"{doing} of a change that it wrote or amended", allowed)
    reading.require_reader(who, change)
    require_state(change, "checked", *sorted(OPEN))
    require_attempt(change, who, given.attempt)
    result = pb.CheckResult(
        name=_as_listed(change, given.name),
        outcome=given.outcome,
        attempt=change.attempt,
        content_digest=change.parts[0].digest,
        url=given.url,
        detail=given.detail,
        cases=_as_named(change, given),
        by=who.name,
        time=decision.time,
    )
    _require_room(decision, change, result)
    return result


def _problems(given: pb.ReportCheckRequest | pb.CheckResult) -> Iterator[Problem]:
    yield from name_problems("name", given.name)
    if not given.attempt:
        yield Problem("attempt", "is required; give the attempt whose content was checked")
    if given.outcome not in _OUTCOMES:
        yield Problem("outcome", "must be passed, failed or pending")
    for field in ("url", "detail"):
        if len(getattr(given, field)) > MAX_TEXT:
            yield Problem(field, f"is longer than {MAX_TEXT:,} characters; shorten it")
    if given.url and not _URL.fullmatch(given.url):
        advice = "percent-encode spaces and whatever is not ASCII"
        yield Problem("url", f"must be an http or https address with no user or password; {advice}")


def _as_listed(change: pb.Change, name: str) -> str:
    listed = {fold(each): each for part in change.parts for each in applying(part)}
    if fold(name) not in listed:
        has = some(list(listed.values())) if has_checks(change) else "none"
        raise PlaygateError(Reason.NOT_FOUND, f"The change has no check {name}. It has: {has}.")
    return listed[fold(name)]


def _as_named(change: pb.Change, given: pb.ReportCheckRequest | pb.CheckResult) -> list[str]:
    known = {fold(case.name): case.name for case in change.cases}
    unknown = [name for name in given.cases if fold(name) not in known]
    refuse_any(Problem("cases", f"the change has no case {quote(name)}") for name in unknown[:10])
    return sorted({known[fold(name)] for name in given.cases})


def _require_room(decision: Decision, change: pb.Change, result: pb.CheckResult) -> None:
    """There is always room to fail a check that stands as passed."""
    name = fold(result.name)
    made = sum(each.by == result.by and fold(each.name) == name for each in change.check_results)
    if made >= MAX_REPORTS and not (
        result.outcome == pb.OUTCOME_FAILED and name in passed_checks(decision.state, change)
    ):
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"You have reported {result.name} {MAX_REPORTS} times on this change. "
            "Reject the change and propose it again.",
        )


@folds(pb.Change, "check_reported")
def _reported(change: pb.Change, fact: pb.CheckReported, event: pb.Event) -> None:
    for earlier in change.check_results:
        if earlier.cases and fold(earlier.name) == fold(fact.result.name):
            del earlier.cases[:]
    change.check_results.append(fact.result)


@invariant(2, "check_reported")
def check_is_reported_by_its_service(step: Step) -> None:
    result = step.fact.result
    due = _result_of(step, step.change, result)
    require(
        result == due, "The result does not match its reporter, its time or the change's content."
    )
