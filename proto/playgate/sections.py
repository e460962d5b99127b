"""The sections of a resource, which are the units in which revisions are compared."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.descriptors import is_repeated


def sections(content: pb.Content) -> dict[str, Any]:
    """Every section of the content's kind, empty ones too, in the order of the contract.

    A section is `owners`, a field of the kind's message, such as `tools`, or a field of a skill's
    playbook, such as `playbook.steps`. Its value is a scalar, a message or a list; an unset
    optional scalar is None.
    """
    kind = content.WhichOneof("kind")
    return (
        {"owners": list(content.owners), **dict(_sections(getattr(content, kind)))} if kind else {}
    )


def _sections(body: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in body.DESCRIPTOR.fields:
        if field.message_type is pb.Playbook.DESCRIPTOR:
            yield from _sections(getattr(body, field.name), f"{field.name}.")
        elif field.message_type and not is_repeated(field):
            yield prefix + field.name, getattr(body, field.name)
        else:
            yield prefix + field.name, value_of(body, field)


def value_of(holder: Message, field: Any) -> Any:
    if is_repeated(field):
        return list(getattr(holder, field.name))
    if (field.containing_oneof or field.message_type) and not holder.HasField(field.name):
        return None
    return getattr(holder, field.name)
