"""What differs between two contents of any kind, section by section, as lines of text."""

import re
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import Literal, NamedTuple

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.diffs import common_length, matches
from playgate.lines import field_lines

CONTEXT = 2
LONG_FILE_LINES = 60  # A file's diff is folded when it is longer.
# All that is not ASCII counts as a letter, so that no mark parts an emoji or a syllable.
_WORD = re.compile(r"[\w\x80-\U0010ffff]+")

Span = tuple[int, int]


class Line(NamedTuple):
    """A line that is removed, added or kept, or with `…` a count of kept lines left out."""

    mark: Literal["-", "+", " ", "…"]
    text: str
    stress: Span = (0, 0)  # In a reworded line, the slice that differs.


class Section(NamedTuple):
    name: str  # Such as `playbook.guardrails`, as findings name it.
    lines: list[Line]


def changed_sections(
    before: pb.Content, after: pb.Content, *, whole: bool = False
) -> list[Section]:
    old, new = sections(before), sections(after)
    return [
        Section(name, compare(old.get(name, []), new.get(name, []), whole=whole))
        for name in old | new
        if old.get(name, []) != new.get(name, [])
    ]


def sections(content: pb.Content) -> dict[str, list[str]]:
    """The lines of every section, in the order of the contract. An empty one has none."""
    kind = content.WhichOneof("kind")
    if not kind:
        return {}
    owners = field_lines(content.DESCRIPTOR.fields_by_name["owners"], content.owners)
    return {"owners": owners, **dict(_sections(getattr(content, kind), ""))}


def _sections(message: Message, prefix: str) -> Iterator[tuple[str, list[str]]]:
    present = {field.name for field, _ in message.ListFields()}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, pb.Playbook):
            yield from _sections(value, f"{field.name}.")
        else:
            yield prefix + field.name, field_lines(field, value) if field.name in present else []


def compare(old: list[str], new: list[str], *, whole: bool = False) -> list[Line]:
    """The differences, each with a little context or, with `whole`, among all the kept lines."""
    lines: list[Line] = []
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *matches(old, new), (len(old), len(new))]):
        lines += _replacement(old[i + 1 : next_i], new[j + 1 : next_j])
        lines += [Line(" ", text) for text in old[next_i : next_i + 1]]
    if whole or old == new:
        return lines if whole else []
    return [line for far, run in stretches(lines) for line in ([gap(run)] if far else run)]


def stretches(lines: list[Line]) -> Iterator[tuple[bool, list[Line]]]:
    """The lines in runs, each with whether it is kept text that is far from any difference."""
    runs = [(kept, list(run)) for kept, run in groupby(lines, lambda line: line.mark == " ")]
    for place, (kept, run) in enumerate(runs):
        start = CONTEXT if place > 0 else 0
        stop = len(run) - (CONTEXT if place < len(runs) - 1 else 0)
        if kept and stop - start >= 2:
            yield from ((False, run[:start]), (True, run[start:stop]), (False, run[stop:]))
        else:
            yield False, run


def gap(kept: list[Line]) -> Line:
    return Line("…", f"{len(kept):,} unchanged lines")


def file_lines(file: pb.FileDiff) -> list[Line]:
    """A file's diff in the same form as a section's."""
    lines: list[Line] = []
    for changed, run in groupby(file.lines, lambda line: line.mark in ("-", "+")):
        block = list(run)
        if changed:
            old, new = ([line.text for line in block if line.mark == mark] for mark in "-+")
            lines += _replacement(old, new)
        else:
            lines += [Line("…" if line.mark == "…" else " ", line.text) for line in block]
    return lines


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
    length = common_length(a, b)
    if _WORD.match(a, length) or _WORD.match(b, length):
        cut = _WORD.match(a[:length][::-1])
        return length - cut.end() if cut else length
    return length


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """The slices of each text that the other lacks; none if they have little in common."""
    a, b = (re.findall(rf"{_WORD.pattern}|\s+|.", text) for text in (old, new))
    kept = list(matches(a, b))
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
