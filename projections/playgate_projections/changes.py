"""Changes, with the queries about them."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence

from playgate import v1 as pb
from playgate.names import KINDS, digest, fold, kind_of
from playgate.states import OPEN
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.roles import is_responder
from playgate_kernel.domain.changes import cards
from playgate_kernel.domain.changes.integrity import stale_parts
from playgate_kernel.domain.changes.previews import PREVIEW_ID, preview
from playgate_kernel.domain.changes.progress import is_pending
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.declarations import events_of
from playgate_kernel.domain.evolve import fold_into
from playgate_kernel.domain.lookup import WHOLE_ID
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream
from playgate_kernel.services import merging
from playgate_kernel.services.commands import examine
from playgate_kernel.services.gateway import Caller
from playgate_kernel.services.inspection import add_diffs
from playgate_projections import history, inbox, queries, text_search
from playgate_projections.folds import continued, key_of
from playgate_projections.view import Rows, Table, View, gin

_ID_PREFIX = re.compile("[0-9a-f]{4,32}")
_LONG_POLL_SECONDS = 20
# A card grows with its cases, so a follower gets one for many results, and not one for each.
_GATHERING_SECONDS_A_CASE = 0.001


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
        **text_search.columns(lambda change: "\n".join([fold(change.reason), *_resources(change)])),
    },
    [
        "(position)",
        "(state, position)",
        "(proposer, position)",
        gin("resources"),
        gin("kinds"),
        text_search.INDEX,
    ],
)


def _fold_changes(events: Sequence[pb.Event], rows: Rows[pb.Change]) -> None:
    rows.load(continued(events))
    by_change = defaultdict(list)
    for event in events:
        by_change[key_of(event)].append(event)
    for key, its_events in by_change.items():
        cards.cut_to_outline(row := fold_into(rows.get(key), its_events))
        del row.pending_cases[:]
        rows.put(key, row)


# Results are left out, or each would rewrite its change's row. A list adds them from the state.
_TOPICS = [topic for topic in events_of(pb.Change) if topic != "eval_recorded"]
CHANGES = View("changes", 5, _TOPICS, [CHANGE_ROWS], _fold_changes)


def _with_progress(state: State, row: pb.Change) -> pb.Change:
    change = state.get(pb.Change, change_stream(row.id))
    if change and change.attempt == row.attempt:
        row.pending_cases.extend(change.pending_cases)
        row.update_time.CopyFrom(change.update_time)
        row.stream_version = change.stream_version
        row.stale = row.state in OPEN and bool(stale_parts(state, row))
    return row


def searching(search: str) -> dict[str, object]:
    sql, values = text_search.condition(search)
    if _ID_PREFIX.fullmatch(prefix := search.strip().lower()):
        return {f"({sql} OR key LIKE %s)": (*values, f"{prefix}%")}
    return {sql: values}


class ChangeQueries(queries.ViewQueries):
    async def get_change(self, caller: Caller, request: pb.GetChangeRequest) -> pb.Change:
        change_id, store = request.change_id.lower(), caller.store
        if not WHOLE_ID.fullmatch(change_id):
            reading.require_lister(caller.identify())
            change_id = await self.key_from(caller, CHANGES, CHANGE_ROWS, change_id, "change")

        def has_moved(state: State) -> bool:
            change = state.unfolded(pb.Change, change_stream(change_id))
            return change is None or change.stream_version > request.after_stream_version

        def is_evaluated(state: State) -> bool:
            change = state.unfolded(pb.Change, change_stream(change_id))
            return change is None or not is_pending(change)

        followed = store.state.get(pb.Change, change_stream(change_id))
        if followed and request.after_stream_version:
            reading.require_reader(caller.identify(), followed)
            await store.cache.until(has_moved, _LONG_POLL_SECONDS)
            await store.cache.until(is_evaluated, _GATHERING_SECONDS_A_CASE * len(followed.cases))
        asked = caller.identify(), time.time_ns(), change_id, request.since_attempt
        card = await store.work_out(cards.card_of, *asked)
        await history.add_acts(self, caller, card)
        return await add_diffs(caller, card)

    async def preview_change(self, caller: Caller, request: pb.PreviewChangeRequest) -> pb.Change:
        proposal = pb.ProposeRequest(draft=request.draft, origin=request.origin, reason="(preview)")
        unstored = {digest(data): data for data in request.files}
        facts = await examine(caller, proposal, proposal.SerializeToString(), unstored)
        command = Command(proposal, caller.credential, PREVIEW_ID, file_facts=facts)
        shown = await caller.store.work_out(preview, command, time.time_ns())
        return await add_diffs(caller, shown, unstored)

    async def preview_merge(self, caller: Caller, request: pb.PreviewMergeRequest) -> pb.Merge:
        return (await merging.merge(caller, request))[0]

    async def list_changes(
        self, caller: Caller, request: pb.ListChangesRequest
    ) -> pb.ListChangesResponse:
        who, asked = caller.identify(), queries.kinds_asked(request.kind, request.resource)
        only_canaries = request.states == [pb.CHANGE_STATE_CANARY]  # Which a responder may list.
        kinds = (reading.require_lister if only_canaries else reading.require_browser)(who, asked)
        filters = {
            "state = ANY(%s)": list(request.states),
            "resources && %s::text[]": queries.resources_meant(request.resource),
            "proposer = %s": fold(request.proposer),
            "kinds @> %s::text[]": request.kind and [request.kind],
            **searching(request.search),
            "kinds <@ %s::text[]": kinds != set(KINDS) and sorted(kinds),
        }
        changes, token = await self.page(caller, CHANGES, CHANGE_ROWS, request, filters)
        for change in changes if is_responder(who) else ():
            for part in change.parts:
                del part.findings[:]  # They quote content.
        return pb.ListChangesResponse(
            changes=(_with_progress(caller.state, row) for row in changes), next_page_token=token
        )

    list_inbox = inbox.list_inbox
