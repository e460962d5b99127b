"""Turns plain functions into typer commands.

A function whose first parameter is `session` gets a `Session`, and with it the shared options.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from playgate_cli.options import MAX_NUMBER
from playgate_cli.session import Session

Function = Callable[..., None]
SHARED = inspect.signature(Session).parameters
_HELP = ["--help", "-h"]
_SHARED_FLAGS = {"--server": 2, "--as": 2, "--data": 2, "--json": 1}  # With the words each takes.


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [p for p in self.params if p.param_type_name == "argument"]
        return [
            "[OPTIONS]",
            *(f"{p.metavar}" if p.required else f"[{p.metavar}]" for p in arguments),
        ]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class _Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _hide_types(parameters: list[Any]) -> None:
    """Typer's help shows Python's types, so that a flag seems to take a value: `--json <bool>`."""
    for parameter in parameters:
        parameter.display_type = lambda ctx: None
        if parameter.max == MAX_NUMBER:
            parameter.min = parameter.max = None


def load(table: Mapping[str, str], arguments: list[str]) -> tuple[Any, list[str]]:
    """As much of the command tree as the arguments need, and the arguments to give it."""
    shared: list[str] = []
    while arguments and (flag := arguments[0].partition("="))[0] in _SHARED_FLAGS:
        words = 1 if flag[1] else _SHARED_FLAGS[flag[0]]
        shared, arguments = shared + arguments[:words], arguments[words:]
    if not arguments or arguments[0] not in table:
        return build(table), arguments or ["--help"]
    root = build({arguments[0]: table[arguments[0]]})
    depth = 2 if isinstance(root.commands[arguments[0]], TyperGroup) else 1
    if len(arguments) < depth:
        return root, [*arguments, "--help"]
    if set(_HELP).isdisjoint(arguments):
        _skip_pydantic(root)
    return root, arguments[:depth] + shared + arguments[depth:]


def build(table: Mapping[str, str]) -> TyperGroup:
    app = typer.Typer(
        cls=_Group,
        help="Propose, check, review and release changes to your agents' playbooks.",
        epilog="New here? `playgate demo` plays one change from proposal to the live version.\n\n"
        "`playgate --version` names the release that is installed.",
        context_settings={"help_option_names": _HELP},
        rich_markup_mode="markdown",
    )
    for name, target in table.items():
        module_name, _, attribute = target.partition(":")
        module = importlib.import_module(f"playgate_cli.commands.{module_name}")
        found = getattr(module, attribute)
        if callable(found):
            app.command(name, cls=_Command)(_with_session(found))
        else:
            group = typer.Typer(name=name, cls=_Group, help=module.__doc__)
            for word, function in found.items():
                group.command(word, cls=_Command)(_with_session(function))
            app.add_typer(group)
    root = typer.main.get_group(app)
    root.commands = {name: root.commands[name] for name in table}
    return root


def _with_session(function: Function) -> Function:
    own = dict(inspect.signature(function, eval_str=True).parameters)
    if own.pop("session", None) is None:
        return function

    @functools.wraps(function)
    def command(**values: Any) -> None:
        with Session(**{name: values.pop(name) for name in SHARED}) as session:
            function(session, **values)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *SHARED.values())]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


def _skip_pydantic(command: Any) -> None:
    """Typer imports pydantic to convert any value, even None. That costs more than a query."""
    command.add_help_option = False
    for parameter in command.params:
        parameter.process_value = functools.partial(_convert, parameter, parameter.process_value)
    for child in getattr(command, "commands", {}).values():
        _skip_pydantic(child)


def _convert(parameter: Any, by_typer: Callable[..., Any], context: Any, value: Any) -> Any:
    """Takes values that are plainly right, and leaves the rest, and every error, to typer."""
    wanted = parameter.type_descriptor
    if parameter.callback or wanted.parameter_info.parser:
        return by_typer(context, value)
    if value is None and not parameter.required:
        return None
    if wanted.annotation is str and isinstance(value, str):
        return value
    if wanted.annotation == list[str] and value:
        return list(value)
    if wanted.annotation is Path and parameter.name in SHARED:
        return Path(value)
    if wanted.annotation is int and str(value).isdecimal() and len(str(value)) < 20:
        low, high = parameter.min, parameter.max
        if low is not None and high is not None and low <= int(value) <= high:
            return int(value)
    return by_typer(context, value)
