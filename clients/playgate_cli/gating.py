"""Shows gates and takes a person's answer, for `gates`, `inbox` and `run`."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_cli import keyboard, options, terminal, times
from playgate_cli.editor import run_editor
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, excerpt, fields, heading, say, table, yellow
from playgate_client.describe import inputs, question, short, word

_POLL_SECONDS = 1


def print_gates(session: Session, gates: Sequence[pb.GateRecord], empty: str = "") -> None:
    rows = [
        (
            bold(short(gate.id)),
            yellow("yours to answer") if gate.can_answer else word(pb.GateState, gate.state),
            f"{gate.skill} v{gate.version}",
            short(gate.execution_id),
            gate.started_by,
            dim(times.ago(gate.open_time)),
            question(gate) + (f" ({inputs(gate)})" if gate.inputs else ""),
        )
        for gate in gates
    ]
    table(("gate", "state", "skill", "run", "started by", "when", "asks you to"), rows, empty)
    if gates:
        say()
        session.suggest("Read one", f"gates show {short(gates[0].id)}")


def print_gate(found: pb.GetGateResponse) -> None:
    gate = found.gate
    is_open = gate.state == pb.GATE_STATE_OPEN
    answered = f"by {gate.answered_by} as {gate.authority}, {times.exact(gate.close_time)}"
    say(bold(f"Gate {short(gate.id)}"), f"  {word(pb.GateState, gate.state)}")
    fields(
        [
            ("Asks you to", yellow(question(gate)) if gate.again else question(gate)),
            ("Skill", f"{gate.skill} v{gate.version}"),
            ("Run", f"{short(gate.execution_id)}, started by {gate.started_by}"),
            ("Answered", gate.answered_by and answered),
            ("Note", found.answer.note),
            ("Not yours", gate.why_not if is_open else ""),
        ]
    )
    if gate.inputs:
        heading("The run's inputs")
        fields((given.name, given.text or dim("(empty)")) for given in gate.inputs)
    if found.approved_earlier:
        heading("Approved earlier")
        excerpt(found.approved_earlier)
    heading("Output" if gate.level == pb.GATE_REVIEW else "Summary")
    excerpt(found.text or dim("(empty, or erased)"))
    if found.answer.HasField("output"):
        heading("As edited")
        excerpt(found.answer.output)


def answer(
    session: Session,
    found: pb.GetGateResponse,
    given: pb.GateState.ValueType,
    note: str = "",
    output: str | None = None,
) -> pb.Receipt:
    payload = pb.ExecutionPayload(note=note, output=None if output == found.text else output)
    return session.client.answer_gate(gate_id=found.gate.id, answer=given, payload=payload)


def edited(text: str) -> str:
    from playgate_authoring.formats.syntax import read_text

    with tempfile.TemporaryDirectory(prefix="playgate-") as folder:
        path = Path(folder) / "output.txt"
        path.write_bytes(text.encode())
        run_editor(path)
        after = read_text(path)
    if not after.strip():
        raise options.invalid("The edit left the output empty, so the gate is still open.")
    # Editors add a last line end of their own accord.
    return text if after.rstrip("\n") == text.rstrip("\n") else after


def at_gate(session: Session, opened: pb.GateRecord) -> None:
    """Asks the person at the terminal, if the gate is theirs. Otherwise it says who is awaited."""
    gate = session.client.get_execution(execution_id=opened.execution_id).gate
    if gate.can_answer and sys.stdin.isatty():
        _ask(session, session.client.get_gate(gate_id=gate.id))
    elif gate.state == pb.GATE_STATE_OPEN:
        say(yellow(f"Waiting at gate {short(gate.id)} for a person to {question(gate)}."))
        if gate.can_answer:
            session.suggest("Read it", f"gates show {short(gate.id)}")
        else:
            say(dim(gate.why_not), dim(" It is in their inbox."))


def _ask(session: Session, found: pb.GetGateResponse) -> None:
    gate, output = found.gate, None
    is_review = gate.level == pb.GATE_REVIEW
    say()
    print_gate(found)
    keyboard.discard_typeahead()  # Earlier keystrokes must not count as an answer.
    while True:
        say(
            bold("Yes, edit or no? [y/e/n]" if is_review else "Yes or no? [y/n]"),
            dim("  No ends the run."),
        )
        typed = _typed(session, gate)
        try:
            if typed is None:
                return
            if typed in ("e", "edit") and is_review:
                output = edited(found.text if output is None else output)
                excerpt(output)
            elif typed in ("y", "yes"):
                answer(session, found, pb.GATE_STATE_APPROVED, output=output)
                return
            elif typed in ("n", "no"):
                answer(session, found, pb.GATE_STATE_REFUSED)
                return
        except PlaygateError as error:
            terminal.error(error.reason.name, error.message)


def _typed(session: Session, gate: pb.GateRecord) -> str | None:
    """The person's next line, or None if the gate is answered elsewhere first."""
    while not keyboard.has_input(_POLL_SECONDS):
        if session.client.get_gate(gate_id=gate.id).gate.state != pb.GATE_STATE_OPEN:
            say(dim("It was answered elsewhere."))
            return None
    if not (line := sys.stdin.readline()):
        raise KeyboardInterrupt
    return line.strip().lower()
