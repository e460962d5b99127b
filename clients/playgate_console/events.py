"""The log in sentences, newest first."""

from datetime import date, datetime, time, timedelta

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate.names import EVENT_TYPES
from playgate_console.filtering import chosen, show_list
from playgate_console.visit import Visit

_TYPES = {name: [name] for name in sorted(EVENT_TYPES)}


async def log(visit: Visit) -> Response:
    return await show_list(visit, "events", _events, types=_TYPES)


async def _events(visit: Visit) -> pb.ListEventsResponse:
    since, until = _midnight(visit, "from", days_on=0), _midnight(visit, "to", days_on=1)
    if since and until and since.seconds >= until.seconds:
        raise bad_field("to", "is before the first day")
    return await visit.client.list_events(
        page_token=visit["page"],
        actor=visit["actor"].strip(),
        resource=visit["resource"].strip(),
        types=chosen(visit, "type", _TYPES),
        since=since,
        until=until,
    )


def _midnight(visit: Visit, name: str, days_on: int) -> Timestamp | None:
    """In the zone in which the page shows times: UTC, unless its script sent an offset."""
    if not (day := visit[name].strip()):
        return None
    moment = Timestamp()
    try:
        later = timedelta(days=days_on, minutes=int(visit[f"{name}_offset"] or 0))
        moment.FromDatetime(datetime.combine(date.fromisoformat(day), time()) + later)
    except (ValueError, OverflowError):
        raise bad_field(name, "is not a date such as 2027-01-31") from None
    return moment
