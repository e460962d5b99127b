"""The events that a request's filters choose, read forwards or backwards."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import Problem
from playgate.names import EVENT_TYPES, KERNEL, fold
from playgate.times import when
from playgate_kernel.domain.lookup import WHOLE_ID
from playgate_kernel.domain.messages import LEAP, nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.log.events import PAGE_EVENTS, page_query, scan
from playgate_projections import event_index, queries

Request = pb.StreamEventsRequest | pb.ListEventsRequest


def problems(request: Request) -> Iterator[Problem]:
    yield from queries.filter_problems(request.resource)
    if request.change_id and not WHOLE_ID.fullmatch(request.change_id):
        yield Problem("change_id", "must be a whole id")
    for index, name in enumerate(request.types):
        if name not in EVENT_TYPES:
            yield Problem(f"types[{index}]", f"must be one of {', '.join(EVENT_TYPES)}")


@dataclass(frozen=True)
class Selection:
    wanted: list[set[str]]  # As the index takes them.
    types: set[str]
    since: int | None
    until: int | None

    @classmethod
    def of(cls, state: State, request: Request) -> Self:
        filters = {
            "change": [request.change_id],
            "resource": queries.resources_meant(request.resource),
            "actor": [_actor_meant(state, request.actor)],
            "type": list(request.types),
        }
        wanted = [{f"{name} {each}" for each in values if each} for name, values in filters.items()]
        return cls(
            list(filter(None, wanted)),
            set(request.types),
            nanoseconds(request.since) if request.HasField("since") else None,
            nanoseconds(request.until) if request.HasField("until") else None,
        )

    @property
    def is_indexed(self) -> bool:
        return bool(self.wanted) and self.types.isdisjoint(event_index.UNINDEXED)

    def span(self, state: State, head: int, cursor: Cursor[Any]) -> tuple[int, int]:
        """The period's events all lie after the first position, and not after the second."""
        start = 0 if self.since is None else _events_before(self.since, head, cursor)
        # Once a clock has been set back, any later event may belong to the period.
        if self.until is None or state.set_back:
            return start, head
        return start, _events_before(self.until + LEAP, head, cursor)

    def first(
        self, after: int, until: int, most: int, cursor: Cursor[Any]
    ) -> tuple[list[bytes], int]:
        """The next events, and the position after which to go on."""
        positions: list[int] = []
        if self.is_indexed:
            positions, until = event_index.find(
                cursor, self.wanted, after, until, most, backwards=False
            )
            if not positions:
                return [], until
        elif not self.types:
            until = min(until, after + most)
        stored, position = scan(cursor, after, until, self.types, positions)
        return list(filter(self._matches, stored)), position

    def last(
        self, after: int, until: int, most: int, cursor: Cursor[Any]
    ) -> tuple[list[tuple[int, bytes]], int]:
        """The latest events with their positions, and the position from which to go on."""
        only: dict[str, object]
        if self.is_indexed:
            positions, after = event_index.find(
                cursor, self.wanted, after, until, most, backwards=True
            )
            only = {"notification_id = ANY(%s::bigint[])": (positions,)}
        else:
            after = max(after, until - (PAGE_EVENTS if self.types else most))
            only = {"topic = ANY(%s)": list(self.types)}
        between = {"notification_id > %s AND notification_id <= %s": (after, until)}
        conditions, values = queries.where({**between, **only})
        query = page_query(conditions, "DESC")
        rows = cursor.execute(query, values, prepare=False, binary=True).fetchall()
        cut_short = rows and rows[-1][2]
        found = [(position, stored) for position, stored, _ in rows if self._matches(stored)]
        return found, rows[-1][0] - 1 if cut_short else after

    def _matches(self, stored: bytes) -> bool:
        if self.since is None and self.until is None and (self.is_indexed or not self.wanted):
            return True
        event = pb.Event.FromString(stored)
        moment, terms = nanoseconds(when(event)), event_index.terms_of(event)
        return (
            all(terms & any_of for any_of in self.wanted)
            and (self.since is None or self.since <= moment)
            and (self.until is None or moment < self.until)
        )


def _actor_meant(state: State, actor: str) -> str:
    """Sentences say `The kernel`, so that is what people type."""
    name = fold(actor)
    if name in ("kernel", "the kernel") and not state.principal(name):
        return KERNEL
    return name


def _events_before(moment: int, head: int, cursor: Cursor[Any]) -> int:
    """Times never fall along the log, so a binary search finds the place."""

    def time_at(position: int) -> int:
        [stored] = scan(cursor, position - 1, position).stored
        return nanoseconds(pb.Event.FromString(stored).time)

    return bisect_left(range(1, head + 1), moment, key=time_at)
