"""Keeps work whose cost a caller controls off the writer and the event loop.

Code that is about to do such work says how much with `spend`. The writer and the event loop run
it `within` a small budget, which an ordinary request never meets. Past that, the same function is
run in a child process. It gives the same result in either place, so an audit needs no budget.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

BUDGET = 1000  # A unit is meant to take about ten microseconds at worst.
BYTES_PER_UNIT = 32  # Of content that is validated, compared or searched.

_left: ContextVar[list[float] | None] = ContextVar("effort left", default=None)


class OverBudget(Exception):
    pass


def spend(units: float) -> None:
    if (left := _left.get()) is not None:
        left[0] -= units
        if left[0] < 0:
            raise OverBudget


def within(budget: float, function: Callable[..., T], *args: Any) -> T:
    token = _left.set([budget])
    try:
        return function(*args)
    finally:
        _left.reset(token)
