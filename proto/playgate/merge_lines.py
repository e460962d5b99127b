"""Which lines of a text each side of a merge altered, and where those edits clash."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from playgate.diffs import matches


class Stretch(NamedTuple):
    """Lines of the base, what each side has in their place, and whether those clash."""

    start: int
    base: list[str]
    mine: list[str]
    theirs: list[str]
    clashes: bool


class _Edit(NamedTuple):
    start: int
    stop: int
    lines: list[str]
    side: int


def stretches(base: list[str], mine: list[str], theirs: list[str]) -> Iterator[Stretch]:
    """The stretches that either side altered, in order."""
    edits = [list(_edits(base, side, index)) for index, side in enumerate((mine, theirs))]
    once = {line for line, count in Counter(base).items() if count == 1 and line.strip()}
    taken_out = [
        once.intersection(line for edit in side for line in base[edit.start : edit.stop])
        for side in edits
    ]
    for start, stop, group in _groups(sorted(edits[0] + edits[1])):
        old = base[start:stop]
        ours, other = (_applied(base, start, stop, group, side) for side in (0, 1))
        if ours != other and old not in (ours, other):
            yield Stretch(start, old, ours, other, clashes=True)
        else:
            # A line that one side moved here must not outlive the other's deleting or moving it.
            moved = any(taken_out[1 - edit.side].intersection(edit.lines) for edit in group)
            yield Stretch(start, old, ours, other, clashes=moved and ours != other)


def _edits(base: list[str], side: list[str], index: int) -> Iterator[_Edit]:
    kept = [(-1, -1), *matches(base, side), (len(base), len(side))]
    for (i, j), (next_i, next_j) in pairwise(kept):
        if next_i > i + 1 or next_j > j + 1:
            yield _Edit(i + 1, next_i, side[j + 1 : next_j], index)


def _groups(edits: list[_Edit]) -> Iterator[tuple[int, int, list[_Edit]]]:
    """The edits that have to be judged together, with the span of the base that they cover."""
    group: list[_Edit] = []
    stop = 0
    for edit in edits:
        if group and edit.start >= stop and not any(_rivals(each, edit) for each in group[-2:]):
            yield group[0].start, stop, group
            group = []
        group.append(edit)
        stop = max(stop, edit.stop)
    if group:
        yield group[0].start, stop, group


def _rivals(earlier: _Edit, later: _Edit) -> bool:
    """Edits that only touch are both kept, unless their order is unknown or a line would double."""
    if earlier.stop != later.start:
        return False
    return earlier.start == later.stop or any(map(str.strip, {*earlier.lines} & {*later.lines}))


def _applied(base: list[str], start: int, stop: int, edits: list[_Edit], side: int) -> list[str]:
    lines = []
    for edit in edits:
        if edit.side == side:
            lines += base[start : edit.start] + edit.lines
            start = edit.stop
    return lines + base[start:stop]
