"""Responses in JSON say what protobuf's own converter would, for every type of message."""

import json
from random import Random

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.field_mask_pb2 import FieldMask
from google.protobuf.timestamp_pb2 import Timestamp

from playgate import v1 as pb
from playgate_kernel.services.json_responses import as_json

VALUES = {
    Field.TYPE_STRING: ["", "a", '"\\\n\0', "</script>\u2028", "é🙂\ufeff\U0010ffff"],
    Field.TYPE_BYTES: [b"", b"\0", b"\xfb\xff"],
    Field.TYPE_BOOL: [False, True],
    Field.TYPE_INT32: [0, -(2**31), 2**31 - 1],
    Field.TYPE_INT64: [0, 1, -(2**63), 2**63 - 1],
    Field.TYPE_UINT32: [0, 1, 2**32 - 1],
    Field.TYPE_UINT64: [0, 1, 2**64 - 1],
    Field.TYPE_DOUBLE: [0, 2, 0.1, -5e-324, 1e308, float("inf"), float("-inf"), float("nan")],
    Field.TYPE_ENUM: [0, 1, 99],
}
NANOSECONDS = [0, 1, 1000, 10**6, 1_799_000_000_123_456_000, 253402300800 * 10**9 - 1]


def fill(message, random, depth=3):
    message.SetInParent()
    if isinstance(message, Timestamp):
        message.FromNanoseconds(random.choice(NANOSECONDS))
    elif isinstance(message, FieldMask):
        message.paths.extend(["tools", "playbook.approval_points"])
    else:
        for field in message.DESCRIPTOR.fields if depth else ():
            for _ in range(random.choice([0, 1, 2])):
                place = getattr(message, field.name)
                if field.message_type:
                    fill(place.add() if field.is_repeated else place, random, depth - 1)
                elif field.is_repeated:
                    place.append(random.choice(VALUES[field.type]))
                else:
                    setattr(message, field.name, random.choice(VALUES[field.type]))
    return message


def test_every_message_is_written_as_json_format_writes_it():
    random = Random(1)
    for kind in (each for each in vars(pb).values() if isinstance(each, type)):
        for message in (fill(kind(), random) for _ in range(3)):
            written = as_json(kind, message.SerializeToString())
            assert json.loads(written) == json_format.MessageToDict(message), kind


def test_a_field_from_a_newer_release_is_left_out():
    newer = pb.Receipt(position=1).SerializeToString() + b"\xf8\x07\x01"
    assert as_json(pb.Receipt, newer) == b'{"position":"1"}'
