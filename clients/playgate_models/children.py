"""Runs functions in child processes, each within a limit of processor time and of memory.

Only a process can be stopped in the middle of a pattern or a parse, and a thread would hold the
interpreter's lock meanwhile. Starting one costs far more than most calls do, so it is kept for
the next.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
Child = subprocess.Popen[bytes]

MEMORY_BYTES = 1 << 30
# Windows has neither this timer nor a limit on memory, so there the wall clock ends a call.
_HAS_CPU_TIMER = hasattr(signal, "setitimer")
_WALL_SECONDS_A_CPU_SECOND = 5


class OutOfTime(Exception):
    pass


class ChildEnded(Exception):
    """It was killed, or crashed. The argument is its status."""


class Children:
    """As many as there are threads that call `run` at once."""

    def __init__(self) -> None:
        self.idle: list[Child] = []
        atexit.register(self.end_idle)
        if hasattr(os, "register_at_fork"):  # Two parents could get each other's answers.
            os.register_at_fork(after_in_child=self.idle.clear)

    def run(
        self,
        seconds: float,
        function: Callable[..., T],
        *args: object,
        answer: Callable[..., object] | None = None,
    ) -> T:
        """Blocks, and raises what the function raises. `answer` is what `ask_parent` calls.

        The seconds are the processor's, so that a busy machine does not change a result. With 0
        there is no limit.
        """
        child, is_reusable = self._idle_child() or _new_child(), False
        try:
            kind, value = _exchange(child, (seconds, function, args))
            while kind == "asks" and answer:
                kind, value = _exchange(child, answer(*value))
            is_reusable = not isinstance(value, MemoryError)
        finally:
            if is_reusable:
                self.idle.append(child)
            else:
                _end(child)
        if kind == "raises":
            raise value
        result: T = value
        return result

    def _idle_child(self) -> Child | None:
        with suppress(IndexError):
            while (child := self.idle.pop()).poll() is not None:
                _end(child)
            return child
        return None

    def end_idle(self) -> None:
        while child := self._idle_child():
            _end(child)


def _new_child() -> Child:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Out of reach of Ctrl-C. It ends when its input does.
    )


def _exchange(child: Child, message: object) -> Any:
    assert child.stdin and child.stdout
    try:
        # In one write, since after each a thread waits its turn at the interpreter.
        child.stdin.write(pickle.dumps(message))
        child.stdin.flush()
        return pickle.load(child.stdout)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        child.kill()
    if child.wait() == (-signal.SIGPROF if _HAS_CPU_TIMER else 1):
        raise OutOfTime
    raise ChildEnded(child.returncode)


def _end(child: Child) -> None:
    with suppress(BrokenPipeError), child:
        child.kill()


def ask_parent(*question: object) -> Any:
    """For a function that is being run in a child."""
    _send("asks", question)
    return pickle.load(sys.stdin.buffer)


def _send(kind: str, value: object) -> None:
    sys.stdout.buffer.write(pickle.dumps((kind, value)))
    sys.stdout.buffer.flush()


def _set_timer(seconds: float) -> None:
    """0 stops it."""
    if _HAS_CPU_TIMER:
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(_WALL_SECONDS_A_CPU_SECOND * seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def serve() -> None:
    """The child's main function."""
    if _HAS_CPU_TIMER:
        import resource

        with suppress(ValueError):  # macOS, or a lower limit that is already in force.
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
    with suppress(EOFError):  # The parent has gone.
        while True:
            # Loading imports the function's module, which is done before the clock starts.
            _send(*_outcome(*pickle.load(sys.stdin.buffer)))


def _outcome(seconds: float, function: Callable[..., object], args: Any) -> tuple[str, object]:
    _set_timer(seconds)
    try:
        return "returns", function(*args)
    except Exception as error:
        return "raises", error
    finally:
        _set_timer(0)
