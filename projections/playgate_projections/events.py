"""The raw log, for auditors and for other systems that follow it."""

import re
import time
from bisect import bisect_left
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import Problem, refuse_any
from playgate.names import EVENT_TYPES, fold
from playgate_kernel.audit.checkpoints import Checkpoint, Signer
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.lookup import WHOLE_ID, resource_problems
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.state import State, change_stream
from playgate_kernel.log.store import scan
from playgate_kernel.services.gateway import Caller
from playgate_projections.feed import log_reloaded

_MESSAGE_BYTES = 2**20
_WHOLE_PAGE = 1000  # Events, when none is skipped. About a message's worth, so that little is held.
_NEIGHBOURS = 50
# What a folded name may hold where its author typed something other than ASCII, such as ss for ß.
_MAYBE_NOT_ASCII = re.compile("st?|f[fil]*|a(?=\u02be)|i(?=\u0307)|[^ -~]n?|\\\\")


class EventQueries:
    def __init__(self, heartbeat_seconds: float, signer: Signer) -> None:
        self._heartbeat_seconds = heartbeat_seconds
        self._signer = signer

    async def get_checkpoint(
        self, caller: Caller, request: pb.GetCheckpointRequest
    ) -> pb.GetCheckpointResponse:
        require_role(caller.identify(), "get a checkpoint", pb.ROLE_AUDITOR)
        state = await caller.committer.sync()
        note = self._signer.sign(Checkpoint(state.position, state.head_hash), time.time_ns())
        return pb.GetCheckpointResponse(note=note, public_key=str(self._signer.public_key))

    async def stream_events(
        self, caller: Caller, request: pb.StreamEventsRequest
    ) -> AsyncIterator[pb.StreamEventsResponse]:
        committer = caller.committer
        require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
        state = await committer.sync()
        refuse_any(_problems(request, state.position))
        end = head = state.position
        position = request.after_position
        if request.HasField("since"):
            earlier = partial(_events_before, nanoseconds(request.since), head)
            position = max(position, await committer.query(earlier))
        until = nanoseconds(request.until) if request.HasField("until") else None
        if until is not None and not request.follow:
            end = await committer.query(partial(_events_before, until, end))

        while True:
            read = partial(_read, request, position, max(position, end))
            stored, position = await committer.query(read)
            require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
            for response in _responses(request, stored, position):
                response.head = head
                yield response
            if position >= end:
                if not request.follow or (until is not None and state.time >= until):
                    return
                await committer.until(partial(_has_passed, position), self._heartbeat_seconds)
                if committer.state is not state:
                    raise log_reloaded()
                end = head = state.position


def _has_passed(position: int, state: State) -> bool:
    return state.position > position


def _problems(request: pb.StreamEventsRequest, head: int) -> Iterator[Problem]:
    if request.after_position > head:
        yield Problem("after_position", f"is past the end of the log, which is {head}")
    if request.resource:
        yield from resource_problems("resource", request.resource)
    if request.change_id and not WHOLE_ID.fullmatch(request.change_id):
        yield Problem("change_id", "must be a whole id")
    for index, name in enumerate(request.types):
        if name not in EVENT_TYPES:
            yield Problem(f"types[{index}]", f"must be one of {', '.join(EVENT_TYPES)}")


def patterns(request: pb.StreamEventsRequest) -> list[str]:
    """What every match is LIKE, so that Postgres can skip nearly all other events."""
    names = (_MAYBE_NOT_ASCII.sub("%", fold(n[:200])) for n in (request.resource, request.actor))
    return [f"%{word}%" for word in (request.change_id, *names) if word]


def _read(
    request: pb.StreamEventsRequest, after: int, until: int, cursor: Cursor[Any]
) -> tuple[list[bytes], int]:
    if request.change_id:
        after = min(until, _next_of_change(request.change_id, after, cursor) - 1)
        until = min(until, after + _NEIGHBOURS)
    like = patterns(request)
    if not (like or request.types):
        until = min(until, after + _WHOLE_PAGE)
    stored, position = scan(cursor, after, until, request.types, like)
    filters = ("resource", "change_id", "actor", "since", "until")
    if any(field.name in filters for field, _ in request.ListFields()):
        stored = [event for event in stored if _matches(request, pb.Event.FromString(event))]
    return stored, position


def _matches(request: pb.StreamEventsRequest, event: pb.Event) -> bool:
    when = nanoseconds(event.time)
    return (
        (not request.resource or fold(request.resource) in map(fold, event.resources))
        and (not request.actor or fold(request.actor) == fold(event.actor))
        and (not request.change_id or _is_of(request.change_id, event))
        and when >= nanoseconds(request.since)
        and (not request.HasField("until") or when < nanoseconds(request.until))
    )


def _is_of(change_id: str, event: pb.Event) -> bool:
    return event.stream == change_stream(change_id) or change_id in (
        event.revision_canaried.revision.change_id,
        event.revision_promoted.revision.change_id,
        event.revision_withdrawn.change_id,
        event.resource_retired.change_id,
        event.attempt_refused.change_id,
    )


def _next_of_change(change_id: str, after: int, cursor: Cursor[Any]) -> int:
    """Where a change may next appear: its stream, a refusal, or the revisions after a step."""
    query = """SELECT least(
        (SELECT min(notification_id + 0) FROM events
            WHERE originator_id = %(stream)s AND notification_id + 0 > %(after)s),
        (SELECT min(notification_id) FROM events WHERE topic = 'attempt_refused'
            AND notification_id > %(after)s AND position(%(id)s in state) > 0),
        (SELECT notification_id FROM events
            WHERE notification_id = %(after)s + 1 AND starts_with(originator_id, 'resource/')),
        %(never)s
    )"""
    # Adding 0 keeps Postgres from walking the whole log in order, in place of the stream's index.
    values = {"stream": change_stream(change_id), "id": change_id.encode(), "never": 2**62}
    [(position,)] = cursor.execute(query, values | {"after": after})
    return int(position)


def _events_before(moment: int, head: int, cursor: Cursor[Any]) -> int:
    """Times never fall along the log, so a binary search finds the place."""

    def time_at(position: int) -> int:
        [stored] = scan(cursor, position - 1, position).stored
        return nanoseconds(pb.Event.FromString(stored).time)

    return bisect_left(range(1, head + 1), moment, key=time_at)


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
