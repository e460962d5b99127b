"""Keeps gRPC usable in a forked child, or else has the child's first call say what to do.

gRPC's own fork handlers work only if no thread is inside gRPC at the fork. Otherwise the child
crashes or hangs, even on a new channel. So a fork first holds new calls back, lets those under way
finish and interrupts the runtimes' streams, which reconnect afterwards.
"""

import gc
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

import grpc

from playgate.errors import PlaygateError, Reason

CAN_FORK = hasattr(os, "register_at_fork")  # Windows cannot.
_FINISH_SECONDS = 0.5
_INTERRUPT_SECONDS = 5
_ASYNC_PAUSE_SECONDS = 0.05
_OFF = ("0", "f", "false", "n", "no")  # As gRPC reads its settings.


class Inherited(Protocol):
    def after_fork(self) -> None:
        """Runs in the child, where the parent's other threads are gone and may hold any lock."""


class AsyncConnection(Protocol):
    def disconnect_if_idle(self) -> None: ...


class _Use(NamedTuple):
    interrupt: Callable[[], None] | None
    answered: threading.Event
    over: threading.Event


class Process:
    """What this process is doing with gRPC. Its one instance is `process`."""

    def __init__(self) -> None:
        self.is_forked, self._pid = False, os.getpid()
        self.inherited: WeakSet[Inherited] = WeakSet()
        self.async_wires: WeakSet[AsyncConnection] = WeakSet()
        self._fork_lock = threading.RLock()
        self._uses: set[_Use] = set()
        self._streams: WeakSet[Any] = WeakSet()
        self._async_objects: WeakSet[Any] = WeakSet()
        self._first_channel = threading.Lock()  # Taken once, and never released.
        self._has_fork_support = False
        self._obstacle = ""  # Why gRPC is unusable here.
        self._obstacle_in_child = ""
        if CAN_FORK:
            os.register_at_fork(after_in_child=self._after_fork_in_child)

    def notice_fork(self) -> None:
        """Catches up with a fork that C code made without running Python's hooks."""
        if self._pid != os.getpid():
            self._obstacle_in_child = self._obstacle
            if self._first_channel.locked():
                self._obstacle_in_child = (
                    "without Python's fork hooks. Under uWSGI, set `lazy-apps`"
                )
            self._after_fork_in_child()

    def require_grpc(self) -> None:
        self.notice_fork()
        if self._obstacle:
            raise PlaygateError(
                Reason.WRONG_STATE,
                f"Playgate cannot be used in this process, which was forked {self._obstacle}, or "
                "connect only after forking: use multiprocessing's `spawn` or `forkserver` start "
                "method, or gunicorn without --preload.",
            )

    @contextmanager
    def using_grpc(self, interrupt: Callable[[], None] | None = None) -> Iterator[threading.Event]:
        """A fork waits a moment for the block to end, and then calls `interrupt`.

        Set the event that this gives to be interrupted without that wait.
        """
        self.require_grpc()
        use = _Use(interrupt, threading.Event(), threading.Event())
        try:
            with self._fork_lock:
                self._uses.add(use)
            yield use.answered
        finally:
            self._uses.discard(use)
            use.answered.set()
            use.over.set()

    def opened_channel(self, target: str) -> None:
        if not CAN_FORK or not self._first_channel.acquire(blocking=False):
            return
        self._has_fork_support = os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower() not in _OFF
        if self._has_fork_support:
            # With its last channel gRPC shuts down, on a thread that holds a lock which a child
            # forked just then would wait for. This channel makes no call, so it never connects.
            self._idle_channel = grpc.insecure_channel(target)
        # The last to register runs first. gRPC registers with its first channel, and its handler
        # may pause the very threads that ours waits for.
        os.register_at_fork(
            before=self._before_fork, after_in_parent=lambda: self._fork_lock.release()
        )

    def opened_stream(self, call: Any) -> None:
        self._streams.add(call)

    def made_async_object(self, channel_or_call: Any) -> None:
        self._async_objects.add(channel_or_call)

    def _before_fork(self) -> None:
        self._fork_lock.acquire()
        self._obstacle_in_child = self._obstacle or self._leave_grpc()

    def _leave_grpc(self) -> str:
        """Gets every thread out of gRPC, or says why it cannot and what the cure is."""
        if not self._has_fork_support:
            return "with gRPC's fork support turned off. Unset GRPC_ENABLE_FORK_SUPPORT"
        if self._async_objects:
            # A child crashes or hangs if gRPC is handling a reply or freeing a call at the fork.
            # There is no event to wait for, since this thread may be the event loop's own.
            time.sleep(_ASYNC_PAUSE_SECONDS)
        for wire in self.async_wires:
            wire.disconnect_if_idle()
        # gRPC keeps a thread polling for as long as any of these exists, even as garbage.
        if self._async_objects:
            gc.collect()
        if self._async_objects:
            time.sleep(0.02)
            return "while an AsyncClient had a stream or a call open. End it before forking"
        uses, deadline = self._uses.copy(), time.monotonic() + _FINISH_SECONDS
        for use in uses:
            use.answered.wait(deadline - time.monotonic())
        for use in uses:
            if use.interrupt and not use.over.is_set():
                use.interrupt()
                use.over.wait(_INTERRUPT_SECONDS)
        if self._uses or any(call.is_active() for call in self._streams):
            return "while a client had a stream open or a call under way. End it before forking"
        return ""

    def _after_fork_in_child(self) -> None:
        self.is_forked, self._pid, self._obstacle = True, os.getpid(), self._obstacle_in_child
        self._fork_lock, self._uses = threading.RLock(), set()
        for each in self.inherited:
            each.after_fork()


process = Process()
