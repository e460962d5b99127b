"""Changes and the review queue, with the queries about them."""

import time
from collections.abc import Sequence
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import EVENT_TYPES, KINDS, fold, kind_of
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.lookup import CHANGE_ID, find_change
from playgate_kernel.domain.messages import DAY, nanoseconds
from playgate_kernel.domain.pipeline import cards
from playgate_kernel.domain.running import gates
from playgate_kernel.domain.state import OPEN, State, change_stream
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries
from playgate_projections.view import Rows, Table, View

_LONG_POLL_SECONDS = 20
_QUEUE_CHUNK = 1000
_NOTICE_DAYS = 30
_PREVIEW_ID = "0" * 32


def _resources(change: pb.Change) -> list[str]:
    return [fold(part.resource) for part in change.parts]


CHANGE_ROWS = Table(
    "changes",
    pb.Change,
    {
        "position": ("bigint", lambda change: change.position),
        "state": ("integer", lambda change: change.state),
        "proposer": ("text", lambda change: fold(change.proposer)),
        "resources": ("text[]", _resources),
        "kinds": ("text[]", lambda change: sorted({kind_of(p.resource) for p in change.parts})),
        "words": ("text", lambda change: "\n".join([fold(change.reason), *_resources(change)])),
    },
    ["(position)", "(state, position)", "(proposer, position)", "USING gin (resources)"],
)
QUEUE_ROWS = Table(
    "review_queue",
    pb.Change,
    {"position": ("bigint", lambda change: change.position)},
    ["(position)"],
)


def _id(event: pb.Event) -> str:
    return event.stream.removeprefix("change/")


def _fold_changes(events: Sequence[pb.Event], rows: Rows[pb.Change]) -> None:
    rows.load(_id(event) for event in events if event.stream_version > 1)
    for event in events:
        rows.put(_id(event), cards.outline(evolve(rows.get(_id(event)), event)))


def _fold_queue(events: Sequence[pb.Event], rows: Rows[pb.Change]) -> None:
    rows.load(_id(event) for event in events if event.stream_version > 1)
    for event in events:
        opened = event.HasField("change_proposed")
        rows.put(_id(event), pb.Change(position=event.position) if opened else None)


_CHANGE_TOPICS = [name for name in EVENT_TYPES if name.startswith(("change_", "eval", "canary_"))]
CHANGES = View("changes", 1, _CHANGE_TOPICS, [CHANGE_ROWS], _fold_changes)
REVIEW_QUEUE = View(
    "review_queue",
    1,
    ["change_proposed", "change_promoted", "change_rejected"],
    [QUEUE_ROWS],
    _fold_queue,
)


class ChangeQueries:
    async def get_change(self, caller: Caller, request: pb.GetChangeRequest) -> pb.Change:
        change_id, committer = request.change_id.lower(), caller.committer
        if not CHANGE_ID.fullmatch(change_id):
            reading.require_browser(caller.identify())
            change_id = await queries.by_prefix(caller, CHANGES, CHANGE_ROWS, change_id, "change")

        def card(state: State) -> pb.Change:
            change = find_change(state, change_id)
            reading.require_reader(who := caller.identify(), change)
            return cards.with_card(state, who, time.time_ns(), change)

        def has_moved(state: State) -> bool:
            change = state.get(pb.Change, change_stream(change_id))
            return change is None or change.stream_version > request.after_stream_version

        await committer.sync()
        if not has_moved(committer.state):
            reading.require_reader(caller.identify(), find_change(committer.state, change_id))
            await committer.until(has_moved, _LONG_POLL_SECONDS)
        return await committer.consult(card)

    async def preview_change(self, caller: Caller, request: pb.PreviewChangeRequest) -> pb.Change:
        proposal = pb.ProposeRequest(draft=request.draft, origin=request.origin, reason="(preview)")

        def card(state: State) -> pb.Change:
            decision = decide(
                state, Command(proposal, caller.credential, _PREVIEW_ID), time.time_ns()
            )
            if decision.refusal:
                raise decision.refusal
            change = find_change(decision.state, _PREVIEW_ID)
            shown = cards.with_card(decision.state, decision.actor, decision.now, change)
            for unfiled in ("id", "reason", "position"):
                shown.ClearField(unfiled)
            del shown.card.options[:]
            return shown

        await caller.committer.sync()
        return await caller.committer.consult(card)

    async def list_changes(
        self, caller: Caller, request: pb.ListChangesRequest
    ) -> pb.ListChangesResponse:
        kinds = reading.require_browser(caller.identify(), queries.kinds_asked(request))
        filters = {
            "state = ANY(%s)": list(request.states),
            "resources @> %s::text[]": request.resource and [fold(request.resource)],
            "proposer = %s": fold(request.proposer),
            "%s = ANY(kinds)": request.kind,
            "strpos(words, %s) > 0": fold(request.search),
            "kinds <@ %s::text[]": kinds != set(KINDS) and sorted(kinds),
        }
        changes, token = await queries.page(caller, CHANGES, CHANGE_ROWS, request, filters)
        return pb.ListChangesResponse(changes=changes, next_page_token=token)

    async def list_inbox(
        self, caller: Caller, request: pb.ListInboxRequest
    ) -> pb.ListInboxResponse:
        reading.require_browser(caller.identify())
        size = queries.page_size(request)
        before = queries.number_in(request.page_token) if request.page_token else 2**62
        found: list[pb.Change] = []
        await caller.committer.sync()

        def next_chunk(cursor: Cursor[Any]) -> list[Any]:
            query = (
                f"SELECT key, position FROM {REVIEW_QUEUE.table_name(QUEUE_ROWS)}"
                f" WHERE position < %s::bigint ORDER BY position DESC LIMIT {_QUEUE_CHUNK}"
            )
            return cursor.execute(query, [before]).fetchall()

        rows = await queries.ask(caller, REVIEW_QUEUE, next_chunk, request.allow_stale)
        while rows:
            state, who = caller.committer.state, caller.identify()
            for change_id, _ in rows:
                change = state.get(pb.Change, change_stream(change_id))
                if len(found) <= size and change and change.state in OPEN:
                    found += [change] if cards.awaits(state, who, change) else []
            before = rows[-1][1]
            more = len(found) <= size and len(rows) == _QUEUE_CHUNK
            rows = await caller.committer.query(next_chunk) if more else []

        response = pb.ListInboxResponse(notices=_notices(caller.identify()))
        if not request.page_token:
            response.gates.extend(gates.awaiting(caller.committer.state, caller.identify())[:size])
        for change in found[:size]:
            response.changes.append(await _with_options(caller, change))
        if len(found) > size:
            response.next_page_token = queries.token_for(found[size - 1].position)
        return response


async def _with_options(caller: Caller, change: pb.Change) -> pb.Change:
    shown = cards.outline(change)
    shown.card.options.extend(
        await caller.committer.consult(
            lambda state: list(cards.options(state, caller.identify(), time.time_ns(), change))
        )
    )
    return shown


def _notices(who: pb.Principal) -> list[str]:
    reset = who.last_reset
    if time.time_ns() - nanoseconds(reset.time) > _NOTICE_DAYS * DAY:
        return []
    return [f"{reset.by} reset your tokens at {reset.time.ToJsonString()}: {reset.reason}"]
