"""A cache that is bounded by the bytes that it holds."""

from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class SizedCache(Generic[V]):
    """When it is full it starts again empty, so that a hit costs no bookkeeping."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._entries: dict[Hashable, V] = {}
        self.get = self._entries.get

    def put(self, key: Hashable, value: V, size: int) -> V:
        if self._bytes + size > self._most_bytes:
            self.clear()
        self._bytes += size
        self._entries[key] = value
        return value

    def clear(self) -> None:
        self._entries.clear()
        self._bytes = 0
