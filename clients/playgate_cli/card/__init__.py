"""A change as its reviewer reads it."""

from functools import partial

from playgate import v1 as pb
from playgate_cli import times
from playgate_cli.card import actions, canary, checks, differences, evals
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
    quoted,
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


def state(change: pb.Change) -> Styled:
    return _STATE_COLOURS.get(change.state, cyan)(describe.word(pb.ChangeState, change.state))


def show(session: Session, change: pb.Change, *, since: int = 0, full: bool = False) -> None:
    summary(session, change, full=full)
    if since:
        news(session, change, since, full=full)
    evals.of_change(change)
    checks.of_change(change)
    canary.show(change.canary)
    canary.order(session, change)
    _notes(change)
    _comments(change)
    actions.show(session, change)


def summary(session: Session, change: pb.Change, *, full: bool = False) -> None:
    """What it is, and what it alters."""
    title = bold(f"Change {describe.short(change.id)}")
    say(title, "  ", state(change), "  ", describe.subject(change.parts))
    fields(_facts(change))
    _findings(change)
    differences.of_change(change, full=full)
    for pair in change.card.comparisons:
        if any(file.diff.binary and file.after.digest for file in pair.files):
            words = f"export {quoted(pair.resource)} --change {describe.short(change.id)} --out DIR"
            session.suggest("  Get its binary files", words)


def news(session: Session, change: pb.Change, since: int, *, full: bool = False) -> None:
    """How the latest attempt differs from an earlier one."""
    later = session.client.get_change(change_id=change.id, since_attempt=since)
    differences.complete(session, later.card.comparisons, full)
    title = f"New since attempt {since}"
    if all(pair.before == pair.after for pair in later.card.comparisons):
        heading(title, "nothing: the content is the same")
    differences.of_change(later, title, full=full)


def preview(change: pb.Change, *, full: bool = False) -> None:
    say(bold("Dry run"), "  ", describe.subject(change.parts))
    fields([("Base", describe.base(change)), _reach(change), *_owners(change)])
    _findings(change)
    differences.of_change(change, full=full)
    if change.results:
        evals.of_change(change, brief=True)
    elif change.cases:
        heading("Evals", "these would run")
        hang("  ", ", ".join(case.name for case in change.cases))
    checks.of_change(change)
    _notes(change)
    say()
    say("Nothing was filed. Leave out --dry-run to propose it.")


def outcome(session: Session, change: pb.Change) -> None:
    """What its proposer needs once it is filed."""
    _findings(change)
    evals.of_change(change, brief=True)
    checks.of_change(change)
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
        ("Attempt", _attempts(change)),
        _reach(change),
        *_owners(change),
        ("Source", origin.source),
        ("In run", origin.run_id),
        ("Evidence", ", ".join(f"run {run}" for run in origin.evidence)),
    ]
    for given in change.approvals:
        colour = yellow if given.kind == pb.APPROVAL_KIND_WAIVER else green
        facts.append(
            ("Approved", colour(f"{describe.approval(given)} ({times.exact(given.time)})"))
        )
    if change.HasField("rejection"):
        text = f"{cards.rejecter(change)}: {change.rejection.text}"
        facts += [("Rejected", red(text)), ("Closed", times.exact(change.rejection.time))]
    if change.HasField("promotion"):
        promotion = change.promotion
        facts.append(("Promoted", f"{times.exact(promotion.time)}, by {promotion.by}"))
    for done in change.card.acts:
        facts.append(act(done, named=len(change.parts) > 1))
    facts.append(("Now", "\n".join(cards.now_served(change))))
    return [*facts, ("Id", dim(change.id))]


def act(done: pb.Act, *, named: bool = False) -> tuple[str, Text]:
    text = f"{times.exact(done.time)}, {describe.act(done)}"
    label = describe.word(pb.ActKind, done.kind).capitalize()
    return label, f"{done.resource}, {text}" if named else text


def _owners(change: pb.Change) -> list[tuple[str, Text]]:
    card = change.card
    return [
        ("Owners", ", ".join(card.owning_teams)),
        ("Awaits", yellow(", ".join(card.awaited_teams))),
        ("Ask", ", ".join(card.approvers)),
    ]


def _attempts(change: pb.Change) -> str:
    """The present one first. The first attempt of all needs no mention."""
    return "\n".join(map(describe.amendment, reversed(change.amendments)))


def _reach(change: pb.Change) -> tuple[str, Text]:
    return "Reaches", ", ".join(change.card.reached_agents)


def _findings(change: pb.Change) -> None:
    for kind, title, colour in (
        (pb.FINDING_KIND_WEAKENING, "Weakenings", red),
        (pb.FINDING_KIND_PROSE_CHANGED, "Prose changed", yellow),
        (pb.FINDING_KIND_VOUCHED, "Vouched for as no secret", yellow),
    ):
        if found := cards.findings(change, kind):
            heading(title)
        for text in found:
            hang(colour("  ! "), colour(text))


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
