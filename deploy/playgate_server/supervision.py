"""Restarts the embedded Postgres when it dies, and gives up if that keeps failing."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import structlog

PAUSES = (0.1, 0.2, 0.5, 1, 2, 4, 4, 4)  # Seconds before each restart in a row.
_STEADY_SECONDS = 30  # After running this long, its restarts are counted from zero again.
_POLL_SECONDS = 0.1

logger = structlog.get_logger()


class Process(Protocol):
    def launch(self) -> None: ...

    def is_alive(self) -> bool: ...

    def exit_reason(self) -> str: ...


@contextmanager
def supervised(postgres: Process, lost: Callable[[str], object]) -> Iterator[None]:
    stopping = threading.Event()

    def supervise() -> None:
        try:
            cause = _keep_alive(postgres, stopping)
        except OSError as error:
            cause = str(error)
        if not stopping.is_set():
            logger.error("postgres_lost", cause=cause)
            lost(f"The embedded Postgres died and could not be restarted; {cause}")

    thread = threading.Thread(target=supervise, name="postgres", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _keep_alive(postgres: Process, stopping: threading.Event) -> str:
    """Returns why it last exited."""
    restarts, launched, cause = 0, time.monotonic(), ""
    while not stopping.wait(_POLL_SECONDS):
        if postgres.is_alive():
            continue
        cause = postgres.exit_reason()
        if time.monotonic() - launched > _STEADY_SECONDS:
            restarts = 0
        logger.error("postgres_died", cause=cause, restarts=restarts)
        if restarts == len(PAUSES) or stopping.wait(PAUSES[restarts]):
            break
        postgres.launch()
        restarts, launched = restarts + 1, time.monotonic()
    return cause
