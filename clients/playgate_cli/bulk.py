"""Sends many commands at once, with progress. One that is refused does not stop the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import typer

from playgate.errors import PlaygateError, Reason
from playgate_cli import terminal
from playgate_cli.session import Session

T = TypeVar("T")
_IN_FLIGHT = 32  # The server commits whatever is waiting as one batch.
_ERRORS_SHOWN = 20
_HOPELESS = (Reason.UNAUTHENTICATED, Reason.UNAVAILABLE, Reason.SERVER_OUTDATED)


def run(
    session: Session, title: str, jobs: Sequence[tuple[str, T]], step: Callable[[T], str]
) -> None:
    """Each job has a name for its errors. `step` gives a word for what it did, to be counted."""
    counts: Counter[str] = Counter()
    refused: list[dict[str, str]] = []
    pool = ThreadPoolExecutor(_IN_FLIGHT)
    try:
        futures = [(name, pool.submit(step, job)) for name, job in jobs]
        with terminal.progress(title) as advance:
            for done, (name, future) in enumerate(futures, start=1):
                try:
                    counts[future.result()] += 1
                except PlaygateError as error:
                    if error.reason in _HOPELESS:
                        raise
                    counts["refused"] += 1
                    why = {"reason": error.reason.name, "message": error.message}
                    refused.append({"name": name, **why})
                advance(done, len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    for each in refused[:_ERRORS_SHOWN]:
        terminal.error(each["reason"], f"{each['name']}: {each['message']}")
    if session.json:
        terminal.json({"counts": counts, "refused": refused})
    else:
        summary = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        terminal.say(f"{summary or 'Nothing to do'}.")
    if refused:
        raise typer.Exit(1)
