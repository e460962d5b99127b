"""What the model is told, and what a person at a gate is told."""

import json
from collections.abc import Sequence
from pathlib import Path

from playgate import v1 as pb
from playgate.prompt import render
from playgate_client.executor.scope import Scope

_ONE_STEP = (
    "You are given one step of this playbook at a time. Do that step and no other. Your last "
    "message is kept as its output. People answer gates outside this conversation."
)


def system(skill: pb.Skill, lacking: Sequence[str]) -> str:
    absent = f"These tools are not at hand: {', '.join(lacking)}. Say so if you need one."
    return _paragraphs(render(skill, steps=False), _ONE_STEP, absent if lacking else "")


def task(scope: Scope, step: pb.Step) -> str:
    schema = step.output_schema
    return _paragraphs(
        f"# Step: {step.name}",
        scope.expand(step.do),
        _inputs(scope),
        schema and f"Answer with nothing but JSON that meets this schema:\n{schema}",
    )


def correction(problem: str) -> str:
    return f"The output was not accepted. {problem}\n\nGive the whole output again, put right."


def step_summary(scope: Scope, step: pb.Step, folder: Path) -> str:
    """It lists all of the skill's tools, since whoever resumes the run may supply any of them."""
    if step.HasField("call"):
        given = [f"{each.name}: {scope.preview(each.text)}" for each in step.call.inputs]
        doing = _section(f"It runs the skill {step.call.skill}, with these inputs", given)
    else:
        doing = _paragraphs(
            step.do and f"The model will be told:\n{scope.preview(step.do)}",
            f"Tools that it may call: {', '.join(scope.skill.tools) or 'none'}",
        )
    return _paragraphs(
        f"Goal: {scope.skill.playbook.goal.strip()}",
        _inputs(scope),
        doing or f"It runs the skill {step.call.skill}.",
        step.script and f"Its output is checked by {step.script}",
        _section("Guardrails", scope.skill.playbook.guardrails),
        f"Asked from the folder {folder}",
    )


def call_summary(scope: Scope, tool: str, arguments: object, why: str) -> str:
    shown = json.dumps(arguments, indent=2, ensure_ascii=False)
    return _paragraphs(why, f"The model wants to call {tool} with:\n{shown}", _inputs(scope))


def _inputs(scope: Scope) -> str:
    return _section("The run's inputs", [f"{name}: {text}" for name, text in scope.inputs.items()])


def _section(title: str, lines: Sequence[str]) -> str:
    # Later lines are indented, so that a value cannot pose as another entry.
    bullets = ("- " + line.replace("\n", "\n  ") for line in lines)
    return "\n".join([f"{title}:", *bullets]) if lines else ""


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
