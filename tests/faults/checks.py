"""What must hold after any run of faults. Each check reads the database for itself."""

from collections import Counter

from playgate import v1 as pb
from playgate_kernel.audit.verifier import Verifier
from tests.support.store import sql, stored_events
from tests.support.views import view_rows
from tests.support.waiting import until


def _events(url):
    return [pb.Event.FromString(stored) for stored in stored_events(url)]


def nothing_acknowledged_is_lost(url, acknowledged):
    """`acknowledged` maps each request id to the position on its receipt."""
    found = {(event.request_id, event.position) for event in _events(url)}
    lost = sorted(set(acknowledged.items()) - found)
    assert not lost, f"acknowledged, but not in the log: {lost[:5]}"


def nothing_is_applied_twice(url, acknowledged):
    """None of the commands used here makes two events of one type."""
    made = Counter((e.request_id, e.WhichOneof("payload")) for e in _events(url))
    twice = [key for key, times in made.items() if times > 1 and key[0] in acknowledged]
    assert not twice, f"applied twice: {twice[:5]}"


def every_run_is_kept_and_counted_once(url, acknowledged, canary):
    """`acknowledged` is the ids of runs whose ends were. Gives how many count for the canary."""
    stored = [pb.RunRecord.FromString(record) for (record,) in sql(url, "SELECT record FROM runs")]
    over = {each.run.id: each for each in stored if each.run.status != pb.RUN_STATUS_RUNNING}
    assert not acknowledged - over.keys(), "acknowledged, but not stored"
    with_payloads = {stream[4:] for (stream,) in sql(url, "SELECT stream FROM payloads")}
    assert not acknowledged - with_payloads, "stored without its payload"

    cards = {}
    for each in over.values():
        card = cards.setdefault((each.run.skill, each.run.version), [0, 0, 0])
        card[0] += 1
        card[1] += each.run.verdict == pb.VERDICT_PASS
        card[2] += bool(each.label)
    sums = "skill, version, sum(runs), sum(passed), sum(labelled)"
    kept = sql(url, f"SELECT {sums} FROM scorecards WHERE runs <> 0 GROUP BY 1, 2")
    assert {row[:2]: list(row[2:]) for row in kept} == cards, (
        "the scorecards are not the runs' sums"
    )

    outside = """
        SELECT id FROM runs LEFT JOIN scorecards USING (skill, version, agent)
        WHERE (position BETWEEN first_position AND last_position) IS NOT TRUE"""
    assert not sql(url, outside), "a revision's list would leave runs out"

    labels = {event.stream[4:] for event in _events(url) if event.HasField("run_labelled")}
    assert labels == {run_id for run_id, each in over.items() if each.label}, "labels differ"

    tasks = {each.run.task_id: each for each in over.values() if each.run.canary_id == canary}
    arms = Counter(each.on_canary for each in tasks.values())
    query = """
        SELECT sum(canary_runs), sum(live_runs) FROM canary_counts WHERE canary = %s AND name = ''
    """
    assert sql(url, query, canary) == [(arms[True], arms[False])], "the counts are not one a task"
    return len(tasks)


def the_log_verifies(url):
    return Verifier().verify(stored_events(url)).position


def every_view_equals_a_rebuild(url, operator):
    kept_up = view_rows(url)
    list(operator.rebuild_projections())
    differing = [table for table, rows in view_rows(url).items() if rows != kept_up[table]]
    assert not differing, f"not what a rebuild gives: {differing}"


def every_watcher_converges(url, runtimes, seconds=30):
    live = {
        event.resources[0].removeprefix("skill/"): event.revision_promoted.revision.digest
        for event in _events(url)
        if event.HasField("revision_promoted") and event.resources[0].startswith("skill/")
    }
    for runtime in runtimes:
        until(lambda: {n: runtime.resolve(n).digest for n in live} == live, seconds)  # noqa: B023
