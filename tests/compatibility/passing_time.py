"""Control over the time, and over what it makes a server in this process do."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from playgate_kernel.evidence.intake import Intake


@contextmanager
def moved_clock(offset):
    """Gives a clock whose `offset`, in nanoseconds, can be changed while a server runs."""
    clock, real = SimpleNamespace(offset=offset), time.time_ns
    with patch("time.time_ns", lambda: real() + clock.offset):
        yield clock


@contextmanager
def paused_monitor():
    """Gives `catch_up`, which returns once the monitor has done all that is due.

    Until its first call, a server ends no overdue run, records no counts and follows no order.
    """
    requests, monitor = [], Intake.monitor

    async def once_asked(intake):
        if requests:
            caught_up = requests[-1]
            await monitor(intake)
            caught_up.set()

    def catch_up():
        requests.append(caught_up := threading.Event())
        assert caught_up.wait(30), "the monitor never finished a round"

    with patch.object(Intake, "monitor", once_asked):
        yield catch_up
