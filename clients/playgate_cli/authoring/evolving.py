"""`evolve`: sets the loop up, shows its rounds, and acts on its outcome."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_cli import terminal
from playgate_cli.authoring import edits, proposals, subjects
from playgate_cli.authoring.comparing import coloured, plain
from playgate_cli.authoring.decision import Measurement, Verdict, too_few
from playgate_cli.authoring.history import History
from playgate_cli.authoring.loop import Limits, Loop, Outcome, Rejection, Round
from playgate_cli.authoring.meter import Budget, Meter, connect
from playgate_cli.authoring.rewriter import rewrite
from playgate_cli.authoring.samples import Samples, choose_samples, measure, require_apart
from playgate_cli.authoring.subjects import Subject
from playgate_cli.card import differences
from playgate_cli.options import invalid
from playgate_cli.session import Session
from playgate_cli.terminal import Text, dim, fields, hang, heading, note, say, yellow
from playgate_client.describe import count

_REVIEWS_READ = 10


@dataclass(frozen=True)
class Request:
    samples: str
    holdout: str
    limits: Limits
    repeats: int
    budget: Budget
    history: Path | None
    resume: bool
    snapshot_only: bool
    no_wait: bool


def evolve(session: Session, name: str, request: Request) -> Outcome:
    subject = subjects.find(session, name)
    samples, held_out = _samples(subject.skill, request)
    if subject.version and not request.snapshot_only:
        # Whatever would refuse the proposal, such as a lack of authority, does so before we pay.
        probe = edits.edited(subject.skill, [edits.Edit("measures", "", "It passes its samples.")])
        session.client.preview_change(draft=_draft(subject, probe))
    history = History(subject, request.history)
    start = history.resume() if request.resume else None
    rejections = []
    if request.limits.remember:
        rejections = [*history.rejections(), *_turned_down(session, subject)]
    model = connect(request.budget)
    account = _Account(session, history, model, request.limits.remember)
    loop = Loop(
        partial(measure, model, samples, request.repeats),
        partial(rewrite, model),
        request.limits,
        _without(held_out, rejections),
        partial(measure, model, held_out, request.repeats) if held_out else None,
        model.spent,
        account.start,
        account.round,
    )

    async def run() -> Outcome:
        async with aclosing(model):
            return await loop.run(subject.skill, start)

    note(f"Evolving {subject.name} on {count(len(samples), 'sample')}.")
    note(dim(f"Every round's text is kept in {history.folder}"))
    try:
        outcome = asyncio.run(run())
    except KeyboardInterrupt:
        note(dim(f"Cost: {model}."))
        raise
    account.end(subject, outcome)
    done = {}
    if outcome.winner and not request.snapshot_only:
        done = _deliver(session, subject, outcome.winner, _reason(outcome), history, request)
    elif not session.json:
        say("Nothing was filed or rewritten.")
    if done or outcome.rejection:
        history.close()
    if session.json:
        terminal.json(account.plain(outcome) | done)
    return outcome


def _samples(skill: pb.Skill, request: Request) -> tuple[Samples, Samples]:
    samples = choose_samples(request.samples, skill, skill.tools)
    if why := too_few(len(samples)):
        raise invalid(f"{why} Name a file of them with --samples.")
    if not request.holdout:
        return samples, {}
    held_out = choose_samples(request.holdout, skill, skill.tools)
    require_apart(samples, held_out)
    if why := too_few(len(held_out)):
        note(yellow(f"{request.holdout} can show nothing. {why}"))
    return samples, held_out


def _turned_down(session: Session, subject: Subject) -> list[Rejection]:
    """What reviewers rejected, oldest first. The newest come with their diffs."""
    if not subject.version:
        return []
    resource, states = f"skill/{subject.name}", [pb.CHANGE_STATE_REJECTED]
    found = []
    for place, listed in enumerate(
        session.client.list_changes.all(resource=resource, states=states)
    ):
        part = listed.parts[0]
        if part.scope not in (pb.SCOPE_PLAYBOOK, pb.SCOPE_WHOLE) or not part.prompt_digest:
            continue
        rejection = Rejection(
            f"Rejected in review: {listed.rejection.text}", [], part.prompt_digest
        )
        if place < _REVIEWS_READ:
            pair = session.client.get_change(change_id=listed.id).card.comparisons[0]
            rejection = Rejection.of(
                pair.before.skill, pair.after.skill, rejection.why, judged=True
            )
        found.append(rejection)
    return found[::-1]


def _without(held_out: Samples, rejections: list[Rejection]) -> list[Rejection]:
    """A question that is held out now may be quoted in what an earlier run or a reviewer wrote."""

    def quotes(rejection: Rejection) -> bool:
        text = "\n".join([rejection.why, *rejection.lines])
        return any(case.ask.strip() in text for case in held_out.values())

    return [r._replace(why="Rejected.", lines=[]) if quotes(r) else r for r in rejections]


def _draft(subject: Subject, skill: pb.Skill) -> pb.Draft:
    return pb.Draft(resource=f"skill/{subject.name}", base=subject.version, playbook=skill.playbook)


def _reason(outcome: Outcome) -> str:
    lines = [f"Written by playgate evolve. Fresh final run: {outcome.final}"]
    lines += [f"Held-out set: {outcome.held_out}"] if outcome.held_out else []
    return "\n".join([*lines, _claim(outcome)])


def _claim(outcome: Outcome) -> str:
    if outcome.held_out is None:
        return "With no held-out set, nothing is claimed about new inputs."
    if outcome.held_out.verdict is Verdict.PROGRESS:
        return "The gain holds on inputs that the rewriter never saw."
    return "No gain was shown on inputs that the rewriter never saw."


def _deliver(
    session: Session,
    subject: Subject,
    winner: pb.Skill,
    reason: str,
    history: History,
    request: Request,
) -> dict[str, Any]:
    try:
        if subject.version:
            draft = _draft(subject, winner)
            return {"change": proposals.propose(session, draft, reason, request.no_wait)}
        paths = list(map(str, subject.rewrite(winner)))
    except (PlaygateError, OSError):
        note(yellow(f"The winner is kept in {history.folder / 'winner.yaml'}"))
        raise
    if not session.json:
        say(f"Rewrote {', '.join(paths)}.")
    return {"rewritten": paths}


@dataclass
class _Account:
    """Saves and shows each step as it ends, so that a failure later on loses none."""

    session: Session
    history: History
    model: Meter
    remember: bool
    score: float | None = None
    rounds: list[dict[str, Any]] = field(default_factory=list)

    def start(self, measurement: Measurement) -> None:
        self.score = measurement.score
        self._line("Start", f"{measurement.score:.0%}")

    def round(self, round_: Round) -> None:
        self.history.record(round_)
        self._remember(round_.rejection)
        why = round_.rejection.why if round_.rejection else ""
        decision = round_.decision
        told = {"number": round_.number, "kept": round_.kept, "diagnosis": round_.diagnosis}
        self.rounds.append(told | {"decision": decision and plain(decision), "rejected": why})
        result = coloured(decision) if decision else yellow(f"Rejected unmeasured. {why}")
        self._line(f"Round {round_.number}", result)
        self._line("", dim(round_.diagnosis))
        self._line("", dim(f"So far {self.model}."))

    def end(self, subject: Subject, outcome: Outcome) -> None:
        self._remember(outcome.rejection)
        if outcome.winner:
            self.history.keep_winner(outcome.winner)
        if outcome.undecided and self.history.can_resume():
            note(yellow("The rounds that were kept are saved. Add --resume to go on from them."))
        if self.session.json:
            return
        say()
        broke_off = outcome.undecided and not outcome.final
        hang("", yellow(f"No decision. {outcome.why}") if broke_off else outcome.why)
        decisions = {"Final run": outcome.final, "Held out": outcome.held_out}
        rows: list[tuple[str, Text]] = [(k, coloured(d)) for k, d in decisions.items() if d]
        fields([*rows, ("Cost", f"{self.model}.")], indent=0)
        if outcome.winner:
            say(_claim(outcome))
            heading("Diff", subject.name)
            differences.show(edits.differences(subject.skill, outcome.winner))
            say()

    def plain(self, outcome: Outcome) -> dict[str, Any]:
        return {
            "improved": outcome.winner is not None,
            "why": outcome.why,
            "start_score": self.score,
            "rounds": self.rounds,
            "final": outcome.final and plain(outcome.final),
            "held_out": outcome.held_out and plain(outcome.held_out),
            "cost": self.model.plain(),
            "folder": str(self.history.folder),
        }

    def _remember(self, rejection: Rejection | None) -> None:
        if rejection and self.remember:
            self.history.remember(rejection)

    def _line(self, label: str, text: Text) -> None:
        if not self.session.json and (text if isinstance(text, str) else text.text):
            hang(f"{label:10}", text)
