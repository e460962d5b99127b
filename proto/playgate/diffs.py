"""The line diff of a card. The server and its clients draw the same one."""

import codecs
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, pairwise
from operator import indexOf, ne
from typing import Any

from playgate import v1 as pb

CONTEXT_LINES = 3
_EXACT_LINES = 40  # difflib is cubic at worst, so it only gets stretches this short.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def text_of(data: bytes) -> str | None:
    """A file's text, without its byte order mark and with plain line ends; None if it is binary."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        if wide or _CONTROL.search(data):
            return None
        text = data.decode("utf-8-sig", "backslashreplace")  # An older encoding, such as Latin-1.
    return None if "\0" in text else text.replace("\r\n", "\n")


def changed_files(before: pb.Skill, after: pb.Skill) -> Iterator[pb.FileChange]:
    """Each file that is added, removed or changed, if only in its mode, as yet without its diff."""
    for field in ("playbook_sources", "files", "case_sources"):
        if (were := getattr(before, field)) == (are := getattr(after, field)):
            continue
        old, new = ({file.path: file for file in files} for files in (were, are))
        for path in old | new:
            if old.get(path) != new.get(path):
                yield pb.FileChange(
                    field=field, path=path, before=old.get(path), after=new.get(path)
                )


def diff_file(before: bytes, after: bytes, *, whole: bool = False) -> pb.FileDiff:
    """Give no bytes for a side that does not exist. With `whole`, no kept line is left out."""
    old, new = text_of(before), text_of(after)
    if new is None or (old is None and not after):
        return pb.FileDiff(binary=True)
    diff = pb.FileDiff(lines=_diff_lines(_split(old or ""), _split(new), whole))
    marks = Counter(line.mark for line in diff.lines)
    diff.added, diff.removed = marks["+"], marks["-"]
    if old is None:
        diff.note = "It was a binary file."
    elif before != after and not (diff.added or diff.removed):
        diff.note = "Only its line ends or its encoding changed."
    return diff


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _diff_lines(old: list[str], new: list[str], whole: bool) -> Iterator[pb.DiffLine]:
    def kept(start: int, stop: int, head: int, tail: int) -> Iterator[pb.DiffLine]:
        left_out = stop - start - head - tail
        if whole or left_out < 2:
            yield from _marked(" ", new, start, stop)
        else:
            yield from _marked(" ", new, start, start + head)
            yield pb.DiffLine(
                mark="…", text=f"{left_out:,} unchanged lines", number=start + head + 1
            )
            yield from _marked(" ", new, stop - tail, stop)

    shown = head = 0
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *matches(old, new), (len(old), len(new))]):
        if next_i > i + 1 or next_j > j + 1:
            yield from kept(shown, j + 1, head, CONTEXT_LINES)
            yield from _marked("-", old, i + 1, next_i)
            yield from _marked("+", new, j + 1, next_j)
            shown, head = next_j, CONTEXT_LINES
    if head or whole:
        yield from kept(shown, len(new), head, 0)


def _marked(mark: str, lines: list[str], start: int, stop: int) -> Iterator[pb.DiffLine]:
    return (pb.DiffLine(mark=mark, text=lines[at], number=at + 1) for at in range(start, stop))


def matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """The places of lines that are kept, in order: the anchors, and what matches between them."""
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *_anchors(old, new), (len(old), len(new))]):
        if next_i > i + 1 and next_j > j + 1:
            between = _between(old[i + 1 : next_i], new[j + 1 : next_j])
            yield from ((i + 1 + a, j + 1 + b) for a, b in between)
        if next_i < len(old):
            yield next_i, next_j


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Patience diff: the longest ordered run of the lines that each side has exactly once."""
    in_old, in_new = Counter(old), Counter(new)
    places = {text: j for j, text in enumerate(new) if in_old[text] == in_new[text] == 1}
    ends: list[int] = []
    chains: list[Any] = [None]  # For each length, a run as a linked list from its end.
    for i, text in enumerate(old):
        if (j := places.get(text)) is not None:
            length = bisect_left(ends, j)
            ends[length : length + 1] = [j]
            chains[length + 1 : length + 2] = [((i, j), chains[length])]
    found, link = [], chains[-1]
    while link:
        place, link = link
        found.append(place)
    return found[::-1]


def _between(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    head, tail = _common_ends(old, new)
    yield from ((k, k) for k in range(head))
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    if a and b and max(len(a), len(b)) <= _EXACT_LINES:
        for i, j, size in SequenceMatcher(None, a, b).get_matching_blocks():
            yield from ((head + i + k, head + j + k) for k in range(size))
    yield from ((len(old) - k, len(new) - k) for k in range(tail, 0, -1))


def _common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    head = common_length(old, new)
    return head, common_length(old[head:][::-1], new[head:][::-1])


def common_length(a: Sequence[str], b: Sequence[str]) -> int:
    """How many items open both."""
    return indexOf(chain(map(ne, a, b), [True]), True)
