"""Views that stop, change version, and are rebuilt; and the watch on what is live."""

import dataclasses
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from playgate import v1 as pb
from playgate_client import Reason
from playgate_kernel.log.database import Database
from playgate_kernel.log.schema import migrate
from playgate_projections import follower, runner
from playgate_projections.rebuilding import rebuild
from playgate_projections.registry import VIEWS
from playgate_projections.runs import RUNS
from tests.client.steps import RESOURCE, approved, promote, refusal
from tests.support.operations import holding, report
from tests.support.store import sql
from tests.support.views import view_rows
from tests.support.waiting import until


@contextmanager
def folding_with(fold):
    """Views are frozen, and every module holds the same one."""
    usual = RUNS.fold
    object.__setattr__(RUNS, "fold", lambda *arguments: (fold(arguments[0]), usual(*arguments)))
    try:
        yield
    finally:
        object.__setattr__(RUNS, "fold", usual)


def run_ids(client, **options):
    return [record.run.id for record in client.list_runs.all(skill="ticket-support", **options)]


def unfinished_tables(url):
    return sql(url, "SELECT tablename FROM pg_tables WHERE tablename ~ '_next$'")


def dumping(url, *views):
    """Such a reader keeps a rebuild of these views from its swap."""
    tables = ", ".join(view.table_name(view.tables[0]) for view in views)
    return holding(url, f"SELECT FROM {tables} LIMIT 0")


def left_by_rebuilds(url):
    """Their tables, their threads, and their connections, each of which holds a claim."""
    claims = """SELECT pid FROM pg_locks JOIN pg_database ON database = pg_database.oid
        WHERE locktype = 'advisory' AND datname = current_database()"""
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("rebuild")]
    return [*unfinished_tables(url), *threads, *sql(url, claims)]


def test_a_stopped_view_names_its_event_skips_nothing_and_is_mended_by_a_rebuild(
    company, is_serving
):
    def choke(events):
        assert all(event.stream != "run/b" for event in events)

    ada = company.client("ada")
    with folding_with(choke):
        with holding(company.database_url, "SELECT FROM views FOR UPDATE"):
            position = [report(ada, name).position for name in "abc"][1]
        error = refusal(run_ids, ada)
        assert error.reason is Reason.VIEW_STOPPED
        assert f"event {position} (run_ended)" in error.message
        assert run_ids(ada, allow_stale=True) == ["a"]
        [stopped] = [view for view in ada.get_projection_status().views if view.failure]
        assert stopped.name == "runs" and stopped.position < position
        until(lambda: not is_serving(company))
        assert is_serving(company, "readiness") and list(ada.list_changes.all())
        assert refusal(list, ada.rebuild_projections(name="runs")).reason is Reason.VIEW_STOPPED
    list(ada.rebuild_projections(name="runs"))
    assert run_ids(ada) == ["c", "b", "a"]
    until(lambda: is_serving(company))


def test_a_view_in_a_new_version_builds_itself_before_the_replica_is_ready(
    company, is_serving, monkeypatch
):
    report(company.client("ada"), "a")
    assert run_ids(company.client("ada")) == ["a"]
    company.stop()
    may_fold = threading.Event()
    monkeypatch.setattr(follower, "_NEARLY_CURRENT", 1)
    monkeypatch.setitem(vars(RUNS), "version", RUNS.version + 1)
    with folding_with(lambda _: may_fold.wait(30)):
        company.start()
        assert not is_serving(company, "readiness")
        may_fold.set()
        until(lambda: is_serving(company, "readiness"))
    assert run_ids(company.client("ada")) == ["a"]


def test_a_rebuild_drops_older_versions_whose_replicas_are_then_told_to_upgrade(company):
    newer = dataclasses.replace(RUNS, version=RUNS.version + 1)
    report(ada := company.client("ada"), "a")
    with closing(Database(company.database_url)) as database, database.rows() as cursor:
        runner.install(cursor, [newer])
        runner.catch_up(cursor, newer, math.inf)
        assert run_ids(ada) == ["a"]
        list(rebuild(database, newer))
    assert refusal(run_ids, ada).reason is Reason.SERVER_OUTDATED


def test_reads_and_writes_go_on_through_rebuilds_and_never_step_back(company):
    ada, operator = company.client("ada"), company.client("operator")
    with ThreadPoolExecutor() as pool:
        rebuilds = pool.submit(
            lambda: [list(operator.rebuild_projections(name="runs"))[-1].done for _ in range(10)]
        )
        written = []
        while not rebuilds.done():
            assert run_ids(ada, allow_stale=True) == written
            written.insert(0, f"run-{len(written)}")
            report(ada, written[0])
            assert run_ids(ada) == written
    assert written and all(rebuilds.result())


def test_a_rebuild_of_an_empty_log_ends(empty_database):
    with closing(Database(empty_database())) as database, database.direct() as connection:
        migrate(connection)
        runner.install(connection.cursor(), VIEWS)
        for view in VIEWS:
            assert [(step.position, step.done) for step in rebuild(database, view)] == [(0, True)]


@pytest.mark.parametrize("ending", ["interrupted", "finished"])
def test_a_rebuild_waits_for_a_dump_without_stopping_reads(ending, company):
    ada, url = company.client("ada"), company.database_url
    report(ada, "a")
    before = view_rows(url)
    with holding(url, f"SELECT FROM {RUNS.table_name(RUNS.tables[0])}"):
        steps = company.client("operator").rebuild_projections(name="runs")
        assert not any(next(steps).done for _ in range(2))
        assert run_ids(ada) == ["a"] and unfinished_tables(url)
        if ending == "interrupted":
            steps.close()
            until(lambda: not unfinished_tables(url))
    assert view_rows(url) == before
    if ending == "interrupted":
        steps = ada.rebuild_projections(name="runs")
    assert list(steps)[-1].done
    assert view_rows(url) == before


def test_the_other_views_are_rebuilt_beside_one_that_is_held_up(company):
    ada, url = company.client("ada"), company.database_url
    report(ada, "a")
    before = view_rows(url)
    with dumping(url, VIEWS[0]):
        done = (step.name for step in ada.rebuild_projections() if step.done)
        assert [next(done) for _ in VIEWS[1:]] == [view.name for view in VIEWS[1:]]
    assert list(done) == [VIEWS[0].name]
    assert view_rows(url) == before
    until(lambda: not left_by_rebuilds(url))


def test_a_rebuild_of_all_views_leaves_nothing_behind_when_its_caller_hangs_up(company):
    url, identities = company.database_url, "SELECT oid FROM pg_class WHERE relname ~ '^view_'"
    before = set(sql(url, identities))
    with dumping(url, *VIEWS[:2]):
        with closing(company.client("operator").rebuild_projections()) as steps:
            begun = set()
            while len(begun) < 2:
                begun.add(next(steps).name)
            assert unfinished_tables(url)
        until(lambda: not left_by_rebuilds(url))
    assert set(sql(url, identities)) == before


def test_a_rebuild_of_all_views_leaves_nothing_behind_when_one_fails(company):
    ada, url = company.client("ada"), company.database_url
    report(ada, "a")
    before = view_rows(url)
    [beside] = [view for view in VIEWS[:2] if view is not RUNS]

    def choke(_):
        until(lambda: (f"{beside.table_name(beside.tables[0])}_next",) in unfinished_tables(url))
        raise ValueError

    with folding_with(choke), dumping(url, beside):
        error = refusal(list, ada.rebuild_projections())
        assert error.reason is Reason.VIEW_STOPPED and "view runs" in error.message
        until(lambda: not left_by_rebuilds(url))
    assert view_rows(url) == before
    assert sum(step.done for step in ada.rebuild_projections()) == len(VIEWS)


def test_each_message_of_a_watch_has_its_own_header_and_each_entry_comes_once(company):
    ada = company.client("ada")
    for resource in (RESOURCE, "skill/customer-lookup"):
        content = ada.get_revision(resource=resource).content
        content.skill.playbook.instructions = "x" * 400_000
        receipt = ada.promote(change_id=approved(ada, pb.Draft(resource=resource, content=content)))
    with closing(ada.watch()) as watch:
        parts = [next(watch)]
        while parts[-1].more:
            parts.append(next(watch))
        promote(ada, "Never shout.")
        update = next(response for response in watch if response.entries)

    assert len(parts) > 1
    for sequence, part in enumerate(parts, 1):
        assert (part.sequence, part.position, part.snapshot) == (sequence, receipt.position, True)
        assert part.head_hash and part.heartbeat_seconds
    served = [each.name for each in ada.list_resources.all() if not each.name.startswith("policy/")]
    assert sorted(entry.resource for part in parts for entry in part.entries) == sorted(served)
    assert update.sequence > len(parts) and not (update.snapshot or update.more)
    assert [entry.live for entry in update.entries] == [ada.resolve(skill="ticket-support")]
