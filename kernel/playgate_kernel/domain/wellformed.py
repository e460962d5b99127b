"""The checks that requests of every sort share: on their shape, their names and their remarks."""

import math
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.unknown_fields import UnknownFieldSet

from playgate.errors import Problem, bad_field, refuse_any
from playgate.names import NAME_RULE, is_name, normal
from playgate_kernel.domain.effort import OverBudget, spend, within
from playgate_kernel.domain.messages import SECOND

MAX_PROBLEMS = 100
MAX_REMARK = 20_000
_MAX_DEPTH = 16
_MAX_ITEMS = 100_000
_MAX_EFFORT = 125_000  # That is 250,000 messages in lists.
_LAST_SECOND = 253402300799  # Of the year 9999, the last that a Timestamp may hold.

_Faults = list[tuple[str, str]]


def shape_problems(message: Message) -> list[Problem]:
    """Finds what protobuf lets through but no rule, view or reader should have to meet."""
    faults = _faults(message, _MAX_DEPTH)[:MAX_PROBLEMS]
    return [Problem(at.strip(".") or "request", fault) for at, fault in faults]


def require_shape(message: Message) -> None:
    try:
        refuse_any(within(_MAX_EFFORT, shape_problems, message))
    except OverBudget:
        raise bad_field("request", "has too many items in its lists; split it") from None


def require_known_fields(message: Message) -> int:
    """Far quicker than looking for unknown ones. Gives the message's size."""
    encoded = message.SerializeToString()
    message.DiscardUnknownFields()
    if message.ByteSize() != len(encoded):
        message.ParseFromString(encoded)  # As it was, in case it is checked again.
        refuse_any(shape_problems(message))
    return len(encoded)


def _faults(message: Message, depth: int) -> _Faults:
    """Every request passes through here, so a path is spelt out only once a fault is found."""
    if depth < 0:
        return [("", f"is nested more than {_MAX_DEPTH} deep")]
    faults = []
    if UnknownFieldSet(message):
        faults.append(("", "has fields that this server does not know; upgrade it"))
    if type(message) is Timestamp and not (
        0 <= message.seconds <= _LAST_SECOND and 0 <= message.nanos < SECOND
    ):
        faults.append(("", "must be a time between the years 1970 and 9999"))
    for field, value in message.ListFields():
        if type(value) is str and "\0" not in value:
            continue
        if not field.is_repeated:
            if found := _faults_of_one(field, value, depth):
                faults += [(f"{field.name}.{at}", fault) for at, fault in found]
        elif len(value) > _MAX_ITEMS:
            faults.append((field.name, f"has more than {_MAX_ITEMS:,} items; send fewer"))
        else:
            spend(len(value) / (2 if field.message_type else 16))
            for index, item in enumerate(value[:]):
                if found := _faults_of_one(field, item, depth):
                    faults += [(f"{field.name}[{index}].{at}", fault) for at, fault in found]
                    if len(faults) >= MAX_PROBLEMS:
                        return faults
    return faults


def _faults_of_one(field: FieldDescriptor, value: Any, depth: int) -> _Faults | None:
    if field.message_type:
        return _faults(value, depth - 1)
    if type(value) is float:
        return None if math.isfinite(value) else [("", "must be a finite number")]
    if type(value) is str:
        return [("", "holds U+0000; remove it")] if "\0" in value else None
    if (enum := field.enum_type) and value not in enum.values_by_number:
        return [("", f"{value} is not a {enum.name}")]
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
