"""Small helpers for protobuf messages and their times."""

from typing import TypeVar

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

M = TypeVar("M", bound=Message)

SECOND = 10**9
DAY = 86400 * SECOND


def copy(message: M) -> M:
    """A copy that shares no memory, so that it pins no larger message that it was part of."""
    twin = type(message)()
    twin.CopyFrom(message)
    return twin


def nanoseconds(time: Timestamp) -> int:
    return time.seconds * SECOND + time.nanos


def timestamp(nanoseconds: int) -> Timestamp:
    return Timestamp(seconds=nanoseconds // SECOND, nanos=nanoseconds % SECOND)
