"""A canary's counts over time, for its chart."""

from collections.abc import Sequence
from functools import partial
from operator import sub
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import kind_of
from playgate.signals import scored_outcomes, total
from playgate.times import when
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.apply import parse
from playgate_kernel.domain.canaries import tallies
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.messages import timestamp
from playgate_kernel.domain.streams import change_stream, counts_key
from playgate_kernel.evidence import counts
from playgate_kernel.log.batch import now
from playgate_kernel.services.gateway import Caller

MOST_TASKS_READ = 20_000  # Sorting more would hold up the card. The log has counts to show instead.
_POINTS = 100
_WITH_COUNTS = [
    "canary_counted",
    "canary_found_safe",
    "canary_held",
    "change_promoted",
    "change_rejected",
]
_OUTCOMES = ("canary_runs", "canary_failures", "live_runs", "live_failures")


async def get_canary_history(
    _: object, caller: Caller, request: pb.GetCanaryHistoryRequest
) -> pb.GetCanaryHistoryResponse:
    reading.require_browser(who := caller.identify())
    change = await caller.store.consult(lambda state: find_change(state, request.change_id))
    reading.require_browser(who, [kind_of(change.parts[0].resource)])
    running = tallies.running(caller.state, change.id)
    signals = [score.signal for score in (running or change.canary).signals]
    points = await caller.store.query(partial(_history, change.id, signals, running is not None))
    return pb.GetCanaryHistoryResponse(points=points)


def _history(
    change_id: str, signals: Sequence[pb.Signal], is_running: bool, cursor: Cursor[Any]
) -> list[pb.CanaryPoint]:
    key = counts_key(change_id)
    with cursor.connection.transaction():
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        counted = counts.load([key], cursor).get(key, pb.Counts())
        latest = _point(timestamp(now()), signals, counted.stages, counted.scores)
        if latest.totals.canary_runs + latest.totals.live_runs > MOST_TASKS_READ:
            recorded = _from_log(change_id, signals, cursor)
            return [*recorded, latest] if is_running else recorded
        rows = _slices(change_id, signals, cursor)
    return _worked_back(latest, rows)


def _point(
    time: Timestamp,
    signals: Sequence[pb.Signal],
    stages: Sequence[pb.Stage],
    scores: Sequence[pb.ScoreTally],
) -> pb.CanaryPoint:
    seen, by_name = total(stages), {each.signal.name: each.stages for each in scores}
    scored = [scored_outcomes(each, total(by_name.get(each.name, ())), seen) for each in signals]
    outcomes = {name: getattr(seen, name) for name in _OUTCOMES}
    return pb.CanaryPoint(time=time, totals=pb.Stage(**outcomes), signals=scored)


def _from_log(
    change_id: str, signals: Sequence[pb.Signal], cursor: Cursor[Any]
) -> list[pb.CanaryPoint]:
    """Of the counts that the kernel recorded, some that are evenly spread, and the last."""
    query = f"""
        SELECT state FROM events WHERE notification_id = ANY(ARRAY(
            SELECT max(notification_id) FROM (
                SELECT notification_id, ntile({_POINTS - 1}) OVER (ORDER BY originator_version)
                FROM events WHERE originator_id = %s AND topic = ANY(%s)
            ) AS counted GROUP BY ntile
        )) ORDER BY notification_id"""
    rows = cursor.execute(query, [change_stream(change_id), _WITH_COUNTS], prepare=False)
    events = [parse(stored) for (stored,) in rows]
    recorded = ((when(e), getattr(e, e.WhichOneof("payload") or "").tally) for e in events)
    return [_point(time, signals, t.stages, t.signals) for time, t in recorded if t.stages]


def _worked_back(latest: pb.CanaryPoint, slices: Sequence[Any]) -> list[pb.CanaryPoint]:
    """From the totals, since the earliest runs may have been pruned."""
    totals = [[getattr(s, name) for name in _OUTCOMES] for s in (latest.totals, *latest.signals)]
    points = []
    for moment, *outcomes in slices:
        own, *scored = (pb.Stage(**dict(zip(_OUTCOMES, each, strict=True))) for each in totals)
        points.append(pb.CanaryPoint(time=timestamp(moment), totals=own, signals=scored))
        totals = [list(map(sub, *pair)) for pair in zip(totals, outcomes, strict=True)]
    return points[::-1]


def _slices(change_id: str, signals: Sequence[pb.Signal], cursor: Cursor[Any]) -> list[Any]:
    """The tasks in equal parts, latest first: each part's end, its failures, then each signal."""
    values: dict[str, object] = {"canary": change_id}
    flags, columns = ["failed"], [_outcomes("true", "failed")]
    for n, signal in enumerate(signals):
        # A record holds each of its scores as these very bytes, so no task has to be parsed.
        values[f"passed{n}"] = pb.CanaryTask(passed_scores=[signal.name]).SerializeToString()
        values[f"failed{n}"] = pb.CanaryTask(failed_scores=[signal.name]).SerializeToString()
        flags += [f"position(%({f})s IN record) > 0 AS {f}" for f in (f"passed{n}", f"failed{n}")]
        counted = "true" if signal.unscored == pb.UNSCORED_PASS else f"(passed{n} OR failed{n})"
        columns.append(_outcomes(counted, f"failed{n}"))
    query = f"""
        SELECT max(end_time), {", ".join(columns)} FROM (
            SELECT end_time, on_canary, {", ".join(flags)},
                ntile({_POINTS}) OVER (ORDER BY end_time, position) AS point
            FROM canary_tasks WHERE canary = %(canary)s AND end_time > 0
        ) AS outcomes GROUP BY point ORDER BY point DESC"""
    return cursor.execute(query, values).fetchall()


def _outcomes(counted: str, failed: str) -> str:
    """SQL for an array of the four counts, given the conditions that a task counts and failed."""
    sums = (
        f"count(*) FILTER (WHERE {arm} AND {condition})"
        for arm in ("on_canary", "NOT on_canary")
        for condition in (counted, failed)
    )
    return f"ARRAY[{', '.join(sums)}]"
