"""Writes docs/cli.md from the commands themselves. Run it after changing one."""

import inspect
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from playgate_cli import frame
from playgate_cli.main import COMMANDS

PAGE = Path(__file__).with_name("cli.md")
INTRODUCTION = """\
# The `playgate` command

<!-- Written by docs/generate_cli.py. Edit that script or the commands, and run it. -->

This page lists every command, grouped as in `playgate --help`. [The quick start](quickstart.md)
shows the common ones in use.

## Server and identity

Every command that calls a server takes these options, before or after its name.

{shared}

Each setting comes from the first of these that is present.

| What | From |
|---|---|
| Server | `--server`; `PLAYGATE_SERVER`; the local server of the data folder; `127.0.0.1:50551` |
| Identity | `--as`; `PLAYGATE_TOKEN`; `playgate login`; the first admin of the local server |
| Data folder | `--data`; `PLAYGATE_DATA`; that of `serve` or `demo --serve`, whichever ran last |

The first admin's token is only ever sent to the local server. An empty
`PLAYGATE_TOKEN` is refused, so a job that has lost its secret does not act as the admin.
An address other than loopback is reached over TLS, with [the SDK's settings](sdk.md#connecting).

## Conventions

| Topic | Rule |
|---|---|
| Errors | `error: REASON: message` on standard error, and exit status 1. |
| Bugs | `PLAYGATE_TRACEBACK=1` shows the traceback of an unexpected error. |
| Evals | A command that starts evals waits for them, and exits 0 once the change is filed. |
| `--check` | Exits 1 unless the skill has cases and all pass. Known failures are ignored. |
| `--json` | Protobuf JSON, with the proto's field names. A command on a change prints the change. |
| | A receipt leaves out its empty fields. |
| Ids | You can shorten the id of a change, a run or a token to any unique prefix. |
| Times | Local unless they name a zone: `2027-01-31`, `2027-01-31T09:30Z`, or a span, as `7d`. |
| Text | Control characters, and those that reorder or hide text, are shown as escapes. |
| Exact text | Use `--json`, or redirect `playbook export` to a file. |
| Colour | Only in a terminal, and not under `NO_COLOR`. |
"""


def page() -> str:
    commands = list(_commands(frame.build(COMMANDS), "playgate"))
    shared = _table([p for p in dict(commands)["playgate inbox"].params if _is_shared(p)])
    blocks = [INTRODUCTION.format(shared=shared)]
    for title, group in groupby(commands, lambda each: COMMANDS[each[0].split()[1]][0]):
        blocks += [f"## {title}\n", *(_section(*each) for each in group)]
    return "\n".join(blocks)


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{name} {word}")


def _section(name: str, command: Any) -> str:
    own = [parameter for parameter in command.params if not _is_shared(parameter)]
    usage = [
        _spelling(parameter) if parameter.required else f"[{_spelling(parameter)}]"
        for parameter in own
        if parameter.required or parameter.param_type_name == "argument"
    ]
    blocks = [f"### `{' '.join([name, *usage])}`", inspect.cleandoc(command.help), _table(own)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _is_shared(parameter: Any) -> bool:
    return bool(parameter.rich_help_panel == "Shared options")


def _spelling(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return str(value)
    return str(parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {value}")


def _table(parameters: list[Any]) -> str:
    rows = [(f"`{_spelling(parameter)}`", parameter.help or "") for parameter in parameters]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Parameter | Meaning |", "|---|---|", *lines]) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
