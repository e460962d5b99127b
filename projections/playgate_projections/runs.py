"""Runs and scorecards, with the queries about them. No payload is ever copied here."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from playgate import v1 as pb
from playgate.names import fold
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.lookup import (
    find_change,
    find_execution,
    find_resource,
    find_run,
)
from playgate_kernel.domain.messages import nanoseconds, timestamp
from playgate_kernel.domain.state import run_stream
from playgate_kernel.log import payloads
from playgate_kernel.services.gateway import Caller
from playgate_projections import executions, queries
from playgate_projections.folds import continued, key_of
from playgate_projections.view import Rows, Table, View

_POINTS = 100

RUN_ROWS = Table(
    "runs",
    pb.RunRecord,
    {
        "position": ("bigint", lambda record: record.position),
        "skill": ("text", lambda record: fold(record.run.skill)),
        "version": ("bigint", lambda record: record.run.version),
        "agent": ("text", lambda record: fold(record.run.agent)),
        "verdict": ("integer", lambda record: record.run.verdict),
        "canary": ("text", lambda record: record.run.canary_id if record.counts else None),
        "on_canary": ("boolean", lambda record: record.on_canary),
        "failed": ("boolean", lambda record: record.late or record.run.verdict != pb.VERDICT_PASS),
        "nanosecond": ("bigint", lambda record: nanoseconds(record.time)),
    },
    [
        "(position)",
        "(skill, position)",
        f"(skill, verdict, position) WHERE verdict <> {pb.VERDICT_PASS}",
        "(agent, position)",
        "(canary) WHERE canary IS NOT NULL",
    ],
)
SCORECARD_ROWS = Table(
    "scorecards",
    pb.Scorecard,
    {
        "skill": ("text", lambda card: fold(card.skill)),
        "version": ("bigint", lambda card: card.version),
    },
    ["(skill, version)"],
)


def _fold(events: Sequence[pb.Event], runs: Rows[pb.RunRecord], cards: Rows[pb.Scorecard]) -> None:
    runs.load(continued(events))
    ended = defaultdict(list)
    for event in events:
        key = key_of(event)
        before = runs.get(key)
        after = evolve(before, event)
        runs.put(key, after)
        run = after.run
        if run.status != pb.RUN_STATUS_RUNNING:
            ended[run.skill, run.version].append((before, after))
    cards.load(f"{skill}@{version}" for skill, version in ended)
    for (skill, version), steps in ended.items():
        card = cards.get(f"{skill}@{version}") or pb.Scorecard(skill=skill, version=version)
        for before, after in steps:
            if before and before.run.status != pb.RUN_STATUS_RUNNING:
                _count(card, before, -1)
            _count(card, after, 1)
        cards.put(f"{skill}@{version}", card)


def _count(card: pb.Scorecard, record: pb.RunRecord, sign: int) -> None:
    run = record.run
    card.runs += sign
    card.passed += sign * (run.verdict == pb.VERDICT_PASS)
    card.total_duration_seconds += sign * run.duration_seconds
    card.total_cost_usd += sign * run.cost_usd
    if record.label:
        card.labelled += sign
        card.agreed += sign * (record.label == run.verdict)


RUNS = View(
    "runs",
    2,
    ["run_started", "run_ended", "run_labelled", "run_erased"],
    [RUN_ROWS, SCORECARD_ROWS],
    _fold,
)


_CANARY_POINTS = f"""
    SELECT max(nanosecond),
        count(*) FILTER (WHERE on_canary),
        count(*) FILTER (WHERE on_canary AND failed),
        count(*) FILTER (WHERE NOT on_canary),
        count(*) FILTER (WHERE NOT on_canary AND failed)
    FROM (
        SELECT nanosecond, on_canary, failed,
            ntile({_POINTS}) OVER (ORDER BY nanosecond, position) AS point
        FROM {RUNS.table_name(RUN_ROWS)} WHERE canary = %s AND verdict <> 0
    ) AS outcomes GROUP BY point ORDER BY point"""


class RunQueries:
    async def get_run(self, caller: Caller, request: pb.GetRunRequest) -> pb.GetRunResponse:
        reading.require_person(caller.identify(), "read runs")
        run_id = await queries.by_prefix(caller, RUNS, RUN_ROWS, request.run_id, "run")
        await caller.committer.sync()
        record = await caller.committer.consult(lambda state: find_run(state, run_id))
        if record.executed:
            execution = await caller.committer.consult(lambda state: find_execution(state, run_id))
            payload = await caller.committer.query(partial(executions.run_payload, execution))
        else:
            read = partial(payloads.read_all, pb.RunPayload, run_stream(run_id))
            payload = next(iter((await caller.committer.query(read)).values()), None)
        return pb.GetRunResponse(record=record, payload=payload)

    async def list_runs(self, caller: Caller, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        reading.require_person(caller.identify(), "read runs")
        filters = {
            "skill = %s": fold(request.skill),
            "version = %s": request.version,
            "agent = %s": fold(request.agent),
            "verdict = %s": request.verdict,
        }
        runs, token = await queries.page(caller, RUNS, RUN_ROWS, request, filters)
        return pb.ListRunsResponse(runs=runs, next_page_token=token)

    async def list_scorecards(
        self, caller: Caller, request: pb.ListScorecardsRequest
    ) -> pb.ListScorecardsResponse:
        reading.require_person(caller.identify(), "read runs")
        find_resource(await caller.committer.sync(), f"skill/{request.skill}")
        filters = {"skill = %s": fold(request.skill)}
        cards, token = await queries.page(caller, RUNS, SCORECARD_ROWS, request, filters, "version")
        for card in cards:
            card.mean_duration_seconds = card.total_duration_seconds / card.runs
            card.mean_cost_usd = card.total_cost_usd / card.runs
        return pb.ListScorecardsResponse(scorecards=cards, next_page_token=token)

    async def get_canary_history(
        self, caller: Caller, request: pb.GetCanaryHistoryRequest
    ) -> pb.GetCanaryHistoryResponse:
        reading.require_browser(caller.identify(), ["skill"])
        await caller.committer.sync()
        change = await caller.committer.consult(lambda state: find_change(state, request.change_id))
        rows = await queries.ask(
            caller,
            RUNS,
            lambda cursor: cursor.execute(_CANARY_POINTS, [change.id]).fetchall(),
        )
        history, totals = pb.GetCanaryHistoryResponse(), pb.Stage()
        for moment, canary_runs, canary_failures, live_runs, live_failures in rows:
            totals.canary_runs += canary_runs
            totals.canary_failures += canary_failures
            totals.live_runs += live_runs
            totals.live_failures += live_failures
            history.points.add(time=timestamp(moment), totals=totals)
        return history
