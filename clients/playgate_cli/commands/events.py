"""The log, in sentences."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

from playgate import v1 as pb
from playgate.names import EVENT_TYPES
from playgate.times import when
from playgate_cli import lookup, options, terminal, times
from playgate_cli.options import MAX_POSITION, TIME_FORMS, flag, invalid, moment, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import dim, hang, say
from playgate_client.sentences import sentence


def events(
    session: Session,
    resource: Annotated[str, option("[KIND/]NAME", "About this resource.", "--resource")] = "",
    change_id: Annotated[str, option("ID", "Of this change.", "--change")] = "",
    actor: Annotated[str, option("NAME", "By this principal, or `kernel`.", "--actor")] = "",
    types: Annotated[
        list[str] | None, option("TYPE", "Such as change_promoted. Repeatable.", "--type")
    ] = None,
    since: Annotated[str, option("TIME", f"From {TIME_FORMS}.", "--since")] = "",
    until: Annotated[str, option("TIME", "Before this time.", "--until")] = "",
    after: Annotated[
        int, number("Start after this position.", "--after", least=0, most=MAX_POSITION)
    ] = 0,
    last: Annotated[int | None, number("Only the latest N that match.", "--last")] = None,
    follow: Annotated[bool, flag("--follow", "Stay, and print events as they happen.")] = False,
) -> None:
    """Print the event log.

    For auditors and admins. Events are printed oldest first, as sentences or JSON lines.
    """
    if last and (after or follow):
        raise invalid("--last cannot go with --after or --follow. Leave one out.")
    filters: dict[str, Any] = {
        "resource": options.resource_filter(resource),
        "change_id": change_id and lookup.change(session, change_id).id,
        "actor": actor,
        "types": [_known(name) for name in types or ()],
        "since": moment(since),
        "until": moment(until),
    }
    batches: Iterable[pb.StreamEventsResponse]
    if last:
        newest = list(islice(session.client.list_events.all(**filters), last))
        head = newest[0].position if newest else 0
        batches = [pb.StreamEventsResponse(events=reversed(newest), head=head)]
    else:
        batches = session.client.stream_events(after_position=after, follow=follow, **filters)
    found = False
    for batch in batches:
        for event in batch.events:
            found = True
            if session.json:
                terminal.json(event, one_line=True)
            else:
                lead = f"{event.position:{len(str(batch.head))}}  {times.exact(when(event))}  "
                hang(dim(lead), terminal.one_line(sentence(event)))
    if not (found or session.json):
        say("No events match.")


def _known(name: str) -> str:
    if (spelled := name.lower().replace("-", "_")) in EVENT_TYPES:
        return spelled
    raise invalid(f"'{name}' is not a type of event. Use one of: {', '.join(EVENT_TYPES)}.")
