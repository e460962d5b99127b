import math
import os
import subprocess
import sys

import pytest

from playgate import v1 as pb
from tests.client.steps import SKILL, start_canary, tasks
from tests.support.waiting import until


def recorded(company, runtime, run):
    assert runtime.flush(30)
    return company.client("ada").get_run(run_id=run.id)


def test_a_run_is_recorded_with_its_revision_steps_checks_cost_and_payload(company):
    runtime = company.client("runtime").runtime(agent="support-agent")
    with runtime.run(runtime.resolve(SKILL), task_id="t-1") as run:
        run.input("ticket", "I was charged twice.")
        with run.step("Reply") as step:
            step.retries += 1
            run.output("reply", "Sorry.")
        run.check("tone", pb.VERDICT_PASS, scores=[3, 5])
        run.cost_usd += 0.25
        run.verdict = pb.VERDICT_PARTIAL
    found = recorded(company, runtime, run)
    kept = found.record.run
    assert (kept.status, kept.verdict) == (pb.RUN_STATUS_COMPLETED, pb.VERDICT_PARTIAL)
    assert (kept.agent, kept.task_id, kept.version) == ("support-agent", "t-1", 1)
    assert list(kept.uses) == [pb.RevisionRef(resource="agent/support-agent", version=1)]
    assert (kept.steps[0].retries, kept.checks[0].scores, kept.cost_usd) == (1, [3, 5], 0.25)
    assert kept.outputs == ["reply"]
    assert found.payload.inputs[0].text == "I was charged twice."


def test_an_exception_is_a_failed_run_whose_text_stays_out_of_the_log(company):
    runtime = company.client("runtime").runtime()
    with pytest.raises(KeyError), runtime.run(runtime.resolve(SKILL)) as run, run.step("Reply"):
        run.verdict = pb.VERDICT_PASS
        raise KeyError("sam@example.com")
    found = recorded(company, runtime, run)
    kept = found.record.run
    assert (kept.status, kept.verdict) == (pb.RUN_STATUS_FAILED, pb.VERDICT_FAIL)
    assert kept.steps[0].errors == 1
    assert "sam@example.com" in str(found.payload)
    assert "sam@example.com" not in str(found.record)


def test_awkward_or_huge_customer_text_does_not_lose_the_run(company):
    change_id = start_canary(company.client("ada"), 50).change_id
    runtime = company.client("runtime").runtime()
    for number in range(20):
        task_id = f"t\0{number}" if number % 2 else f"t\ud800{number}"
        with runtime.run(runtime.resolve(SKILL, task_id), task_id) as run:
            run.input("ticket", "a\0b\udc80")
    assert recorded(company, runtime, run).payload.inputs[0].text == "a\ufffdb?"
    (stage,) = company.client("ada").get_change(change_id=change_id).canary.stages
    assert stage.canary_runs + stage.live_runs == 20

    with runtime.run(runtime.resolve(SKILL)) as run:
        run.input("ticket", "Short.")
        run.summary = "客" * (3 << 20)
    payload = recorded(company, runtime, run).payload
    assert payload.inputs[0].text == "Short."
    assert payload.summary.endswith("客 [cut to fit]")

    with runtime.run(runtime.resolve(SKILL)) as run:
        for _ in range(12_000):
            run.tool_call("read", "x" * 200)
    assert recorded(company, runtime, run).payload.timeline[-1].text == "[cut to fit]"


def test_a_start_is_reported_under_a_canary_in_both_arms(company):
    ada = company.client("ada")
    change_id = start_canary(ada, 10).change_id
    runtime = company.client("runtime").runtime()
    for on_canary in (True, False):
        (task_id,) = tasks(change_id, 10, on_canary=on_canary, count=1)
        with runtime.run(runtime.resolve(SKILL, task_id), task_id) as run:
            until(lambda: runtime.reports.waiting == 0)
            record = ada.get_run(run_id=run.id).record
        assert (record.run.status, record.on_canary) == (pb.RUN_STATUS_RUNNING, on_canary)
        assert record.counts


def test_a_refused_run_is_counted_and_logged_and_its_batch_is_kept(company, caplog):
    runtime = company.client("runtime").runtime()
    for number, cost in enumerate((1, math.nan, 2)):
        with runtime.run(runtime.resolve(SKILL), run_id=f"r-{number}") as run:
            run.cost_usd = cost
    assert runtime.flush(30)
    assert runtime.reports == (0, 2, 1, 0)
    assert "Run r-1 was refused" in caplog.text
    assert "cost_usd" in caplog.text


@pytest.mark.parametrize("bound", [{"max_reports": 3}, {"max_report_bytes": 3500}])
def test_a_full_buffer_is_counted_and_logged_and_what_it_holds_arrives(company, caplog, bound):
    runtime = company.client("runtime").runtime(**bound)
    company.stop()
    for _ in range(5):
        with runtime.run(runtime.resolve(SKILL)) as run:
            run.summary = "x" * 1000
    assert runtime.reports == (3, 0, 0, 2)
    assert "buffer is full" in caplog.text
    company.start()
    assert runtime.flush(30)
    assert runtime.reports == (0, 3, 0, 2)


def test_reports_that_cannot_get_out_before_closing_are_counted_and_logged(company, caplog):
    runtime = company.client("runtime").runtime()
    company.stop()
    with runtime.run(runtime.resolve(SKILL)):
        pass
    runtime.close(timeout=0.05)
    assert runtime.reports == (0, 0, 0, 1)
    assert "closed with 1 run reports" in caplog.text


def test_a_program_that_closes_nothing_still_reports_at_exit(company):
    script = (
        "from playgate_client import Client\n"
        "runtime = Client().runtime()\n"
        "with runtime.run(runtime.resolve('ticket-support'), run_id='last'): pass\n"
    )
    settings = {"PLAYGATE_SERVER": company.address, "PLAYGATE_TOKEN": company.token("runtime")}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert company.client("ada").get_run(run_id="last").record.run.verdict == pb.VERDICT_PASS


def test_a_report_too_large_to_send_takes_no_other_with_it(company):
    runtime = company.client("runtime").runtime()
    for name in ("before", "x" * (17 << 20), "after"):
        with runtime.run(runtime.resolve(SKILL)) as run:
            run.output(name)
    assert runtime.flush(30)
    assert runtime.reports == (0, 2, 1, 0)
