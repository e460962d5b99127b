"""What the detectors of all kinds share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from playgate import v1 as pb
from playgate.quoting import quote

MAX_FINDINGS_OF_A_SORT = 10
PROSE_CHANGED = pb.FINDING_KIND_PROSE_CHANGED


class Found(NamedTuple):
    field: str
    sentence: str  # With a {} for each subject.
    subjects: tuple[str, ...] = ()
    kind: pb.FindingKind.ValueType = pb.FINDING_KIND_WEAKENING


class Detector(NamedTuple):
    """Compares a resource's live content with the proposed one."""

    since: int  # The rules version that introduced it. Once that is released, it must not change.
    detect: Callable[[Any, Any], Iterable[Found]]


def summarised(everything: Iterable[Found]) -> list[pb.Finding]:
    """The findings, weakenings first. Each sort is capped alone, so that none can bury another."""
    sorts = defaultdict(list)
    for found in everything:
        sorts[found.kind, found.field, found.sentence].append(found.subjects)
    findings = []
    for (kind, field, sentence), all_subjects in sorts.items():
        shown = all_subjects[:MAX_FINDINGS_OF_A_SORT]
        texts = [sentence.format(*(quote(each, 160) for each in subjects)) for subjects in shown]
        if more := len(all_subjects) - len(shown):
            texts[-1] += f" There are {more:,} more like this."
        findings += [pb.Finding(kind=kind, field=field, text=text) for text in texts]
    return sorted(findings, key=lambda finding: finding.kind)


def gained(before: Any, after: Any, field: str, noun: str) -> Iterator[Found]:
    if (was := getattr(before, field)) == (now := getattr(after, field)):
        return
    had = set(was)
    for name in dict.fromkeys(now):
        if name not in had:
            yield Found(field, f"The {noun} {{}} was added.", (name,))


def replaced(before: Any, after: Any, field: str, noun: str) -> Iterator[Found]:
    was, now = getattr(before, field), getattr(after, field)
    if was != now:
        yield Found(field, f"The {noun} was changed from {{}} to {{}}.", (was, now))


def reworded(before: Any, after: Any, field: str) -> Iterator[Found]:
    if words(getattr(before, field)) != words(getattr(after, field)):
        yield Found(field, f"The {field} was reworded.", kind=PROSE_CHANGED)


def words(text: str) -> str:
    return " ".join(text.split())
