"""Format 1 kept reported runs in the log. They move beside it, and what was under way goes on."""

import gzip
import json
from contextlib import closing

import pytest

from playgate import v1 as pb
from playgate_client import Client
from playgate_client.canaries import cautions
from playgate_kernel.audit.checkpoints import Checkpoint
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.evidence import tables
from playgate_kernel.log import events
from playgate_kernel.log.database import Database
from playgate_kernel.store import upgrade
from playgate_projections import rebuilding
from tests.compatibility.make_store import STORES
from tests.compatibility.passing_time import paused_monitor
from tests.faults import checks
from tests.support import changes
from tests.support.changes import SKILL
from tests.support.runs import ended, started
from tests.support.store import load_backup, sql, stored_events

FOLDER = STORES / "0.1.0"
TOKEN = json.loads(gzip.decompress((FOLDER / "expected.json.gz").read_bytes()))["token"]


@pytest.fixture
def old_store(empty_database):
    def restore():
        load_backup(url := empty_database(), FOLDER / "backup.zip")
        return url

    return restore


def upgraded(url):
    with closing(Database(url)) as database, database.direct() as connection:
        upgrade(connection)
    # A scorecard's span of positions is left out. How wide it is depends on the size of a page.
    cards = f"skill, version, agent, {', '.join(tables.TOTALS)} FROM scorecards"
    kept = "* FROM runs", cards, "* FROM canary_counts"
    return [sql(url, f"SELECT {each} ORDER BY 1, 2, 3, 4") for each in kept]


def test_a_canary_in_flight_keeps_its_counts_and_its_tasks_and_old_checkpoints_hold(
    old_store, start_server
):
    url = old_store()
    old_log = stored_events(url)
    old = Verifier()
    old.verify(old_log)
    [(canary, tally)] = old.state.own(pb.Tally).items()

    with Client(start_server(database_url=url).address, TOKEN) as ada:
        [imported] = ada.get_change(change_id=canary).canary.stages
        costs = pb.Stage(canary_cost_usd=5, live_cost_usd=5)  # 0.1.0 kept them, but had no sums.
        costs.MergeFrom(tally.stages[0])
        costs.judged = costs.canary_runs + costs.live_runs  # Nor did it say which were judged.
        assert imported == costs
        counted = next(each.run.task_id for each in ada.list_runs.all(skill=SKILL) if each.counts)
        for task in (counted, "new"):
            run = started(ada.resolve(skill=SKILL, task_id=task), task, id=f"after-{task}")
            assert not ada.report_runs(reports=[ended(run)]).refused_runs
        ada.promote(change_id=canary)
        [before], [after] = tally.stages, ada.get_change(change_id=canary).canary.stages

    assert after.canary_runs + after.live_runs == before.canary_runs + before.live_runs + 1
    log = stored_events(url)
    assert log[: len(old_log)] == old_log
    verified = Verifier([Checkpoint(len(old_log), old.state.head_hash)]).verify(log)
    assert verified.checkpoint_position == len(old_log)


def test_the_card_of_an_old_canary_does_not_say_that_no_run_was_judged(old_store, start_server):
    with Client(start_server(database_url=old_store()).address, TOKEN) as ada:
        [canary] = ada.list_changes(states=[pb.CHANGE_STATE_CANARY]).changes
        ada.start_canary(change_id=canary.id, percent=7)  # Which gives it today's settings.
        assert not list(cautions(ada.get_change(change_id=canary.id).canary))


def test_the_old_reports_are_still_events_and_a_search_finds_them_by_their_type(
    old_store, start_server
):
    with Client(start_server(database_url=old_store()).address, TOKEN) as ada:
        log = changes.events(ada)
        ends = [e for e in log if e.HasField("run_ended") and f"skill/{SKILL}" in e.resources]
        assert ends and changes.events(ada, resource=f"skill/{SKILL}", types=["run_ended"]) == ends
        assert not changes.events(ada, actor="runtime")


def test_a_rebuild_loses_nothing_between_pages_that_hold_mostly_old_reports(
    old_store, start_server, monkeypatch
):
    monkeypatch.setattr(events, "PAGE_EVENTS", 7)
    monkeypatch.setattr(rebuilding, "PAGE_EVENTS", 7)
    url = old_store()
    with paused_monitor(), Client(start_server(database_url=url).address, TOKEN) as ada:
        checks.every_view_equals_a_rebuild(url, ada)


def test_an_upgrade_that_dies_half_way_leaves_the_old_store_and_is_done_again(
    old_store, monkeypatch
):
    whole, url = upgraded(old_store()), old_store()
    monkeypatch.setattr(events, "PAGE_EVENTS", 7)
    write = tables.RunRows.write

    def die(rows, cursor):
        write(rows, cursor)
        if cursor.execute("SELECT FROM runs").rowcount > 20:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tables.RunRows, "write", die)
        upgraded(url)

    assert sql(url, "SELECT max(format), to_regclass('runs') FROM migrations") == [(1, None)]
    assert upgraded(url) == whole and all(whole)
