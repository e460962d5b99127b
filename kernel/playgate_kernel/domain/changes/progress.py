"""A change while its results arrive. Taking one more costs the same however many cases it has.

Folding an event copies its entity, and a change holds all of its content, cases and results. So
results wait here, and are folded in together when the last has come or the change is looked at.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from playgate import v1 as pb
from playgate_kernel.domain.declarations import defers
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.evolve import replay
from playgate_kernel.domain.state import State

_DIGEST = attrgetter("digest")


class _Chain(NamedTuple):
    """A list that branches can each extend without copying it."""

    last: pb.Event
    earlier: "_Chain | None"


@dataclass(eq=False)
class Progress:
    base: pb.Change  # All but its results, pending cases and latest event are current.
    stream_version: int
    parts: dict[str, pb.Part]  # By resource.
    places: dict[str, int]  # In `base.cases`, by digest.
    bits: dict[str, int]  # In `pending`, by digest.
    pending: int
    results: _Chain | None = None  # Those that `base` lacks.

    @classmethod
    def of(cls, change: pb.Change) -> "Progress":
        bits = dict(zip(change.pending_cases[:], count()))
        places = dict(zip(map(_DIGEST, change.cases), count())) if bits else {}
        parts = {part.resource: part for part in change.parts}
        return cls(change, change.stream_version, parts, places, bits, (1 << len(bits)) - 1)

    def pending_case(self, digest: str) -> pb.CaseRef | None:
        is_due = digest in self.bits and self.pending >> self.bits[digest] & 1
        return self.base.cases[self.places[digest]] if is_due else None

    def after(self, event: pb.Event) -> "Progress":
        bit = self.bits[event.eval_recorded.result.case.digest]
        was_folded = "folded" in vars(self)
        base, earlier = (self.folded, None) if was_folded else (self.base, self.results)
        pending, results = self.pending & ~(1 << bit), _Chain(event, earlier)
        indexes = self.parts, self.places, self.bits
        return Progress(base, event.stream_version, *indexes, pending, results)

    @cached_property
    def folded(self) -> pb.Change:
        events, link = [], self.results
        while link:
            events.append(link.last)
            link = link.earlier
        change: pb.Change = replay(reversed(events), self.base) if events else self.base
        return change


def progress_of(state: State, stream: str) -> Progress | None:
    """None unless the change is in memory, as every open one is."""
    held = state.unfolded(pb.Change, stream)
    return Progress.of(held) if isinstance(held, pb.Change) else held


def base_of(held: pb.Change | Progress) -> pb.Change:
    """For reading what no result changes, from what `State.unfolded` gives."""
    return held if isinstance(held, pb.Change) else held.base


def is_pending(held: pb.Change | Progress) -> bool:
    return bool(held.pending_cases if isinstance(held, pb.Change) else held.pending)


@defers("eval_recorded")
def _take_result(state: State, event: pb.Event) -> None:
    held = state.unfolded(pb.Change, event.stream)
    if isinstance(held, pb.Change) and len(held.pending_cases) == 1:
        state.put_unfolded(pb.Change, event.stream, replay([event], held))
    elif before := progress_of(state, event.stream):
        if not (after := before.after(event)).pending:
            spend(len(after.bits) / 4)
        state.put_unfolded(pb.Change, event.stream, after if after.pending else after.folded)
