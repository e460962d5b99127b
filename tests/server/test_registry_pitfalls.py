"""Mistakes that are easy to make in a registry of prompts or flags, each tried end to end."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import grpc
import pytest

from playgate import v1 as pb
from tests.client.steps import approved, tasks
from tests.support.changes import SKILL, promoted, reviewed
from tests.support.proxy import Proxy
from tests.support.waiting import until

PING = b"\0\0\x08\x06\0\0\0\0\0"  # The header of an HTTP/2 ping that is not an answer.


def run(id, **fields):
    ended = {"status": pb.RUN_STATUS_COMPLETED, "verdict": pb.VERDICT_PASS}
    return {"run": {"id": id, "skill": SKILL, "version": 1, **ended, **fields}}


def install(admin, name, goal):
    draft = {"resource": f"skill/{name}", "content": {"skill": {"playbook": {"goal": goal}}}}
    admin.promote(change_id=approved(admin, draft))


def from_disk(stopped_server, cache, *resources):
    return stopped_server.client("admin", timeout=0.2).runtime(*resources, cache=cache)


@pytest.mark.parametrize(
    ("created", "asked"),
    [("客服", "客服"), ("cafe\u0301", "caf\u00e9"), ("caf\u00e9", "cafe\u0301")],
)
def test_a_name_in_any_script_works_in_a_runtime_its_reports_and_its_snapshot(
    start_server, tmp_path, created, asked
):
    server = start_server(demo=False)
    admin = server.client("admin")
    install(admin, created, "Help.")

    with admin.runtime(f"skill/{asked}", cache=tmp_path) as runtime:
        with runtime.run(runtime.resolve(asked), "t-1"):
            pass
        assert runtime.flush(30)

    assert [record.run.task_id for record in admin.list_runs(skill=asked).runs] == ["t-1"]
    assert [card.runs for card in admin.list_scorecards(skill=asked).scorecards] == [1]
    server.stop()
    assert from_disk(server, tmp_path, f"skill/{asked}").resolve(asked).playbook.goal == "Help."


def test_two_servers_with_one_skill_name_share_a_snapshot_folder_and_are_never_mixed_up(
    start_server, tmp_path
):
    servers = {goal: start_server(demo=False) for goal in ("Greet in test.", "Greet for real.")}
    for goal, server in servers.items():
        admin = server.client("admin")
        install(admin, "greet", goal)
        with admin.runtime(cache=tmp_path) as runtime:
            assert runtime.resolve("greet").playbook.goal == goal

    for goal, server in servers.items():
        server.stop()
        assert from_disk(server, tmp_path).resolve("greet").playbook.goal == goal


class PingCounter(Proxy):
    pings = 0

    def _request_passes(self, link, data):
        self.pings += data.count(PING)
        return super()._request_passes(link, data)


def test_a_silent_watch_is_not_hung_up_on_for_its_keepalive_pings(start_server):
    company = start_server(heartbeat_seconds=3600)  # A heartbeat would excuse the pings before it.
    options = [
        ("grpc.keepalive_time_ms", 100),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.bdp_probe", 0),
    ]
    with (
        PingCounter(company.address) as proxy,
        grpc.insecure_channel(proxy.address, options) as channel,
    ):
        watch = channel.unary_stream(
            "/playgate.v1.ServingService/Watch", response_deserializer=pb.WatchResponse.FromString
        )(b"", metadata=[("authorization", f"Bearer {company.token('runtime')}")])
        assert next(watch).snapshot

        enough = proxy.pings + 8  # Left to its defaults, gRPC hangs up at the fourth.
        until(lambda: proxy.pings >= enough or watch.done())
        promoted(company.client("maya"))

        assert next(message for message in watch if message.entries)
        assert proxy.connections == 1


def test_a_view_that_follows_writers_on_two_replicas_skips_no_event(company, start_server):
    clients = [company.client("ada"), start_server(database_url=company.database_url).client("ada")]
    ids = [f"run-{number}" for number in range(120)]

    def write_then_read(number):
        clients[number % 2].report_runs(reports=[run(ids[number])])
        seen = clients[1 - number % 2].list_runs.all(skill=SKILL)
        assert ids[number] in [record.run.id for record in seen]

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write_then_read, range(len(ids))))

    for client in clients:
        assert sorted(record.run.id for record in client.list_runs.all(skill=SKILL)) == sorted(ids)
        assert client.list_scorecards(skill=SKILL).scorecards[0].runs == len(ids)


def under_canary(change_id, task_id, on_canary, **fields):
    arm = {"version": 2 if on_canary else 1, "canary_id": change_id, "canary_percent": 50}
    return run(**{"id": task_id, "task_id": task_id, **arm, **fields})


def totals(history):
    return [
        (stage.canary_runs, stage.canary_failures, stage.live_runs, stage.live_failures)
        for stage in (point.totals for point in history.points)
    ]


def test_a_canarys_history_has_the_running_totals_of_both_arms(company):
    ada = company.client("ada")
    change_id = ada.start_canary(change_id=reviewed(ada), percent=50).change_id
    canary = tasks(change_id, 50, on_canary=True, count=4)
    live = tasks(change_id, 50, on_canary=False, count=4)
    assert totals(ada.get_canary_history(change_id=change_id)) == []

    for report in [
        under_canary(change_id, canary[0], True),
        under_canary(change_id, live[0], False, verdict=pb.VERDICT_FAIL),
        under_canary(change_id, live[1], False),
        # No outcome under this canary: a task's second run, an unfinished one, and an outsider.
        under_canary(change_id, canary[0], True, id="again", verdict=pb.VERDICT_FAIL),
        under_canary(change_id, canary[3], True, status=pb.RUN_STATUS_RUNNING, verdict=None),
        run("outside", verdict=pb.VERDICT_FAIL),
        under_canary(change_id, canary[1], True, verdict=pb.VERDICT_FAIL),
        under_canary(change_id, live[2], False),
        under_canary(change_id, canary[2], True, verdict=pb.VERDICT_PARTIAL),
        under_canary(change_id, live[3], False),
    ]:
        assert not ada.report_runs(reports=[report]).refused_runs

    history = ada.get_canary_history(change_id=change_id)
    assert totals(history) == [
        (1, 0, 0, 0),
        (1, 0, 1, 1),
        (1, 0, 2, 1),
        (2, 1, 2, 1),
        (2, 1, 3, 1),
        (3, 2, 3, 1),
        (3, 2, 4, 1),
    ]
    assert history.points[0].time == ada.get_run(run_id=canary[0]).record.time
    assert history.points[-1].time == ada.get_run(run_id=live[3]).record.time


def test_a_long_canarys_history_has_a_hundred_points_that_leave_out_no_outcome(company):
    ada = company.client("ada")
    change_id = ada.start_canary(change_id=reviewed(ada), percent=50).change_id
    canary = tasks(change_id, 50, on_canary=True, count=100)
    live = tasks(change_id, 50, on_canary=False, count=100)
    failed = [number % 10 == 0 for number in range(100)]
    reports = []
    for on_canary, on_live, fails in zip(canary, live, failed, strict=True):
        verdict = pb.VERDICT_FAIL if fails else pb.VERDICT_PASS
        reports.append(under_canary(change_id, on_canary, True))
        reports.append(under_canary(change_id, on_live, False, verdict=verdict))

    assert not ada.report_runs(reports=reports).refused_runs

    assert totals(ada.get_canary_history(change_id=change_id)) == [
        (runs, 0, runs, failures) for runs, failures in enumerate(accumulate(failed), 1)
    ]
