"""Tells what an import did."""

from collections.abc import Sequence

from playgate import v1 as pb
from playgate_authoring.importing import SkillImport
from playgate_cli import card, terminal
from playgate_cli.card import differences, evals
from playgate_cli.filing import Filing
from playgate_cli.terminal import dim, green, hang, note, say, yellow
from playgate_client.describe import counted, outcomes, short

_INDENT = " " * 11


def show(filing: Filing, imports: Sequence[SkillImport], *, pruned: bool) -> None:
    session, dry_run = filing.session, filing.dry_run
    changes = [each.change for each in imports if each.change]
    previewed = dry_run and len(imports) == 1 and changes and imports[0].outcome != "unchanged"
    if previewed:
        differences.complete(session, changes[0].card.comparisons, filing.full, imports[0].blobs)
    if session.json:
        for each in imports:
            for text in each.notes:
                note(f"{each.path}: {text}")
        terminal.json({"changes": list(map(terminal.plain, changes)), "skills": _rows(imports)})
    else:
        for each in imports:
            if each.outcome != "refused":
                _show_one(each, bool(previewed))
        if previewed:
            card.preview(changes[0], full=filing.full)
    show_errors(imports)
    if session.json:
        return
    said = counted(each.outcome for each in imports)
    say(f"Dry run, so nothing was filed: {said}." if dry_run else f"{said}.")
    if unmet := sum(bool(each.error and each.change) for each in imports):
        say(yellow(f"Of those, {unmet:,} did not pass."))
    if not pruned and any(each.outcome == "left" and each.location for each in imports):
        say(dim("To propose retiring the skills that were removed from the folder, add --prune."))
    waiting = [c.id for c in changes if c.id and c.state != pb.CHANGE_STATE_PROMOTED]
    if waiting and not dry_run:
        words = f"changes show {short(waiting[0])}" if len(waiting) == 1 else "changes list"
        session.suggest("To review", words)


def show_errors(imports: Sequence[SkillImport]) -> None:
    for each in imports:
        if each.error:
            terminal.error(each.error.reason.name, _refusal(each, each.error.message))


def _rows(imports: Sequence[SkillImport]) -> list[dict[str, str]]:
    return [
        {
            "path": str(each.path),
            "name": each.name,
            "outcome": each.outcome,
            "detail": str(each.error or each.detail),
            "change_id": each.change.id if each.change else "",
            "last_source": each.last_source,
        }
        for each in imports
    ]


def _show_one(each: SkillImport, previewed: bool) -> None:
    change = each.change or pb.Change()
    seen = [standing.outcome for standing in change.card.standings]
    facts = [each.detail, change.id and f"change {short(change.id)}"]
    if seen and (change.id or change.results):
        facts.append(f"evals: {outcomes(seen)}")
    quiet = each.outcome == "unchanged"
    label = (dim if quiet else green)(each.outcome.ljust(len(_INDENT)))
    hang(label, f"{each.resource}: {', '.join(filter(None, facts))}")
    if not quiet:
        for finding in (finding for part in change.parts for finding in part.findings):
            hang(_INDENT, yellow(finding.text))
        for text in each.notes:
            hang(_INDENT, dim(text))
    if not (change.id or previewed):
        for result in change.results:
            if result.outcome != pb.OUTCOME_PASSED:
                evals.of_trial(result)


def _refusal(each: SkillImport, message: str) -> str:
    if not each.name:
        return message  # The reader has named the file.
    filed_as = each.change.id if each.change else ""
    filed = f" is filed as change {short(filed_as)}, but" if filed_as else ""
    return f"{each.resource} ({each.path}){filed}: {message.replace('draft.content.skill.', '')}"
