"""What is live, with the queries about it and about its history."""

import time
from collections.abc import Sequence
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import KINDS, fold, kind_of, name_of
from playgate.quoting import quote
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.roles import owned_by, owning_teams
from playgate_kernel.domain.declarations import events_of
from playgate_kernel.domain.evolve import fold_into
from playgate_kernel.domain.kinds import knowledge, tools
from playgate_kernel.domain.lookup import (
    content_of,
    find_live,
    find_resource,
    find_revision,
    is_served,
    require_enabled,
    resource_problems,
    revision_event,
)
from playgate_kernel.domain.messages import LEAP, nanoseconds
from playgate_kernel.domain.resources.options import options_of
from playgate_kernel.domain.state import State
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries, text_search
from playgate_projections.history import (
    HISTORY,
    MOVE_ROWS,
    REVISION_ROWS,
    add_reasons,
    later_acts,
    status_once_over,
)
from playgate_projections.view import Rows, Table, View, gin

_BASE = "split_part(key, '/', 3)"  # Of a knowledge item.
_OUTSIDE_RETIRED_BASES = f"(kind <> 'knowledge_item' OR {_BASE} = ANY(%s))"

LIVE_ROWS = Table(
    "live",
    pb.Resource,
    {
        "position": ("bigint", lambda resource: resource.position),
        "kind": (
            "text",
            lambda resource: kind_of(resource.name) if resource.live.version else None,
        ),
        "refers_to": ("text[]", lambda resource: list(resource.live.refers_to)),
        **text_search.columns(lambda resource: fold(name_of(resource.name))),
    },
    ["(position)", "(kind, position)", gin("refers_to"), text_search.INDEX],
)


def _fold_live(events: Sequence[pb.Event], rows: Rows[pb.Resource]) -> None:
    rows.load(event.stream for event in events if event.stream_version > 1)
    for event in events:
        resource = fold_into(rows.get(event.stream), [event])
        if resource.HasField("live"):
            resource.live.ClearField("content")
        if resource.HasField("canary"):
            resource.canary.ClearField("content")
        rows.put(event.stream, resource)


def _mark_status(resource: pb.Resource, revision: pb.Revision) -> None:
    if revision.version == resource.live.version:
        revision.status = pb.REVISION_STATUS_LIVE
    elif revision.version == resource.canary.version:
        revision.status = pb.REVISION_STATUS_CANARY
    elif revision.version == resource.retired_version and not resource.HasField("live"):
        revision.status = pb.REVISION_STATUS_RETIRED


LIVE = View("live", 5, events_of(pb.Resource), [LIVE_ROWS], _fold_live)


def _searching(search: str) -> dict[str, object]:
    """Other pages show resources as KIND/NAME, so that is what people paste."""
    kind, slash, name = search.strip().partition("/")
    if not (slash and kind in KINDS):
        kind, name = "", search
    sql, values = text_search.condition(name)
    return {sql: values, "starts_with(key, %s)": kind and f"resource/{kind}/"}


def _owned_by(state: State, team: str) -> dict[str, object]:
    if not team:
        return {}
    if not state.team(team):
        raise bad_field("team", f"there is no team {quote(team)}")
    owned = owned_by(state, team)
    keys = [f"resource/{name}" for name in owned]
    if bases := [name_of(name) for name in owned if kind_of(name) == "knowledge_base"]:
        return {f"(key = ANY(%s) OR kind = 'knowledge_item' AND {_BASE} = ANY(%s))": (keys, bases)}
    return {"key = ANY(%s::text[])": (keys,)}


class CatalogQueries(queries.ViewQueries):
    async def list_resources(
        self, caller: Caller, request: pb.ListResourcesRequest
    ) -> pb.ListResourcesResponse:
        kinds = reading.require_lister(caller.identify(), queries.kinds_asked(request.kind))
        # A retired resource's row has no kind, so that the index holds only what is live.
        sort = "kind IS NULL AND split_part(key, '/', 2)" if request.retired else "kind"
        filters: dict[str, object] = {
            f"{sort} = %s": request.kind,
            f"{sort} = ANY(%s)": [kind for kind in KINDS if kind in kinds],
            "refers_to @> %s::text[]": request.refers_to and [fold(request.refers_to)],
            **_searching(request.search),
            **_owned_by(caller.state, request.team),
        }
        if request.kind in ("", "knowledge_item") and not request.retired:
            # No name is empty. That keeps the filter in use when there is no live base.
            bases = caller.state.live_names("knowledge_base")
            filters[_OUTSIDE_RETIRED_BASES] = ["", *map(name_of, bases)]
        resources, token = await self.page(caller, LIVE, LIVE_ROWS, request, filters)
        await add_reasons(caller, (each.retirement for each in resources))
        for resource in resources if not request.retired else ():
            resource.owning_teams.extend(sorted(owning_teams(caller.state, resource.name)))
        return pb.ListResourcesResponse(resources=resources, next_page_token=token)

    async def list_revisions(
        self, caller: Caller, request: pb.ListRevisionsRequest
    ) -> pb.ListRevisionsResponse:
        refuse_any(resource_problems("resource", request.resource))
        reading.require_lister(caller.identify(), [kind_of(request.resource)])
        filters = {"resource = %s": fold(request.resource)}
        revisions, token = await self.page(
            caller, HISTORY, REVISION_ROWS, request, filters, "version"
        )
        resource = find_resource(caller.state, request.resource)
        has_acts = resource.incident_position or resource.retired_version
        acts = await later_acts(caller, resource.name) if has_acts else []
        for revision in revisions:
            _mark_status(resource, revision)
            revision.acts.extend(act for act in acts if act.version == revision.version)
        response = pb.ListRevisionsResponse(revisions=revisions, next_page_token=token)
        if resource.HasField("disabled"):
            response.disabled.CopyFrom(resource.disabled)
        return response

    async def get_revision(
        self, caller: Caller, request: pb.GetRevisionRequest
    ) -> pb.GetRevisionResponse:
        refuse_any(resource_problems("resource", request.resource))
        name, state, who = request.resource, caller.state, caller.identify()
        browsing = kind_of(name) in reading.browsable_kinds(who)
        resource, which = state.resource(name), request.WhichOneof("which")
        served = (resource.live.version, resource.canary.version)
        if not browsing:
            reading.require_served(state, who, name)
            require_enabled(state, name)
        if which and not (which == "version" and request.version in served):
            reading.require_browser(who, [kind_of(name)])

        if which in ("at_position", "at_time"):
            version = await _live_then(self, caller, request)
        else:
            version = request.version if which else find_live(state, name).live.version
        response = await caller.store.consult(lambda state: _revision(state, name, version))
        if not browsing:
            _keep_what_is_served(state, name, response)
        else:
            response.owning_teams.extend(sorted(owning_teams(state, name)))
            if response.revision.status == pb.REVISION_STATUS_RETIRED:
                response.revision.acts.append(resource.retirement)
                await add_reasons(caller, response.revision.acts)
        return response

    async def list_options(
        self, caller: Caller, request: pb.ListOptionsRequest
    ) -> pb.ListOptionsResponse:
        return await caller.store.work_out(options_of, caller.identify(), time.time_ns(), request)

    async def list_capabilities(
        self, caller: Caller, request: pb.ListCapabilitiesRequest
    ) -> pb.ListCapabilitiesResponse:
        state = caller.state
        response = pb.ListCapabilitiesResponse(capabilities=tools.CAPABILITIES.values())
        for flag in response.capabilities:
            provider = state.resource(f"provider/{flag.requires}")
            flag.available = not flag.requires or is_served(provider)
        return response


def _revision(state: State, name: str, version: int) -> pb.GetRevisionResponse:
    resource, revision = state.resource(name), find_revision(state, name, version)
    response = pb.GetRevisionResponse(revision=revision, content=content_of(revision))
    response.revision.ClearField("content")
    if resource.HasField("disabled"):
        response.disabled.CopyFrom(resource.disabled)
    if version == resource.live.version:
        response.revision.acts.append(resource.went_live)
    _mark_status(resource, response.revision)
    if not response.revision.status:
        response.revision.status = status_once_over(revision_event(state, resource, version))
    return response


def _keep_what_is_served(state: State, name: str, response: pb.GetRevisionResponse) -> None:
    full = response.revision
    bare = pb.Revision(
        resource=full.resource,
        version=full.version,
        digest=full.digest,
        status=full.status,
        rules_version=full.rules_version,
    )
    response.revision.CopyFrom(bare)
    if response.content.HasField("skill"):
        reading.drop_unserved(response.content.skill)
    reading.drop_cases(response.content.agent)
    knowledge.drop_dead_links(state, name, response.content.knowledge_item)


async def _live_then(
    views: queries.ViewQueries, caller: Caller, request: pb.GetRevisionRequest
) -> int:
    if request.HasField("at_time"):
        # As `State.in_the_past`.
        ahead, set_back = (caller.state.clock + LEAP) // 1000, caller.state.set_back // 1000
        column = f"CASE WHEN microsecond > {ahead} THEN {set_back} ELSE microsecond END"
        bound = nanoseconds(request.at_time) // 1000
    elif request.at_position <= (latest := caller.state.position):
        column, bound = "position", request.at_position
    else:
        raise bad_field("at_position", f"is past the end of the log, which is {latest}")

    def read(cursor: Cursor[Any]) -> Any:
        query = (
            f"SELECT version FROM {HISTORY.table_name(MOVE_ROWS)}"
            f" WHERE resource = %s AND {column} <= %s ORDER BY position DESC LIMIT 1"
        )
        return cursor.execute(query, [fold(request.resource), bound]).fetchone()

    if (row := await views.ask(caller, HISTORY, read)) and row[0]:
        return int(row[0])
    raise PlaygateError(Reason.NOT_FOUND, f"No revision of {request.resource} was live then.")
