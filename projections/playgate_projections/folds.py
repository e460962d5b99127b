"""What the views' folds share."""

from collections.abc import Iterator, Sequence

from playgate import v1 as pb


def key_of(event: pb.Event) -> str:
    """The id of the event's change, run or execution."""
    return event.stream.partition("/")[2]


def continued(events: Sequence[pb.Event]) -> Iterator[str]:
    """The keys that may have a row already. A stream's first event finds none."""
    return (key_of(event) for event in events if event.stream_version > 1)
