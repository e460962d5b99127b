"""The account of an `evolve`, on the screen or as JSON."""

from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_authoring.improving import edits, evolving
from playgate_authoring.improving.budget import Budget
from playgate_authoring.improving.decision import Measurement
from playgate_authoring.improving.evolving import Evolution, Step
from playgate_cli.card import differences
from playgate_cli.improving import changes
from playgate_cli.improving.decisions import coloured
from playgate_cli.session import Session
from playgate_cli.terminal import Text, dim, fields, hang, heading, note, say, yellow
from playgate_client.describe import count


def show_step(session: Session, what: str, budget: Budget, step: Step) -> None:
    if isinstance(step, evolving.Plan):
        for text in step.notes:
            note(yellow(text))
        note(f"Evolving {what} on {count(step.samples, 'sample')}.")
        note(dim(f"Every round's text is kept in {step.folder}"))
    elif session.json:
        return
    elif isinstance(step, Measurement):
        hang(f"{'Start':10}", f"{step.score:.0%}")
    else:
        unmeasured = yellow(f"Rejected without being run. {step.rejected}")
        hang(f"Round {step.number:<4}", coloured(step.decision) if step.decision else unmeasured)
        for text in filter(None, (step.diagnosis, f"So far {budget}.")):
            hang(" " * 10, dim(text))


def show_outcome(session: Session, evolution: Evolution, budget: Budget) -> None:
    outcome, subject = evolution.outcome, evolution.subject
    if outcome.undecided and evolution.history.can_resume():
        note(yellow("The rounds that were kept are saved. Add --resume to go on from them."))
    if session.json:
        return
    say()
    broke_off = outcome.undecided and not outcome.final
    hang("", yellow(f"No decision. {outcome.why}") if broke_off else outcome.why)
    decisions = {"Final run": outcome.final, "Held out": outcome.held_out}
    rows: list[tuple[str, Text]] = [(k, coloured(d)) for k, d in decisions.items() if d]
    fields([*rows, ("Cost", f"{budget}.")], indent=0)
    if outcome.winner:
        say(outcome.claim)
        heading("Diff", subject.name)
        differences.show(edits.differences(subject.skill, outcome.winner))
        say()


def deliver(
    session: Session, evolution: Evolution, no_wait: bool, vouched: list[str]
) -> dict[str, Any]:
    folder = evolution.history.folder
    try:
        done = evolving.deliver(evolution, vouched)
    except (PlaygateError, OSError):
        note(yellow(f"The winner is kept in {folder / 'winner.yaml'}"))
        raise
    if isinstance(done, pb.Receipt):
        return {"change": changes.follow(session, done, no_wait)}
    paths = list(map(str, done))
    if not session.json:
        say(f"Rewrote {', '.join(paths)}. The original is in {folder / 'original'}")
    return {"rewritten": paths}


def plain(evolution: Evolution, budget: Budget) -> dict[str, Any]:
    outcome = evolution.outcome
    rounds = [
        {
            "number": each.number,
            "kept": each.kept,
            "diagnosis": each.diagnosis,
            "decision": each.decision and each.decision.plain(),
            "rejected": each.rejected,
        }
        for each in evolution.rounds
    ]
    return {
        "improved": outcome.winner is not None,
        "why": outcome.why,
        "start_score": evolution.start_score,
        "rounds": rounds,
        "final": outcome.final and outcome.final.plain(),
        "held_out": outcome.held_out and outcome.held_out.plain(),
        "cost": budget.plain(),
        "folder": str(evolution.history.folder),
    }
