"""Checks what is given for a playbook's inputs, and puts the values into its prompt."""

import json
import math
import re
from collections.abc import Iterable, Mapping

from playgate import v1 as pb
from playgate.errors import Problem, bad_field, refuse_any
from playgate.names import fold
from playgate.quoting import quote
from playgate.templates import Templates

Value = str | int | float | bool | list[object]

_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?", re.ASCII)


def fill(prompt: str, playbook: pb.Playbook, given: Mapping[str, object]) -> str:
    """Checks the inputs, and fills the forms of the playbook's declared inputs in `prompt`.

    An input without a value is left empty. Every other form stays as it is written, with all that
    is inside it, and a value is never searched for forms.
    """
    return Templates(playbook).fill(prompt, as_texts(check(playbook.inputs, as_texts(given))))


def as_texts(values: Mapping[str, object]) -> dict[str, str]:
    """Values as they would be typed: text as it is, and the rest as JSON. `None` is no value."""
    texts = {}
    for name, value in values.items():
        if value is None:
            continue
        try:
            texts[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        except (TypeError, ValueError):
            advice = (
                f"is a {type(value).__name__}; give text, a number, a boolean or a list of them"
            )
            raise bad_field(f"inputs.{name}", advice) from None
    return texts


def check(declared: Iterable[pb.Input], given: Mapping[str, str]) -> dict[str, Value]:
    """The value of each input that was given or has a default. One error lists every problem."""
    inputs = {each.name: each for each in declared}
    known = f"use one of {quote(', '.join(inputs), 200)}" if inputs else "this playbook takes none"
    problems = [
        Problem(f"inputs.{name}", f"there is no such input; {known}")
        for name in given
        if name not in inputs
    ]
    values = {}
    for name, each in inputs.items():
        text = given.get(name, each.default if each.HasField("default") else None)
        if each.required and not (text or "").strip():
            hint = f" ({quote(each.description, 200)})" if each.description else ""
            problems.append(Problem(f"inputs.{name}", f"is required; give it a value{hint}"))
        elif text is not None:
            try:
                values[name] = convert(each, text)
            except ValueError as error:
                problems.append(Problem(f"inputs.{name}", str(error)))
    refuse_any(problems)
    return values


def convert(declared: pb.Input, text: str) -> Value:
    """The text as a value that the input allows, or a `ValueError` that says what to give."""
    value = typed(declared.type, text)
    if declared.type == pb.INPUT_TYPE_NUMBER and isinstance(value, int | float):
        if declared.HasField("min") and value < declared.min:
            raise ValueError(f"{quote(text)} is too small; give at least {declared.min:.15g}")
        if declared.HasField("max") and value > declared.max:
            raise ValueError(f"{quote(text)} is too large; give at most {declared.max:.15g}")
    if not declared.enum:
        return value
    if isinstance(value, list):
        return list(_members(declared, map(str, value)))
    if isinstance(value, str):
        return _members(declared, [value])[0]
    if all(value != typed(declared.type, member) for member in declared.enum):
        raise _not_listed(declared, text)
    return value


def typed(kind: pb.InputType.ValueType, text: str) -> Value:
    """The text as a value of the type. A list is written in JSON or with commas."""
    bare = text.strip()
    match kind:
        case pb.INPUT_TYPE_NUMBER:
            if not _NUMBER.fullmatch(bare) or not math.isfinite(float(bare)):
                raise ValueError(f"{quote(text)} is not a number; give one such as 3 or 0.5")
            return int(bare) if bare.lstrip("+-").isdigit() else float(bare)
        case pb.INPUT_TYPE_BOOLEAN:
            if bare.lower() not in ("true", "false"):
                raise ValueError(f"{quote(text)} is not a boolean; give true or false")
            return bare.lower() == "true"
        case pb.INPUT_TYPE_ARRAY if bare.startswith("["):
            try:
                return list(json.loads(bare))
            except (ValueError, RecursionError):
                raise ValueError(f'{quote(text)} is not a list; write ["a", "b"] or a,b') from None
        case pb.INPUT_TYPE_ARRAY:
            return [item.strip() for item in bare.split(",") if item.strip()]
    return text


def _members(declared: pb.Input, texts: Iterable[str]) -> list[str]:
    """Each text as the input's `enum` spells it, since letter case is ignored."""
    spelling = {fold(member): member for member in declared.enum}
    spelling.update((member, member) for member in declared.enum)
    members = []
    for text in texts:
        member = spelling.get(text, spelling.get(fold(text)))
        if member is None:
            raise _not_listed(declared, text)
        members.append(member)
    return members


def _not_listed(declared: pb.Input, text: str) -> ValueError:
    allowed = quote(", ".join(declared.enum), 200)
    return ValueError(f"{quote(text)} is not allowed; give one of {allowed}")
