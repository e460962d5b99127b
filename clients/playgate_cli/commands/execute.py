"""`playgate run`: the executor, with a terminal for its progress and its gates."""

import importlib
import os
import runpy
import select
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated, Any

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.steps import label
from playgate_cli import terminal
from playgate_cli.commands import gates
from playgate_cli.options import argument, invalid, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, green, note, say, yellow
from playgate_client.describe import question, short

_POLL_SECONDS = 1


def run(
    session: Session,
    skill: Annotated[str, argument("SKILL", "The skill. With --resume it may be left out.")] = "",
    given: Annotated[
        list[str] | None, option("NAME=VALUE", "An input. Repeat it for more.", "--input")
    ] = None,
    tools: Annotated[
        str, option("MODULE:NAME", "A list of functions, in a module or a .py file.", "--tools")
    ] = "",
    resume: Annotated[str, option("ID", "Go on with this run.", "--resume")] = "",
    task: Annotated[str, option("ID", "The task, which routes it under a canary.", "--task")] = "",
    agent: Annotated[str, option("NAME", "The agent that it runs for.", "--agent")] = "",
    rounds: Annotated[
        int | None, number("Tries at a step's checks: 3 by default.", "--rounds")
    ] = None,
) -> None:
    """Run a skill's playbook step by step in this folder, and print its last output."""
    from playgate_client.executor import Executor, Halted

    skill, inputs = skill.removeprefix("skill/"), _inputs(given or ())
    if resume and (inputs or task or agent):
        raise invalid(
            "A run keeps what it was started with. Leave out --input, --task and --agent."
        )
    if not (skill or resume):
        raise invalid("Name the skill to run, or give --resume ID.")
    try:
        # Standard output is for the result alone, whatever a tool prints.
        with redirect_stdout(sys.stderr):
            executor = Executor(
                session.client,
                _tools(tools),
                rounds=rounds or 3,
                on_gate=partial(_at_gate, session),
                on_step=_at_step,
            )
            run_id = (
                _resumed(session, resume, skill)
                if resume
                else executor.start(skill, inputs, task_id=task, agent=agent)
            )
            again = f"run --resume {run_id}" + (tools and f" --tools {terminal.quoted(tools)}")
            say(bold(f"Run {run_id}"))
            session.suggest("If it is cut off", again)
            outcome = executor.resume(run_id)
    except Halted as halted:
        session.printed_json(halted.outcome.execution)
        terminal.error("HALTED", str(halted))
        raise typer.Exit(1) from None
    note(green("Completed."))
    if session.json:
        terminal.json({**terminal.plain(outcome.execution), "outputs": dict(outcome.outputs)})
    else:
        terminal.document(outcome.output.removesuffix("\n") + "\n")


def _inputs(pairs: Iterable[str]) -> dict[str, str]:
    inputs = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise invalid(f"--input {name} has no value. Write it as NAME=VALUE.")
        if name in inputs:
            raise invalid(f"--input {name} is given twice. For a list, write {name}=a,b.")
        inputs[name] = text
    return inputs


def _tools(target: str) -> list[Any]:
    if not target:
        return []
    module, _, name = target.rpartition(":")
    if not (module and name):
        raise invalid(f"--tools {target} is not MODULE:NAME, such as tools.py:TOOLS.")
    sys.path.append(os.getcwd())
    try:
        is_file = module.endswith(".py")
        names = runpy.run_path(module) if is_file else vars(importlib.import_module(module))
    except Exception as error:
        raise invalid(f"Cannot load {module}: {type(error).__name__}: {error}") from None
    if name not in names:
        raise invalid(f"{module} has nothing named {name}. Name a list of functions in it.")
    found = names[name]
    if isinstance(found, Mapping):
        raise invalid(f"{target} is a mapping. Make it a list: a tool has its function's name.")
    return list(found) if isinstance(found, list | tuple) else [found]


def _resumed(session: Session, prefix: str, skill: str) -> str:
    execution = session.client.get_execution(execution_id=prefix)
    if skill and skill.casefold() != execution.skill.casefold():
        raise invalid(f"Run {short(execution.id)} is of {execution.skill}, not {skill}.")
    return execution.id


def _at_step(execution: pb.Execution) -> None:
    step = execution.steps[execution.done]
    if step.kind != pb.STEP_KIND_RETURN:
        begun = [each.kind != pb.STEP_KIND_RETURN for each in execution.steps]
        say(dim(f"[{sum(begun[: execution.done + 1])}/{sum(begun)}] "), label(step))


def _at_gate(session: Session, opened: pb.GateRecord) -> None:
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
    import termios

    gate, output = found.gate, None
    is_review = gate.level == pb.GATE_REVIEW
    say()
    gates.print_gate(found)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead answers nothing.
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
                output = gates.edited(found.text if output is None else output)
                terminal.hang(dim("  │ "), output, repeat=True)
            elif typed in ("y", "yes"):
                gates.answer(session, found, pb.GATE_STATE_APPROVED, output=output)
                return
            elif typed in ("n", "no"):
                gates.answer(session, found, pb.GATE_STATE_REFUSED)
                return
        except PlaygateError as error:
            terminal.error(error.reason.name, error.message)


def _typed(session: Session, gate: pb.GateRecord) -> str | None:
    """The person's next line, or None if the gate is answered elsewhere first."""
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        if session.client.get_gate(gate_id=gate.id).gate.state != pb.GATE_STATE_OPEN:
            say(dim("It was answered elsewhere."))
            return None
    if not (line := sys.stdin.readline()):
        raise KeyboardInterrupt
    return line.strip().lower()
