"""Scores, orders and agents' canaries, through real replicas and the SDK."""

import random
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import AsyncMock

import pytest

from playgate import v1 as pb
from playgate.signals import total
from playgate_client import Reason
from playgate_kernel.domain.canaries import counting
from playgate_projections import canary_history
from tests.client.steps import approved, refusal, tasks
from tests.faults import checks
from tests.server.test_runs import prune  # noqa: F401
from tests.support import changes
from tests.support.runs import SKILL, ended, routed, start_canary, started
from tests.support.store import sql
from tests.support.waiting import until

PASS, FAIL = pb.VERDICT_PASS, pb.VERDICT_FAIL
AT_ONCE = {"name": "thumbs", "settle_seconds": 0}


def thumbs(task_id, verdict=PASS):
    return pb.Score(skill=SKILL, task_id=task_id, name="thumbs", verdict=verdict)


def scorecards(client):
    cards = client.list_scorecards.all(skill=SKILL)
    return {card.version: [(s.name, s.passed, s.scored) for s in card.scores] for card in cards}


def test_scores_and_runs_that_race_between_replicas_each_count_once(company, start_server):
    other = start_server(database_url=company.database_url)
    canary = start_canary(ada := company.client("ada"), signals=[AT_ONCE], tolerance=0.001)
    runtimes = [company.client("runtime"), other.client("runtime")]
    reports = [ended(routed(runtimes[0], f"t-{number}")) for number in range(120)]
    calls = []
    for start in range(0, 120, 10):
        batch, mixed = reports[start : start + 10], reports[start // 10 :: 12]
        for runtime in runtimes:
            calls.append((runtime.report_runs, {"reports": batch}))
            calls.append((runtime.report_scores, {"scores": [thumbs(r.run.id) for r in mixed]}))
    random.Random(1).shuffle(calls)

    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda call: call[0](**call[1]), calls))

    assert not any(each.refused_runs for each in receipts)
    assert sum(each.repeated_scores for each in receipts) == 120
    tried = sum(each.run.version == 2 for each in reports)
    [signal] = ada.get_change(change_id=canary).canary.signals
    assert signal.settled == [pb.Stage(percent=50, canary_runs=tried, live_runs=120 - tried)]
    assert scorecards(ada) == {
        1: [("thumbs", 120 - tried, 120 - tried)],
        2: [("thumbs", tried, tried)],
    }


def test_a_late_score_goes_to_the_revision_that_served_its_task_with_no_canary_too(company):
    ada, runtime = company.client("ada"), company.client("runtime")
    runtime.report_scores(scores=[thumbs("early")])
    runtime.report_runs(reports=[ended(routed(runtime, task)) for task in ("early", "late")])
    runtime.report_runs(reports=[ended(routed(runtime, "", id="taskless"))])
    ada.promote(change_id=start_canary(ada))

    by_id = pb.Score(run_id="taskless", name="thumbs", verdict=PASS)
    receipt = runtime.report_scores(scores=[thumbs("late", FAIL), thumbs("early", FAIL), by_id])

    assert ada.get_run(run_id="late").scores == [thumbs("late", FAIL)]
    assert receipt.repeated_scores == 1 and scorecards(ada) == {1: [("thumbs", 2, 3)]}


@pytest.fixture
def no_upkeep(monkeypatch):
    monkeypatch.setattr("playgate_server.app.prune", AsyncMock())


def test_a_reader_tries_only_waiting_scores_with_news(no_upkeep, company, prune):  # noqa: F811
    ada, runtime, url = company.client("ada"), company.client("runtime"), company.database_url
    runtime.report_scores(scores=[thumbs("awaited"), thumbs("missed", FAIL)])
    assert scorecards(ada) == {1: []}
    sql(url, "UPDATE scores SET position = position - 3600e9")
    sql(url, "INSERT INTO task_runs VALUES (1, 1, %s, 'missed', 'unseen')", SKILL)

    runtime.report_runs(reports=[ended(routed(runtime, "awaited"))])

    assert scorecards(ada) == {1: [("thumbs", 1, 1)]}
    prune()
    assert scorecards(ada) == {1: [("thumbs", 1, 2)]}


def test_a_large_canarys_history_is_what_the_log_recorded_and_ends_at_its_counts(
    company, monkeypatch
):
    monkeypatch.setattr(canary_history, "MOST_TASKS_READ", 11)
    monkeypatch.setattr(canary_history, "_POINTS", 5)
    monkeypatch.setattr(counting, "QUIET_SECONDS", 0)
    ada, runtime = company.client("ada"), company.client("runtime")
    canary = start_canary(ada, signals=[{"name": "thumbs"}])

    def history():
        points = ada.get_canary_history(change_id=canary).points
        times = [point.time.ToNanoseconds() for point in points]
        assert times == sorted(times)
        return [
            (p.totals.canary_runs + p.totals.live_runs, p.signals[0].canary_failures)
            for p in points
        ]

    for task in tasks(canary, 50, on_canary=True, count=12):
        runtime.report_runs(reports=[ended(routed(runtime, task))])
    sql(company.database_url, "DELETE FROM canary_tasks WHERE task <> %s", task)
    monkeypatch.setattr(counting, "QUIET_SECONDS", 3600)
    runtime.report_scores(scores=[thumbs(task, FAIL)])

    assert history() == [(3, 0), (6, 0), (9, 0), (12, 0), (12, 1)]
    ada.reject(change_id=canary, reason="Enough.")
    assert history() == [(4, 0), (7, 0), (10, 0), (12, 1)]


def test_a_task_that_is_run_again_under_a_later_canary_is_scored_anew(company):
    ada, runtime = company.client("ada"), company.client("runtime")
    names = [f"t-{number}" for number in range(40)]
    runtime.report_runs(reports=[ended(routed(runtime, name)) for name in names])
    runtime.report_scores(scores=[thumbs(name, FAIL) for name in names])

    canary = start_canary(ada, signals=[AT_ONCE])
    [task] = tasks(canary, 50, on_canary=True, count=1)
    runtime.report_runs(reports=[ended(routed(runtime, task, id="again"))])
    runtime.report_scores(scores=[thumbs(task)])

    [signal] = ada.get_change(change_id=canary).canary.signals
    assert total(signal.stages) == pb.Stage(canary_runs=1)
    assert scorecards(ada) == {1: [("thumbs", 0, 40)], 2: [("thumbs", 1, 1)]}


def test_scores_are_pruned_with_their_runs_and_stay_on_the_scorecard(company, prune):  # noqa: F811
    canary, runtime = start_canary(ada := company.client("ada")), company.client("runtime")
    runtime.report_runs(reports=[report := ended(routed(runtime, "t"))])
    runtime.report_scores(scores=[thumbs("t"), thumbs("never-run")])

    def left():
        tables = ("scores", "task_runs", "canary_tasks")
        return [sql(company.database_url, f"SELECT task FROM {name} ORDER BY 1") for name in tables]

    prune(runs=1)
    assert left() == [[("t",)], [("t",)], [("never-run",), ("t",)]]
    ada.reject(change_id=canary, reason="Enough.")
    prune(runs=1)
    assert left() == [[], [], []]
    assert scorecards(ada)[report.run.version] == [("thumbs", 1, 1)]


def test_a_canary_whose_runs_people_have_failed_is_no_longer_safe(company):
    canary = start_canary(ada := company.client("ada"), tolerance=0.3)
    runtime, tried = company.client("runtime"), tasks(canary, 50, on_canary=True, count=20)
    names = tried + tasks(canary, 50, on_canary=False, count=20)
    runtime.report_runs(reports=[ended(routed(runtime, name)) for name in names])
    assert ada.get_change(change_id=canary).canary.verdict == pb.CANARY_VERDICT_SAFE

    for run_id in tried:
        ada.label_run(run_id=run_id, verdict=FAIL)

    assert ada.get_change(change_id=canary).canary.held
    [event] = until(lambda: changes.events(ada, types=["canary_held"]))
    assert event.canary_held.withdrawn
    checks.the_log_verifies(company.database_url)


def test_a_ramp_outlives_a_restart_and_two_replicas_take_each_step_once(company, start_server):
    order = {"ramp": [25, 50], "hold_seconds": 0, "promote_when_safe": True}
    signal = {"name": "thumbs", "settle_seconds": 0.1, "unscored": pb.UNSCORED_PASS}
    canary = start_canary(company.client("ada"), 0, signals=[signal], tolerance=0.3, **order)
    company.stop()
    replicas = [start_server(database_url=company.database_url) for _ in range(2)]
    ada, runtime = replicas[0].client("ada"), replicas[1].client("runtime")

    reports = []
    for arm, count in (True, 30), (False, 90):
        names = tasks(canary, 25, on_canary=arm, count=count)
        skill = runtime.resolve(skill=SKILL, task_id=names[0])
        reports += [ended(started(skill, name)) for name in names]
    assert not runtime.report_runs(reports=reports).refused_runs

    until(lambda: ada.get_change(change_id=canary).state == pb.CHANGE_STATE_PROMOTED)
    steps = changes.events(ada, types=["order_carried_out"])
    assert [event.order_carried_out.percent for event in steps] == [50, 0]
    checks.the_log_verifies(company.database_url)


@pytest.fixture
def agent_canary(company):
    """A new prompt and one more skill for half of support-agent's tasks."""
    ada = company.client("ada")
    content = ada.get_revision(resource="agent/support-agent").content
    content.agent.prompt = "Be brief."
    content.agent.skills.append("customer-lookup")
    change_id = approved(ada, pb.Draft(resource="agent/support-agent", content=content))
    ada.start_canary(change_id=change_id, percent=50, signals=[AT_ONCE])
    return change_id


@pytest.mark.parametrize("who", ["runtime", "support-agent"])
def test_an_agents_canary_is_routed_and_rolled_back_on_scores(company, agent_canary, who):
    ada, client = company.client("ada"), company.client(who)
    runtime = client.runtime(agent="support-agent")
    arms = {arm: tasks(agent_canary, 50, on_canary=arm, count=15) for arm in (False, True)}
    for arm, names in arms.items():
        assert client.resolve_agent(agent="support-agent", task_id=names[0]).on_canary == arm
        for task in names:
            agent = runtime.resolve_agent(task_id=task)
            assert (agent.on_canary, agent.version, len(agent.skills)) == (arm, 1 + arm, 1 + arm)
            with runtime.run(agent.skills[changes.SKILL], task):
                assert (agent.prompt == "Be brief.") == arm
    for arm, names in arms.items():
        for task in names:
            runtime.score(changes.SKILL, task, "thumbs", passed=not arm)
    assert runtime.flush(60) and not runtime.reports.refused

    assert ada.get_change(change_id=agent_canary).canary.harmful_signal == "thumbs"
    until(lambda: runtime.resolve_agent(task_id=task).version == 1)
    checks.the_log_verifies(company.database_url)


def test_a_runtime_that_knows_no_agents_canaries_gets_just_the_live_agent(company, agent_canary):
    runtime = company.client("runtime").runtime()
    entry = runtime.served("agent/support-agent")
    assert (entry.version, entry.refers_to) == (1, [f"skill/{changes.SKILL}"])
    assert entry.content.agent.prompt != "Be brief." and not entry.HasField("canary")

    [task] = tasks(agent_canary, 50, on_canary=True, count=1)
    with runtime.run(runtime.resolve(changes.SKILL, task), task, agent="support-agent"):
        pass

    assert runtime.flush(60) and runtime.reports.recorded == 1
    assert company.client("ada").get_change(change_id=agent_canary).canary.stages == [
        pb.Stage(percent=50)
    ]


@pytest.mark.parametrize("passed", ["fail", pb.VERDICT_FAIL, None])
def test_a_runtime_takes_nothing_but_true_or_false_for_a_score(company, passed):
    runtime = company.client("runtime").runtime()
    assert refusal(runtime.score, SKILL, "t", "thumbs", passed).reason is Reason.INVALID_ARGUMENT
