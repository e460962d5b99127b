"""Improve a playbook from its runs, or by trial against samples."""

import math
import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playgate.names import name_of
from playgate_authoring.improving.budget import Budget
from playgate_authoring.improving.decision import MIN_GAIN, Verdict
from playgate_authoring.improving.survey import LAST_RUNS, survey
from playgate_cli import lookup, terminal
from playgate_cli.improving import patterns
from playgate_cli.options import NoWait, Skill, Vouch, argument, flag, invalid, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import dim, note, say
from playgate_models.model import SET_UP_A_MODEL, Prices

if TYPE_CHECKING:
    from playgate_authoring.improving.subjects import Subject

_EITHER = "A skill, SKILL@N for its revision N, or a file or folder."


def _amount(about: str, name: str, metavar: str = "F", most: float = math.inf) -> Any:
    def checked(value: float | None) -> float | None:
        if value is not None and not (math.isfinite(value) and 0 <= value <= most):
            span = "0 or more" if most == math.inf else f"from 0 to {most:g}, such as 0.2 for 20%"
            raise invalid(f"{name} cannot be {value:g}. Give a number that is {span}.")
        return value

    return option(metavar, about, name, callback=checked)


SampleFile = Annotated[
    str, option("FILE", "The cases to measure on. By default, the skill's own.", "--samples")
]
Repeats = Annotated[
    int, number("How many times to run each sample: 1 by default.", "--repeats", most=10)
]
MinGain = Annotated[
    float, _amount(f"The smallest worthwhile gain: {MIN_GAIN} by default.", "--min-gain", most=1)
]
MaxTokens = Annotated[
    int | None, number("Stop after this many input and output tokens.", "--max-tokens")
]
MaxCost = Annotated[
    float | None,
    _amount("Stop at this cost. Needs --price-in and --price-out.", "--max-cost", "USD"),
]
PriceIn = Annotated[float | None, _amount("Price per million input tokens.", "--price-in", "USD")]
PriceOut = Annotated[
    float | None, _amount("Price per million output tokens.", "--price-out", "USD")
]


def _budget(
    tokens: int | None, cost: float | None, price_in: float | None, price_out: float | None
) -> Budget:
    if price_in is not None and price_out is not None:
        return Budget(tokens, cost, Prices(price_in, price_out))
    if (cost, price_in, price_out) != (None, None, None):
        raise invalid("To track cost, give both --price-in and --price-out. Or use --max-tokens.")
    return Budget(tokens)


def _subject(session: Session, text: str) -> "Subject":
    """A path, `SKILL` or `SKILL@N`. `skill/NAME` is the server's even beside a folder NAME."""
    from playgate_authoring.improving.subjects import OUR_FILES, from_files, from_server

    path = Path(text)
    spelt_as_path = "/" in re.sub("^(skill|agent)/", "", text)
    if text and (path.exists() or spelt_as_path or path.suffix.lower() in (".md", *OUR_FILES)):
        return from_files(text)
    numbered = re.fullmatch(r"(.+)@v?([1-9][0-9]{0,8})", text)
    skill = name_of(lookup.skill(session, numbered[1] if numbered else text).revision.resource)
    return from_server(session.client, skill, int(numbered[2]) if numbered else None)


def optimize(
    session: Session,
    skill: Skill,
    last: Annotated[
        int | None, number(f"Look at this many runs: {LAST_RUNS} by default.", "--last")
    ] = None,
    runs: Annotated[
        list[str] | None, option("IDS", "Look at these runs, separated by commas.", "--runs")
    ] = None,
    no_model: Annotated[
        bool, flag("--no-model", "Only find patterns. No run's text is sent to a model.")
    ] = False,
    yes: Annotated[
        bool, flag("--yes", "Propose every fix without asking. Fixes may quote customer data.")
    ] = False,
    report: Annotated[str, option("FILE", "Save the findings as YAML.", "--report")] = "",
    price_in: PriceIn = None,
    price_out: PriceOut = None,
    no_wait: NoWait = False,
    vouch: Vouch = None,
) -> None:
    """Find recurring problems in a skill's runs, and draft fixes.

    Drafting the fixes, which are new eval cases and edits to the playbook, needs a model.
    """
    from playgate_authoring.improving.meter import model_settings

    with_model = not no_model and model_settings().has_model()
    if last and runs:
        raise invalid("--last and --runs each choose the runs. Give only one.")
    if yes and not with_model:
        raise invalid(
            f"--yes needs a model to draft the fixes, so omit --no-model. {SET_UP_A_MODEL}"
        )
    if report and (os.path.lexists(report) or not Path(report).parent.is_dir()):
        raise invalid(f"{report} exists, or its folder does not. Give --report a new file.")
    budget = _budget(None, None, price_in, price_out) if with_model else None
    name = name_of(lookup.skill(session, skill).revision.resource)
    ids = [run_id for text in runs or [] for run_id in text.replace(",", " ").split()]
    if runs and not ids:
        raise invalid("--runs names no run. Give their ids, separated by commas.")
    found = survey(session.client, name, last or LAST_RUNS, ids)
    if not session.json:
        patterns.show(found)
    told = found.plain()
    drafted: list[Any] = []
    if report or (found.patterns and budget):
        from playgate_cli.improving import fixes
    if found.patterns and budget:
        drafted, about_them = fixes.draft(session, found, budget)
        told |= about_them
    elif found.patterns and not no_model:
        note(dim(f"A model can draft fixes for these. {SET_UP_A_MODEL}"))
    if report:
        fixes.save(report, told)
    if drafted and (taken := drafted if yes else fixes.choose(session, drafted, told)):
        told["changes"] = fixes.file(session, found, taken, no_wait, vouch or [])
    if session.json:
        terminal.json(told)


def evolve(
    session: Session,
    skill: Annotated[str, argument("SKILL|FILE", "A skill, or a file or folder that holds one.")],
    samples: SampleFile = "",
    holdout: Annotated[
        str,
        option("FILE", "Cases to hide from the rewriting model, for a final test.", "--holdout"),
    ] = "",
    rounds: Annotated[
        int, number("The maximum number of rounds: 5 by default.", "--rounds", least=0)
    ] = 5,
    target: Annotated[
        float, _amount("Stop once this share of samples passes: 1 by default.", "--target", "X", 1)
    ] = 1.0,
    edit_budget: Annotated[
        float,
        _amount("The share of lines a round may change: 0.2 by default.", "--edit-budget", most=1),
    ] = 0.2,
    no_edit_budget: Annotated[bool, flag("--no-edit-budget", "Allow edits of any size.")] = False,
    no_reject_memory: Annotated[
        bool, flag("--no-reject-memory", "Do not read or save the list of rejected edits.")
    ] = False,
    snapshot_only: Annotated[
        bool, flag("--snapshot-only", "Save each round's text, but propose and overwrite nothing.")
    ] = False,
    resume: Annotated[
        bool, flag("--resume", "Continue an unfinished run from its last accepted round.")
    ] = False,
    history: Annotated[
        Path | None, option("DIR", "Where to keep the rounds and rejected edits.", "--history")
    ] = None,
    repeats: Repeats = 1,
    min_gain: MinGain = MIN_GAIN,
    max_tokens: MaxTokens = None,
    max_cost: MaxCost = None,
    price_in: PriceIn = None,
    price_out: PriceOut = None,
    no_wait: NoWait = False,
    vouch: Vouch = None,
) -> None:
    """Have a model rewrite a playbook until it scores better.

    The result is proposed only if a final test shows that it is better. If you give a file, it is
    overwritten instead, and no server is needed. Exits 5 if no decision could be reached.
    """
    from playgate_authoring.improving import evolving
    from playgate_authoring.improving.loop import Limits
    from playgate_cli.improving import evolution

    lines = None if no_edit_budget else edit_budget
    limits = Limits(rounds, target, lines, min_gain, remember=not no_reject_memory)
    budget = _budget(max_tokens, max_cost, price_in, price_out)
    subject = _subject(session, skill)
    what = (
        f"revision {subject.version} of {subject.name}" if subject.client else f"the path {skill}"
    )
    try:
        with terminal.stages() as progress:
            result = evolving.evolve(
                subject,
                samples,
                holdout,
                limits=limits,
                repeats=repeats,
                budget=budget,
                history=history,
                resume=resume,
                snapshot_only=snapshot_only,
                progress=progress,
                on_step=partial(evolution.show_step, session, what, budget),
            )
    except KeyboardInterrupt:
        note(dim(f"Cost: {budget}."))
        raise
    evolution.show_outcome(session, result, budget)
    done = {}
    if result.outcome.winner and not snapshot_only:
        done = evolution.deliver(session, result, no_wait, vouch or [])
    elif not session.json:
        say("Nothing was filed or rewritten.")
    if session.json:
        terminal.json(evolution.plain(result, budget) | done)
    if result.outcome.undecided:
        raise typer.Exit(Verdict.NO_DECISION.value)


def compare(
    session: Session,
    a: Annotated[str, argument("A", f"The baseline. {_EITHER} `none` is no skill at all.")],
    b: Annotated[str, argument("B", "The candidate, in the same form as A.")],
    samples: SampleFile = "",
    repeats: Repeats = 1,
    min_gain: MinGain = MIN_GAIN,
    max_tokens: MaxTokens = None,
    max_cost: MaxCost = None,
    price_in: PriceIn = None,
    price_out: PriceOut = None,
) -> None:
    """Test whether playbook B scores better than playbook A.

    Exits 0 for PROGRESS, 2 for REGRESSION, 3 for NOISE, 4 for UNDERPOWERED and 5 for no decision.
    """
    from playgate_authoring.improving import comparing
    from playgate_cli.improving.decisions import show_comparison

    budget = _budget(max_tokens, max_cost, price_in, price_out)
    sides = None if a == "none" else _subject(session, a), _subject(session, b)
    with terminal.stages() as progress:
        result = comparing.compare(
            *sides, samples, repeats=repeats, min_gain=min_gain, budget=budget, progress=progress
        )
    show_comparison(session, result, budget)
    raise typer.Exit(result.decision.verdict.value)
