"""The page that goes back a revision, disables and enables, with no review."""

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_console.catalog import latest_revision, resource_of
from playgate_console.offers import offers_for
from playgate_console.visit import Visit, go_to


async def incident(visit: Visit) -> Response:
    found, refusal = await latest_revision(visit), None
    if visit.posting:
        try:
            await _respond(visit, found.revision.version)
            return go_to("catalog", visit["kind"], visit["name"], "history")
        except PlaygateError as error:
            refusal = error
    resource = found.revision.resource
    latest = (await visit.client.list_revisions(resource=resource, page_size=20)).revisions
    return await visit.show(
        "incident",
        refusal,
        resource=resource,
        offers=await offers_for(visit, resource, latest),
        revisions=latest,
        found=found,
        users=await visit.client.list_resources(refers_to=resource, page_size=20),
    )


async def _respond(visit: Visit, live: int) -> pb.Receipt:
    client, resource, reason = visit.client, resource_of(visit), visit["reason"].strip()
    # Or two people who answer one alarm would go back two revisions. Disabling is always safe.
    if visit["do"] != "disable" and visit.number("live") != live:
        raise PlaygateError(Reason.CONTENT_CHANGED, f"v{live} has gone live since you looked.")
    match visit["do"]:
        case "previous":
            return await client.activate(resource=resource, previous=True, reason=reason)
        case "activate":
            version = visit.number("version", least=1)
            return await client.activate(resource=resource, version=version, reason=reason)
        case "disable":
            return await client.disable(resource=resource, reason=reason)
        case "enable":
            return await client.enable(resource=resource, reason=reason)
    raise PlaygateError(Reason.INVALID_ARGUMENT, "The page has no such button.")
