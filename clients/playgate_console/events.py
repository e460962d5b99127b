"""The log in sentences, newest first."""

from collections import deque
from contextlib import aclosing

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from playgate import v1 as pb
from playgate.names import EVENT_TYPES
from playgate_console.visit import Visit

_PAGE = 50


async def log(visit: Visit) -> Response:
    # The API reads forwards only, so look back through ever longer stretches until a page is full.
    end, stretch = visit.number("page") or await _head(visit), _PAGE + 1
    events: list[pb.Event] = []
    while end and len(events) <= _PAGE:
        start = max(end - stretch, 0)
        events += reversed(await _last_between(visit, start, end))
        end, stretch = start, stretch * 16
    older = events[_PAGE].position if len(events) > _PAGE else ""
    return await visit.show("events", events=events[:_PAGE], older=older, types=EVENT_TYPES)


async def _head(visit: Visit) -> int:
    """Every answer names the head, so ask for the events before 1970, of which there are none."""
    return max([answer.head async for answer in visit.client.stream_events(until=Timestamp())])


async def _last_between(visit: Visit, start: int, end: int) -> deque[pb.Event]:
    found: deque[pb.Event] = deque(maxlen=_PAGE + 1)
    stream = visit.client.stream_events(
        after_position=start,
        actor=visit["actor"].strip(),
        resource=visit["resource"].strip(),
        types=[visit["type"]] if visit["type"] else [],
    )
    async with aclosing(stream) as answers:
        async for answer in answers:
            found.extend(event for event in answer.events if event.position <= end)
            if answer.position >= end:
                break
    return found
