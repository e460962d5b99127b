"""`evolve`: sets the loop up, and acts on its outcome."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_cli import terminal
from playgate_cli.authoring import edits, proposals, subjects
from playgate_cli.authoring.account import Account
from playgate_cli.authoring.decision import too_few
from playgate_cli.authoring.history import History
from playgate_cli.authoring.loop import Limits, Loop, Outcome, Rejection
from playgate_cli.authoring.meter import Budget, connect
from playgate_cli.authoring.rewriter import rewrite
from playgate_cli.authoring.samples import Samples, choose_samples, measure, require_apart
from playgate_cli.authoring.subjects import Subject
from playgate_cli.options import invalid
from playgate_cli.session import Session
from playgate_cli.terminal import dim, note, say, yellow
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
    if not request.snapshot_only:
        _rehearse(session, subject)
    history = History(subject, request.history)
    start = history.resume() if request.resume else None
    rejections = []
    if request.limits.remember:
        rejections = [*history.rejections(), *_turned_down(session, subject)]
    model = connect(request.budget)
    account = Account(session, history, model, request.limits.remember)
    loop = Loop(
        partial(measure, model, samples, request.repeats),
        partial(rewrite, model),
        request.limits,
        _without(held_out, rejections),
        measure_held_out=partial(measure, model, held_out, request.repeats) if held_out else None,
        held_out_size=len(held_out) / len(samples),
        spent=model.spent,
        on_start=account.start,
        on_round=account.round,
    )
    what = (
        f"revision {subject.version} of {subject.name}" if subject.version else f"the path {name}"
    )
    note(f"Evolving {what} on {count(len(samples), 'sample')}.")
    note(dim(f"Every round's text is kept in {history.folder}"))
    try:
        outcome = model.run(loop.run(subject.skill, start))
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


def _rehearse(session: Session, subject: Subject) -> None:
    """Whatever would stop the winner, such as a lack of authority, does so before we pay."""
    probe = edits.edited(subject.skill, [edits.Edit("goal", "", "Do it well.")])
    if subject.version:
        session.client.preview_change(draft=_draft(subject, probe))
    else:
        subject.to_files(probe)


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
    return "\n".join([*lines, outcome.claim])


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
        say(f"Rewrote {', '.join(paths)}. The original is in {history.folder / 'original'}")
    return {"rewritten": paths}
