import threading

import psycopg
import pytest

from playgate import v1 as pb
from playgate_client import PlaygateError
from playgate_client.executor import Halted
from tests.support.executions import YES, install, is_held, step_of
from tests.support.model_server import Answer
from tests.support.waiting import until


def unanswered(gate):
    pass


def test_a_second_executor_is_kept_out_on_any_replica(
    company, start_server, ada, executor, model, background
):
    install(ada)
    model.answer = lambda request: Answer("Done.", hang=True)
    run_id = executor().start("job")
    running = background(executor().resume, run_id)
    until(lambda: model.requests)
    for server in (company, start_server(database_url=company.database_url)):
        with pytest.raises(PlaygateError, match="HELD_ELSEWHERE"):
            executor(client=server.client("runtime")).resume(run_id)
    model.release()
    assert running.result().execution.epoch == 1


def test_an_executor_that_lost_its_hold_calls_no_tool_and_records_nothing(
    company, start_server, ada, executor, model, background, monkeypatch
):
    def pay() -> None:
        paid.append(1)
        may_hear.set()

    # The worst case: the news of the takeover is late, unless the executor asks for it.
    paid, may_hear = [], threading.Event()
    # At a heartbeat its server would miss the lock, and the executor would take it back.
    slow_server = start_server(database_url=company.database_url, heartbeat_seconds=600)
    client = slow_server.client("runtime")
    hear, ask = client._session.error, client.get_execution
    monkeypatch.setattr(client._session, "error", lambda e: may_hear.wait(60) and hear(e))
    monkeypatch.setattr(client, "get_execution", lambda **by: may_hear.set() or ask(**by))
    install(ada, tools=["pay"])
    model.answer = lambda request: Answer(tool_uses=[("pay", {})], hang=True)
    run_id = executor().start("job")
    cut_off = background(executor(pay, client=client).resume, run_id)
    until(lambda: model.requests)
    with psycopg.connect(company.database_url) as connection:
        connection.execute("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()
                AND query LIKE '%playgate execution%'""")
    model.answer = lambda request: "Done by the second."
    until(lambda: not is_held(company))
    executor().resume(run_id)
    model.release()
    with pytest.raises(PlaygateError, match="HELD_ELSEWHERE"):
        cut_off.result()
    assert not paid


def test_a_gate_outlasts_a_restart_of_the_server(company, ada, executor, background):
    install(ada, {"name": "a"}, {"name": "b", "do": "{{state.a}}", "gate": pb.GATE_APPROVE})
    running = background(executor(on_gate=unanswered).run, "job")
    [gate] = until(lambda: ada.list_inbox().gates)
    company.stop()
    company.start()
    ada.answer_gate(gate_id=gate.id, answer=YES)
    assert running.result().execution.epoch == 1


def test_a_gated_step_that_an_outage_interrupted_asks_again(ada, executor, model, answers):
    install(ada, {"name": "a"}, {"name": "b", "gate": pb.GATE_CONFIRM})
    model.answer = lambda request: Answer(status=529) if step_of(request) == "b" else "A"
    run_id = executor().start("job")
    with pytest.raises(PlaygateError, match=r"UNAVAILABLE.*resume"):
        executor().resume(run_id)
    model.answer = lambda request: "B"
    assert executor().resume(run_id).outputs == {"a": "A", "b": "B"}
    assert [seen.gate.again for seen in answers.seen] == [False, True]
    with pytest.raises(PlaygateError, match="has ended"):
        executor().resume(run_id)


@pytest.mark.parametrize("level", [pb.GATE_APPROVE, pb.GATE_REVIEW])
@pytest.mark.parametrize("answered_meanwhile", [True, False])
def test_a_gate_that_was_left_open_is_asked_only_once(
    company, ada, executor, model, level, answered_meanwhile
):
    def leave(gate):
        raise KeyboardInterrupt

    install(ada, {"name": "a", "gate": level}, {"name": "b"})
    run_id = executor().start("job")
    with pytest.raises(KeyboardInterrupt):
        executor(on_gate=leave).resume(run_id)
    if answered_meanwhile:
        # Until the server has seen the executor go, it would hand the yes to that one.
        until(lambda: not is_held(company))
        ada.answer_gate(gate_id=ada.list_inbox().gates[0].id, answer=YES)
    executor().resume(run_id)
    assert len(ada.list_gates().gates) == 1
    assert list(map(step_of, model.requests)) == ["a", "b"]


def test_a_stopped_run_goes_no_further(ada, executor, model, background):
    install(ada, {"name": "a"}, {"name": "b"})
    model.answer = lambda request: Answer("A", hang=True)
    run_id = executor().start("job")
    running = background(executor().resume, run_id)
    until(lambda: model.requests)
    ada.stop_execution(execution_id=run_id, payload={"note": "Wrong ticket."})
    model.release()
    with pytest.raises(Halted, match=r"stopped\. Note: Wrong ticket"):
        running.result()
    assert len(model.requests) == 1


def test_a_pinned_revision_is_read_only_through_ones_own_unfinished_run(company, ada, executor):
    install(ada, {"name": "a", "script": "check.sh"}, files={"check.sh": "exit 0"})
    [file] = ada.resolve(skill="job").files
    run_id, others = executor().start("job"), executor(client=ada).start("job")
    install(ada, {"name": "a", "script": "check.sh"}, files={"check.sh": "exit 1"})
    runtime = company.client("runtime")
    assert executor().resume(run_id).execution.version == 1
    for through, reason in [("", "NOT_FOUND"), (others, "NOT_ALLOWED"), (run_id, "WRONG_STATE")]:
        with pytest.raises(PlaygateError, match=reason):
            runtime.download("job", file.digest, through)
    with pytest.raises(PlaygateError, match="NOT_ALLOWED"):
        executor().resume(others)
