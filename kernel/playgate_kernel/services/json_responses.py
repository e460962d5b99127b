"""Responses as JSON, written by `protobuf-py`, which is several times as fast as `json_format`.

Requests are not read with it. It would silently drop a repeated key, or one of two alternatives.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FileDescriptor
from protobuf import Message, wkt

from playgate import v1 as pb
from playgate_kernel.sized_cache import SizedCache

_CACHE_BYTES = 32 * 2**20


def _after_its_imports(file: FileDescriptor) -> Iterator[FileDescriptor]:
    for imported in file.dependencies:
        yield from _after_its_imports(imported)
    yield file


def _described(file: FileDescriptor) -> wkt.FileDescriptorProto:
    """Generated code leaves out the fields' names in JSON, which this library needs."""
    described = wkt.FileDescriptorProto.from_binary(file.serialized_pb)
    for message in described.message_type:
        known = file.message_types_by_name[message.name].fields_by_name
        for field in message.field:
            field.json_name = known[field.name].json_name
    return described


def _counterparts() -> dict[Any, type[Message[Any]]]:
    """For each of the API's message types, the library's own."""
    ours = [each for each in vars(pb).values() if hasattr(each, "FromString")]
    own_files = dict.fromkeys(each.DESCRIPTOR.file for each in ours)
    files = dict.fromkeys(each for file in own_files for each in _after_its_imports(file))
    registry = wkt.FileDescriptorSet(file=list(map(_described, files))).to_registry()
    found = {each: registry.message(each.DESCRIPTOR.full_name) for each in ours}
    return {each: described.type for each, described in found.items() if described}


_COUNTERPARTS = _counterparts()


def as_json(response_type: Any, binary: bytes) -> bytes:
    return _COUNTERPARTS[response_type].from_binary(binary).to_json().encode()


class JsonCache:
    """The JSON of responses that are cached in binary. Looking up the same bytes costs nothing."""

    def __init__(self) -> None:
        self._texts: SizedCache[bytes] = SizedCache(_CACHE_BYTES)

    def get(self, response_type: Any, binary: bytes) -> bytes:
        if known := self._texts.get(key := (response_type, binary)):
            return known
        text = as_json(response_type, binary)
        return self._texts.put(key, text, len(binary) + len(text))
