"""Costly work, run in child processes that callers share fairly. See `domain/effort.py`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import Message

from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.decision import Deferred, Worked
from playgate_kernel.domain.state import Missing, Reads, State
from playgate_kernel.log.events import Log
from playgate_kernel.log.pool import Threads, with_cursor
from playgate_kernel.remote_state import on_remote_state
from playgate_models.children import MEMORY_BYTES, Children, OutOfTime

T = TypeVar("T")

CPU_SECONDS = 10
PROCESSES = 3  # One principal has one at a time.
SCANNED_HERE_BYTES = 2**15  # A longer text is scanned in a child process.
# These say that the work did not finish, so they are not a rule's answer to the request.
UNFINISHED = (Reason.OVERLOADED, Reason.UNAVAILABLE, Reason.LIMIT_REACHED)

_children = Children()


def in_child(function: Callable[..., T], *args: object, answer: Any = None) -> T:
    """Blocks, so it is for work that is on one of `Aside`'s threads."""
    try:
        return _children.run(CPU_SECONDS, function, *args, answer=answer)
    except (OutOfTime, MemoryError):
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"Checking this takes over {CPU_SECONDS:g} s of processor time or "
            f"{MEMORY_BYTES >> 30} GiB, which is the limit. Simplify its schemas, patterns and "
            "rules, or split it.",
        ) from None


class Aside:
    def __init__(self, log: Log, max_waiting: int) -> None:
        self._log = log
        self.on_thread = Threads("checks of large requests", PROCESSES, 1, max_waiting).run
        log.database.make_room(PROCESSES)

    async def call(self, function: Callable[..., T], *args: object) -> T:
        return await self.on_thread(partial(in_child, function, *args))

    async def ask(self, state: State, function: Callable[..., T], *args: object) -> T:
        """Gives `function(state, *args)`."""
        return await self.on_thread(partial(self._ask, Reads(state.branch()), function, args))

    async def work_out(self, state: State, deferred: Deferred) -> Worked:
        """Also gives what was read, so that the writer can tell whether the outcome still holds."""
        reads = Reads(state.branch())
        try:
            outcome = await self.on_thread(
                partial(self._ask, reads, deferred.function, deferred.arguments)
            )
        except PlaygateError as refusal:
            if refusal.reason in UNFINISHED:
                raise
            outcome = refusal
        return Worked(deferred.arguments, outcome, reads)

    def _ask(self, reads: Reads, function: Callable[..., T], args: tuple[object, ...]) -> T:
        def answer(method: str, *arguments: Any) -> object:
            if method == "require":
                return self._require(reads.state, *arguments)
            return reads.read(method, *arguments)

        result: T = in_child(on_remote_state, reads.state.scalars(), function, args, answer=answer)
        return result

    def _require(self, state: State, kind: type[Message], keys: list[str]) -> list[object]:
        try:
            state.require(kind, keys)
        except Missing as missing:
            with_cursor(self._log.database, partial(self._log.load, state, missing))
        return [state.get(kind, key) for key in keys]
