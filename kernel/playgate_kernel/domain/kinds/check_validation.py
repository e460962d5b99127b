"""Whether the patterns and JSON Schemas in a skill can be used."""

import json
from importlib import import_module
from typing import Any

import regex

from playgate.quoting import quote

_core: Any = import_module("regex._regex_core")

MAX_PATTERN_SIZE = 20_000
MAX_SIZE_OF_ALL_PATTERNS = 500_000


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
                size = max(size, _written_out(_parse(pattern)))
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
            regex.compile(pattern, cache_pattern=False)
        except Exception as error:  # The package raises more than its own error on odd patterns.
            return f"the pattern does not compile ({quote(str(error))}); correct it"
        return None


def _parse(pattern: str) -> Any:
    """The package's own parse tree. Any other parser would read some pattern differently."""
    flags = 0
    while True:
        source = _core.Source(pattern)
        info = _core.Info(flags, source.char_type, {})
        info.guess_encoding = regex.UNICODE
        source.ignore_space = bool(info.flags & regex.VERBOSE)
        source.use_unicode_space(bool(info.flags & regex.VERSION1))
        try:
            return _core._parse_pattern(source, info)
        except _core._UnscopedFlagSet:
            flags = info.global_flags


def _written_out(node: Any) -> int:
    if isinstance(node, list | tuple):
        return sum(map(_written_out, node))
    if not isinstance(node, _core.RegexBase):
        return 0
    inside = sum(_written_out(value) for name, value in vars(node).items() if name != "_key")
    copies: int = getattr(node, "min_count", 0) + 1
    return 1 + copies * inside


def schema_fault(text: str) -> str | None:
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
