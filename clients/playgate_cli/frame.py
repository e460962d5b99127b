"""Turns plain functions into typer commands.

A function whose first parameter is `session` gets a `Session`, and with it the shared options.
One with a parameter `filing` gets a `Filing`, and the options of the commands that file a change.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from playgate_cli.options import MAX_NUMBER
from playgate_cli.session import Session

Function = Callable[..., None]
Table = Mapping[str, tuple[str, str]]  # By command: its section in the help, and its MODULE:NAME.
SHARED = inspect.signature(Session).parameters
_HELP = ["--help", "-h"]
_SHARED_FLAGS = {"--server": 2, "--as": 2, "--data": 2, "--json": 1}  # With the words each takes.


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer's own loads pydantic to convert any value, which adds two fifths to a query."""
        given, extra, _ = self.make_parser(ctx).parse_args(args)
        if given.get("help"):
            ctx.get_help()  # Rich prints it.
            raise typer.Exit
        if extra:
            ctx.fail(f"Got unexpected extra argument(s) ({' '.join(extra)})")
        types = get_type_hints(self.callback)
        for parameter in self.params:
            value = _value(ctx, parameter, types[parameter.name], given.get(parameter.name))
            check = parameter.callback
            ctx.params[parameter.name] = check(ctx, parameter, value) if check else value
        return []

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = _arguments(self)
        return ["[OPTIONS]", *(p.metavar if p.required else f"[{p.metavar}]" for p in arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        meanings = [f"`{argument.metavar}`: {argument.help}" for argument in _arguments(self)]
        self.help = "\n\n".join([inspect.cleandoc(self.help or ""), *meanings])
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class _Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _arguments(command: TyperCommand) -> list[Any]:
    return [parameter for parameter in command.params if isinstance(parameter, TyperArgument)]


def _hide_types(parameters: list[Any]) -> None:
    """Typer's help shows Python's types, so that a flag seems to take a value: `--json <bool>`."""
    for parameter in parameters:
        parameter.hidden |= isinstance(parameter, TyperArgument)
        parameter.metavar = parameter.metavar or ""
        if parameter.max == MAX_NUMBER:
            parameter.min = parameter.max = None


def _value(ctx: Any, parameter: Any, annotation: Any, given: Any) -> Any:
    """What was typed for a parameter, as the type that the command declares."""
    is_argument = isinstance(parameter, TyperArgument)
    name = f"'{parameter.metavar if is_argument else parameter.opts[0]}'"
    if given is None or given == ():
        if parameter.required:
            ctx.fail(f"Missing {parameter.param_type_name} {name}.")
        return parameter.default
    wanted = get_args(annotation)[0] if get_origin(annotation) is UnionType else annotation
    try:
        value = list(map(*get_args(wanted), given)) if get_origin(wanted) else wanted(given)
    except ValueError:
        number = "a whole number" if wanted is int else "a number"
        ctx.fail(f"Invalid value for {name}: {given!r} is not {number}.")
    if parameter.min is not None and not parameter.min <= value <= parameter.max:
        ctx.fail(f"Invalid value for {name}: give {parameter.min:,} to {parameter.max:,}.")
    return value


def load(table: Table, arguments: list[str]) -> tuple[Any, list[str]]:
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
    for group in root, root.commands[arguments[0]]:
        if isinstance(group, TyperGroup) and set(_HELP).isdisjoint(arguments):
            group.add_help_option = False  # It would load pydantic, as `_Command` explains.
    return root, arguments[:depth] + shared + arguments[depth:]


def build(table: Table) -> TyperGroup:
    app = typer.Typer(
        cls=_Group,
        help="Test, review and release changes to the instructions that your AI agents follow.\n\n"
        "A skill is one job that an agent can do, and its playbook is the instructions for it.",
        epilog="New here? Run `playgate demo` to watch a change go from proposal to live.\n\n"
        "`playgate COMMAND --help` explains a command. `playgate --version` prints the version.",
        context_settings={"help_option_names": _HELP},
        rich_markup_mode="markdown",
    )
    for name, (section, target) in table.items():
        module_name, _, attribute = target.partition(":")
        module = importlib.import_module(f"playgate_cli.commands.{module_name}")
        found = getattr(module, attribute)
        if callable(found):
            app.command(name, cls=_Command, rich_help_panel=section)(_with_session(found))
        else:
            group = typer.Typer(name=name, cls=_Group, help=module.__doc__)
            for word, function in found.items():
                group.command(word, cls=_Command)(_with_session(function))
            app.add_typer(group, rich_help_panel=section)
    root = typer.main.get_group(app)
    root.commands = {name: root.commands[name] for name in table}
    return root


def _with_session(function: Function) -> Function:
    own = dict(inspect.signature(function, eval_str=True).parameters)
    if own.pop("session", None) is None:
        return function
    filing = own.pop("filing", None)
    of_filing = dict(inspect.signature(filing.annotation).parameters) if filing else {}
    of_filing.pop("session", None)

    @functools.wraps(function)
    def command(**values: Any) -> None:
        with Session(**{name: values.pop(name) for name in SHARED}) as session:
            if filing:
                chosen = {name: values.pop(name) for name in of_filing}
                values["filing"] = filing.annotation(session, **chosen)
            function(session, **values)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in {**own, **of_filing, **SHARED}.values()]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command
