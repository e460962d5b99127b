"""Moves the state on by one event: its own entity, and what is remembered across streams."""

from hashlib import sha256

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.rules import RULES_VERSION
from playgate_kernel.domain.declarations import DEFERRED, FOLDS, MARKS, MEMORIES
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.state import State


def parse(stored: bytes) -> pb.Event:
    event = pb.Event.FromString(stored)
    if event.rules_version > RULES_VERSION:
        raise PlaygateError(
            Reason.SERVER_OUTDATED,
            f"Event {event.position} was written by a newer release. Upgrade this replica.",
        )
    return event


def _fold(state: State, event: pb.Event, happened: str) -> None:
    before = state.get(kind := FOLDS[happened].entity, stream := event.stream)
    # A run that a label or an erasure speaks of began beside the log.
    is_first = happened == "run_started" if kind is pb.RunRecord else event.stream_version == 1
    # An entity that is not in memory will be loaded whole if it is ever needed.
    if before is not None or is_first:
        state.put(stream, evolve(before, event))


def apply(state: State, stored: bytes, *, is_marked: bool = False) -> pb.Event:
    """`is_marked` is for an event from the log, whose marks were stored along with it."""
    apply_parsed(state, event := parse(stored), stored, is_marked=is_marked)
    return event


def apply_parsed(state: State, event: pb.Event, stored: bytes, *, is_marked: bool = False) -> None:
    happened = event.WhichOneof("payload") or ""
    if not is_marked and (mark := MARKS.get(happened)):
        mark(state, event)
    for remember in MEMORIES.get(happened, ()):
        remember(state, event)
    if defer := DEFERRED.get(happened):
        defer(state, event)
    else:
        _fold(state, event, happened)
    state.position = event.position
    state.head_hash = sha256(stored).digest()
    time = nanoseconds(event.time)
    state.move_clock(time, nanoseconds(event.clock_time) if event.HasField("clock_time") else time)
