"""Which items of a list are the same one on each side of a merge, and what order they end in."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from playgate import v1 as pb
from playgate.diffs import matches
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


def by_likeness(base: Sequence[Any], mine: Sequence[Any], theirs: Sequence[Any]) -> list[Keyed]:
    """For items with no name. Each is an equal one, or a like one, or the one that it replaces."""
    sides = mine, theirs
    equal = [_keys_of_equals(base, side) for side in sides]
    ours, other = (
        dict(zip(keys, _with_rewordings(base, side, keys), strict=True))
        for side, keys in zip(sides, equal, strict=True)
    )
    for key in ours.keys() & other.keys():
        if ours[key] != other[key]:  # Both added it. As a rewording on one side it would double.
            ours[key] = other[key] = key
    return [
        dict(zip(ours.values(), mine, strict=True)),
        dict(zip(other.values(), theirs, strict=True)),
    ]


def _keys_of_equals(base: Sequence[Any], side: Sequence[Any]) -> list[Key]:
    old, new = (
        [item if isinstance(item, str) else item.SerializeToString().hex() for item in items]
        for items in (base, side)
    )
    kept = dict(matches(old, new))
    moved = dict(_numbered((value, place) for place, value in enumerate(old) if place not in kept))
    keys: dict[int, Key] = {at: place for place, at in kept.items()}
    for key, at in list(_numbered((value, at) for at, value in enumerate(new) if at not in keys)):
        keys[at] = moved.get(key, key)
    return [keys[at] for at in range(len(new))]


def _with_rewordings(base: Sequence[Any], side: Sequence[Any], equal: list[Key]) -> list[Key]:
    keys = list(equal)
    gone = set(range(len(base))).difference(keys)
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
    return keys


def _numbered(values: Iterable[tuple[str, int]]) -> Iterator[tuple[Key, int]]:
    """Tells equal values apart by how many came before."""
    seen: Counter[str] = Counter()
    for value, place in values:
        seen[value] += 1
        yield (value, seen[value]), place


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
