"""Runs beside the log: taking them, counting them, acting on them, and pruning them."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from playgate import v1 as pb
from playgate_client import Reason
from playgate_kernel.domain.messages import DAY
from playgate_kernel.domain.streams import counts_key
from playgate_kernel.evidence import judging, pruning, tables
from playgate_kernel.log import clock, database
from playgate_server import maintenance
from playgate_server.background import event_loop
from playgate_server.settings import Settings, read_settings
from tests.client.steps import refusal
from tests.faults import checks
from tests.kernel.domain.world import skill
from tests.support import changes, kinds
from tests.support.operations import holding, report, waiting_for_locks
from tests.support.runs import SKILL, ended, routed, start_canary, started
from tests.support.store import sql, stored_events
from tests.support.waiting import until

FAIL = pb.VERDICT_FAIL


def ids(client, skill=changes.SKILL):
    return sorted(record.run.id for record in client.list_runs.all(skill=skill))


def on_canary(runtime, number, **fields):
    runs = (routed(runtime, f"t-{n}", **fields) for n in range(20 * number))
    return [run for run in runs if run.version == 2][:number]


def test_a_report_adds_no_event_and_needs_no_lock_on_the_log(company):
    runtime, url = company.client("runtime"), company.database_url
    before = stored_events(url)

    with holding(url):
        report(runtime, "a")

    assert stored_events(url) == before
    assert company.client("ada").get_run(run_id="a").payload.summary == "Done."


def test_a_command_does_not_wait_for_reports(company):
    runtime, ada, url = company.client("runtime"), company.client("ada"), company.database_url
    changes.promoted(ada)

    with ThreadPoolExecutor(20) as pool, holding(url, "LOCK scorecards"):
        reports = [pool.submit(report, runtime, f"r-{number}") for number in range(20)]
        until(lambda: waiting_for_locks(url))
        assert (
            ada.activate(resource=f"skill/{changes.SKILL}", version=1, reason="Now.").version == 1
        )
        assert not any(each.done() for each in reports)

    assert len(ids(ada)) == 20


@pytest.mark.parametrize("others", [1, 300])
def test_a_run_with_a_field_that_the_server_does_not_know_is_refused_alone(company, others):
    good = ended(routed(runtime := company.client("runtime"), "good"))
    newer = ended(routed(runtime, "newer"))
    newer.run.steps.add().MergeFromString(b"\xf8\x07\x01")

    [refused] = runtime.report_runs(reports=[*[good] * others, newer]).refused_runs

    assert refused.index == others and "does not know" in refused.message


def test_a_batch_that_is_too_large_fails_nobody_who_is_written_with_it(company):
    runtime = company.client("runtime")
    runs = [routed(runtime, f"t-{n}") for n in range(8)]

    def send(run):
        assert refusal(runtime.report_runs, reports=[{}] * 1001).reason is Reason.INVALID_ARGUMENT
        return runtime.report_runs(reports=[ended(run)])

    with ThreadPoolExecutor(8) as threads:
        assert not any(receipt.refused_runs for receipt in threads.map(send, runs))
    assert set(ids(company.client("ada"), SKILL)) >= {run.id for run in runs}


@pytest.mark.parametrize("known", [1, 300])
def test_a_large_batch_that_is_taken_for_new_still_ends_the_runs_that_are_known(company, known):
    runtime, canary = company.client("runtime"), start_canary(company.client("ada"))
    runs = [routed(runtime, f"t-{number}") for number in range(300)]
    runtime.report_runs(reports=[{"run": run} for run in runs[:known]])

    for _ in range(2):
        assert not runtime.report_runs(reports=map(ended, runs)).refused_runs

    sent = {run.id for run in runs}
    assert checks.every_run_is_kept_and_counted_once(company.database_url, sent, canary) == 300
    assert company.client("ada").get_run(run_id="t-0").payload.summary == "t-0"


def test_a_refusal_in_a_large_batch_is_judged_against_the_stored_runs(company):
    runtime = company.client("runtime")
    start_canary(company.client("ada"))
    runs = [routed(runtime, f"t-{number}") for number in range(300)]
    runtime.report_runs(reports=[{"run": runs[7]}])
    runs[7].canary_percent = 99

    [refused] = runtime.report_runs(reports=map(ended, runs)).refused_runs

    assert (refused.index, refused.reason) == (7, "ALREADY_EXISTS")


def test_large_batches_are_looked_up_only_after_one_has_held_a_known_run(company, monkeypatch):
    runtime, looked_up, lock = company.client("runtime"), [], tables.lock
    monkeypatch.setattr(tables, "lock", lambda *asked: looked_up.append(1) or lock(*asked))

    def is_looked_up(reports):
        looked_up.clear()
        assert not runtime.report_runs(reports=reports).refused_runs
        return bool(looked_up)

    skill = runtime.resolve(skill=SKILL)
    first, second, third = ([ended(started(skill, f"{b}{n}")) for n in range(200)] for b in "abc")
    assert not is_looked_up(first)
    assert is_looked_up(first[:1]) and not is_looked_up(second)
    assert is_looked_up(first) and is_looked_up(third)


@pytest.mark.parametrize("field", ["id", "task_id", "canary_id"])
def test_a_run_with_a_name_that_postgres_cannot_hold_is_refused_alone(company, field):
    runtime = company.client("runtime")
    start_canary(company.client("ada"))
    good, bad = routed(runtime, "good"), routed(runtime, "bad")
    setattr(bad, field, "a\0b")

    [refused] = runtime.report_runs(reports=[ended(good), {"run": bad}]).refused_runs

    assert refused.index == 1 and f"run.{field}" in refused.message


def test_made_up_canaries_take_no_locks(company):
    runtime, url = company.client("runtime"), company.database_url
    runs = [routed(runtime, f"t-{number}") for number in range(50)]
    for number, run in enumerate(runs):
        run.canary_id = f"{number:032}"
    runs[0].canaries.extend(pb.CanaryRef(change_id=f"{n:032}") for n in range(100, 200))
    locks = """
        SELECT count(*) FROM pg_locks JOIN pg_database ON database = oid
        WHERE locktype = 'advisory' AND mode = 'ShareLock' AND datname = current_database()"""

    with ThreadPoolExecutor() as thread, holding(url, "LOCK scorecards"):
        sending = thread.submit(runtime.report_runs, reports=list(map(ended, runs)))
        until(lambda: waiting_for_locks(url))
        assert sql(url, locks) == [(0,)]

    assert [refused.index for refused in sending.result().refused_runs] == [0]


def test_a_replica_that_keeps_no_spans_adds_no_run_and_has_its_caller_try_again(
    start_server, monkeypatch, no_retries
):
    url = (server := start_server()).database_url
    server.stop()
    older = database._SESSION.replace("SET playgate.keeps_spans = on;", "")
    monkeypatch.setattr(database, "_SESSION", older)
    runtime = start_server(database_url=url).client("runtime")

    for sent in ({"run": routed(runtime, "started")}, ended(routed(runtime, "ended"))):
        assert refusal(runtime.report_runs, reports=[sent]).reason is Reason.UNAVAILABLE
    assert not sql(url, "SELECT FROM runs WHERE id IN ('started', 'ended')")


def test_replicas_that_race_over_the_same_runs_and_tasks_count_each_once(company, start_server):
    replicas = company, start_server(database_url=company.database_url)
    canary = start_canary(company.client("ada"))
    firsts = [routed(company.client("runtime"), f"t-{number}") for number in range(60)]
    seconds = [routed(company.client("runtime"), f"t-{n}", id=f"again-{n}") for n in range(60)]

    def send(seed):
        chance, runtime = random.Random(seed), replicas[seed % 2].client("runtime")
        for start in range(0, 60, 6):
            runs = [*firsts[start : start + 6], *seconds[start : start + 6]]
            for reports in ([{"run": run} for run in runs], list(map(ended, runs))):
                chance.shuffle(reports)
                assert not runtime.report_runs(reports=reports).refused_runs

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))

    sent = {run.id for run in (*firsts, *seconds)}
    assert checks.every_run_is_kept_and_counted_once(company.database_url, sent, canary) == 60
    [stage] = company.client("ada").get_change(change_id=canary).canary.stages
    assert (stage.canary_runs + stage.live_runs, stage.canary_unfinished) == (60, 0)


def test_harm_that_two_replicas_each_see_half_of_is_acted_on_before_the_answer(
    company, start_server
):
    replicas = company, start_server(database_url=company.database_url)
    canary = start_canary(ada := company.client("ada"))
    runs = on_canary(company.client("runtime"), 10)

    replicas[0].client("runtime").report_runs(reports=[ended(run, FAIL) for run in runs[:5]])
    assert ada.get_change(change_id=canary).state == pb.CHANGE_STATE_CANARY
    replicas[1].client("runtime").report_runs(reports=[ended(run, FAIL) for run in runs[5:]])

    change = ada.get_change(change_id=canary)
    assert (change.canary.verdict, change.rejection.by) == (pb.CANARY_VERDICT_HARM, "(kernel)")
    assert change.canary.stages[0].canary_failures == 10
    checks.the_log_verifies(company.database_url)


def plain_canary(admin, name, **options):
    kinds.install(admin, f"skill/{name}", skill(cases=()))
    draft = pb.Draft(resource=f"skill/{name}", content=skill("Help more.", cases=()))
    change_id = admin.propose(draft=draft, reason="Better.").change_id
    admin.approve_without_evals(change_id=change_id, reason="To try it.")
    admin.start_canary(change_id=change_id, percent=50, **options)
    return change_id


def count_harm(company, canary):
    """As a replica leaves it that dies between a report and its verdict."""
    row = f"%s, '', false, 50, 20, 20{', 0' * 11}"
    sql(company.database_url, f"INSERT INTO canary_counts VALUES ({row})", canary)


def test_a_fault_in_judging_a_canary_loses_no_report_and_stops_no_replica(company, monkeypatch):
    canary = start_canary(ada := company.client("ada"))
    runs = on_canary(runtime := company.client("runtime"), 10)

    with monkeypatch.context() as patched:
        patched.setattr(judging, "decide", lambda *_, **__: 1 / 0)
        for run in runs:
            runtime.report_runs(reports=[ended(run, FAIL)])

    until(lambda: ada.get_change(change_id=canary).state == pb.CHANGE_STATE_REJECTED)


def test_harm_that_a_crashed_replica_left_unrecorded_is_acted_on_by_another(company):
    canary = start_canary(ada := company.client("ada"))

    count_harm(company, canary)

    until(lambda: ada.get_change(change_id=canary).canary.verdict == pb.CANARY_VERDICT_HARM)
    until(lambda: ada.get_change(change_id=canary).state == pb.CHANGE_STATE_REJECTED)


def test_a_fault_in_judging_one_canary_holds_up_no_other(company, monkeypatch):
    faulty, harmful = sorted(plain_canary(company.client("ada"), name) for name in ("one", "two"))
    decide = judging.decide

    def fail_for_one(state, command, now):
        assert command.request.change_id != faulty
        return decide(state, command, now)

    monkeypatch.setattr(judging, "decide", fail_for_one)
    count_harm(company, harmful)

    ada = company.client("ada")
    until(lambda: ada.get_change(change_id=harmful).state == pb.CHANGE_STATE_REJECTED)


def test_a_look_judges_no_change_again_because_a_later_one_needs_something_loaded(
    company, monkeypatch
):
    ada, judged, decide = company.client("ada"), [], judging.decide
    canaries = sorted(plain_canary(ada, name) for name in ("one", "two", "three"))

    def with_a_load(state, command, now):
        state.require(pb.Counts, [counts_key(f"other than {command.request.change_id}")])
        judged.append(command.request.change_id)
        return decide(state, command, now)

    monkeypatch.setattr(judging, "decide", with_a_load)
    until(lambda: len(judged) >= 12)

    start = judged.index(canaries[-1]) + 1  # The first round may have begun before the patch.
    assert judged[start : start + 6] == 2 * canaries


def test_canaries_take_turns_when_there_are_too_many_for_one_look(company, monkeypatch):
    monkeypatch.setattr(judging, "AT_ONCE", 1)
    ada = company.client("ada")
    canaries = [plain_canary(ada, name) for name in ("plain", "other")]
    canaries.append(plain_canary(ada, "ordered", promote_when_safe=True))

    for canary in canaries:
        count_harm(company, canary)

    def states():
        return {ada.get_change(change_id=canary).state for canary in canaries}

    until(lambda: states() == {pb.CHANGE_STATE_REJECTED})


def test_started_runs_are_kept_in_no_replicas_memory_and_time_out_after_a_restart(company):
    canary = start_canary(company.client("ada"))
    runtime = company.client("runtime")
    [run] = on_canary(runtime, 1, timeout_seconds=0.01)
    runtime.report_runs(reports=[{"run": run}])
    assert not company.replica.store.state.own(pb.RunRecord)
    company.stop()
    company.start()

    ada = company.client("ada")
    until(lambda: ada.get_run(run_id=run.id).record.overdue)
    runtime.report_runs(reports=[ended(run)])

    [stage] = ada.get_change(change_id=canary).canary.stages
    assert (stage.canary_runs, stage.canary_failures, stage.canary_unfinished) == (1, 1, 0)
    card = next(ada.list_scorecards.all(skill=SKILL))
    assert (card.version, card.runs, card.passed) == (2, 1, 1)


def test_a_revisions_list_has_its_unfinished_and_its_late_runs(company):
    runtime, ada = company.client("runtime"), company.client("ada")
    first, late = routed(runtime, "first"), routed(runtime, "late")

    def listed(version):
        return [each.run.id for each in ada.list_runs.all(skill=SKILL, version=version)]

    cards = ada.list_scorecards(skill=SKILL)
    ada.promote(change_id=start_canary(ada))
    before = listed(1)
    runtime.report_runs(reports=[{"run": first}])
    runtime.report_runs(reports=[{"run": routed(runtime, "newer")}])
    assert (listed(1), listed(2)) == (["first", *before], ["newer"])
    assert ada.list_scorecards(skill=SKILL) == cards

    runtime.report_runs(reports=[ended(late), ended(first)])
    assert listed(1) == ["late", "first", *before]


def test_a_label_moves_the_scorecard_once_however_often_it_is_changed(company):
    report(ada := company.client("ada"), "a")

    for verdict, agreed in (FAIL, 0), (pb.VERDICT_PASS, 1):
        ada.label_run(run_id="a", verdict=verdict)
        [card] = ada.list_scorecards.all(skill=changes.SKILL)
        assert (card.runs, card.labelled, card.agreed) == (1, 1, agreed)


def test_a_backup_holds_runs_scores_and_counts(company, empty_database, start_server, tmp_path):
    canary, runtime = start_canary(ada := company.client("ada")), company.client("runtime")
    runtime.report_runs(reports=[ended(routed(runtime, f"t-{n}")) for n in range(5)])
    score = {"skill": SKILL, "task_id": "t-1", "name": "thumbs", "verdict": FAIL}
    assert not runtime.report_scores(scores=[score]).refused_runs
    maintenance.back_up(Settings(database_url=company.database_url), tmp_path / "backup")

    maintenance.restore(
        Settings(database_url=(url := empty_database())), tmp_path / "backup", hold=False
    )

    restored = start_server(database_url=url)
    restored.token = company.token
    for ask in (
        lambda client: list(client.list_runs.all()),
        lambda client: list(client.list_scorecards.all(skill=SKILL)),
        lambda client: client.get_change(change_id=canary).canary,
        lambda client: client.get_run(run_id="t-1"),
    ):
        assert ask(restored.client("ada")) == ask(ada)


@pytest.fixture
def prune(company, monkeypatch):
    """Prunes as if it were two days later."""
    monkeypatch.setattr(clock, "paced", lambda _: clock.now() + 2 * DAY)

    def run(runs=None, payloads=None):
        ages = (days and timedelta(days=days) for days in (runs, payloads))
        pruned = pruning.prune(company.replica.store, *ages)
        asyncio.run_coroutine_threadsafe(pruned, event_loop()).result()

    return run


def test_nothing_is_pruned_by_default_or_before_its_time(company, prune):
    report(ada := company.client("ada"), "a")

    prune()
    prune(runs=3, payloads=3)

    assert ada.get_run(run_id="a").payload.summary == "Done."
    assert (Settings().keep_runs, Settings().keep_payloads) == (None, None)


def test_pruning_spares_scorecards_cited_runs_executions_and_a_running_canary(company, prune):
    ada, runtime = company.client("ada"), company.client("runtime")
    for name in ("old", "cited"):
        report(runtime, name)
    ada.propose(draft=changes.draft(ada), reason="As it shows.", origin={"evidence": ["cited"]})
    execution = ada.start_execution(skill=changes.SKILL, payload=changes.TICKET).execution_id
    ada.stop_execution(execution_id=execution)
    canary = start_canary(ada)
    runtime.report_runs(reports=[ended(routed(runtime, "counted"))])
    cards = list(ada.list_scorecards.all(skill=changes.SKILL))

    prune(runs=1)

    assert ids(ada) == sorted(["cited", execution]) and ids(ada, SKILL) == ["counted"]
    assert list(ada.list_scorecards.all(skill=changes.SKILL)) == cards
    assert not sql(company.database_url, "SELECT FROM payloads WHERE stream = 'run/old'")
    assert ada.get_run(run_id="cited").payload.summary == "Done."
    ada.reject(change_id=canary, reason="Enough.")
    prune(runs=1)
    assert ids(ada, SKILL) == []
    checks.the_log_verifies(company.database_url)


def test_a_canarys_chart_stays_true_when_its_first_runs_are_gone(company):
    canary, runtime = start_canary(ada := company.client("ada")), company.client("runtime")
    for number in range(4):
        runtime.report_runs(reports=[ended(routed(runtime, f"t-{number}"))])
    points = ada.get_canary_history(change_id=canary).points

    sql(company.database_url, "DELETE FROM canary_tasks WHERE task IN ('t-0', 't-1')")

    assert len(points) == 4 and ada.get_canary_history(change_id=canary).points == points[2:]


def test_pruning_payloads_keeps_the_runs_and_what_an_unfinished_execution_needs(company, prune):
    report(ada := company.client("ada"), "a")
    start = {"skill": changes.SKILL, "payload": changes.TICKET}
    stopped, unfinished = (ada.start_execution(**start).execution_id for _ in range(2))
    ada.stop_execution(execution_id=stopped)

    prune(payloads=1)

    for run_id in ("a", stopped):
        found = ada.get_run(run_id=run_id)
        assert found.record.payload_pruned and not found.HasField("payload")
        assert refusal(ada.erase_run, run_id=run_id).reason is Reason.NO_CHANGE
    assert ada.get_run(run_id=unfinished).payload.inputs


def test_a_run_that_was_labelled_and_pruned_can_be_reported_and_labelled_again(company, prune):
    ada = company.client("ada")
    for _ in range(2):
        report(ada, "a")
        ada.label_run(run_id="a", verdict=FAIL)
        prune(runs=1)
        assert refusal(ada.label_run, run_id="a", verdict=FAIL).reason is Reason.NOT_FOUND


@pytest.mark.parametrize("age", ["30", "0d", "-1d", "1m", "forever"])
def test_an_age_needs_a_unit_and_cannot_be_nothing(age):
    assert "such as 90d" in refusal(read_settings, keep_runs=age).message
    assert read_settings(keep_payloads="36h").keep_payloads == timedelta(hours=36)
