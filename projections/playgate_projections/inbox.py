"""The review queue and the news, and the inbox that each person draws from them."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.checks import has_checks
from playgate.names import fold, kind_of
from playgate.quoting import some
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.roles import is_admin, led_teams
from playgate_kernel.domain.changes import actions, cards, checks
from playgate_kernel.domain.changes.failures import with_failures
from playgate_kernel.domain.changes.integrity import stale_parts
from playgate_kernel.domain.executions import gates
from playgate_kernel.domain.messages import DAY, SECOND, nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream, execution_stream
from playgate_kernel.log.payloads import ANSWER_BYTES, read_starts
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries
from playgate_projections.executions import default_inputs
from playgate_projections.folds import continued, key_of
from playgate_projections.news import INBOX_TOPICS, blocks, concerns_of, news_in, subjects_of
from playgate_projections.view import Rows, Table, View
from playgate_projections.webhooks import cursors

_QUEUE_CHUNK = 250  # Judged in one turn of the event loop.
_NOTICE_DAYS = 30
_NEWS_DAYS = 14
_MOST_NEWS = 20
_MOST_INPUT_BYTES = 2**16
_INPUTS_SHOWN = 5
_INPUT_CHARACTERS = 60

QUEUE_ROWS = Table(
    "review_queue",
    pb.Change,
    {"position": ("bigint", lambda change: change.position)},
    ["(position)"],
)
NEWS_ROWS = Table(
    "news",
    pb.News,
    {
        "position": ("bigint", lambda news: news.position),
        "second": ("bigint", lambda news: news.time.seconds),
        "concerns": ("text[]", lambda news: [*map(_person, news.people), *subjects_of(news)]),
    },
    ["(second)"],
)
_QUEUE_TOPICS = ("change_proposed", "change_promoted", "change_rejected")
_ROW_TOPICS = (*_QUEUE_TOPICS, "eval_recorded")


def _fold(events: Sequence[pb.Event], queue: Rows[pb.Change], news: Rows[pb.News]) -> None:
    events = list(filter(_matters, events))
    queue.load(continued([e for e in events if e.WhichOneof("payload") in _ROW_TOPICS]))
    worth_telling = []
    for event in events:
        happened, key = event.WhichOneof("payload"), key_of(event)
        if happened == "change_proposed":
            queue.put(key, pb.Change(position=event.position))
        elif happened in _QUEUE_TOPICS:
            queue.put(key, None)
        elif happened == "eval_recorded":
            # Only a run's first failure is news. The row remembers the run that was last told of,
            # or each batch of a change's failures would have all its earlier ones read again.
            row, run = queue.get(key), event.eval_recorded.result.eval_run
            if row is None or row.eval_run == run:
                continue
            queue.put(key, pb.Change(position=row.position, eval_run=run))
        if happened in INBOX_TOPICS:
            worth_telling.append(event)
    for each in news_in(news.cursor, worth_telling):
        news.put(str(each.position), each)


def _matters(event: pb.Event) -> bool:
    if event.HasField("eval_recorded"):
        return blocks(event.eval_recorded.result)
    if event.HasField("check_reported"):
        return event.check_reported.result.outcome == pb.OUTCOME_FAILED
    return True


def _person(name: str) -> str:
    return f"principal/{fold(name)}"


REVIEW_QUEUE = View(
    "review_queue", 3, sorted({*_QUEUE_TOPICS, *INBOX_TOPICS}), [QUEUE_ROWS, NEWS_ROWS], _fold
)


async def list_inbox(
    views: queries.ViewQueries, caller: Caller, request: pb.ListInboxRequest
) -> pb.ListInboxResponse:
    reading.require_browser(caller.identify())
    size = queries.page_size(request)
    found = await _awaiting(views, caller, request, size + 1)
    who = caller.identify()
    response = pb.ListInboxResponse(notices=_notices(who))
    if not request.page_token:
        response.gates.extend(await _gates_for(caller, who, size))
        response.news.extend(await _news_for(caller, who))
        response.notices.extend(await _stopped_webhooks(caller, who))
        response.notices.extend(_accounts_to_confirm(caller, who))
    room, loaded = ANSWER_BYTES, await caller.store.consult(partial(with_failures, found[:size]))
    for change in found[:size]:
        shown = await _with_options(caller, change, loaded)
        room -= shown.ByteSize()
        if room < 0 and response.changes:
            break
        response.changes.append(shown)
    if len(found) > len(response.changes):
        response.next_page_token = queries.token_for(response.changes[-1].position)
    return response


async def _awaiting(
    views: queries.ViewQueries, caller: Caller, request: pb.ListInboxRequest, most: int
) -> list[pb.Change]:
    """Newest first. Only the rules know whom a change awaits, so SQL cannot do the filtering."""
    before = queries.number_in(request.page_token) if request.page_token else 2**62
    rows = await views.ask(caller, REVIEW_QUEUE, partial(_chunk, before), request.allow_stale)
    found = []
    while True:
        state, who = caller.state, caller.identify()
        changes = [each for id, _ in rows if (each := state.get(pb.Change, change_stream(id)))]
        own = [each for each in changes if each.proposer == who.name]  # Theirs to fix, if failed.
        loaded = await caller.store.consult(partial(with_failures, own))
        for change in changes:
            if await caller.store.work_out(actions.awaits, who, change, on=loaded):
                found.append(change)
                if len(found) == most:
                    return found
        if len(rows) < _QUEUE_CHUNK:
            return found
        rows = await caller.store.query(partial(_chunk, rows[-1][1]))


def _chunk(before: int, cursor: Cursor[Any]) -> list[tuple[str, int]]:
    query = (
        f"SELECT key, position FROM {REVIEW_QUEUE.table_name(QUEUE_ROWS)}"
        f" WHERE position < %s::bigint ORDER BY position DESC LIMIT {_QUEUE_CHUNK}"
    )
    return cursor.execute(query, [before]).fetchall()


async def _gates_for(caller: Caller, who: pb.Principal, most: int) -> list[pb.GateRecord]:
    """Each has the start of its run's inputs, which is all that tells two runs of a skill apart."""
    if not (found := gates.awaiting(caller.state, who)[:most]):
        return []
    streams = [execution_stream(gate.execution_id) for gate in found]
    read = partial(read_starts, pb.ExecutionPayload, streams, _MOST_INPUT_BYTES)
    starts = await caller.store.query(read)
    for gate, stream in zip(found, streams, strict=True):
        if (start := starts.get(stream, pb.ExecutionPayload())) is None:
            continue
        defaults = partial(default_inputs, gate.execution_id, start.inputs)
        for given in [*start.inputs, *await caller.store.consult(defaults)][:_INPUTS_SHOWN]:
            is_long = len(given.text) > _INPUT_CHARACTERS
            text = f"{given.text[:_INPUT_CHARACTERS]}…" if is_long else given.text
            gate.inputs.add(name=given.name, text=text)
    return found


async def _with_options(caller: Caller, change: pb.Change, loaded: State) -> pb.Change:
    shown, store, who = cards.outline(change), caller.store, caller.identify()
    shown.stale = bool(stale_parts(caller.state, change))
    shown.card.options.extend(
        await store.work_out(actions.options, who, time.time_ns(), change, on=loaded)
    )
    if has_checks(change):
        standings = partial(checks.checks_for_reader, who=who, change=change)
        shown.card.checks.extend(await store.consult(standings, loaded))
    return shown


async def _news_for(caller: Caller, who: pb.Principal) -> list[pb.News]:
    concerns = [_person(who.name), *concerns_of(caller.state, led_teams(who))]
    query = f"""
        SELECT entity FROM {REVIEW_QUEUE.table_name(NEWS_ROWS)}
        WHERE second > %s::bigint AND concerns && %b::text[]
        ORDER BY position DESC LIMIT {_MOST_NEWS}"""
    since = (time.time_ns() - _NEWS_DAYS * DAY) // SECOND
    rows = await caller.store.query(lambda c: c.execute(query, [since, concerns]).fetchall())
    kinds, found = reading.browsable_kinds(who), (pb.News.FromString(row[0]) for row in rows)
    return [news for news in found if kinds.issuperset(map(kind_of, news.resources))]


async def _stopped_webhooks(caller: Caller, who: pb.Principal) -> list[str]:
    """A webhook that has given up cannot say so itself."""
    if not (webhooks := caller.state.webhooks() if is_admin(who) else []):
        return []
    deliveries = await caller.store.query(partial(cursors.read_all, webhooks))
    return [
        f"The webhook {webhook.name} has stopped. {delivery.error}"
        for webhook, delivery in zip(webhooks, deliveries, strict=True)
        if delivery.stopped
    ]


def _accounts_to_confirm(caller: Caller, who: pb.Principal) -> list[str]:
    if not (waiting := caller.state.unconfirmed_people() if is_admin(who) else []):
        return []
    return [
        "New accounts cannot propose or approve until you confirm them: "
        f"{some([person.name for person in waiting])}. Use the console's Sign-on page, or "
        "`playgate sign-on confirm NAME`."
    ]


def _notices(who: pb.Principal) -> list[str]:
    reset, notices = who.last_reset, []
    if time.time_ns() - nanoseconds(reset.time) <= _NOTICE_DAYS * DAY:
        notices += [f"{reset.by} reset your tokens at {reset.time.ToJsonString()}: {reset.reason}"]
    if who.identity.unconfirmed:
        notices += ["You cannot propose or approve until an admin confirms your account."]
    return notices
