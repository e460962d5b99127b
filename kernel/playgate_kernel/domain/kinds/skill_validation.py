"""What is wrong with a skill, judged by its content alone."""

import math
from collections.abc import Iterator
from itertools import chain, islice

from playgate import inputs
from playgate import v1 as pb
from playgate.errors import Problem
from playgate.names import fold
from playgate.quoting import quote
from playgate.steps import covers, ordered
from playgate.templates import Templates
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.kinds.case_validation import case_problems
from playgate_kernel.domain.kinds.check_validation import schema_fault
from playgate_kernel.domain.kinds.fields import under, unique_names
from playgate_kernel.domain.kinds.file_validation import file_problems, path_fault
from playgate_kernel.domain.kinds.outside_checks import checks_problems
from playgate_kernel.domain.kinds.served_front_matter import front_matter_problems
from playgate_kernel.domain.kinds.signals import signal_problems
from playgate_kernel.domain.wellformed import MAX_PROBLEMS

MAX_STEPS = 1_000
MAX_TOOL_PAIRS = 200_000  # Each tool that a step lists is compared with each of the skill's.


def skill_problems(skill: pb.Skill) -> Iterator[Problem]:
    """The first hundred problems, with field paths relative to the skill."""
    found = _playbook(skill), case_problems(skill), checks_problems(skill.checks)
    more = signal_problems(skill.signals), file_problems(skill), front_matter_problems(skill)
    return islice(chain(*found, *more), MAX_PROBLEMS)


def _playbook(skill: pb.Skill) -> Iterator[Problem]:
    book, steps = skill.playbook, skill.playbook.steps[:]
    if not book.goal.strip():
        yield Problem("playbook.goal", "a playbook needs a goal; say what the skill is for")
    spend(len(book.inputs) + len(book.outputs))
    yield from unique_names("playbook.inputs", book.inputs)
    for index, declared in enumerate(book.inputs):
        yield from under(f"playbook.inputs[{index}]", input_problems(declared))
    yield from unique_names("playbook.outputs", book.outputs)
    if len(steps) > MAX_STEPS:
        text = f"{len(steps):,} steps are over the limit of {MAX_STEPS:,}; split the skill"
        yield Problem("playbook.steps", text)
        return
    yield from unique_names("playbook.steps", steps)
    callable_skills = set(map(fold, skill.calls))
    declared_tools = skill.tools[:]
    listed = sum(len(step.tools) for step in steps)
    if listed * len(declared_tools) > MAX_TOOL_PAIRS:
        text = "list too many tools to check; use patterns such as crm_*, or split the skill"
        yield Problem("playbook.steps", text)
        return
    spend(2 * len(steps) + listed * len(declared_tools) / 4)
    for index, step in enumerate(steps):
        for field, text in chain(_step(step, callable_skills), _step_tools(step, declared_tools)):
            yield Problem(f"playbook.steps[{index}].{field}", text)
    # OpenMonoAgent leaves a reference to a later step as it is written, and playbooks rely on that.
    may_look_ahead = any(file.path == "PLAYBOOK.md" for file in skill.playbook_sources)
    for index, (field, text) in _references(steps, Templates(book), may_look_ahead):
        yield Problem(f"playbook.steps[{index}].{field}", text)


def input_problems(declared: pb.Input) -> Iterator[Problem]:
    bounds = {name: getattr(declared, name) for name in ("min", "max") if declared.HasField(name)}
    for name, bound in bounds.items():
        if declared.type != pb.INPUT_TYPE_NUMBER:
            yield Problem(name, "only a number has bounds; set the type to number, or remove this")
        elif not math.isfinite(bound):
            yield Problem(name, "give a finite number, or leave the bound out")
    if len(bounds) == 2 and declared.min > declared.max:
        yield Problem("min", "is above max, so no value fits; lower it or raise max")
    if declared.type != pb.INPUT_TYPE_ARRAY:
        for index, member in enumerate(declared.enum):
            try:
                inputs.typed(declared.type, member)
            except ValueError as error:
                yield Problem(f"enum[{index}]", str(error))
                return  # A default cannot be compared with this member.
    if declared.HasField("default"):
        try:
            inputs.convert(declared, declared.default)
        except ValueError as error:
            yield Problem("default", str(error))


def _step(step: pb.Step, callable_skills: set[str]) -> Iterator[Problem]:
    if step.script and (fault := path_fault(step.script)):
        yield Problem("script", fault)
    if step.output_schema and (fault := schema_fault(step.output_schema)):
        yield Problem("output_schema", fault)
    if step.HasField("call"):
        if not step.call.skill:
            yield Problem("call.skill", "name the skill to call, or remove the call")
        elif fold(step.call.skill) not in callable_skills:
            text = f"the skill may not call {quote(step.call.skill)}; add it to the skill's calls"
            yield Problem("call.skill", text)
        yield from unique_names("call.inputs", step.call.inputs)


def _step_tools(step: pb.Step, declared: list[str]) -> Iterator[Problem]:
    if not (tools := step.tools):
        return
    if step.no_tools:
        yield Problem("no_tools", "the step lists tools; remove those, or this")
    seen = set()
    for index, entry in enumerate(tools):
        field = f"tools[{index}]"
        if not entry.strip():
            yield Problem(field, "is empty; name a tool, or a prefix ending in *")
        elif fold(entry) in seen:
            yield Problem(field, f"{quote(entry)} is listed twice; keep one")
        # A misspelt name on a gated step would guard nothing. A called skill has tools of its own.
        elif not step.HasField("call") and not any(
            covers(each, entry) or covers(entry, each) for each in declared
        ):
            text = (
                f"the skill may not use {quote(entry)}; correct it, or add it to the skill's tools"
            )
            yield Problem(field, text)
        seen.add(fold(entry))


def _references(
    steps: list[pb.Step], templates: Templates, may_look_ahead: bool
) -> Iterator[tuple[int, Problem]]:
    """Requirements and templates may point only at what exists and has run by then."""
    place = {step.name: index for index, step in enumerate(ordered(steps))}
    taken = set(place)
    for index, step in enumerate(steps):
        if step.output and step.output != step.name:
            if step.output in taken:
                text = f"{quote(step.output)} already names a step or its output; choose another"
                yield index, Problem("output", text)
            taken.add(step.output)
        for position, name in enumerate(step.requires[:]):
            if name not in place:
                text = f"no step is named {quote(name)}; correct the name or add the step"
            elif place[name] >= place[step.name]:
                text = f"requiring {quote(name)} makes a cycle; remove one of its requirements"
            else:
                continue
            yield index, Problem(f"requires[{position}]", text)
        if braces := step.do.count("{{"):
            spend(braces / 2)
        elif not step.HasField("call"):
            continue
        forms = templates.forms(step)
        in_commands = {part for _, form in forms for part in form.parts}
        for field, form in forms:
            if form.kind == "input" and form.name not in templates.inputs:
                text = "names no input; correct the name or declare the input"
            elif form.kind != "state":
                continue
            elif (source := templates.producers.get(form.name)) is None:
                text = "names no step and no step's output; correct the name"
            elif may_look_ahead and field == "do" and form not in in_commands:
                continue
            elif place[source] >= place[step.name]:
                text = f"is not there until {quote(source)} has run; use it only in a later step"
            else:
                continue
            yield index, Problem(field, f"{quote(form.text)} {text}")
