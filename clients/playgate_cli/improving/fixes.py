"""`optimize` with a model: shows the drafted fixes, and files those that the user takes."""

import os
import sys
from typing import Any

import typer

from playgate_authoring.formats import syntax
from playgate_authoring.formats.messages import to_plain
from playgate_authoring.improving import optimizing
from playgate_authoring.improving.budget import Budget
from playgate_authoring.improving.edits import Edit
from playgate_authoring.improving.fixes import Fix
from playgate_authoring.improving.survey import Survey
from playgate_cli.improving import changes
from playgate_cli.session import Session
from playgate_cli.terminal import (
    dim,
    fields,
    green,
    hang,
    heading,
    note,
    progress,
    red,
    say,
    yellow,
)
from playgate_client.describe import short


def draft(session: Session, found: Survey, budget: Budget) -> tuple[list[Fix], dict[str, Any]]:
    """The fixes, which it shows, and an account of them for a report."""
    with progress("Drafting fixes"):
        fixes, dropped = optimizing.draft_fixes(session.client, found, budget)
    if not session.json:
        for number, fix in enumerate(fixes, 1):
            _show(number, fix)
        say()
        for why in dropped:
            hang("", dim(why))
        say(dim(f"Cost: {budget}."))
    told = {"fixes": [fix.plain() for fix in fixes], "dropped": dropped, "cost": budget.plain()}
    return fixes, told


def _show(number: int, fix: Fix) -> None:
    if isinstance(fix.change, Edit):
        heading(f"Fix {number}", f"edit {fix.change.section!r}")
        if fix.change.before:
            hang(red("  - "), red(fix.change.before), repeat=True)
        hang(green("  + "), green(fix.change.after), repeat=True)
    else:
        heading(f"Fix {number}", "add a case")
        hang(green("  + "), green(syntax.dump(to_plain(fix.change)).rstrip("\n")), repeat=True)
    grounds = ", ".join(dict.fromkeys(pattern.kind for pattern in fix.patterns))
    fields([("Why", fix.why), ("For", grounds), *(("Beware", yellow(w)) for w in fix.warnings)])


def choose(session: Session, fixes: list[Fix], report: dict[str, Any]) -> list[Fix]:
    """What the user takes, having seen it. Without a person to ask, nothing."""
    if session.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        note("Nothing was filed. Run this in a terminal to choose, or give --yes to file it all.")
        return []
    say(yellow("A proposal stays in the log for good. Check the text above for customer data."))
    while True:
        question = "File [a]ll, [p]ick, save a [r]eport, or do [n]othing?"
        match typer.prompt(question, default="n").strip().lower():
            case "a" | "all":
                return fixes
            case "p" | "pick":
                return [fix for n, fix in enumerate(fixes, 1) if typer.confirm(f"Take fix {n}?")]
            case "r" | "report":
                try:
                    save(
                        typer.prompt("Save as", default=f"optimize-{report['skill']}.yaml"), report
                    )
                except OSError as error:
                    note(red(f"It was not saved: {error.strerror}."))
            case "n" | "nothing":
                return []


def save(path: str, report: dict[str, Any]) -> None:
    """Never over another file, and for its owner alone, since it may quote customers."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(syntax.dump(report).encode())
    note(f"Saved the report as {path}.")


def file(
    session: Session, found: Survey, fixes: list[Fix], no_wait: bool, vouched: list[str]
) -> list[dict[str, Any]]:
    receipts = optimizing.propose_fixes(session.client, found, fixes, vouched)
    filed = [changes.follow(session, receipt, no_wait) for receipt in receipts]
    if len(filed) == 2 and not session.json:
        say()
        say("Promote the new cases first. Then rebase the edits, which must pass those cases.")
        session.suggest("After that", f"changes rebase {short(filed[1]['id'])}")
    return filed
