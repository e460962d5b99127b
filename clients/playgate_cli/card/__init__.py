"""A change as its reviewer reads it."""

from functools import partial

from playgate import v1 as pb
from playgate_cli import times
from playgate_cli.card import actions, differences, evals
from playgate_cli.session import Session
from playgate_cli.terminal import (
    Styled,
    Text,
    bold,
    cyan,
    dim,
    excerpt,
    fields,
    green,
    hang,
    heading,
    red,
    say,
    yellow,
)
from playgate_client import cards, describe

_STATE_COLOURS: dict[int, partial[Styled]] = {
    pb.CHANGE_STATE_PROPOSED: yellow,
    pb.CHANGE_STATE_PROMOTED: green,
    pb.CHANGE_STATE_REJECTED: red,
}
_VERDICT_COLOURS: dict[int, partial[Styled]] = {
    pb.CANARY_VERDICT_SAFE: green,
    pb.CANARY_VERDICT_HARM: red,
}


def state(change: pb.Change) -> Styled:
    return _STATE_COLOURS.get(change.state, cyan)(describe.word(pb.ChangeState, change.state))


def show(session: Session, change: pb.Change) -> None:
    title = bold(f"Change {describe.short(change.id)}")
    say(title, "  ", state(change), "  ", describe.subject(change.parts))
    fields(_facts(change))
    _findings(change)
    differences.of_change(change)
    evals.of_change(change)
    _canary(change)
    _notes(change)
    _comments(change)
    actions.show(session, change)


def preview(change: pb.Change) -> None:
    say(bold("Dry run"), "  ", describe.subject(change.parts))
    fields([("Base", describe.base(change))])
    _findings(change)
    differences.of_change(change)
    if change.cases:
        heading("Evals", "these would run")
        hang("  ", ", ".join(case.name for case in change.cases))
    _notes(change)
    say()
    say("Nothing was filed. Leave out --dry-run to propose it.")


def outcome(session: Session, change: pb.Change) -> None:
    """What its proposer needs once it is filed."""
    _findings(change)
    evals.of_change(change, brief=True)
    say()
    say(f"Change {describe.short(change.id)} is ", state(change), ".")
    for given in change.approvals:
        hang("  ", dim(f"Approved {describe.approval(given)}"))
    actions.suggest(session, change)


def _facts(change: pb.Change) -> list[tuple[str, Text]]:
    origin = change.origin
    facts: list[tuple[str, Text]] = [
        ("Why", change.reason),
        ("Proposed", f"by {change.proposer}, {times.exact(change.propose_time)}"),
        ("Authors", ", ".join(change.authors) if len(change.authors) > 1 else ""),
        ("Written", yellow("by a model") if origin.machine_written else ""),
        ("Base", describe.base(change)),
        ("Revision", describe.revisions(change)),
        ("Attempt", str(change.attempt) if change.attempt > 1 else ""),
        ("Source", origin.source),
        ("In run", origin.run_id),
        ("Evidence", ", ".join(f"run {run}" for run in origin.evidence)),
    ]
    for given in change.approvals:
        colour = yellow if given.kind == pb.APPROVAL_KIND_WAIVER else green
        facts.append(("Approved", colour(describe.approval(given))))
    if change.HasField("rejection"):
        facts.append(("Rejected", red(f"by {change.rejection.by}: {change.rejection.text}")))
    return [*facts, ("Id", dim(change.id))]


def _findings(change: pb.Change) -> None:
    for kind, title, colour in (
        (pb.FINDING_KIND_WEAKENING, "Weakenings", red),
        (pb.FINDING_KIND_PROSE_CHANGED, "Prose changed", yellow),
    ):
        if found := cards.findings(change, kind):
            heading(title)
        for text in found:
            hang(colour("  ! "), colour(text))


def _canary(change: pb.Change) -> None:
    tally = change.canary
    if not tally.percent:
        return
    seen = describe.totals(tally)
    shares = " then ".join(f"{stage.percent}%" for stage in tally.stages)
    heading("Canary", f"{tally.percent}% of tasks")
    fields(
        [
            ("Shares", shares if len(tally.stages) > 1 else ""),
            ("Canary failures", describe.rate(seen.canary_failures, seen.canary_runs)),
            ("Live failures", describe.rate(seen.live_failures, seen.live_runs)),
            ("Unfinished", f"{seen.canary_unfinished:,}" if seen.canary_unfinished else ""),
            ("Verdict", _VERDICT_COLOURS.get(tally.verdict, yellow)(describe.verdict(tally))),
        ]
    )


def _notes(change: pb.Change) -> None:
    if change.card.notes:
        heading("Notes")
    for text in change.card.notes:
        hang("  • ", text)


def _comments(change: pb.Change) -> None:
    if change.comments:
        heading("Comments")
    for comment in change.comments:
        say("  ", bold(comment.by), dim(f"  {times.exact(comment.time)}"))
        excerpt(comment.text)
