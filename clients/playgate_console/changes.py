"""The inbox, the list of changes and the review card."""

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.states import CLOSED, OPEN
from playgate_client.describe import word
from playgate_console.visit import Visit, go_to

STATES = {"open": [*OPEN]} | {word(pb.ChangeState, state): [state] for state in OPEN + CLOSED}


async def inbox(visit: Visit) -> Response:
    return await visit.show("inbox", page=await visit.client.list_inbox(page_token=visit["page"]))


async def listing(visit: Visit) -> Response:
    page = await visit.client.list_changes(
        page_token=visit["page"],
        states=STATES.get(visit["state"]),
        kind=visit["kind"],
        resource=visit["resource"],
        proposer=visit["proposer"].strip(),
        search=visit["search"].strip(),
    )
    return await visit.show("changes", page=page, states=STATES)


async def card(visit: Visit) -> Response:
    refusal = None
    if visit.posting:
        try:
            return go_to("changes", (await _act(visit)).change_id)
        except PlaygateError as error:
            refusal = error
    return await _show(visit, "card", refusal)


async def live(visit: Visit) -> Response:
    """The parts of the card that move, for its script to swap in."""
    return await _show(visit, "card_live")


async def _show(visit: Visit, template: str, error: PlaygateError | None = None) -> Response:
    change = await visit.client.get_change(change_id=visit["id"])
    history = pb.GetCanaryHistoryResponse()
    if change.canary.percent:
        history = await visit.client.get_canary_history(change_id=change.id)
    return await visit.show(template, error, change=change, points=history.points)


async def _act(visit: Visit) -> pb.Receipt:
    client, id, text = visit.client, visit["id"], visit["text"]
    attempt = visit.number("attempt", least=1)  # To the API, 0 would mean whichever is the latest.
    match visit["do"]:
        case "approve":
            return await client.approve(change_id=id, attempt=attempt, note=text)
        case "waive":
            return await client.approve_without_evals(change_id=id, attempt=attempt, reason=text)
        case "rerun":
            return await client.rerun_evals(change_id=id)
        case "rebase":
            return await client.rebase(change_id=id)
        case "canary":
            percent = visit.number("percent")
            return await client.start_canary(change_id=id, attempt=attempt, percent=percent)
        case "promote":
            return await client.promote(change_id=id, attempt=attempt)
        case "reject":
            return await client.reject(change_id=id, reason=text)
        case "comment":
            return await client.add_comment(change_id=id, text=text)
    raise PlaygateError(Reason.INVALID_ARGUMENT, "The card has no such button.")
