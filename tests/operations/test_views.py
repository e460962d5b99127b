"""Views that stop, change version, and are rebuilt."""

import dataclasses
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from playgate_client import Reason
from playgate_kernel.log.database import Database
from playgate_kernel.log.schema import migrate
from playgate_projections import follower, runner
from playgate_projections.rebuilding import rebuild
from playgate_projections.registry import VIEWS
from playgate_projections.runs import RUNS
from tests.client.steps import refusal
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
