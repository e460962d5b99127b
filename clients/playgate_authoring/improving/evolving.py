"""Rewrites a playbook in rounds, and delivers it if a fresh run shows that it does better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import invalid
from playgate_authoring.bulk import Progress, no_progress
from playgate_authoring.improving import edits
from playgate_authoring.improving.budget import Budget
from playgate_authoring.improving.decision import Measurement, too_few
from playgate_authoring.improving.history import History
from playgate_authoring.improving.loop import Limits, Loop, Outcome, Rejection, Round
from playgate_authoring.improving.meter import Meter
from playgate_authoring.improving.rewriter import rewrite
from playgate_authoring.improving.samples import Samples, choose_samples, measure, require_apart
from playgate_authoring.improving.subjects import Subject

_REVIEWS_READ = 10


class Plan(NamedTuple):
    """What is known before the first call."""

    samples: int
    folder: Path  # Where each round's text is kept.
    notes: list[str]


Step = Plan | Measurement | Round  # The measurement is that of the starting text.


@dataclass
class Evolution:
    subject: Subject
    history: History
    start_score: float | None
    rounds: list[Round]
    outcome: Outcome


def evolve(
    subject: Subject,
    samples: str = "",
    holdout: str = "",
    *,
    limits: Limits | None = None,
    repeats: int = 1,
    budget: Budget | None = None,
    history: Path | None = None,
    resume: bool = False,
    snapshot_only: bool = False,
    progress: Progress = no_progress,
    on_step: Callable[[Step], None] = lambda step: None,
) -> Evolution:
    """Looks for a better playbook, and changes nothing. `samples` and `holdout` are files.

    Unless `snapshot_only` is set, it first checks that `deliver` would be allowed.
    """
    limits, budget, saved = limits or Limits(), budget or Budget(), History(subject, history)
    notes: list[str] = []
    seen, held_out = _samples(subject, samples, holdout, notes)
    if not snapshot_only:
        _check_deliverable(subject)
    start = saved.resume() if resume else None
    rejections = [*saved.rejections(), *_turned_down(subject)] if limits.remember else []
    model = Meter(budget)
    rounds: list[Round] = []
    start_score = None

    def on_start(measurement: Measurement) -> None:
        nonlocal start_score
        start_score = measurement.score
        on_step(measurement)

    def on_round(round_: Round) -> None:
        saved.record(round_)  # At once, so that a failure later on loses no round.
        if round_.rejection and limits.remember:
            saved.remember(round_.rejection)
        rounds.append(round_)
        on_step(round_)

    loop = Loop(
        partial(measure, model, seen, repeats, progress),
        partial(rewrite, model),
        limits,
        _without(held_out, rejections),
        measure_held_out=partial(measure, model, held_out, repeats, progress) if held_out else None,
        held_out_size=len(held_out) / len(seen),
        spent=budget.spent,
        on_start=on_start,
        on_round=on_round,
    )
    on_step(Plan(len(seen), saved.folder, notes))
    outcome = model.run(loop.run(subject.skill, start))
    if outcome.winner:
        saved.keep_winner(outcome.winner)
    if outcome.rejection:
        if limits.remember:
            saved.remember(outcome.rejection)
        saved.close()
    return Evolution(subject, saved, start_score, rounds, outcome)


def deliver(evolution: Evolution, vouched: Sequence[str] = ()) -> pb.Receipt | list[Path]:
    """Proposes the winner, to wait for a person, or else rewrites the files that it came from."""
    subject, outcome = evolution.subject, evolution.outcome
    if not outcome.winner:
        raise invalid(f"No rewrite won, so there is nothing to deliver. {outcome.why}")
    done: pb.Receipt | list[Path]
    if subject.client:
        draft = _draft(subject, outcome.winner)
        origin = pb.Origin(machine_written=True, vouched=vouched)
        done = subject.client.propose(draft=draft, reason=_reason(outcome), origin=origin)
    else:
        done = subject.rewrite(outcome.winner)
    evolution.history.close()
    return done


def _samples(
    subject: Subject, file: str, holdout: str, notes: list[str]
) -> tuple[Samples, Samples]:
    samples = choose_samples(file, subject.skill, [subject], notes)
    if why := too_few(len(samples)):
        raise invalid(f"{why} Name a file of them with --samples.")
    if not holdout:
        return samples, Samples({}, samples.setting)
    held_out = choose_samples(holdout, subject.skill, [subject], notes)
    require_apart(samples, held_out)
    if why := too_few(len(held_out)):
        notes.append(f"{holdout} is too small to show a gain. {why}")
    return samples, held_out


def _check_deliverable(subject: Subject) -> None:
    """Whatever would stop the winner, such as a lack of authority, does so before we pay."""
    probe = edits.edited(subject.skill, [edits.Edit("goal", "", "Do it well.")])
    if subject.client:
        subject.client.preview_change(draft=_draft(subject, probe))
    else:
        subject.to_files(probe)


def _turned_down(subject: Subject) -> list[Rejection]:
    """What reviewers rejected, oldest first. The newest come with their diffs."""
    if not subject.client:
        return []
    resource, states = f"skill/{subject.name}", [pb.CHANGE_STATE_REJECTED]
    found = []
    for place, listed in enumerate(
        subject.client.list_changes.all(resource=resource, states=states)
    ):
        part = listed.parts[0]
        if part.scope not in (pb.SCOPE_PLAYBOOK, pb.SCOPE_WHOLE) or not part.prompt_digest:
            continue
        rejection = Rejection(
            f"Rejected in review: {listed.rejection.text}", [], part.prompt_digest
        )
        if place < _REVIEWS_READ:
            pair = subject.client.get_change(change_id=listed.id).card.comparisons[0]
            rejection = Rejection.of(
                pair.before.skill, pair.after.skill, rejection.why, judged=True
            )
        found.append(rejection)
    return found[::-1]


def _without(held_out: Samples, rejections: list[Rejection]) -> list[Rejection]:
    """A question that is held out now may be quoted in what an earlier run or a reviewer wrote."""

    def quotes(rejection: Rejection) -> bool:
        text = "\n".join([rejection.why, *rejection.lines])
        return any(case.ask.strip() in text for case in held_out.cases.values())

    return [r._replace(why="Rejected.", lines=[]) if quotes(r) else r for r in rejections]


def _draft(subject: Subject, skill: pb.Skill) -> pb.Draft:
    return pb.Draft(resource=f"skill/{subject.name}", base=subject.version, playbook=skill.playbook)


def _reason(outcome: Outcome) -> str:
    lines = [f"Written by playgate evolve. Fresh final run: {outcome.final}"]
    lines += [f"Held-out set: {outcome.held_out}"] if outcome.held_out else []
    return "\n".join([*lines, outcome.claim])
