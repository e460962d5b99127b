"""The host program's tools."""

import inspect
import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from playgate.errors import PlaygateError, Reason
from playgate.names import fold

if TYPE_CHECKING:
    from anthropic.lib.tools import BetaFunctionTool

    Tool = BetaFunctionTool[Any]


class CurrentStep(NamedTuple):
    run_id: str
    number: int  # With the run's id it is unique, and the same after a resume.
    skill: str
    name: str


_current: ContextVar[CurrentStep] = ContextVar("current_step")


def current_step() -> CurrentStep:
    """Inside a tool, the step that called it. A tool can keep itself to a gated step by this."""
    return _current.get()


def use(tool: "Tool", arguments: object, step: CurrentStep) -> tuple[str, bool]:
    """What the model is told, and whether the call failed."""
    outer = _current.set(step)
    try:
        result = tool.call(arguments)
        return result if isinstance(result, str) else json.dumps(result, default=str), False
    except Exception as error:
        return f"{type(error).__name__}: {error}", True
    finally:
        _current.reset(outer)


def as_tools(given: Iterable["Callable[..., object] | Tool"]) -> list["Tool"]:
    """A function's name, docstring and annotations describe it to the model."""
    from anthropic import beta_tool
    from anthropic.lib.tools import BetaFunctionTool

    tools: dict[str, Tool] = {}
    for each in given:
        function: Any = getattr(each, "func", each)
        if not callable(function) or inspect.iscoroutinefunction(function):
            message = f"{each!r} is not a tool. Give plain functions, or anthropic's `beta_tool`s."
            raise PlaygateError(Reason.INVALID_ARGUMENT, message)
        tool = each if isinstance(each, BetaFunctionTool) else beta_tool(function)
        if tools.setdefault(fold(tool.name), tool) is not tool:
            message = f"Two tools are named {tool.name}, ignoring letter case. Rename one."
            raise PlaygateError(Reason.INVALID_ARGUMENT, message)
    return list(tools.values())


def allowed(tools: Iterable["Tool"], entries: Iterable[str]) -> list["Tool"]:
    """Those that a skill's entries cover."""
    return [tool for tool in tools if any(_covers(entry, tool.name) for entry in entries)]


def lacking(tools: Iterable["Tool"], entries: Iterable[str]) -> list[str]:
    """A skill's entries that cover none of them."""
    return [entry for entry in entries if not allowed(tools, [entry])]


def _covers(entry: str, name: str) -> bool:
    entry, name = fold(entry), fold(name)
    return name.startswith(entry[:-1]) if entry.endswith("*") else name == entry
