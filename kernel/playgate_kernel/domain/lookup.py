"""Finding what a request names, or saying that it is not there."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, disabled
from playgate.names import KINDS, kind_of, name_of
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import (
    change_stream,
    event_key,
    execution_stream,
    resource_stream,
    run_stream,
)
from playgate_kernel.domain.wellformed import name_problems

_PARSED_BYTES_PER_UNIT = 1024
WHOLE_ID = re.compile("[0-9a-f]{32}")  # Of a change or an execution.


def resource_problems(field: str, resource: str) -> Iterator[Problem]:
    if kind_of(resource) == "knowledge_item":
        base, slash, item = name_of(resource).partition("/")
        if slash:
            yield from (*name_problems(field, base), *name_problems(field, item))
        else:
            yield Problem(field, "a knowledge item is named BASE/ITEM; put its base's name first")
    elif kind_of(resource) in KINDS:
        yield from name_problems(field, name_of(resource))
    else:
        yield Problem(field, f"must be KIND/NAME, where KIND is one of {', '.join(KINDS)}")


def find_principal(state: State, name: str) -> pb.Principal:
    if principal := state.principal(name):
        return principal
    raise PlaygateError(Reason.NOT_FOUND, f"There is no principal {name[:140]!r}.")


def find_change(state: State, change_id: str) -> pb.Change:
    stream = change_stream(change_id)
    if WHOLE_ID.fullmatch(change_id) and (change := state.find(pb.Change, stream)):
        spend(len(change.parts))
        return change
    raise PlaygateError(
        Reason.NOT_FOUND, f"There is no change {change_id[:40]!r}. List the changes for its id."
    )


def find_run(state: State, run_id: str) -> pb.RunRecord:
    if record := state.find(pb.RunRecord, run_stream(run_id)):
        return record
    raise PlaygateError(Reason.NOT_FOUND, f"There is no run {run_id[:140]!r}.")


def find_execution(state: State, execution_id: str) -> pb.Execution:
    stream = execution_stream(execution_id)
    if WHOLE_ID.fullmatch(execution_id) and (execution := state.find(pb.Execution, stream)):
        return execution
    raise PlaygateError(
        Reason.NOT_FOUND, f"No executor started a run {execution_id[:40]!r}. Give its whole id."
    )


def find_live(state: State, name: str) -> pb.Resource:
    resource = state.resource(name)
    if resource.HasField("live"):
        return resource
    raise PlaygateError(
        Reason.NOT_FOUND,
        f"{name[:160]} has no live revision. Check the name, or propose it whole and promote that.",
    )


def find_served(state: State, name: str) -> pb.Resource:
    """A resource that is live and not disabled."""
    resource = find_live(state, name)
    if resource.HasField("disabled"):
        raise disabled(resource.name)
    return resource


def is_served(resource: pb.Resource) -> bool:
    return resource.HasField("live") and not resource.HasField("disabled")


def require_enabled(state: State, name: str) -> None:
    if (resource := state.resource(name)).HasField("disabled"):
        raise disabled(resource.name)


def find_resource(state: State, name: str) -> pb.Resource:
    """A resource that has had a revision, though it may be retired now."""
    resource = state.resource(name)
    return resource if resource.revision_events else find_live(state, name)


def find_revision(state: State, name: str, version: int) -> pb.Revision:
    resource = state.resource(name)
    for revision in resource.live, resource.canary:
        if version and version == revision.version:
            return revision
    event = revision_event(state, resource, version)
    promoted = event.HasField("revision_promoted")
    return event.revision_promoted.revision if promoted else event.revision_canaried.revision


def revision_event(state: State, resource: pb.Resource, version: int) -> pb.Event:
    """The event that promoted a revision or, if none has, that put it on canary."""
    if not 1 <= version <= len(resource.revision_events):
        raise PlaygateError(
            Reason.NOT_FOUND,
            f"{resource.name[:160]} has no revision {version}. Its history lists those it has.",
        )
    return find_event(state, resource_stream(resource.name), resource.revision_events[version - 1])


def load_revisions(state: State, revisions: Iterable[tuple[pb.Resource, int]]) -> None:
    """Loads several together, because a rule starts again each time that it lacks one."""
    keys = (
        event_key(resource_stream(resource.name), resource.revision_events[version - 1])
        for resource, version in revisions
        if 1 <= version <= len(resource.revision_events)
    )
    state.require(pb.Event, [key for key in keys if state.get(pb.Event, key) is None])


def find_event(state: State, stream: str, version: int) -> pb.Event:
    event = state.find(pb.Event, event_key(stream, version))
    assert event is not None
    return event


def content_of(holder: pb.Revision | pb.Part) -> pb.Content:
    spend(len(stored := holder.content) / _PARSED_BYTES_PER_UNIT)
    content = pb.Content.FromString(stored)
    if holder.owners:  # Kept apart from the bytes, so that an activation can leave them alone.
        content.owners[:] = holder.owners
    return content


def base_content(state: State, part: pb.Part) -> pb.Content:
    if not part.base:
        return pb.Content()
    content = content_of(find_revision(state, part.resource, part.base))
    if content.owners or part.former_owners:
        content.owners[:] = part.former_owners
    return content


def spec_of(content: pb.Content) -> Any:
    """The message of whichever kind the content is."""
    return getattr(content, content.WhichOneof("kind") or "skill")


def resources_of_change(state: State, request: Any) -> list[str]:
    return [part.resource for part in find_change(state, request.change_id).parts]


def open_change(state: State, event: pb.Event) -> pb.Change:
    """The change of an event that only an open change can have."""
    change = state.get(pb.Change, event.stream)
    assert change is not None
    return change
