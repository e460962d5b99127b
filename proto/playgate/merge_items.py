"""Which items of a list are the same one on each side of a merge, and what order they end in."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from typing import Any

from playgate import v1 as pb
from playgate.names import fold

# An item's place in the base or, for a new item, what tells it from other new ones.
Key = Hashable
Keyed = dict[Key, Any]

_MOST_COMPARISONS = 2_500
_ALIKE = 0.5  # The share of their words that a moved item and its rewording have in common.


def name_of(item: Any) -> str:
    """Empty for an item that has no name."""
    if isinstance(item, pb.Manifest):
        return f"{item.content.WhichOneof('kind')}/{item.name}"
    return item if isinstance(item, str) else getattr(item, "name", getattr(item, "path", ""))


def has_names(items: Sequence[Any]) -> bool:
    names = {fold(name_of(item)) for item in items}
    return len(names) == len(items) and "" not in names


def by_name(base: Sequence[Any], side: Sequence[Any], other: Sequence[Any]) -> Keyed:
    """An item that differs from a vanished one only in its name is that one, renamed."""
    places = {fold(name_of(item)): place for place, item in enumerate(base)}
    named = {fold(name_of(item)): item for item in side}
    vanished = {_body(base[place]): place for name, place in places.items() if name not in named}
    vanished.pop(b"", None)
    for name in sorted(named.keys() - places.keys() - {fold(name_of(item)) for item in other}):
        if vanished and (place := vanished.pop(_body(named[name]), None)) is not None:
            places[name] = place
    return {places.get(name, name): item for name, item in named.items()}


def _body(item: Any) -> bytes:
    if isinstance(item, str):
        return b""
    rest = {f.name: value for f, value in item.ListFields() if f.name not in ("name", "path")}
    return bytes(type(item)(**rest).SerializeToString())


def by_likeness(base: Sequence[Any], side: Sequence[Any]) -> Keyed:
    """For items with no name. Each is an equal one, or a like one, or the one that it replaces."""
    old = {key: place for place, key in enumerate(_numbered(base))}
    keys: list[Key] = [old.pop(key, key) for key in _numbered(side)]
    gone = set(old.values())
    new = [at for at, key in enumerate(keys) if not isinstance(key, int)]
    if len(gone) * len(new) <= _MOST_COMPARISONS:
        for place, at in _alike({p: base[p] for p in gone}, {at: side[at] for at in new}):
            if place in gone and not isinstance(keys[at], int):
                keys[at] = place
                gone.remove(place)
    following = 0
    for at, key in enumerate(keys):
        if isinstance(key, int):
            following = key + 1
        elif following in gone:
            keys[at] = following
            gone.remove(following)
            following += 1
    return dict(zip(keys, side, strict=True))


def _numbered(items: Sequence[Any]) -> Iterator[Key]:
    seen: Counter[object] = Counter()
    for item in items:
        value = item if isinstance(item, str) else item.SerializeToString()
        seen[value] += 1
        yield value, seen[value]


def _alike(old: dict[int, Any], new: dict[int, Any]) -> list[tuple[int, int]]:
    """Pairs of places, the most alike first."""
    if not (old and new):
        return []
    before, after = ({at: _words(item) for at, item in side.items()} for side in (old, new))
    scored = sorted(
        (-2 * len(a & b) / (len(a) + len(b) or 1), place, at)
        for (place, a), (at, b) in product(before.items(), after.items())
    )
    return [(place, at) for score, place, at in scored if -score >= _ALIKE]


def _words(item: Any) -> set[str]:
    return set(re.findall(r"\w+", str(item).lower()))


def orders(base: Keyed, mine: Keyed, theirs: Keyed) -> Iterator[tuple[list[Key], ...]]:
    """The items that both sides have, in the shortest runs that hold the same ones on each side.

    Gives each run in the order of the base, of mine and of theirs.
    """
    ours, other = [key for key in mine if key in theirs], [key for key in theirs if key in mine]
    start = 0
    unmatched: set[Key] = set()
    for stop, (a, b) in enumerate(zip(ours, other, strict=True), 1):
        unmatched ^= {a} ^ {b}
        if not unmatched:
            old = sorted(key for key in ours[start:stop] if isinstance(key, int) and key in base)
            yield list(old), ours[start:stop], other[start:stop]
            start = stop


def arranged(shared: list[Key], mine: Keyed, theirs: Keyed) -> list[Key]:
    """The shared items, each followed by those that follow it on one side only, mine first."""
    followers: defaultdict[Key, list[Key]] = defaultdict(list)
    for side, other in (mine, theirs), (theirs, mine):
        leader = None
        for key in side:
            if key in other:
                leader = key
            else:
                followers[leader].append(key)
    return followers[None] + [key for leader in shared for key in (leader, *followers[leader])]
