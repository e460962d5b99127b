"""A field's value as lines of text for people to read, in a diff or in a conflict."""

from typing import Any

from google.protobuf.message import Message

from playgate.descriptors import is_repeated


def field_lines(field: Any, value: Any) -> list[str]:
    if is_repeated(field):
        return [line for item in value for line in _hang("• ", item_lines(field, item))]
    return item_lines(field, value)


def item_lines(field: Any, value: Any) -> list[str]:
    """Of a field that has one value, or of one item of a list."""
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        return [named.name.removeprefix(prefix).lower()]
    if not isinstance(value, Message):
        return (str(value).lower() if isinstance(value, bool) else str(value)).split("\n")
    lines = []
    for inner, held in value.ListFields():
        if is_repeated(inner) or inner.message_type:
            lines += [f"{inner.name}:", *_hang("  ", field_lines(inner, held))]
        else:
            lines += _hang(f"{inner.name}: ", field_lines(inner, held))
    return lines or ["(empty)"]


def _hang(label: str, lines: list[str]) -> list[str]:
    return [label + lines[0], *(" " * len(label) + line for line in lines[1:])]
