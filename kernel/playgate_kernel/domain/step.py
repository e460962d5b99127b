"""What an invariant is, and what it is shown: one event, and the world just before it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import KERNEL
from playgate.times import when
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import resource_stream


class OnceLive(NamedTuple):
    """What an audit keeps of a revision, in place of its content."""

    fingerprint: bytes
    known_failures: tuple[str, ...]
    outline: tuple[str, bytes]  # Its change's id, and a digest of what it serves.


@dataclass
class Memory:
    """What an audit keeps beside the kernel's own state."""

    # The events that the command under way has yet to record.
    owed: deque[pb.Event] = field(default_factory=deque)
    # Each revision that was ever live.
    once_live: dict[str, OnceLive] = field(default_factory=dict)
    # The revisions that the command under way has activated so far.
    activated: list[pb.Revision] = field(default_factory=list)
    # Who has been seen to be allowed to report runs, since the directory last changed.
    reporters: set[str] = field(default_factory=set)
    # By stream, the runs that were counted as they started under rules 1, and have not ended.
    counted_runs: dict[str, pb.RunRecord] = field(default_factory=dict)
    previous: pb.Event = field(default_factory=pb.Event)


class Step(Decision):
    """The decision behind an event, so that the rules' own predicates can be asked about it."""

    def __init__(self, state: State, actor: pb.Principal, event: pb.Event, memory: Memory) -> None:
        # Predicates only read, so it does without the branch and receipt that recording needs.
        self.state, self.actor = state, actor
        self.time, self.now = when(event), nanoseconds(when(event))
        self.event, self.memory = event, memory
        self.happened = event.WhichOneof("payload") or ""
        self.fact: Any = getattr(event, self.happened)
        self.owed = memory.owed.popleft() if memory.owed else None

    @property
    def change(self) -> pb.Change:
        change = self.state.get(pb.Change, self.event.stream)
        if change is None:
            raise breach("Its change is not open.")
        return change

    def follows(self, happened: str, stream: str) -> bool:
        before = self.memory.previous
        return before.WhichOneof("payload") == happened and before.stream == stream

    def owe(self, resource: str, **payload: Any) -> None:
        """Says that an event of a resource must come next."""
        stream, actor = resource_stream(resource), self.event.actor
        self.memory.owed.append(
            pb.Event(stream=stream, actor=actor, resources=[resource], **payload)
        )


class Invariant(NamedTuple):
    name: str
    since: int  # The rules version that introduced it. Older events are not held to it.
    types: tuple[str, ...]
    check: Callable[[Step], None]
    of_content: bool = False  # Whether, for an attempt at one skill, it reads only that skill.


INVARIANTS: list[Invariant] = []


def invariant(
    since: int, *types: str, of_content: bool = False
) -> Callable[[Callable[[Step], None]], None]:
    """Declares a check of these types of event. An audit names it by its function's name."""
    return lambda check: INVARIANTS.append(
        Invariant(check.__name__.replace("_", "-"), since, types, check, of_content)
    )


def breach(why: str) -> PlaygateError:
    return PlaygateError(Reason.NOT_VERIFIED, why)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise breach(otherwise)


def require_kernel(step: Step) -> None:
    require(step.event.actor == KERNEL, "Only the kernel records that.")


def require_same(what: str, found: object, expected: object, *fields: str) -> None:
    for name in fields:
        if getattr(found, name) != getattr(expected, name):
            raise breach(f"{what} differs in `{name}` from what the rules give.")
