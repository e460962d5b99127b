import json
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from playgate import v1 as pb
from tests.client.steps import RESOURCE, SKILL, approved, promote
from tests.support.proxy import Proxy


@contextmanager
def started(company, *arguments, **settings):
    inherited = {k: v for k, v in os.environ.items() if k != "GRPC_ENABLE_FORK_SUPPORT"}
    access = {"PLAYGATE_SERVER": company.address, "PLAYGATE_TOKEN": company.token("ada")}
    with subprocess.Popen(
        [sys.executable, "-m", "tests.client.forking_programs", *arguments],
        cwd=Path(__file__).parents[2],
        env=inherited | access | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as program:
        try:
            yield program
        finally:
            program.kill()


@contextmanager
def silent(proxy):
    proxy.cut()
    yield
    proxy.mend()
    proxy.hang_up()


def result(program):
    output, _ = program.communicate("\n", timeout=120)
    assert program.returncode == 0
    return json.loads(output)


def run(company, *arguments, **settings):
    with started(company, *arguments, **settings) as program:
        return result(program)


def run_ids(company):
    return sorted(record.run.id for record in company.client("ada").list_runs.all(skill=SKILL))


@pytest.mark.parametrize("settings", [{}, {"GRPC_ENABLE_FORK_SUPPORT": "1"}])
def test_parent_child_and_grandchild_all_follow_the_server(company, tmp_path, settings):
    promote(company.client("ada"))
    seen = run(company, "roll_back_round_forks", PLAYGATE_CACHE=str(tmp_path), **settings)
    assert seen == [1, [1, 2], None, 2]
    company.stop()
    assert company.client("ada").runtime(cache=tmp_path).resolve(SKILL).version == 2


def test_a_fork_waits_for_the_calls_of_other_threads(company):
    assert run(company, "fork_while_threads_call") == [[1, 1]] * 10


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_reports_of_workers_arrive(company, method):
    run(company, "report_from_workers", method)
    assert run_ids(company) == ["executor", "pool", "process"]


def test_each_process_reports_only_its_own_runs(company):
    assert run(company, "fork_with_reports_waiting") == [[0, 1, 0, 0], [0, 2, 0, 0]]
    assert run_ids(company) == ["child", "open", "queued"]
    # The child left that run's block by an exception.
    assert company.client("ada").get_run(run_id="open").record.run.verdict == pb.VERDICT_PASS


@pytest.mark.parametrize("outage", [Proxy.refusing, silent])
def test_a_child_forked_in_an_outage_serves_its_parents_snapshot_as_stale(company, outage):
    with (
        Proxy(company.address) as proxy,
        started(company, "fork_in_an_outage", PLAYGATE_SERVER=proxy.address) as program,
    ):
        program.stdout.readline()
        with outage(proxy):
            print(file=program.stdin, flush=True)
            program.stdout.readline()
        assert result(program) == [[1, True], True]
    assert run_ids(company) == ["parent"]


def test_a_child_deletes_its_own_fetched_files_and_not_its_parents(company, tmp_path):
    ada = company.client("ada")
    content = ada.get_revision(resource=RESOURCE).content
    content.skill.files.add(path="a.txt", digest=ada.upload(b"text"), size=4)
    ada.promote(change_id=approved(ada, pb.Draft(resource=RESOURCE, content=content)))
    assert run(company, "fork_with_a_fetched_file", TMPDIR=str(tmp_path)) == ["text", True]


@pytest.mark.parametrize(
    ("obstacle", "settings", "cure"),
    [
        ("setting", {"GRPC_ENABLE_FORK_SUPPORT": "0"}, "Unset GRPC_ENABLE_FORK_SUPPORT"),
        ("stream", {}, "End it before forking"),
    ],
)
def test_where_grpc_cannot_survive_a_fork_every_use_names_the_cure(
    company, obstacle, settings, cure
):
    promote(company.client("ada"))
    errors, parent = run(company, "fork_with_an_obstacle", obstacle, **settings)
    assert [error.startswith("WRONG_STATE") and cure in error for error in errors] == [True] * 4
    assert parent == "ada"


def test_a_fork_that_skips_pythons_hooks_is_noticed_at_the_first_run(company):
    assert "lazy-apps" in run(company, "fork_from_c")


def test_a_client_that_has_not_connected_needs_no_fork_support(company):
    assert run(company, "fork_before_connecting", GRPC_ENABLE_FORK_SUPPORT="0") == 1


def test_an_idle_async_client_works_on_both_sides_of_a_fork(company):
    assert run(company, "fork_on_an_event_loop") == ["ada"] * 3


def test_a_fork_gives_an_async_call_time_to_finish(company):
    assert run(company, "fork_during_an_async_call") == ["ada", "ada"]


def test_a_closed_async_client_is_no_obstacle(company):
    assert run(company, "fork_after_closing_an_async_client") == ["NOT_FOUND"] * 2


def test_a_client_or_runtime_is_not_pickled(company):
    client = company.client("runtime")
    for each in (client, client.runtime()):
        with pytest.raises(TypeError, match="Make one in that process"):
            pickle.dumps(each)
