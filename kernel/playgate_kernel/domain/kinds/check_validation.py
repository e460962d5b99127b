"""Whether the patterns and JSON Schemas in a skill can be used."""

import json
import re
from typing import Any

import regex

from playgate.quoting import quote
from playgate_kernel.domain.effort import OverBudget, spend

MAX_PATTERN_SIZE = 20_000
MAX_SIZE_OF_ALL_PATTERNS = 500_000
_UNITS_PER_PATTERN, _UNITS_PER_SCHEMA = 10, 50
_TOKEN = re.compile(r"\\.|\[\^?+\]?+(?:\\.|[^][\\])*+\]|\{\d*+,?+\d*+\}|.", re.DOTALL)
# Verbose mode, nested sets, comments, and a repeat that looks past a flag or a fuzzy limit.
_UNUSUAL = re.compile(r"\(\?[\w-]*?[xV]|\(\?#|\(\?[\w-]*+\)[{+]|\{[^{}]*?[deis][^{}]*+\}[{+]")
_ANY_REPEAT = re.compile(r"(?=\+|\{((?:[\d\s]|#[^\n]*+)++))")


class Patterns:
    """Compiles one skill's patterns within a budget.

    `regex` writes out every repeat's minimum count, so `(a{9999}){9999}` would take gigabytes.
    """

    def __init__(self) -> None:
        self._left = MAX_SIZE_OF_ALL_PATTERNS

    def fault(self, pattern: str) -> str | None:
        if self._left < 0:
            return None  # The pattern that overran the budget has been reported.
        try:
            size = len(pattern)
            if size <= MAX_PATTERN_SIZE:
                size = max(size, _written_out(pattern))
            self._left -= min(size, MAX_PATTERN_SIZE)
            if self._left < 0:
                return (
                    f"with repeats written out, the skill's patterns have over "
                    f"{MAX_SIZE_OF_ALL_PATTERNS:,} parts; use fewer or simpler ones"
                )
            if size > MAX_PATTERN_SIZE:
                return (
                    f"with repeats written out, the pattern has over {MAX_PATTERN_SIZE:,} parts; "
                    "lower its counts, or use a length check"
                )
            spend(_UNITS_PER_PATTERN + size)
            regex.compile(pattern, cache_pattern=False)
        except OverBudget:
            raise
        except Exception as error:  # The package raises more than its own error on odd patterns.
            return f"the pattern does not compile ({quote(str(error))}); correct it"
        return None


def _written_out(pattern: str) -> int:
    """About how many parts the pattern has once every repeat's least count is written out."""
    tokens = _TOKEN.findall(pattern)
    if "[" in tokens or _UNUSUAL.search(pattern):
        return _written_out_at_most(pattern)
    groups, last = [0], 0  # The sizes of the open groups, and of what a repeat would apply to.
    for token in tokens:
        if token == "(":
            groups.append(0)
        elif token == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token == "+" or (token[0] == "{" and len(token) > 1):
            groups[-1] += last * (1 if token == "+" else _count(token.partition(",")[0]))
        else:
            last = 1 + len(token) // 8  # A long set has many parts.
            groups[-1] += last
        if groups[-1] > MAX_PATTERN_SIZE:
            break
    return sum(groups)


def _written_out_at_most(pattern: str) -> int:
    """Where groups are hard to tell, a repeat that may follow one applies to all before it."""
    size = seen = 0
    for repeat in _ANY_REPEAT.finditer(pattern):
        at = repeat.start()
        size, seen = size + len("".join(pattern[seen:at].split())), at
        count = _count(re.sub("#.*", "", repeat[1])) if repeat[1] else 1
        before = pattern[:at].rstrip(" \t")[-1:]
        # Otherwise it repeats one character, or a set that is no longer than the text so far.
        repeated = size if before in ")}" or before.isspace() else 1 + at // 8
        size += count * repeated
        if size > MAX_PATTERN_SIZE:
            break
    return size


def _count(text: str) -> int:
    return int(re.sub(r"\D", "", text).lstrip("0")[:9] or 0)


def schema_fault(text: str) -> str | None:
    spend(_UNITS_PER_SCHEMA + 2 * len(text))
    import jsonschema  # Slow to import, and most skills have no schema.

    # A schema's patterns run on `regex` too, which has classes such as \p{L} that `re` lacks.
    patterns = Patterns()
    formats = jsonschema.FormatChecker(())
    formats.checks("regex")(lambda value: not (isinstance(value, str) and patterns.fault(value)))
    try:
        schema = json.loads(text, object_hook=_self_contained, parse_constant=_not_json)
        if not isinstance(schema, dict | bool):
            return 'a JSON Schema is an object; write one such as {"type": "object"}'
        if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
            return "$schema must be text; correct it or leave it out"
        dialect: Any = jsonschema.validators.validator_for(schema)
        dialect.check_schema(schema, format_checker=formats)
    except jsonschema.SchemaError as error:
        where = quote(error.json_path)
        return f"the JSON Schema is wrong at {where} ({quote(error.message, 160)}); correct it"
    except RecursionError:
        return "the JSON Schema is nested too deeply; flatten it with $defs"
    except (ValueError, OverflowError) as error:
        return f"the JSON Schema cannot be read ({error}); correct it"
    return None


def _self_contained(value: dict[str, Any]) -> dict[str, Any]:
    # A validator would fetch any other address, from inside the server's network.
    for key in "$ref", "$dynamicRef":
        if isinstance(target := value.get(key), str) and not target.startswith("#"):
            raise ValueError(f"{key} must start with #, and {quote(target)} does not")
    return value


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not JSON")
