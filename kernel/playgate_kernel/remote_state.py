"""The state as a child process sees it: each entity is fetched from the replica when it is read."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from google.protobuf.message import Message

from playgate_kernel.domain.state import E, Holding, Keys, State
from playgate_models.children import ask_parent


class _RemoteState(State):
    def __init__(self, scalars: Mapping[str, object]) -> None:
        super().__init__()
        vars(self).update(scalars)
        self._ask: Callable[..., Any] = cache(ask_parent)
        self._got: dict[tuple[type[Message], str], Any] = {}
        self._required: set[tuple[type[Message], str]] = set()

    def unfolded(self, kind: type[Message], key: str) -> Any:
        if (kind, key) not in self._got:
            self._got[kind, key] = ask_parent("get", kind, key)
        return self._got[kind, key]

    def own(self, kind: type[E]) -> dict[str, E]:
        raise NotImplementedError("A child process cannot list entities. Give them a label.")

    def held_by(self, kind: type[Message], owner: str) -> Holding:
        held: Holding = self._ask("held_by", kind, owner)
        return held

    def labelled(self, label: str) -> Keys:
        keys: Keys = self._ask("labelled", label)
        return keys

    def require(self, kind: type[Message], streams: Iterable[str]) -> None:
        if absent := [key for key in streams if (kind, key) not in self._required]:
            for key, entity in zip(absent, ask_parent("require", kind, absent), strict=True):
                self._got[kind, key] = entity
                self._required.add((kind, key))


def on_remote_state(scalars: Mapping[str, object], function: Callable[..., Any], args: Any) -> Any:
    return function(_RemoteState(scalars).branch(), *args)
