"""Queries about runs, which are read from beside the log and so are always current."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import fold, name_of
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.lookup import find_execution, find_resource
from playgate_kernel.domain.streams import run_stream
from playgate_kernel.evidence import scores, tables
from playgate_kernel.log import payloads
from playgate_kernel.services.gateway import Caller
from playgate_projections import canary_history, executions, queries

_SUMS = ", ".join(
    f"sum({name})::{'float8' if name.startswith('total_') else 'bigint'} AS {name}"
    for name in tables.TOTALS
)
# The table has a row for each agent that ran the revision.
_BY_REVISION = f"""(
    SELECT skill, version, {_SUMS} FROM scorecards WHERE runs > 0 GROUP BY 1, 2
) AS revisions"""
_WITHIN_SPAN = "position BETWEEN ({}) AND ({})".format(
    "SELECT min(first_position) FROM scorecards WHERE skill = %s AND version = %s",
    "SELECT max(last_position) FROM scorecards WHERE skill = %s AND version = %s",
)


class RunQueries:
    async def get_run(self, caller: Caller, request: pb.GetRunRequest) -> pb.GetRunResponse:
        reading.require_person(caller.identify(), "read runs")
        store = caller.store
        response = await store.query(partial(_run, request.run_id))
        if response.record.executed:
            execution = await store.consult(
                partial(find_execution, execution_id=response.record.run.id)
            )
            if payload := await store.query(partial(executions.run_payload, execution)):
                response.payload.CopyFrom(payload)
        return response

    async def list_runs(self, caller: Caller, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        reading.require_person(caller.identify(), "read runs")
        skill = fold(request.skill).removeprefix("skill/")
        of_whom = {
            "skill = %s": skill,
            "version = %s": request.version,
            "agent = %s": fold(request.agent).removeprefix("agent/"),
        }
        filters = {**of_whom, "verdict = %s": request.verdict}
        if skill and request.version:
            filters[_WITHIN_SPAN] = (skill, request.version) * 2
        read = partial(queries.rows, "runs", "position", "record", request, filters)
        runs, token = queries.page_from(await caller.store.query(read), pb.RunRecord, request)
        response = pb.ListRunsResponse(runs=runs, next_page_token=token)
        if request.with_totals:
            response.totals.CopyFrom(await caller.store.query(partial(_totals, of_whom)))
        return response

    async def list_scorecards(
        self, caller: Caller, request: pb.ListScorecardsRequest
    ) -> pb.ListScorecardsResponse:
        reading.require_person(caller.identify(), "read runs")
        skill = name_of(find_resource(caller.state, f"skill/{request.skill}").name)
        columns, filters = ", ".join(tables.TOTALS), {"skill = %s": fold(skill)}
        read = partial(queries.rows, _BY_REVISION, "version", columns, request, filters)
        rows, size = await caller.store.query(read), queries.page_size(request)
        response = pb.ListScorecardsResponse()
        versions = [version for version, *_ in rows]
        scored = await caller.store.query(partial(scores.totals, fold(skill), versions))
        for version, *sums in rows[:size]:
            totals = dict(zip(tables.TOTALS, sums, strict=True))
            card = response.scorecards.add(skill=skill, version=version, **totals)
            card.failed = card.runs - card.passed - card.partial
            card.scores.extend(scored.get(version, ()))
            card.mean_duration_seconds = card.total_duration_seconds / card.runs
            card.mean_cost_usd = card.total_cost_usd / card.runs
        if len(rows) > size:
            response.next_page_token = queries.token_for(rows[size - 1][0])
        return response

    get_canary_history = canary_history.get_canary_history


def _run(prefix: str, cursor: Cursor[Any]) -> pb.GetRunResponse:
    stream = run_stream(prefix)
    while (record := tables.load_runs([stream], cursor).get(stream)) is None:
        stream = run_stream(queries.by_prefix("runs", "id", prefix, "run", cursor))
    kept = payloads.read_all(pb.RunPayload, stream, cursor) if record.payload_digest else {}
    payload = next(iter(kept.values()), None)
    return pb.GetRunResponse(
        record=record, payload=payload, scores=scores.of_run(record.run, cursor)
    )


def _totals(filters: Mapping[str, object], cursor: Cursor[Any]) -> pb.RunTotals:
    conditions, values = queries.where(filters)
    query = f"SELECT sum(runs), sum(passed), sum(partial) FROM scorecards WHERE {conditions}"
    [sums] = cursor.execute(query, values, prepare=False)
    runs, passed, partly = (int(each or 0) for each in sums)
    return pb.RunTotals(runs=runs, passed=passed, partial=partly, failed=runs - passed - partly)
