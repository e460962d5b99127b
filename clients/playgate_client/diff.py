"""What differs between two contents of any kind, section by section, as lines of text."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, pairwise
from operator import indexOf, ne
from typing import Any, Literal, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from playgate import v1 as pb

CONTEXT = 2
_WORD = re.compile(r"\w+")
_EXACT_LINES = 40  # difflib is cubic at worst, so it only gets stretches this short.

Span = tuple[int, int]


class Line(NamedTuple):
    """A line that is removed, added or kept, or with `…` a count of kept lines left out."""

    mark: Literal["-", "+", " ", "…"]
    text: str
    stress: Span = (0, 0)  # In a reworded line, the slice that differs.


class Section(NamedTuple):
    name: str  # Such as `playbook.guardrails`, as findings name it.
    lines: list[Line]


def changed_sections(before: pb.Content, after: pb.Content) -> list[Section]:
    old, new = sections(before), sections(after)
    return [
        Section(name, compare(old.get(name, []), new.get(name, [])))
        for name in old | new
        if old.get(name, []) != new.get(name, [])
    ]


def sections(content: pb.Content) -> dict[str, list[str]]:
    """The lines of every section, in the order of the contract. An empty one has none."""
    kind = content.WhichOneof("kind")
    return dict(_sections(getattr(content, kind), "")) if kind else {}


def _sections(message: Message, prefix: str) -> Iterator[tuple[str, list[str]]]:
    present = {field.name for field, _ in message.ListFields()}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, pb.Playbook):
            yield from _sections(value, f"{field.name}.")
        else:
            yield prefix + field.name, _lines(field, value) if field.name in present else []


def _lines(field: Any, value: Any) -> list[str]:
    if field.is_repeated:
        return [line for item in value for line in _hang("• ", _item(field, item))]
    return _item(field, value)


def _item(field: FieldDescriptor, value: Any) -> list[str]:
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        return [named.name.removeprefix(prefix).lower()]
    if not isinstance(value, Message):
        return (str(value).lower() if isinstance(value, bool) else str(value)).split("\n")
    lines = []
    for inner, held in value.ListFields():
        if inner.is_repeated or inner.message_type:
            lines += [f"{inner.name}:", *_hang("  ", _lines(inner, held))]
        else:
            lines += _hang(f"{inner.name}: ", _lines(inner, held))
    return lines or ["(empty)"]


def _hang(label: str, lines: list[str]) -> list[str]:
    return [label + lines[0], *(" " * len(label) + line for line in lines[1:])]


def compare(old: list[str], new: list[str]) -> list[Line]:
    """The differences, each with a little context."""
    lines: list[Line] = []
    kept: list[str] = []
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *_matches(old, new), (len(old), len(new))]):
        if next_i > i + 1 or next_j > j + 1:
            lines += _context(kept, head=CONTEXT if lines else 0, tail=CONTEXT)
            lines += _replacement(old[i + 1 : next_i], new[j + 1 : next_j])
            kept = []
        kept += old[next_i : next_i + 1]
    return lines + _context(kept, head=CONTEXT, tail=0) if lines else []


def _context(kept: list[str], head: int, tail: int) -> list[Line]:
    hidden = len(kept) - head - tail
    if hidden < 2:
        return [Line(" ", text) for text in kept]
    return [
        *(Line(" ", text) for text in kept[:head]),
        Line("…", f"{hidden:,} unchanged lines"),
        *(Line(" ", text) for text in kept[head + hidden :]),
    ]


def _replacement(old: list[str], new: list[str]) -> list[Line]:
    if len(old) != len(new):
        return [Line("-", text) for text in old] + [Line("+", text) for text in new]
    removed, added = [], []
    for a, b in zip(old, new, strict=True):
        start = _common_words(a, b)
        end = _common_words(a[start:][::-1], b[start:][::-1])
        reworded = 3 * (start + end) > min(len(a), len(b))
        removed.append(Line("-", a, (start, len(a) - end) if reworded else (0, 0)))
        added.append(Line("+", b, (start, len(b) - end) if reworded else (0, 0)))
    return removed + added


def _common_words(a: str, b: str) -> int:
    """The length of the opening that two texts share, without any part of a word."""
    length = _alike(a, b)
    if _WORD.match(a, length) or _WORD.match(b, length):
        cut = _WORD.match(a[:length][::-1])
        return length - cut.end() if cut else length
    return length


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """The slices of each text that the other lacks; none if they have little in common."""
    a, b = (re.findall(r"\w+|\s+|.", text) for text in (old, new))
    kept = list(_matches(a, b))
    if 3 * sum(len(a[i]) for i, _ in kept) <= min(len(old), len(new)):
        return [], []
    return _unmatched(a, {i for i, _ in kept}), _unmatched(b, {j for _, j in kept})


def _unmatched(words: list[str], kept: set[int]) -> list[Span]:
    starts = [0, *accumulate(map(len, words))]
    spans: list[Span] = []
    for index in range(len(words)):
        if index not in kept:
            joins = index - 1 not in kept or (index - 2 not in kept and words[index - 1].isspace())
            spans.append((spans.pop()[0] if spans and joins else starts[index], starts[index + 1]))
    return spans


def _matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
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
    head = _alike(old, new)
    return head, _alike(old[head:][::-1], new[head:][::-1])


def _alike(a: Sequence[str], b: Sequence[str]) -> int:
    """How many items open both."""
    return indexOf(chain(map(ne, a, b), [True]), True)
