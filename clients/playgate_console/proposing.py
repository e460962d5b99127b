"""The two proposals that need no editor: rolling back, and retiring."""

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_client.cards import vouchable
from playgate_console.catalog import resource_of
from playgate_console.drafts import new_key, vouched_in
from playgate_console.offers import offers_for
from playgate_console.visit import Visit, go_to


async def rollback(visit: Visit) -> Response:
    version = visit.number("to", least=1)
    return await _propose(visit, pb.Draft(resource=resource_of(visit), restore=version))


async def retire(visit: Visit) -> Response:
    return await _propose(visit, pb.Draft(resource=resource_of(visit), retire=True))


async def _propose(visit: Visit, draft: pb.Draft) -> Response:
    vouched = vouched_in(visit.form)
    origin, refusal, change = pb.Origin(vouched=vouched), None, None
    is_filing = visit.posting and visit["do"] != "look"
    if is_filing:
        try:
            draft.base = visit.number("base")
            receipt = await visit.client.propose(
                request_id=visit["key"], draft=draft, reason=visit["reason"].strip(), origin=origin
            )
            return go_to("changes", receipt.change_id)
        except PlaygateError as error:
            refusal = error
            draft.ClearField("base")
    offers = await offers_for(visit, draft.resource)
    try:
        change = await visit.client.preview_change(draft=draft, origin=origin)
    except PlaygateError as error:
        refusal = error
    return await visit.show(
        "proposal",
        refusal,
        resource=draft.resource,
        offers=offers,
        draft=draft,
        change=change,
        outdated=is_filing and change and change.parts[0].base != visit.number("base"),
        key=new_key(),
        vouched=vouched,
        suspects=vouchable(refusal) if refusal else {},
    )
