"""Findings about the text of any kind of content: what is hidden, and what was vouched for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import zip_longest
from typing import Any

import regex
from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.quoting import hidden_runs
from playgate_kernel.domain.kinds.findings import Found
from playgate_kernel.domain.messages import strings_in
from playgate_kernel.domain.secret_shapes import suspects_in

UNASSIGNED = "Characters that Unicode has not assigned were added"
_ALL_UNASSIGNED = regex.compile(r"(?V1)[\p{Cn}--\p{Default_Ignorable_Code_Point}]+")

_Section = tuple[str, list[Any], list[Any]]  # Its name, and its values before and after.


def hidden_text(before: pb.Content, after: pb.Content) -> Iterator[Found]:
    for field, old, new in _changed_sections(before, after):
        differing = [pair for pair in zip_longest(old, new) if pair[0] != pair[1]]
        if runs := _hidden(now for _, now in differing):
            for run in Counter(runs) - Counter(_hidden(was for was, _ in differing)):
                what = UNASSIGNED if _ALL_UNASSIGNED.fullmatch(run) else "Hidden text was added"
                yield Found(field, f"{what} to `{field}`: {{}}.", (run[:12],))


def vouched_text(
    before: pb.Content, after: pb.Content, vouched: Collection[str]
) -> Iterator[Found]:
    for field, _, new in _changed_sections(before, after) if vouched else ():
        yield from vouched_in(field, "\n".join(_strings(new)), vouched)


def vouched_in(field: str, text: str, vouched: Collection[str]) -> Iterator[Found]:
    for suspect in suspects_in(text):
        if suspect.fingerprint in vouched:
            sentence = f"`{field}` has what looks like {suspect.shape}, vouched for as no secret."
            yield Found(field, sentence, kind=pb.FINDING_KIND_VOUCHED)


def _changed_sections(before: pb.Content, after: pb.Content) -> Iterator[_Section]:
    if kind := after.WhichOneof("kind"):
        yield from _changed_fields(getattr(before, kind), getattr(after, kind))


def _changed_fields(old: Message, new: Message, prefix: str = "") -> Iterator[_Section]:
    for field, value in new.ListFields():
        was, name = getattr(old, field.name), prefix + field.name
        if isinstance(value, pb.Playbook):
            yield from _changed_fields(was, value, f"{name}.")
        # A module's members are parts of their own.
        elif value != was and not (isinstance(new, pb.Module) and name == "parts"):
            yield (name, was[:], value[:]) if field.is_repeated else (name, [was], [value])


def _hidden(values: Iterable[Any]) -> list[str]:
    return hidden_runs(" ".join(text.removeprefix("\ufeff") for text in _strings(values)))


def _strings(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, Message):
            yield from (text for _, text in strings_in(value))
