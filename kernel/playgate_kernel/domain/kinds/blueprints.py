"""Agents with blanks, and filling them in."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from playgate import inputs
from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import name_of
from playgate.quoting import quote
from playgate_kernel.domain.kinds import agents
from playgate_kernel.domain.kinds.fields import Reference, under, unique_names
from playgate_kernel.domain.kinds.findings import Found
from playgate_kernel.domain.kinds.skill_validation import input_problems
from playgate_kernel.domain.lookup import content_of, find_served
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State

_BLANK = re.compile(r"\{\{\s*+params\.([^{}\s]++)\s*+\}\}")
_MAX_FILLED = 2 * 2**20

Fill = Callable[[str, str], str]  # From a field's path and a parameter's name, the text to put in.


def blueprint_problems(blueprint: pb.Blueprint) -> Iterator[Problem]:
    yield from unique_names("parameters", blueprint.parameters)
    for index, parameter in enumerate(blueprint.parameters):
        yield from under(f"parameters[{index}]", input_problems(parameter))
    declared = {parameter.name for parameter in blueprint.parameters}
    problems = []

    def stand_in(field: str, name: str) -> str:
        if name not in declared:
            problems.append(Problem(field, f"there is no parameter {quote(name)}; declare it"))
        return name

    problems += agents.agent_problems(_filled(blueprint.agent, stand_in))
    yield from under("agent", problems)


def references(blueprint: pb.Blueprint) -> Iterator[Reference]:
    """What it names outright. The rest is checked when an agent is made from it."""
    for field, target in agents.references(blueprint.agent):
        if not _BLANK.search(target):
            yield f"agent.{field}", target


def findings(before: pb.Blueprint, after: pb.Blueprint) -> Iterator[Found]:
    for detect in (agents.wider_reach, agents.changed_behaviour):
        yield from (found._replace(field="agent") for found in detect(before.agent, after.agent))


def instantiate(state: State, request: pb.Instantiation) -> pb.Agent:
    revision = find_served(state, f"blueprint/{request.blueprint}").live
    blueprint = content_of(revision).blueprint
    refuse_any(unique_names("draft.instantiate.arguments", request.arguments))
    given = {argument.name: argument.text for argument in request.arguments}
    try:
        values = inputs.check(blueprint.parameters, given)
    except PlaygateError as error:
        refuse_any(
            Problem(field.replace("inputs", "parameters", 1), text.replace("playbook", "blueprint"))
            for field, text in error.problems
        )
    texts = {name: _text(value) for name, value in values.items()}
    room = _MAX_FILLED

    def value_of(field: str, name: str) -> str:
        nonlocal room
        room -= len(text := texts.get(name, ""))
        if room < 0:
            raise PlaygateError(
                Reason.INVALID_ARGUMENT, "These values make an agent of over 2 MiB. Shorten them."
            )
        return text

    agent = _filled(blueprint.agent, value_of)
    agent.blueprint.CopyFrom(
        pb.BlueprintRevision(
            name=name_of(revision.resource), version=revision.version, digest=revision.digest
        )
    )
    return agent


def _text(value: inputs.Value) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _filled(agent: pb.Agent, fill: Fill) -> pb.Agent:
    """In one pass, so that a value is never expanded again."""

    def expand(field: str, text: str) -> str:
        return _BLANK.sub(lambda blank: fill(field, blank[1]), text)

    def visit(message: Any, path: str) -> None:
        for field, value in message.ListFields():
            here = path + field.name
            if field.message_type and field.is_repeated:
                for index, item in enumerate(value):
                    visit(item, f"{here}[{index}].")
            elif field.message_type:
                visit(value, f"{here}.")
            elif field.is_repeated:
                items = (expand(f"{here}[{index}]", item) for index, item in enumerate(value))
                value[:] = list(filter(None, items))  # An optional blank that was left empty.
            elif isinstance(value, str):
                setattr(message, field.name, expand(here, value))

    filled = copy(agent)
    visit(filled, "")
    return filled
