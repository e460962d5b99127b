"""A change's resources before and after, as a card shows them."""

from collections.abc import Iterator

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.diffs import changed_files
from playgate.errors import bad_field
from playgate.names import fold, kind_of
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.lookup import base_content, content_of, find_event
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream


def compared(resource: str, before: pb.Content, after: pb.Content) -> pb.Comparison:
    spend(len(before.skill.files) + len(after.skill.files))
    return pb.Comparison(
        resource=resource,
        before=before if before.WhichOneof("kind") else None,
        after=after if after.WhichOneof("kind") else None,
        files=changed_files(as_skill(before), as_skill(after)),
    )


def since(
    state: State, who: pb.Principal, change: pb.Change, attempt: int
) -> Iterator[pb.Comparison]:
    """What is new to somebody who has read an earlier attempt."""
    earlier = {fold(part.resource): part for part in _parts_of_attempt(state, change, attempt)}
    reading.require_browser(who, map(kind_of, earlier))
    for part in change.parts:
        read = earlier.pop(fold(part.resource), None)
        before = content_of(read) if read else base_content(state, part)
        yield compared(part.resource, before, content_of(part))
    for dropped in earlier.values():
        yield compared(dropped.resource, content_of(dropped), pb.Content())


def _parts_of_attempt(state: State, change: pb.Change, attempt: int) -> list[pb.Part]:
    if attempt > change.attempt:
        raise bad_field("since_attempt", f"the change has had only {change.attempt} attempts")
    version = change.amendments[attempt - 2].stream_version if attempt > 1 else 1
    event = find_event(state, change_stream(change.id), version)
    return list(event.change_amended.parts or event.change_proposed.parts)
