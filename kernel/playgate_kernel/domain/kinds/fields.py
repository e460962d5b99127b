"""What the validators of all kinds share."""

from collections.abc import Iterable, Iterator
from typing import Any

from playgate.errors import Problem
from playgate.names import fold
from playgate.quoting import quote
from playgate_kernel.domain.wellformed import name_problems

Reference = tuple[str, str]  # A field, and the resource or team that it names as KIND/NAME.


def listed(field: str, kind: str, names: Iterable[str]) -> list[Reference]:
    return [(f"{field}[{index}]", f"{kind}/{name}") for index, name in enumerate(names)]


def under(parent: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (Problem(f"{parent}.{field}", text) for field, text in problems)


def required(field: str, value: Any, advice: str) -> Iterator[Problem]:
    if not (value.strip() if isinstance(value, str) else value):
        yield Problem(field, f"is required; {advice}")


def unique_names(field: str, items: Iterable[Any]) -> Iterator[Problem]:
    """Checks messages that each have a `name`, which may be any text."""
    seen = set()
    for index, item in enumerate(items):
        name = fold(item.name)
        if not name.strip():
            yield Problem(f"{field}[{index}].name", "is empty; give it a name")
        elif name in seen:
            text = f"{quote(item.name)} is used twice, ignoring letter case; rename one of them"
            yield Problem(f"{field}[{index}].name", text)
        seen.add(name)


def name_list_problems(field: str, names: Iterable[str]) -> Iterator[Problem]:
    """Checks a list of resources' names."""
    seen = set()
    for index, name in enumerate(names):
        yield from name_problems(f"{field}[{index}]", name)
        if fold(name) in seen:
            yield Problem(f"{field}[{index}]", f"{quote(name)} is listed twice; keep one")
        seen.add(fold(name))
