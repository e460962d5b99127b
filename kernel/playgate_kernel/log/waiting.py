"""Two ways of waiting on the event loop: for a condition to hold, and for a turn in a batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Generic, NamedTuple, TypeVar

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_kernel.domain.decision import Deferred
from playgate_kernel.log.failures import stopping
from playgate_kernel.log.shares import ACCOUNT, Allowance

T = TypeVar("T")
Outcome = pb.Receipt | PlaygateError | Deferred

_WAITING_BYTES = 128 * 2**20


class Signal:
    """Wakes those who wait for something to change."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()
        self._closed = False

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Returns once the condition holds or the time has passed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    if self._closed:
                        raise stopping()
                    await self._changed.wait()

    def close(self) -> None:
        """Ends every wait, so that no long poll holds up a shutdown."""
        self._closed = True
        self.notify()


class Waiting(NamedTuple, Generic[T]):
    item: T
    size: int
    answer: asyncio.Future[pb.Receipt]
    account: str
    urgent: bool


class _Lane(Generic[T]):
    """A line for each principal. They are served in rotation."""

    def __init__(self, what: str, most: int) -> None:
        self.lines: dict[str, deque[Waiting[T]]] = {}
        self.places = Allowance(f"waiting {what}", most)
        self.bytes = Allowance(f"bytes of waiting {what}", _WAITING_BYTES)

    def line_for(self, waiting: Waiting[T]) -> deque[Waiting[T]]:
        self.places.add(waiting.account)
        self.bytes.add(waiting.account, waiting.size)
        return self.lines.setdefault(waiting.account, deque())

    def pop(self) -> Waiting[T]:
        account = next(iter(self.lines))
        waiting = (line := self.lines.pop(account)).popleft()
        if line:
            self.lines[account] = line
        self.places.give_back(account)
        self.bytes.give_back(account, waiting.size)
        return waiting


class Queue(Generic[T]):
    """Requests that wait to be committed. Urgent ones have room of their own, and go first."""

    def __init__(self, what: str, most: int) -> None:
        self.arrived = asyncio.Event()
        self._ordinary: _Lane[T] = _Lane(what, most)
        self._urgent: _Lane[T] = _Lane(f"incident {what}", most)
        self._closed = False

    def __len__(self) -> int:
        return sum(map(len, [*self._urgent.lines.values(), *self._ordinary.lines.values()]))

    def __bool__(self) -> bool:
        return bool(self._urgent.lines or self._ordinary.lines)

    def put(
        self, item: T, size: int, *, always: bool = False, urgent: bool = False
    ) -> asyncio.Future[pb.Receipt]:
        """`always` is for the kernel's own work, which a full queue must not turn away."""
        if self._closed:
            raise stopping()
        lane, account = self._urgent if urgent else self._ordinary, ACCOUNT.get()
        if not always:
            lane.places.require_room(account)
            lane.bytes.require_room(account, size)
        waiting = Waiting(item, size, asyncio.get_running_loop().create_future(), account, urgent)
        lane.line_for(waiting).append(waiting)
        self.arrived.set()
        return waiting.answer

    def take(self, most: int, most_bytes: int) -> list[Waiting[T]]:
        taken: list[Waiting[T]] = []
        size = 0
        while self and len(taken) < most and size < most_bytes:
            if not (waiting := self._pop()).answer.cancelled():
                taken.append(waiting)
                size += waiting.size
        return taken

    def put_back(self, taken: Sequence[Waiting[T]]) -> None:
        """For those that a batch did not get to. Each is first in its principal's line again."""
        for waiting in reversed(taken):
            lane = self._urgent if waiting.urgent else self._ordinary
            lane.line_for(waiting).appendleft(waiting)
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        while self:
            settle(self._pop().answer, stopping())

    def _pop(self) -> Waiting[T]:
        return (self._urgent if self._urgent.lines else self._ordinary).pop()


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    if future.done():
        return
    if isinstance(outcome, PlaygateError):
        # A copy, because one that is raised again and again grows its traceback for ever.
        future.set_exception(copy(outcome))
    elif isinstance(outcome, Deferred):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
