"""The running account of an evolve: on the screen, on disk and as JSON."""

from dataclasses import dataclass, field
from typing import Any

from playgate_cli.authoring import edits
from playgate_cli.authoring.comparing import coloured, plain
from playgate_cli.authoring.decision import Measurement
from playgate_cli.authoring.history import History
from playgate_cli.authoring.loop import Outcome, Rejection, Round
from playgate_cli.authoring.meter import Meter
from playgate_cli.authoring.subjects import Subject
from playgate_cli.card import differences
from playgate_cli.session import Session
from playgate_cli.terminal import Text, dim, fields, hang, heading, note, say, yellow


@dataclass
class Account:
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
            say(outcome.claim)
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
