"""The raw log, for auditors and for other systems that follow it."""

from bisect import bisect_left
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold
from playgate_kernel.domain.authority import require_role
from playgate_kernel.domain.lookup import CHANGE_ID, resource_problems
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.state import State, change_stream, principal_stream
from playgate_kernel.log.store import scan
from playgate_kernel.services.gateway import Caller

TYPES = [field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["payload"].fields]
_MESSAGE_BYTES = 2**20


class EventQueries:
    def __init__(self, heartbeat_seconds: float) -> None:
        self._heartbeat_seconds = heartbeat_seconds

    async def stream_events(
        self, caller: Caller, request: pb.StreamEventsRequest
    ) -> AsyncIterator[pb.StreamEventsResponse]:
        committer = caller.committer
        require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
        state = await committer.sync()
        refuse_any(_problems(request, state.position))
        position, end = request.after_position, state.position
        if request.HasField("since"):
            since = await committer.query(partial(_events_before, nanoseconds(request.since), end))
            position = max(position, since)
        until = nanoseconds(request.until) if request.HasField("until") else None
        if until is not None and not request.follow:
            end = await committer.query(partial(_events_before, until, end))

        while True:
            read = partial(_read, request, _needles(state, request), position, max(position, end))
            stored, position = await committer.query(read)
            require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
            for response in _responses(request, stored, position):
                response.head = committer.state.position
                yield response
            if position >= end:
                if not request.follow or (until is not None and state.time >= until):
                    return
                await committer.until(partial(_has_passed, position), self._heartbeat_seconds)
                if committer.state is not state:
                    raise PlaygateError(Reason.UNAVAILABLE, "The server reloaded its log. Resume.")
                end = state.position


def _has_passed(position: int, state: State) -> bool:
    return state.position > position


def _problems(request: pb.StreamEventsRequest, head: int) -> Iterator[Problem]:
    if request.after_position > head:
        yield Problem("after_position", f"is past the end of the log, which is {head}")
    if request.resource:
        yield from resource_problems("resource", request.resource)
    if request.change_id and not CHANGE_ID.fullmatch(request.change_id):
        yield Problem("change_id", "must be a whole id")
    for index, name in enumerate(request.types):
        if name not in TYPES:
            yield Problem(f"types[{index}]", f"must be one of {', '.join(TYPES)}")


def _needles(state: State, request: pb.StreamEventsRequest) -> list[bytes]:
    """Bytes that every match must hold, so that Postgres can skip nearly all the rest."""
    actor = state.get(pb.Principal, principal_stream(request.actor))
    words = [request.change_id, actor.name if actor else ""]
    return [word.encode() for word in words if word]


def _read(
    request: pb.StreamEventsRequest,
    needles: list[bytes],
    after: int,
    until: int,
    cursor: Cursor[Any],
) -> tuple[list[bytes], int]:
    stored, position = scan(cursor, after, until, request.types, needles)
    filters = ("resource", "change_id", "actor", "since", "until")
    if any(field.name in filters for field, _ in request.ListFields()):
        stored = [event for event in stored if _matches(request, pb.Event.FromString(event))]
    return stored, position


def _matches(request: pb.StreamEventsRequest, event: pb.Event) -> bool:
    time = nanoseconds(event.time)
    return (
        (not request.resource or fold(request.resource) in map(fold, event.resources))
        and (not request.actor or fold(request.actor) == fold(event.actor))
        and (not request.change_id or _is_of(request.change_id, event))
        and time >= nanoseconds(request.since)
        and (not request.HasField("until") or time < nanoseconds(request.until))
    )


def _is_of(change_id: str, event: pb.Event) -> bool:
    return event.stream == change_stream(change_id) or change_id in (
        event.revision_canaried.revision.change_id,
        event.revision_promoted.revision.change_id,
        event.resource_retired.change_id,
        event.attempt_refused.change_id,
    )


def _events_before(time: int, head: int, cursor: Cursor[Any]) -> int:
    """Times never fall along the log, so a binary search finds the place."""

    def time_at(position: int) -> int:
        [stored] = scan(cursor, position - 1, position).stored
        return nanoseconds(pb.Event.FromString(stored).time)

    return bisect_left(range(1, head + 1), time, key=time_at)


def _responses(
    request: pb.StreamEventsRequest, stored: list[bytes], position: int
) -> Iterator[pb.StreamEventsResponse]:
    response, size = pb.StreamEventsResponse(), 0
    for event in stored:
        if size and size + len(event) > _MESSAGE_BYTES:
            response.position = pb.Event.FromString(event).position - 1
            yield response
            response, size = pb.StreamEventsResponse(), 0
        size += len(event)
        if request.raw:
            response.stored.append(event)
        else:
            response.events.add().MergeFromString(event)
    response.position = position
    yield response
