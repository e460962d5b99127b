"""The raw log, for auditors and for other systems that follow it."""

import time
from collections.abc import AsyncIterator, Iterator
from functools import partial

from playgate import v1 as pb
from playgate.errors import Problem, refuse_any
from playgate_kernel.audit.checkpoints import Checkpoint, Signer
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.messages import LEAP
from playgate_kernel.domain.state import State
from playgate_kernel.log.payloads import ANSWER_BYTES
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries
from playgate_projections.event_index import EVENT_INDEX
from playgate_projections.event_selection import Selection, problems
from playgate_projections.feed import log_reloaded
from playgate_projections.follower import Follower

_MESSAGE_BYTES = 2**20
_WHOLE_PAGE = 1000  # Events, when none is skipped. About a message's worth, so that little is held.


class EventQueries(queries.ViewQueries):
    def __init__(self, follower: Follower, heartbeat_seconds: float, signer: Signer) -> None:
        super().__init__(follower)
        self._heartbeat_seconds = heartbeat_seconds
        self._signer = signer

    async def get_checkpoint(
        self, caller: Caller, request: pb.GetCheckpointRequest
    ) -> pb.GetCheckpointResponse:
        require_role(caller.identify(), "get a checkpoint", pb.ROLE_AUDITOR)
        state = caller.state
        note = self._signer.sign(Checkpoint(state.position, state.head_hash), time.time_ns())
        return pb.GetCheckpointResponse(note=note, public_key=str(self._signer.public_key))

    async def list_events(
        self, caller: Caller, request: pb.ListEventsRequest
    ) -> pb.ListEventsResponse:
        require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
        refuse_any(problems(request))
        selection, head = Selection.of(caller.state, request), caller.state.position
        start, end = await caller.store.query(partial(selection.span, caller.state, head))
        if request.page_token:
            end = min(end, queries.number_in(request.page_token) - 1)
        if selection.is_indexed:
            await self.wait_for(caller, EVENT_INDEX)
        found: list[tuple[int, bytes]] = []
        most = queries.page_size(request) + 1
        while end > start and len(found) < most and sum(len(e) for _, e in found) <= ANSWER_BYTES:
            more, end = await caller.store.query(partial(selection.last, start, end, most))
            found += more
        events, token = queries.page_from(found, pb.Event, request)
        if found and end > start and not token:  # One event filled the answer.
            token = queries.token_for(found[-1][0])
        return pb.ListEventsResponse(events=events, next_page_token=token)

    async def stream_events(
        self, caller: Caller, request: pb.StreamEventsRequest
    ) -> AsyncIterator[pb.StreamEventsResponse]:
        store, state = caller.store, caller.state
        require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
        head = state.position
        refuse_any([*_past_the_end(request.after_position, head), *problems(request)])
        selection = Selection.of(state, request)
        start, end = await store.query(partial(selection.span, state, head))
        position, until = max(start, request.after_position), selection.until
        end = head if request.follow else end

        while True:
            if selection.is_indexed:
                await self.wait_for(caller, EVENT_INDEX)
            read = partial(selection.first, position, max(position, end), _WHOLE_PAGE)
            stored, position = await store.query(read)
            require_role(caller.identify(), "read the raw log", pb.ROLE_AUDITOR)
            for response in _responses(request, stored, position):
                response.head = head
                yield response
            if position >= end:
                if not request.follow or (
                    until is not None and until <= state.clock <= time.time_ns() + LEAP
                ):
                    return
                await store.cache.until(partial(_has_passed, position), self._heartbeat_seconds)
                if store.state is not state:
                    raise log_reloaded()
                end = head = state.position


def _has_passed(position: int, state: State) -> bool:
    return state.position > position


def _past_the_end(position: int, head: int) -> Iterator[Problem]:
    if position > head:
        yield Problem("after_position", f"is past the end of the log, which is {head}")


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
