"""`compare`, and the words and JSON for a decision, which `evolve` shares."""

from dataclasses import asdict
from typing import Any

from playgate_cli import terminal
from playgate_cli.authoring import subjects
from playgate_cli.authoring.decision import ALPHA, Decision, Verdict, decide, too_few
from playgate_cli.authoring.edits import with_playbook
from playgate_cli.authoring.meter import Budget, connect
from playgate_cli.authoring.samples import choose_samples, measure
from playgate_cli.session import Session
from playgate_cli.terminal import Styled, dim, fields, green, hang, red, say, yellow

_COLOURS = {Verdict.PROGRESS: green, Verdict.REGRESSION: red}


def compare(
    session: Session, a: str, b: str, file: str, repeats: int, min_gain: float, budget: Budget
) -> Verdict:
    first, second = subjects.find(session, a), subjects.find(session, b)
    # A playbook alone in a file stands in for that of the other side.
    before, after = (
        with_playbook(other.skill, one.skill.playbook) if one.bare else one.skill
        for one, other in ((first, second), (second, first))
    )
    samples = choose_samples(file, before, [*before.tools, *after.tools])
    if why := too_few(len(samples)):
        decision = Decision(Verdict.UNDERPOWERED, f"{why} No model was asked.")
        _report(session, decision, {})
        return decision.verdict
    model = connect(budget)
    old, new = model.run(measure(model, samples, repeats, before, after))
    decision = decide(old, new, ALPHA, min_gain)
    moved = {
        "better": [c.name for key, c in samples.items() if new.passes[key] > old.passes[key]],
        "worse": [c.name for key, c in samples.items() if new.passes[key] < old.passes[key]],
    }
    if decision.verdict is Verdict.NO_DECISION:
        moved = {}
    _report(session, decision, {**moved, "cost": model.plain()})
    if not session.json:
        fields((label.capitalize(), ", ".join(names)) for label, names in moved.items())
        say(dim(f"Cost: {model}."))
    return decision.verdict


def _report(session: Session, decision: Decision, more: dict[str, Any]) -> None:
    if session.json:
        terminal.json(plain(decision) | more)
    else:
        hang("", coloured(decision))


def coloured(decision: Decision) -> Styled:
    return _COLOURS.get(decision.verdict, yellow)(str(decision))


def plain(decision: Decision) -> dict[str, Any]:
    return asdict(decision) | {"verdict": decision.verdict.name}
