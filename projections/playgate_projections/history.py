"""Each resource's revisions, the moves of its live pointer, and who did what to it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import fold
from playgate.times import when
from playgate_kernel.domain.declarations import events_of
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.messages import copy, nanoseconds
from playgate_kernel.domain.resources.acts import ACT_KINDS, act_of
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries
from playgate_projections.view import Rows, Table, View

_NO_REVISION = pb.Revision()
_MOST_ACTS = 200  # Of one resource, the latest.

REVISION_ROWS = Table(
    "revisions",
    pb.Revision,
    {
        "resource": ("text", lambda revision: fold(revision.resource)),
        "version": ("bigint", lambda revision: revision.version),
    },
    ["(resource, version)"],
)
# Each move of a live pointer, as the resource stood just after it.
MOVE_ROWS = Table(
    "moves",
    pb.Resource,
    {
        "resource": ("text", lambda move: fold(move.name)),
        "position": ("bigint", lambda move: move.position),
        "microsecond": ("bigint", lambda move: nanoseconds(move.live.time) // 1000),
        "version": ("bigint", lambda move: move.live.version),
    },
    ["(resource, position)"],
)
# All but promotions, which are in their revisions' rows.
ACT_ROWS = Table(
    "acts",
    pb.Act,
    {
        "resource": ("text", lambda act: fold(act.resource)),
        "position": ("bigint", lambda act: act.position),
    },
    ["(resource, position)"],
)


def _fold_history(
    events: Sequence[pb.Event],
    revisions: Rows[pb.Revision],
    moves: Rows[pb.Resource],
    acts: Rows[pb.Act],
) -> None:
    issued: dict[str, pb.Revision] = {}
    for event in events:
        happened = event.WhichOneof("payload") or ""
        revision = getattr(getattr(event, happened), "revision", _NO_REVISION)
        if happened in ("revision_canaried", "revision_promoted"):
            (revision := copy(revision)).ClearField("content")
            revision.status = status_once_over(event)
            if happened == "revision_promoted":
                revision.acts.append(act_of(event))
            issued[f"{event.stream}@{revision.version}"] = revision
        if happened in ("revision_promoted", "revision_activated", "resource_retired"):
            live = pb.Revision(version=revision.version, time=when(event))
            move = pb.Resource(name=event.resources[0], position=event.position, live=live)
            moves.put(str(event.position), move)
        if happened in ACT_KINDS and happened != "revision_promoted":
            acts.put(str(event.position), act_of(event))
    revisions.load(issued)
    for key, revision in issued.items():
        revisions.put(key, revision)


def status_once_over(event: pb.Event) -> pb.RevisionStatus.ValueType:
    promoted = event.HasField("revision_promoted")
    return pb.REVISION_STATUS_SUPERSEDED if promoted else pb.REVISION_STATUS_REJECTED


HISTORY = View(
    "history", 2, events_of(pb.Resource), [REVISION_ROWS, MOVE_ROWS, ACT_ROWS], _fold_history
)


async def later_acts(caller: Caller, resource: str) -> list[pb.Act]:
    """What was done to a resource's revisions after their promotions, oldest first."""
    acts = await caller.store.query(partial(_acts, resource))
    await add_reasons(caller, acts)
    return acts


async def add_reasons(caller: Caller, acts: Iterable[pb.Act]) -> None:
    """Only its change says why a resource was retired."""
    for act in acts:
        if act.kind == pb.ACT_KIND_RETIRED:
            find = partial(find_change, change_id=act.change_id)
            act.reason = (await caller.store.consult(find)).reason


def _acts(resource: str, cursor: Cursor[Any]) -> list[pb.Act]:
    query = f"""
        SELECT entity, (
            SELECT version FROM {HISTORY.table_name(MOVE_ROWS)} AS moves
            WHERE moves.resource = acts.resource AND moves.position < acts.position
            ORDER BY moves.position DESC LIMIT 1
        ) FROM {HISTORY.table_name(ACT_ROWS)} AS acts
        WHERE resource = %s ORDER BY position DESC LIMIT {_MOST_ACTS}"""
    acts = []
    for entity, was_live in reversed(cursor.execute(query, [fold(resource)]).fetchall()):
        act = pb.Act.FromString(entity)
        act.version = act.version or was_live
        if act.kind == pb.ACT_KIND_ACTIVATED and was_live:
            acts.append(left := copy(act))
            left.kind, left.version = pb.ACT_KIND_ROLLED_BACK, was_live
        acts.append(act)
    return acts


async def add_acts(views: queries.ViewQueries, caller: Caller, change: pb.Change) -> None:
    """Puts on a promoted change's card what has become of its revisions."""
    for part in change.parts if change.HasField("card") and change.HasField("promotion") else ():
        resource = caller.state.resource(part.resource)
        # Most cards have nothing to show, and need not wait for the view.
        if resource.incident_position > change.position or resource.retired_version:
            await views.wait_for(caller, HISTORY)
            acts = await later_acts(caller, part.resource)
            change.card.acts.extend(act for act in acts if act.version == part.version)
