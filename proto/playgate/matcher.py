"""Tests an answer against a pattern or a JSON schema, in a process of its own.

Compiling a pattern, matching it and following a schema's references can each take exponential
time or memory, and only a process can be stopped in the middle of any of them.
"""

import json
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

# Processor time, so that a busy machine does not change a result.
CPU_SECONDS = 1
_MEMORY_BYTES = 1 << 30


class CannotCheck(Exception):
    """The check gave neither yes nor no. The message says why."""


def matches(kind: str, rule: str, answer: str) -> tuple[bool, str]:
    """Whether the answer meets a `regex` or `json_schema` rule, and perhaps why not. Blocks."""
    child = subprocess.run(
        [sys.executable, "-P", __file__],
        input=json.dumps([kind, rule, answer]).encode(),
        capture_output=True,
        start_new_session=True,  # Out of reach of Ctrl-C.
    )
    if child.returncode == -signal.SIGPROF:
        raise CannotCheck(f"it ran past the limit of {CPU_SECONDS} s. Simplify it")
    if child.returncode:
        raise CannotCheck(f"its process ended with status {child.returncode}. Try again")
    holds, note = json.loads(child.stdout)
    if holds is None:
        raise CannotCheck(f"{note}. Correct it")
    return holds, note


def _pattern_test() -> Callable[[str, str], tuple[bool, str]]:
    import regex

    return lambda pattern, answer: (bool(regex.search(pattern, answer)), "")


def _schema_test() -> Callable[[str, str], tuple[bool, str]]:
    import regex
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    # jsonschema has no setting for its engine, and `re` lacks classes such as \p{L}.
    re.search = regex.search  # type: ignore[assignment]

    def test(rule: str, answer: str) -> tuple[bool, str]:
        schema = json.loads(rule)
        dialect = validators.validator_for(schema, default=Draft202012Validator)
        dialect.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
        try:
            value = json.loads(answer, parse_constant=_refuse_constant)
        except ValueError as error:
            return False, f"it is not JSON: {error}"
        # The default registry would fetch a remote $ref.
        errors = dialect(schema, registry=Registry()).iter_errors(value)
        worst = exceptions.best_match(errors)
        return (False, f"at {worst.json_path}, {worst.message}") if worst else (True, "")

    return test


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _main() -> None:
    kind, rule, answer = json.load(sys.stdin)
    test = _pattern_test() if kind == "regex" else _schema_test()
    sys.set_int_max_str_digits(0)
    with suppress(ValueError):  # macOS, or a lower limit that is already in force.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        print(json.dumps(test(rule, answer)))
    except Exception as error:
        print(json.dumps([None, str(error).partition("\n")[0] or type(error).__name__]))


if __name__ == "__main__":
    _main()
