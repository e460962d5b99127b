"""Answer runs that are waiting for a person's approval."""

from typing import Annotated

from playgate import v1 as pb
from playgate_cli import options
from playgate_cli.gating import answer, edited, print_gate, print_gates
from playgate_cli.options import Limit, argument, flag, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, say
from playgate_client.describe import short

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


def show(session: Session, gate_id: Id) -> None:
    """Show a gate, with the summary or the output that it asks about."""
    found = session.client.get_gate(gate_id=gate_id)
    if session.printed_json(found):
        return
    print_gate(found)
    if found.gate.can_answer:
        say()
        _suggest_answers(session, found.gate)


def _suggest_answers(session: Session, gate: pb.GateRecord) -> None:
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
    found, text = session.client.get_gate(gate_id=gate_id), None
    if output:
        from playgate_authoring.formats.syntax import read_text

        text = read_text(output)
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


def _report(session: Session, gate: pb.GateRecord, receipt: pb.Receipt, done: str) -> None:
    if not session.printed_json(receipt):
        say(f"{done} gate ", bold(short(gate.id)), f" of run {short(gate.execution_id)}.")


COMMANDS = {"list": list_gates, "show": show, "approve": approve, "refuse": refuse}
