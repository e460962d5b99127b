"""Small helpers for protobuf messages, and the checks that every request's shape must pass."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.unknown_fields import UnknownFieldSet

from playgate.errors import Problem
from playgate.names import NAME_RULE, is_name, normal

M = TypeVar("M", bound=Message)

SECOND = 10**9
DAY = 86400 * SECOND
MAX_REMARK = 20_000
_MAX_DEPTH = 16
_MAX_ITEMS = 100_000
_LAST_SECOND = 253402300799  # Of the year 9999, the last that a Timestamp may hold.


def copy(message: M) -> M:
    """A copy that shares no memory, so that it pins no larger message that it was part of."""
    twin = type(message)()
    twin.CopyFrom(message)
    return twin


def nanoseconds(time: Timestamp) -> int:
    return time.seconds * SECOND + time.nanos


def timestamp(nanoseconds: int) -> Timestamp:
    return Timestamp(seconds=nanoseconds // SECOND, nanos=nanoseconds % SECOND)


def shape_problems(message: Message, path: str = "") -> list[Problem]:
    """Finds what protobuf lets through but no rule, view or reader should have to meet."""
    faults = islice(_faults(message, _MAX_DEPTH), 100)
    return [Problem((path + at).strip(".") or "request", fault) for at, fault in faults]


def _faults(message: Message, depth: int) -> Iterator[tuple[str, str]]:
    """Every request passes through here, so a path is spelt out only once a fault is found."""
    if len(UnknownFieldSet(message)):
        yield "", "has fields that this server does not know; upgrade it"
    if type(message) is Timestamp and not (
        0 <= message.seconds <= _LAST_SECOND and 0 <= message.nanos < SECOND
    ):
        yield "", "must be a time between the years 1970 and 9999"
    for field, value in message.ListFields():
        if type(value) is str and "\0" not in value:
            continue
        repeated = field.is_repeated
        if repeated and len(value) > _MAX_ITEMS:
            yield field.name, f"has more than {_MAX_ITEMS:,} items; send fewer"
        elif field.message_type is None:
            for index, item in enumerate(value if repeated else (value,)):
                if fault := _fault(field, item):
                    yield _place(field, index), fault
        elif not depth:
            yield field.name, f"is nested more than {_MAX_DEPTH} deep"
        else:
            for index, item in enumerate(value if repeated else (value,)):
                for at, fault in _faults(item, depth - 1):
                    yield f"{_place(field, index)}.{at}", fault


def _place(field: FieldDescriptor, index: int) -> str:
    return f"{field.name}[{index}]" if field.is_repeated else field.name


def _fault(field: FieldDescriptor, value: Any) -> str | None:
    if type(value) is str:
        return "holds U+0000; remove it" if "\0" in value else None
    if type(value) is float:
        return None if math.isfinite(value) else "must be a finite number"
    if (enum := field.enum_type) and value not in enum.values_by_number:
        return f"{value} is not a {enum.name}"
    return None


def name_problems(field: str, name: str) -> Iterator[Problem]:
    if not is_name(normal(name)):
        yield Problem(field, f"{name[:140]!r} is not a name; use {NAME_RULE}")


def remark_problems(field: str, text: str, *, required: bool = True) -> Iterator[Problem]:
    """Checks a reason, note or comment."""
    if required and not text.strip():
        yield Problem(field, "is required; write a sentence for whoever reads the history")
    if len(text) > MAX_REMARK:
        yield Problem(field, f"is longer than {MAX_REMARK:,} characters; shorten it")
