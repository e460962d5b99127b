"""A tool call's arguments, in the form in which policies see them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from playgate.errors import bad_field
from playgate.quoting import quote

MAX_CHARACTERS = 2**20
MAX_VALUES = 10_000
MAX_PATH = 1_000
_LARGEST = Decimal("922337203685477.5807")  # Of Cedar's decimals, which have four places.
_STEP = Decimal("0.0001")


def flatten(text: str) -> dict[str, str]:
    """Each argument as text, by its path with dots. A number keeps all of its digits."""
    try:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
        value = json.loads(text or "{}", parse_int=str, parse_float=str, object_pairs_hook=_once)
        if not isinstance(value, dict):
            raise ValueError("it is another type of JSON value")
        return _once(_paths(value, ""))
    except (ValueError, RecursionError) as error:
        raise bad_field("arguments", f"must be a JSON object, but {error}") from None


def _paths(members: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in members.items():
        if len(path := prefix + name) > MAX_PATH:
            raise ValueError(f"a path in it is longer than {MAX_PATH:,} characters")
        if isinstance(value, dict):
            yield path, "{…}"
            yield from _paths(value, f"{path}.")
        else:
            yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """With two values under one name, the policy and the tool could each read a different one."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"it has {quote(name)} twice")
        if len(found) == MAX_VALUES:
            raise ValueError(f"it has more than {MAX_VALUES:,} values")
        found[name] = value
    return found


def as_number(text: str) -> object:
    """What Cedar cannot hold exactly becomes text, so a rule that compares it fails, and denies."""
    with suppress(InvalidOperation):
        number = Decimal(text)
        if number == (held := number.quantize(_STEP)) and abs(held) <= _LARGEST:
            return {"__extn": {"fn": "decimal", "arg": f"{held:f}"}}
    return ""
