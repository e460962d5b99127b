"""Stretches of the log, read and parsed once for all the views that fold them."""

from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple

from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.apply import parse
from playgate_kernel.domain.state import State
from playgate_kernel.log.batch import Batch
from playgate_kernel.log.events import Page, scan

_RECENT_BYTES = 8 * 2**20


class Entry(NamedTuple):
    position: int
    topic: str
    event: pb.Event


class Stretch(NamedTuple):
    """Every event of the wanted topics that is after `after`, and not past `position`."""

    after: int
    position: int
    entries: list[Entry]
    last_hash: bytes = b""  # If they were not just read from the log, for checking against it.


def read(cursor: Cursor[Any], after: int, until: int, topics: Collection[str]) -> Stretch:
    return parsed(after, scan(cursor, after, until, topics))


def parsed(after: int, page: Page) -> Stretch:
    return Stretch(after, page.position, [_entry(parse(stored)) for stored in page.stored])


def _entry(event: pb.Event) -> Entry:
    return Entry(event.position, event.WhichOneof("payload") or "", event)


class Recent:
    """The events that the writer has lately published, which the views then need not read."""

    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self._sizes: deque[int] = deque()
        self._bytes, self._last_hash = 0, b""

    def publishing(self, before: State, batch: Batch) -> None:
        for event, stored in batch.events:
            self._entries.append(_entry(event))
            self._sizes.append(len(stored))
            self._bytes += len(stored)
        self._last_hash = batch.state.head_hash
        while self._bytes > _RECENT_BYTES:
            self._forget_oldest()

    def reloaded(self) -> None:
        while self._entries:
            self._forget_oldest()

    def forget_until(self, position: int) -> None:
        while self._entries and self._entries[0].position <= position:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        self._entries.popleft()
        self._bytes -= self._sizes.popleft()

    def stretch(self) -> Stretch | None:
        if not (entries := list(self._entries)):
            return None
        first, last = entries[0].position, entries[-1].position
        return Stretch(first - 1, last, entries, self._last_hash)
