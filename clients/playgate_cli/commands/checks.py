"""Require outside checks, and report their results.

An outside check is a test that runs elsewhere, such as in your CI.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from playgate import v1 as pb
from playgate.checks import listed_checks
from playgate.errors import PlaygateError, Reason
from playgate.names import fold, kind_of
from playgate_cli import lookup, options, terminal
from playgate_cli.filing import Filing
from playgate_cli.options import Resource, Why, argument, invalid, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, hang, note, say
from playgate_client.describe import short, word

Names = Annotated[list[str], argument("NAME...", "The checks.")]
_STATUSES = {"pending": pb.OUTCOME_PENDING, "pass": pb.OUTCOME_PASSED, "fail": pb.OUTCOME_FAILED}


def require(
    session: Session, filing: Filing, resource: Resource, names: Names, reason: Why = ""
) -> None:
    """Propose that every later change of a skill or an agent must pass these checks."""

    def edit(listed: dict[str, str]) -> list[str]:
        return [*listed.values(), *(name for name in names if fold(name) not in listed)]

    filing.propose(_draft(session, resource, edit), reason or f"Require {', '.join(names)}")


def drop(
    session: Session, filing: Filing, resource: Resource, names: Names, reason: Why = ""
) -> None:
    """Propose to stop requiring these checks. An admin must approve that."""

    def edit(listed: dict[str, str]) -> list[str]:
        if unknown := [name for name in names if fold(name) not in listed]:
            has = ", ".join(listed.values()) or "none"
            raise invalid(f"{resource} does not require {unknown[0]}. It requires: {has}.")
        return [name for key, name in listed.items() if key not in map(fold, names)]

    filing.propose(_draft(session, resource, edit), reason or f"Drop {', '.join(names)}")


def _draft(session: Session, name: str, edit: Callable[[dict[str, str]], list[str]]) -> pb.Draft:
    if kind_of(options.resource(name)) not in ("skill", "agent"):
        raise invalid(f"Only skills and agents have checks, and {name} is neither.")
    live = lookup.skill_or_agent(session, name)
    checks = edit({fold(each): each for each in listed_checks(live.content)})
    draft = pb.Draft(resource=live.revision.resource, base=live.revision.version)
    spec = getattr(draft.content, kind_of(draft.resource))
    spec.SetInParent()
    spec.checks.extend(checks)
    draft.update_mask.paths.append("checks")
    return draft


def waiting(
    session: Session,
    name: Annotated[str, option("NAME", "Only those that wait for this check.", "--name")] = "",
) -> None:
    """List the changes that are waiting for your checks, oldest first.

    Each line is `CHANGE ATTEMPT CHECK RESOURCE...`.
    """
    granted = session.client.get_principal().access.checks
    if not granted or (name and fold(name) not in map(fold, granted)):
        what = f"the check {name}" if name else "any check"
        cure = "An admin grants one to a service with `playgate principals set-access --checks`."
        raise PlaygateError(Reason.NOT_ALLOWED, f"You may not report {what}. {cure}")
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for change in reversed(list(session.client.list_inbox.all())):
        for check in (standing.case for standing in change.card.checks if standing.awaits_reader):
            if fold(name) in ("", fold(check.name)):
                job: dict[str, Any]
                job = {"change_id": change.id, "attempt": change.attempt, "name": check.name}
                job = found.setdefault((change.id, fold(check.name)), job | {"resources": []})
                job["resources"].append(check.resource)
    if session.json:
        terminal.json({"waiting": list(found.values())})
        return
    for job in found.values():
        say(f"{job['change_id']} {job['attempt']} {job['name']} {' '.join(job['resources'])}")
    if not found:
        note(dim("Nothing is waiting for your checks."))


def report(
    session: Session,
    change_id: Annotated[str, argument("CHANGE", "The change's id, or the start of it.")],
    name: Annotated[str, option("NAME", "The check.", "--name")],
    attempt: Annotated[int, number("The attempt whose content you checked.", "--attempt")],
    status: Annotated[str, option("STATUS", "One of: pending, pass, fail.", "--status")] = "",
    url: Annotated[str, option("URL", "Where a reviewer can read more.", "--url")] = "",
    file: Annotated[
        str, option("FILE", "Read the result from JUnit XML, promptfoo's JSON or SARIF.", "--from")
    ] = "",
    cases: Annotated[
        list[str] | None, option("NAME", "A case that the check ran. Repeatable.", "--case")
    ] = None,
) -> None:
    """Report the result of a check.

    If you give both --status and --from, a failure in either fails the check.
    """
    outcome = _STATUSES.get(status.lower(), pb.OUTCOME_UNSPECIFIED)
    if not outcome and (status or not file):
        raise invalid("Give --status as pending, pass or fail, or give a report with --from.")
    if file and outcome == pb.OUTCOME_PENDING:
        raise invalid("A check that has a report is not pending. Leave out --status or --from.")
    change = lookup.change(session, change_id)
    answered, detail, counts = list(cases or ()), "", ""
    if file:
        from playgate_authoring.check_reports import read_check_report

        found = read_check_report(file)
        outcome = outcome if outcome == pb.OUTCOME_FAILED else found.outcome
        answered += found.passed_among(case.name for case in change.cases)
        detail, counts = found.detail, found.counts
    send = partial(
        session.client.report_check,
        change_id=change.id,
        attempt=attempt,
        name=name,
        outcome=outcome,
        url=url,
        cases=answered,
    )
    try:
        receipt = send(detail=detail)
    except PlaygateError as error:
        if error.reason is not Reason.SECRET_FOUND or error.problems[0].field != "detail":
            raise
        note(dim("A failed test's name looks like a secret, so only the counts are recorded."))
        receipt = send(detail=(detail := counts))
    if not session.printed_json(receipt):
        where = f"attempt {attempt} of change {short(change.id)}"
        say("Recorded ", bold(name), f" as {word(pb.Outcome, outcome)} for {where}.")
        for line in detail.splitlines():
            hang("  ", dim(line))


COMMANDS = {"require": require, "drop": drop, "waiting": waiting, "report": report}
