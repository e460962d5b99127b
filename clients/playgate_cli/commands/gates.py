"""List and answer the gates at which runs wait for a person."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from playgate import v1 as pb
from playgate_cli import options, times
from playgate_cli.editor import run_editor
from playgate_cli.options import Limit, argument, flag, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, fields, hang, heading, say, table, yellow
from playgate_client.describe import question, short, word

Id = Annotated[str, argument("ID", "The gate's id, or a unique prefix of it.")]
Note = Annotated[str, option("TEXT", "A remark. It is erased with the run.", "--note")]


def list_gates(
    session: Session,
    closed_too: Annotated[bool, flag("--all", "Also those that are no longer open.")] = False,
    run: Annotated[str, option("ID", "Of this run.", "--run")] = "",
    skill: Annotated[str, option("NAME", "Of this skill.", "--skill")] = "",
    limit: Limit = None,
) -> None:
    """List the open gates, newest first."""
    found = session.client.list_gates.all(
        states=[] if closed_too else [pb.GATE_STATE_OPEN],
        execution_id=run and session.client.get_execution(execution_id=run).id,
        skill=skill.removeprefix("skill/"),
    )
    gates = options.limited(session, found, limit)
    if not session.printed_json(pb.ListGatesResponse(gates=gates)):
        print_gates(session, gates, "No gate found." if closed_too else "No gate is open.")


def print_gates(session: Session, gates: Sequence[pb.GateRecord], empty: str = "") -> None:
    rows = [
        (
            bold(short(gate.id)),
            yellow("yours to answer") if gate.can_answer else word(pb.GateState, gate.state),
            f"{gate.skill} v{gate.version}",
            short(gate.execution_id),
            gate.started_by,
            dim(times.ago(gate.open_time)),
            question(gate),
        )
        for gate in gates
    ]
    table(("gate", "state", "skill", "run", "started by", "when", "asks you to"), rows, empty)
    if gates:
        say()
        session.suggest("Read one", f"gates show {short(gates[0].id)}")


def show(session: Session, gate_id: Id) -> None:
    """Show a gate, with the summary or the output that it asks about."""
    found = session.client.get_gate(gate_id=gate_id)
    if session.printed_json(found):
        return
    print_gate(found)
    if found.gate.can_answer:
        say()
        suggest_answers(session, found.gate)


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
    heading("Output" if gate.level == pb.GATE_REVIEW else "Summary")
    hang(dim("  │ "), found.text or dim("(empty, or erased)"), repeat=True)
    if found.answer.HasField("output"):
        heading("As edited")
        hang(dim("  │ "), found.answer.output, repeat=True)


def suggest_answers(session: Session, gate: pb.GateRecord) -> None:
    session.suggest("Say yes", f"gates approve {short(gate.id)}")
    if gate.level == pb.GATE_REVIEW:
        session.suggest("Edit, then say yes", f"gates approve {short(gate.id)} --edit")
    session.suggest("End the run", f"gates refuse {short(gate.id)}")


def approve(
    session: Session,
    gate_id: Id,
    note: Note = "",
    edit: Annotated[bool, flag("--edit", "For a review: edit the output in $EDITOR.")] = False,
    output: Annotated[
        str, option("FILE", "For a review: the output to use; - is standard input.", "--output")
    ] = "",
) -> None:
    """Say yes to a gate. Later steps see a reviewed output as you edit it."""
    found = session.client.get_gate(gate_id=gate_id)
    text = _read(output) if output else None
    if edit and found.gate.level != pb.GATE_REVIEW:
        raise options.invalid("Only a review has an output to edit. Leave out --edit.")
    if edit and found.gate.can_answer:
        text = edited(found.text if text is None else text)
    receipt = answer(session, found, pb.GATE_STATE_APPROVED, note, text)
    _report(session, found.gate, receipt, "Approved")


def refuse(session: Session, gate_id: Id, note: Note = "") -> None:
    """Say no to a gate, which ends its run."""
    found = session.client.get_gate(gate_id=gate_id)
    _report(session, found.gate, answer(session, found, pb.GATE_STATE_REFUSED, note), "Refused")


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
    with tempfile.TemporaryDirectory(prefix="playgate-") as folder:
        path = Path(folder) / "output.txt"
        path.write_bytes(text.encode())
        run_editor(path)
        after = _read(str(path))
    if not after.strip():
        raise options.invalid("The edit left the output empty, so the gate is still open.")
    # Editors add a last line end of their own accord.
    return text if after.rstrip("\n") == text.rstrip("\n") else after


def _read(file: str) -> str:
    from playgate_cli.formats import syntax

    return syntax.decode(syntax.read_bytes(file), file)


def _report(session: Session, gate: pb.GateRecord, receipt: pb.Receipt, done: str) -> None:
    if not session.printed_json(receipt):
        say(f"{done} gate ", bold(short(gate.id)), f" of run {short(gate.execution_id)}.")


COMMANDS = {"list": list_gates, "show": show, "approve": approve, "refuse": refuse}
