"""The inbox, the list of changes and the review card."""

from contextlib import suppress
from datetime import datetime, timedelta

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, invalid
from playgate.spans import seconds_in
from playgate.states import CLOSED, OPEN
from playgate_client.canary_options import read_ramp, read_signal
from playgate_client.describe import word
from playgate_console.filtering import chosen, show_list
from playgate_console.visit import Visit, go_to

STATES = {"open": [*OPEN]} | {word(pb.ChangeState, state): [state] for state in OPEN + CLOSED}


async def inbox(visit: Visit) -> Response:
    return await visit.show("inbox", page=await visit.client.list_inbox(page_token=visit["page"]))


async def listing(visit: Visit) -> Response:
    return await show_list(visit, "changes", _changes, states=STATES)


async def _changes(visit: Visit) -> pb.ListChangesResponse:
    return await visit.client.list_changes(
        page_token=visit["page"],
        states=chosen(visit, "state", STATES),
        kind=visit["kind"],
        resource=visit["resource"].strip(),
        proposer=visit["proposer"].strip(),
        search=visit["search"].strip(),
    )


async def card(visit: Visit) -> Response:
    change, refusal = await visit.client.get_change(change_id=visit["id"]), None
    if visit.posting:
        try:
            _require_as_seen(visit, change)
            await _act(visit)
            # Whoever only commented has not yet been told that the card changed under them.
            seen = visit["seen"] if visit["do"] == "comment" else ""
            return go_to("changes", change.id, seen=seen if seen != stage(change) else "")
        except PlaygateError as error:
            refusal = error
        change = await visit.client.get_change(change_id=change.id)
    return await _show(visit, "card", change, refusal)


async def live(visit: Visit) -> Response:
    """The parts of the card that move, for its script to swap in."""
    if visit["reader"]:
        visit.require_reader()
    return await _show(visit, "card_live", await visit.client.get_change(change_id=visit["id"]))


def stage(change: pb.Change) -> str:
    """Changes whenever somebody amends, rebases, approves, releases or rejects the change."""
    return f"{change.attempt}-{change.state}-{len(change.approvals)}-{change.canary.percent}"


def _require_as_seen(visit: Visit, change: pb.Change) -> None:
    stops_canary = visit["do"] == "reject" and change.state == pb.CHANGE_STATE_CANARY
    is_harmless = stops_canary or visit["do"] in ("comment", "cancel-order")
    if visit["seen"] not in ("", stage(change)) and not is_harmless:
        raise PlaygateError(Reason.CONTENT_CHANGED, "The change is no longer as you read it.")


async def _show(
    visit: Visit, template: str, change: pb.Change, error: PlaygateError | None = None
) -> Response:
    history = pb.GetCanaryHistoryResponse()
    if change.canary.percent:
        history = await visit.client.get_canary_history(change_id=change.id)
    news = pb.Change()
    if since := visit.number("since"):
        news = await visit.client.get_change(change_id=change.id, since_attempt=since)
    seen = visit["seen"] or stage(change)
    # Unless only the typing was at fault, other buttons may now be open than the one pressed.
    if error and error.reason.code != "INVALID_ARGUMENT" and seen == stage(change):
        seen += "-refused"
    return await visit.show(
        template,
        error,
        change=change,
        points=history.points,
        news=news.card.comparisons,
        seen=seen,
        outdated=seen != stage(change),
        amended=not seen.startswith(f"{change.attempt}-"),
    )


async def _act(visit: Visit) -> pb.Receipt:
    client, id, text = visit.client, visit["id"], visit["text"]
    attempt = visit.number("attempt", least=1)  # To the API, 0 would mean that none is named.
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
            later, hold = read_ramp(visit["ramp"].strip()), visit["hold"].strip()
            return await client.start_canary(
                change_id=id,
                attempt=attempt,
                percent=percent,
                ramp=[percent, *later] if later else [],
                hold_seconds=seconds_in(hold) if hold else None,
                promote_when_safe=bool(visit["when_safe"]),
                signals=list(map(read_signal, visit["signals"].split())),
                cost_factor=_setting(visit, "cost_factor"),
                tolerance=_setting(visit, "tolerance"),
                alpha=_setting(visit, "alpha"),
            )
        case "promote" | "schedule":
            time = _time(visit) if visit["at"] or visit["do"] == "schedule" else None
            return await client.promote(change_id=id, attempt=attempt, promote_time=time)
        case "cancel-order":
            return await client.cancel_order(change_id=id)
        case "reject":
            return await client.reject(change_id=id, attempt=attempt, reason=text)
        case "comment":
            return await client.add_comment(change_id=id, text=text)
    raise PlaygateError(Reason.INVALID_ARGUMENT, "The card has no such button.")


def _setting(visit: Visit, name: str) -> float:
    """An empty field gives 0, which to the API means the default. So a typed 0 is refused."""
    if not (text := visit[name].strip()):
        return 0
    with suppress(ValueError):
        if (value := float(text)) > 0:
            return value
    raise bad_field(name, f"must be a number above 0, and not '{text[:40]}'")


def _time(visit: Visit) -> Timestamp:
    """It is in UTC, unless the page's script has said how far from that the reader is."""
    text, time = visit["at"], Timestamp()
    try:
        behind = timedelta(minutes=int(visit["minutes_behind_utc"] or 0))
        time.FromDatetime(datetime.fromisoformat(text) + behind)
    except (ValueError, OverflowError):
        raise invalid(f"'{text[:40]}' is not a time such as 2027-01-31T09:30.") from None
    return time
