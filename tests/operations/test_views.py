"""Views that stop, change version, and are rebuilt; and the watch on what is live."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from playgate import v1 as pb
from playgate_client import Reason
from playgate_kernel.log.database import Database
from playgate_kernel.log.schema import migrate
from playgate_kernel.store import QUERY_THREADS
from playgate_projections import follower, tracking
from playgate_projections.changes import CHANGES
from playgate_projections.folding import move_on
from playgate_projections.rebuilding import rebuild
from playgate_projections.registry import VIEWS
from playgate_projections.stretches import Entry, Stretch
from tests.client.steps import RESOURCE, approved, promote, refusal
from tests.support.changes import events
from tests.support.operations import holding, waiting_for_locks
from tests.support.store import sql
from tests.support.views import catch_up, view_rows
from tests.support.waiting import until


@contextmanager
def folding_with(fold):
    """Views are frozen, and every module holds the same one."""
    usual = CHANGES.fold
    object.__setattr__(CHANGES, "fold", lambda *arguments: (fold(arguments[0]), usual(*arguments)))
    try:
        yield
    finally:
        object.__setattr__(CHANGES, "fold", usual)


def propose(client, reason):
    draft = pb.Draft(resource="persona/kind", content={"persona": {"voice": "Kind."}})
    return client.propose(draft=draft, reason=reason)


def reasons(client, **options):
    return [change.reason for change in client.list_changes.all(kind="persona", **options)]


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
        assert all(event.change_proposed.reason != "b" for event in events)

    ada = company.client("ada")
    with folding_with(choke):
        with holding(company.database_url, "SELECT FROM views FOR UPDATE"):
            position = [propose(ada, name).position for name in "abc"][1]
        error = refusal(reasons, ada)
        assert error.reason is Reason.VIEW_STOPPED
        assert f"event {position} (change_proposed)" in error.message
        assert reasons(ada, allow_stale=True) == ["a"]
        [stopped] = [view for view in ada.get_projection_status().views if view.failure]
        assert stopped.name == "changes" and stopped.position < position
        until(lambda: not is_serving(company))
        assert is_serving(company, "readiness") and list(ada.list_resources.all())
        assert refusal(list, ada.rebuild_projections(name="changes")).reason is Reason.VIEW_STOPPED
    list(ada.rebuild_projections(name="changes"))
    assert reasons(ada) == ["c", "b", "a"]
    until(lambda: is_serving(company))


def test_queries_that_wait_for_one_view_hold_up_no_other_query(company):
    ada, url = company.client("ada"), company.database_url
    with ThreadPoolExecutor(2 * QUERY_THREADS) as pool:
        with holding(url, "SELECT FROM views WHERE name = 'changes' FOR UPDATE"):
            propose(ada, "a")
            waiting = [pool.submit(reasons, ada) for _ in range(2 * QUERY_THREADS)]
            until(lambda: waiting_for_locks(url))
            assert list(ada.list_resources.all()) and list(ada.list_runs.all())
            assert waiting_for_locks(url) == 1 and not any(each.done() for each in waiting)
        assert [each.result() for each in waiting] == [["a"]] * len(waiting)


def test_a_view_that_a_crash_of_postgres_set_back_is_not_taken_for_current(company):
    ada, url = company.client("ada"), company.database_url
    position = propose(ada, "a").position
    assert reasons(ada) == ["a"]
    sql(url, f"DELETE FROM {CHANGES.table_name(CHANGES.tables[0])} WHERE position = {position}")
    sql(
        url,
        f"UPDATE views_tracking SET notification_id = {position - 1}"
        " WHERE application_name ~ '^changes'",
    )
    sql(
        url,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'playgate'",
    )
    assert reasons(ada) == ["a"]


def test_a_view_in_a_new_version_builds_itself_before_the_replica_is_ready(
    company, is_serving, monkeypatch
):
    propose(company.client("ada"), "a")
    assert reasons(company.client("ada")) == ["a"]
    company.stop()
    may_fold = threading.Event()
    monkeypatch.setattr(follower, "_NEARLY_CURRENT", 1)
    monkeypatch.setitem(vars(CHANGES), "version", CHANGES.version + 1)
    with folding_with(lambda _: may_fold.wait(30)):
        company.start()
        assert not is_serving(company, "readiness")
        may_fold.set()
        until(lambda: is_serving(company, "readiness"))
    assert reasons(company.client("ada")) == ["a"]


def test_a_rebuild_drops_older_versions_whose_replicas_are_then_told_to_upgrade(company):
    newer = dataclasses.replace(CHANGES, version=CHANGES.version + 1)
    propose(ada := company.client("ada"), "a")
    with closing(Database(company.database_url)) as database, database.rows() as cursor:
        tracking.install(cursor, [newer])
        catch_up(database, cursor, newer)
        assert reasons(ada) == ["a"]
        list(rebuild(database, tracking.Tracker(database), [newer]))
    assert refusal(reasons, ada).reason is Reason.SERVER_OUTDATED


def test_reads_and_writes_go_on_through_rebuilds_and_never_step_back(company):
    ada, operator = company.client("ada"), company.client("operator")
    with ThreadPoolExecutor() as pool:
        rebuilds = pool.submit(
            lambda: [list(operator.rebuild_projections(name="changes"))[-1].done for _ in range(10)]
        )
        written = []
        while not rebuilds.done():
            assert reasons(ada, allow_stale=True) == written
            written.insert(0, f"change-{len(written)}")
            propose(ada, written[0])
            assert reasons(ada) == written
    assert written and all(rebuilds.result())


def test_a_rebuild_of_an_empty_log_ends(empty_database):
    with closing(Database(empty_database())) as database, database.direct() as connection:
        migrate(connection)
        tracking.install(connection.cursor(), VIEWS)
        for view in VIEWS:
            assert [
                (step.position, step.done)
                for step in rebuild(database, tracking.Tracker(database), [view])
            ] == [(0, True)]


@pytest.mark.parametrize("ending", ["interrupted", "finished"])
def test_a_rebuild_waits_for_a_dump_without_stopping_reads(ending, company):
    ada, url = company.client("ada"), company.database_url
    propose(ada, "a")
    before = view_rows(url)
    with holding(url, f"SELECT FROM {CHANGES.table_name(CHANGES.tables[0])}"):
        steps = company.client("operator").rebuild_projections(name="changes")
        assert not any(next(steps).done for _ in range(2))
        assert reasons(ada) == ["a"] and unfinished_tables(url)
        if ending == "interrupted":
            steps.close()
            until(lambda: not unfinished_tables(url))
    assert view_rows(url) == before
    if ending == "interrupted":
        steps = ada.rebuild_projections(name="changes")
    assert list(steps)[-1].done
    assert view_rows(url) == before


def test_the_other_views_are_rebuilt_beside_one_that_is_held_up(company):
    ada, url = company.client("ada"), company.database_url
    propose(ada, "a")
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
    with dumping(url, *VIEWS):
        with closing(company.client("operator").rebuild_projections()) as steps:
            begun = set()
            while len(begun) < 2:
                begun.add(next(steps).name)
            assert unfinished_tables(url)
        until(lambda: not left_by_rebuilds(url))
    assert set(sql(url, identities)) == before


def test_a_rebuild_of_all_views_leaves_nothing_behind_when_one_fails(company):
    ada, url = company.client("ada"), company.database_url
    propose(ada, "a")
    before = view_rows(url)
    [beside] = [view for view in VIEWS[:2] if view is not CHANGES]

    def choke(_):
        until(lambda: (f"{beside.table_name(beside.tables[0])}_next",) in unfinished_tables(url))
        raise ValueError

    with folding_with(choke), dumping(url, beside):
        error = refusal(list, ada.rebuild_projections())
        assert error.reason is Reason.VIEW_STOPPED and "view changes" in error.message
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


def test_a_view_folds_no_remembered_event_that_the_log_does_not_hold(company):
    """As when a restore has replaced the log under a running replica."""
    url, ada = company.database_url, company.client("ada")
    [event] = events(ada, change_id=propose(ada, "a").change_id)
    company.stop()
    before = view_rows(url)
    event.position, event.stream = event.position + 1, f"change/{'f' * 32}"
    entries = [Entry(event.position, "change_proposed", event)]
    lost = Stretch(event.position - 1, event.position, entries, b"Of another log.")

    with closing(Database(url)) as database, database.direct() as db:
        status = move_on(tracking.Tracker(database), CHANGES, db.cursor(), lost)

    assert status.position == lost.after and view_rows(url) == before
