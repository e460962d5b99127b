"""Resources of every kind: what they hold, and how they came to."""

from asyncio import gather
from contextlib import aclosing

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_console.changes import STATES
from playgate_console.filtering import show_list
from playgate_console.offers import Offers, offers_for
from playgate_console.patterns import patterns_of
from playgate_console.visit import Visit


def resource_of(visit: Visit) -> str:
    return f"{visit['kind']}/{visit['name'].replace(':', '/')}"


async def listing(visit: Visit) -> Response:
    teams = [team.name async for team in visit.client.list_teams.all()]
    offers = Offers((await visit.client.list_options(kind="skill")).options)
    return await show_list(visit, "catalog", _resources, teams=teams, offers=offers)


async def _resources(visit: Visit) -> pb.ListResourcesResponse:
    return await visit.client.list_resources(
        page_token=visit["page"],
        kind=visit["kind"],
        search=visit["search"],
        team=visit["team"],
        retired=bool(visit["retired"]),
    )


async def latest_revision(visit: Visit) -> pb.GetRevisionResponse:
    """The live one, or else the one that was live when the resource was retired."""
    client, resource = visit.client, resource_of(visit)
    try:
        return await client.get_revision(resource=resource)
    except PlaygateError as error:
        if error.reason is Reason.NOT_FOUND:
            async with aclosing(client.list_revisions.all(resource=resource)) as revisions:
                async for each in revisions:
                    if each.status == pb.REVISION_STATUS_RETIRED:
                        return await client.get_revision(resource=resource, version=each.version)
        raise


async def revision(visit: Visit) -> Response:
    client, resource = visit.client, resource_of(visit)
    if visit["version"]:
        found = await client.get_revision(resource=resource, version=visit.number("version"))
    else:
        found = await latest_revision(visit)
    shown = found.revision
    offers, users, pending, survey = await gather(
        offers_for(visit, resource, [shown]),
        client.list_resources(refers_to=resource),
        client.list_changes(resource=resource, states=STATES["open"], page_size=5),
        patterns_of(client, found),
    )
    return await visit.show(
        "revision",
        resource=shown.resource,
        offers=offers,
        found=found,
        users=users,
        pending=pending,
        survey=survey,
    )


async def history(visit: Visit) -> Response:
    resource = resource_of(visit)
    page = await visit.client.list_revisions(resource=resource, page_token=visit["page"])
    offers = await offers_for(visit, resource, page.revisions)
    return await visit.show("history", resource=resource, offers=offers, page=page)


async def compare(visit: Visit) -> Response:
    resource, pair, refusal = resource_of(visit), None, None
    offers = await offers_for(visit, resource)
    try:
        a, b = (visit.number(end, least=1) for end in ("a", "b"))
        pair = await visit.client.compare_revisions(resource, a, b)
    except PlaygateError as error:
        refusal = error
    return await visit.show("compare", refusal, resource=resource, offers=offers, pair=pair)
