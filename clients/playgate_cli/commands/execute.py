"""`playgate run`: the executor, with a terminal for its progress and its gates."""

import importlib
import os
import runpy
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated, Any

import typer

from playgate import v1 as pb
from playgate.steps import covers, label
from playgate_cli import terminal
from playgate_cli.gating import at_gate
from playgate_cli.options import argument, invalid, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, green, note, say
from playgate_client.describe import short


def run(
    session: Session,
    skill: Annotated[str, argument("SKILL", "The skill. With --resume it may be left out.")] = "",
    given: Annotated[
        list[str] | None, option("NAME=VALUE", "An input. Repeatable.", "--input")
    ] = None,
    tools: Annotated[
        str, option("MODULE:NAME", "A list of functions, in a module or a .py file.", "--tools")
    ] = "",
    gated: Annotated[
        list[str] | None,
        option(
            "TOOL", "Offer this tool only behind a confirm or approve gate. Repeatable.", "--gated"
        ),
    ] = None,
    resume: Annotated[str, option("ID", "Go on with this run.", "--resume")] = "",
    task: Annotated[str, option("ID", "The task, which routes it under a canary.", "--task")] = "",
    agent: Annotated[str, option("NAME", "The agent that it runs for.", "--agent")] = "",
    persona: Annotated[str, option("NAME", "A persona, for its voice.", "--persona")] = "",
    rounds: Annotated[
        int | None, number("Tries at a step's checks: 3 by default.", "--rounds")
    ] = None,
) -> None:
    """Run a skill's playbook step by step.

    It works in the current folder, and prints the last step's output.
    """
    from playgate_client.executor import Executor, Halted

    skill, inputs = skill.removeprefix("skill/"), _inputs(given or ())
    if resume and (inputs or task or agent or persona):
        raise invalid(
            "A run keeps what it began with. Leave out --input, --task, --agent and --persona."
        )
    if not (skill or resume):
        raise invalid("Name the skill to run, or give --resume ID.")
    try:
        # Standard output is for the result alone, whatever a tool prints.
        with redirect_stdout(sys.stderr):
            executor = Executor(
                session.client,
                _gated(_tools(tools), gated or []),
                rounds=rounds or 3,
                on_gate=partial(at_gate, session),
                on_step=_at_step,
            )
            run_id = (
                _resumed(session, resume, skill)
                if resume
                else executor.start(skill, inputs, task_id=task, agent=agent, persona=persona)
            )
            again = f"run --resume {run_id}" + (tools and f" --tools {terminal.quoted(tools)}")
            again += "".join(f" --gated {terminal.quoted(name)}" for name in gated or ())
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


def _gated(given: list[Any], entries: list[str]) -> list[Any]:
    from playgate_client.executor.tools import as_tools, gated, lacking

    tools = as_tools(given)
    if unknown := lacking(tools, entries):
        known = ", ".join(tool.name for tool in tools) or "none"
        raise invalid(f"--gated {unknown[0]} names no tool. Those from --tools are: {known}.")
    return [gated(t) if any(covers(entry, t.name) for entry in entries) else t for t in tools]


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
