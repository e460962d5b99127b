"""Times as people read them, in the local zone."""

from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp


def exact(time: Timestamp) -> str:
    try:
        return f"{time.ToDatetime(UTC).astimezone():%Y-%m-%d %H:%M:%S %Z}"
    except (OverflowError, ValueError):  # An expiry in the year 9999 can have no local time.
        return time.ToJsonString()


def ago(time: Timestamp) -> str:
    seconds = (datetime.now(UTC) - time.ToDatetime(UTC)).total_seconds()
    if seconds >= 30 * 86400:
        return exact(time)[:10]
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit} ago"
    return "just now"
