"""One short run of faults, and for each of its checks, real damage that the check must find."""

import pytest

from playgate_client import Client
from playgate_kernel.audit.violations import Violation
from tests.faults import checks, storm
from tests.support.changes import promoted, proposed
from tests.support.proxy import Proxy
from tests.support.runs import ended, routed, start_canary
from tests.support.store import sql, tamper


def test_every_promise_holds_through_one_fault_of_each_kind():
    figures = storm.run(faults=len(storm.FAULTS), seed=1)
    assert all(figures[fault.__name__] == 1 for fault in storm.FAULTS)
    assert figures["reads_checked"] and figures["runs_counted_for_the_canary"]


@pytest.fixture
def comment(company):
    """Sends one and the same command, and gives what was acknowledged."""
    maya = company.client("maya")
    maya.wait_for_evals(change_id := proposed(maya))
    return lambda: {
        "once": maya.add_comment(request_id="once", change_id=change_id, text="Hello").position
    }


def test_the_check_finds_a_lost_command(company, comment):
    acknowledged, url = comment(), company.database_url
    checks.nothing_acknowledged_is_lost(url, acknowledged)
    tamper(url, "DELETE FROM events WHERE notification_id = %s", acknowledged["once"])
    with pytest.raises(AssertionError, match="not in the log"):
        checks.nothing_acknowledged_is_lost(url, acknowledged)


def test_the_check_finds_a_command_applied_twice(company, comment):
    comment()
    checks.nothing_is_applied_twice(url := company.database_url, comment())
    tamper(url, "UPDATE events SET request_key = NULL")
    with pytest.raises(AssertionError, match="applied twice"):
        checks.nothing_is_applied_twice(url, comment())


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("DELETE FROM runs WHERE id = 'a'", "not stored"),
        ("DELETE FROM payloads", "without its payload"),
        ("UPDATE scorecards SET passed = passed + 1", "scorecards"),
        ("UPDATE scorecards SET last_position = 0", "leave runs out"),
        ("UPDATE canary_counts SET live_runs = live_runs + 1", "counts"),
    ],
)
def test_the_check_finds_runs_that_are_lost_or_miscounted(company, damage, complaint):
    canary, runtime = start_canary(company.client("ada")), company.client("runtime")
    runtime.report_runs(reports=[ended(routed(runtime, "a"))])
    checks.every_run_is_kept_and_counted_once(url := company.database_url, {"a"}, canary)
    sql(url, damage)
    with pytest.raises(AssertionError, match=complaint):
        checks.every_run_is_kept_and_counted_once(url, {"a"}, canary)


def test_the_check_finds_an_altered_event(company):
    checks.the_log_verifies(url := company.database_url)
    altered = "overlay(state PLACING 'S' FROM position('sales' IN state))"
    tamper(url, f"UPDATE events SET state = {altered} WHERE originator_id = 'team/sales'")
    with pytest.raises(Violation):
        checks.the_log_verifies(url)


def test_the_check_finds_a_view_that_skipped_an_event(company):
    operator, url = company.client("operator"), company.database_url
    checks.every_view_equals_a_rebuild(url, operator)
    sql(
        url,
        "UPDATE views_tracking SET notification_id = notification_id + 1"
        " WHERE application_name ~ '^review'",
    )
    proposed(company.client("maya"))
    with pytest.raises(AssertionError, match="review_queue"):
        checks.every_view_equals_a_rebuild(url, operator)


def test_the_check_finds_a_watcher_that_was_left_behind(company):
    with Proxy(company.address) as proxy, Client(proxy.address, company.token("runtime")) as client:
        runtimes = [client.runtime()]
        checks.every_watcher_converges(company.database_url, runtimes)
        proxy.cut()
        promoted(company.client("maya"))
        with pytest.raises(AssertionError):
            checks.every_watcher_converges(company.database_url, runtimes, seconds=0.2)
