import json
from pathlib import Path

import psycopg
import pytest

from playgate import v1 as pb
from playgate_client import PlaygateError
from playgate_client.executor import Halted
from playgate_client.session import Session
from tests.support.executions import (
    KEY,
    NO,
    YES,
    calling,
    go_live,
    install,
    prompt_of,
    results_in,
    step_of,
)
from tests.support.model_server import Answer
from tests.support.waiting import until

CONFIRM, REVIEW, APPROVE = pb.GATE_CONFIRM, pb.GATE_REVIEW, pb.GATE_APPROVE
PAYMENTS = """
    forbid (principal, action == Action::"call_tool", resource == Tool::"pay")
    when {
      context.numbers.hasTag("amount") && (
        context.numbers.getTag("amount").greaterThan(decimal("1000.0")) ||
        context.numbers.getTag("amount").greaterThan(decimal("100.0")) && context.approvers < 1)
    };"""


def test_a_step_sees_the_guardrails_itself_and_only_the_state_that_it_names(ada, executor, model):
    install(
        ada,
        {"name": "third", "do": "Join {{state.one}}", "requires": ["first", "second"]},
        {"name": "first", "do": "Alpha task", "output": "one"},
        {"name": "second", "do": "Beta task"},
        guardrails=["Be careful."],
    )
    assert list(executor().run("job").outputs) == ["first", "second", "third"]
    first, second, third = map(json.dumps, model.requests)
    assert all("Be careful." in request for request in (first, second, third))
    assert "Join Output of first." in third
    for request, unseen in [
        (first, ["Beta", "second", "Join"]),
        (second, ["Alpha", "first", "Join"]),
        (third, ["Alpha", "Beta", "second"]),
    ]:
        assert [word for word in unseen if word in request] == []


def test_a_step_costs_at_most_two_calls_of_any_sort(ada, executor, monkeypatch):
    levels = [pb.GATE_NONE, CONFIRM, REVIEW, APPROVE]
    install(ada, *({"name": f"s{level}", "gate": level} for level in levels))
    by_step, call = [], Session.call

    def counted(session, request):
        if by_step and session.token != ada._session.token:
            by_step[-1].append(type(request).__name__.removesuffix("Request"))
        return call(session, request)

    monkeypatch.setattr(Session, "call", counted)
    executor(on_step=lambda _: by_step.append([])).run("job")
    gated = ["OpenGate", "RecordStep"]
    assert by_step == [["RecordStep"], gated, ["RecordStep"], gated]


def test_a_finished_execution_is_an_ordinary_run(ada, executor):
    install(ada, {"name": "reply"}, outputs=[{"name": "reply", "required": True}])
    outcome = executor(prices=(3, 15)).run("job")
    found = ada.get_run(run_id=outcome.execution.id)
    assert [each.text for each in found.payload.step_outputs] == ["Output of reply."]
    [card] = ada.list_scorecards(skill="job").scorecards
    assert (card.runs, card.passed) == (1, 1)
    assert card.total_cost_usd == pytest.approx((100 * 3 + 10 * 15) / 1e6)


def test_a_required_file_counts_once_the_run_has_written_it(ada, executor, model, tmp_path):
    def write() -> int:
        (tmp_path / "out").mkdir()
        return (tmp_path / "out" / "report.md").write_text("All well.")

    inputs = [{"name": "results_dir", "default": "out"}]
    install(ada, tools=["write"], inputs=inputs, outputs=[{"name": "report.md", "required": True}])
    with pytest.raises(Halted, match=r"lacks the outputs report\.md"):
        executor(write).run("job")
    model.answer = calling(("write", {}))
    executor(write).run("job")
    verdicts = [record.run.verdict for record in ada.list_runs(skill="job").runs]
    assert verdicts == [pb.VERDICT_PASS, pb.VERDICT_FAIL]


def test_neither_a_model_nor_a_runtime_nor_a_report_passes_a_gate(
    company, ada, executor, model, background
):
    install(ada, {"name": "ask"}, {"name": "pay", "gate": APPROVE}, tools=["*"])
    model.answer = calling(("answer_gate", {"answer": "approved"}), then="approved")
    running = background(executor(on_gate=lambda gate: None).run, "job")
    [gate] = until(lambda: ada.list_inbox().gates)
    runtime = company.client("runtime")
    with pytest.raises(PlaygateError, match="NOT_ALLOWED"):
        runtime.answer_gate(gate_id=gate.id, answer=YES)
    with pytest.raises(PlaygateError, match="GATE_SHUT"):
        runtime.record_step(execution_id=gate.execution_id, epoch=1, step=1)
    assert ada.get_gate(gate_id=gate.id[:8]).gate.state == pb.GATE_STATE_OPEN
    ada.answer_gate(gate_id=gate.id, answer=NO, payload={"note": "Not on a Friday."})
    with pytest.raises(Halted, match=r"ada refused.* Note: Not on a Friday\.$"):
        running.result()
    assert set(map(step_of, model.requests)) == {"ask"}


def test_tools_are_the_skills_own_and_each_call_is_checked_against_policy(
    ada, executor, model, answers
):
    paid = []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    def wipe() -> None:
        raise AssertionError

    go_live(ada, "policy/payments", content={"policy": {"rules": PAYMENTS}})
    install(ada, {"name": "settle"}, tools=["PAY"])
    amounts = [("pay", {"amount": amount}) for amount in (5, 500, 5000)]
    model.answer = calling(*amounts, ("wipe", {}), ("pay", {}))
    executor(pay, wipe).run("job")
    assert paid == [5, 500]
    assert [tool["name"] for tool in model.requests[0]["tools"]] == ["pay"]
    assert [failed for _, failed in results_in(model.requests[1])] == [
        False,
        False,
        True,
        True,
        True,
    ]
    [asked] = answers.seen
    assert asked.gate.tool == "pay"
    assert '"amount": 500' in asked.text

    answers.to["settle"] = {"answer": NO}
    with pytest.raises(Halted, match="refused"):
        executor(pay).run("job")
    assert paid == [5, 500, 5]


def test_a_wrong_output_is_sent_back_for_at_most_three_rounds(ada, executor, model):
    install(ada, {"name": "count", "output_schema": '{"type": "integer"}'})
    replies = iter(["many", "```json\n3\n```"])
    model.answer = lambda request: next(replies)
    assert executor().run("job").output == "3"
    assert "not JSON" in model.requests[1]["messages"][-1]["content"]
    model.answer = lambda request: '"many"'
    with pytest.raises(Halted, match=r"round 3.*'integer'") as halted:
        executor().run("job")
    [step] = ada.get_run(run_id=halted.value.outcome.execution.id).record.run.steps
    assert (step.retries, step.errors, len(model.requests)) == (2, 3, 5)


def test_one_yes_does_not_let_a_step_act_again_in_a_later_round(ada, executor, model):
    paid = []

    def pay() -> None:
        paid.append(1)

    install(ada, {"name": "settle", "gate": APPROVE, "output_schema": "false"}, tools=["pay"])
    model.answer = lambda r: "1" if len(r["messages"]) == 3 else Answer(tool_uses=[("pay", {})])
    with pytest.raises(Halted):
        executor(pay).run("job")
    assert paid == [1]
    assert model.requests[-1]["tool_choice"] == {"type": "none"}


@pytest.mark.parametrize(
    ("answer", "saying"),
    [
        (Answer("Half", stop_reason="max_tokens"), "cut off"),
        (Answer("", stop_reason="refusal"), "refused to answer"),
        (Answer(""), "empty"),
        (Answer(tool_uses=[("again", {})]), "still calls tools"),
    ],
)
def test_a_bad_answer_is_never_an_output(ada, executor, model, answer, saying):
    install(ada)
    model.answer = lambda request: answer
    with pytest.raises(Halted, match=saying):
        executor(max_turns=2).run("job")


def test_a_called_skill_has_its_own_inputs_state_and_gates(ada, executor, model, answers):
    inner = {"name": "look", "do": "Find {{inputs.who}}", "gate": CONFIRM}
    install(ada, inner, name="lookup", inputs=[{"name": "who", "required": True}])
    call = {"skill": "lookup", "inputs": [{"name": "who", "text": "{{state.look}}"}]}
    install(
        ada,
        {"name": "look"},
        {"name": "find", "call": call, "gate": REVIEW},
        {"name": "use", "do": "Use {{state.find}} and {{state.look}}"},
        calls=["lookup"],
    )
    replies = iter(["Imani", "Row 7", "Done"])
    model.answer = lambda request: next(replies)
    running = executor()
    run_id = running.start("job")
    install(ada, {"name": "other"}, name="lookup")
    assert running.resume(run_id).outputs == {"look": "Imani", "find": "Row 7", "use": "Done"}
    assert "Find Imani" in prompt_of(model.requests[1])
    assert "Use Row 7 and Imani" in prompt_of(model.requests[2])
    assert [(seen.gate.skill, seen.gate.version) for seen in answers.seen] == [
        ("lookup", 1),
        ("job", 1),
    ]


def test_erasing_a_run_leaves_none_of_its_text_in_any_table(company, ada, executor, model, answers):
    first = {"name": "a", "do": "{{inputs.who}}", "gate": CONFIRM}
    install(ada, first, {"name": "b", "gate": REVIEW}, inputs=[{"name": "who"}])
    model.answer = lambda request: "private-output"
    answers.to["b"] = {"payload": {"output": "private-edit", "note": "private-note"}}
    run_id = executor().run("job", {"who": "private-input"}).execution.id
    assert len(ada.list_gates(execution_id=run_id).gates) == 2

    def tables_holding_it():
        with psycopg.connect(company.database_url) as connection:
            names = "SELECT tablename FROM pg_tables WHERE schemaname = 'playgate'"
            dumps = {
                name: str(connection.execute(f"SELECT * FROM playgate.{name}").fetchall())
                for (name,) in connection.execute(names).fetchall()
            }
        return [name for name, dump in dumps.items() if "private-" in dump]

    assert tables_holding_it() == ["payloads"]
    ada.erase_run(run_id=run_id)
    assert tables_holding_it() == []
    assert ada.get_gate(gate_id=answers.seen[0].gate.id).text == ""


def test_an_agent_may_end_its_run_with_a_proposal(company, ada, executor):
    running = executor(client=company.client("support-agent"))
    playbook = ada.resolve(skill="ticket-support").playbook
    inputs = {each.name: "t-1" for each in playbook.inputs}
    outcome = running.run("ticket-support", inputs)
    playbook.guardrails.append("Sign the reply.")
    change = ada.get_change(change_id=running.propose(outcome, playbook, "It forgot.").change_id)
    assert (change.proposer, change.origin.run_id) == ("support-agent", outcome.execution.id)


def test_a_run_with_more_text_than_one_answer_holds_shows_its_latest(ada, executor, model):
    install(ada, *({"name": f"s{index}"} for index in range(5)))
    model.answer = lambda request: "x" * 1_000_000
    payload = ada.get_run(run_id=executor().run("job").execution.id).payload
    assert [each.name for each in payload.step_outputs] == ["s2", "s3", "s4"]
    assert "left out" in payload.summary
    model.answer = lambda request: "é" * 1_000_000
    with pytest.raises(Halted, match="over 1 MiB"):
        executor().run("job")


def test_the_manuals_example_runs(company, ada, model, monkeypatch, capsys):
    manual = (Path(__file__).parents[3] / "docs" / "executor.md").read_text()
    monkeypatch.setenv("PLAYGATE_SERVER", company.address)
    monkeypatch.setenv("PLAYGATE_TOKEN", company.token("runtime"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    install(ada, name="order-status", tools=["look_up"], inputs=[{"name": "order"}])
    model.answer = calling(("look_up", {"order": "A-17"}), then="It has shipped.")
    exec(manual.partition("```python")[2].partition("```")[0], {})
    assert "It has shipped." in capsys.readouterr().out
    assert results_in(model.requests[1]) == [('{"order": "A-17", "status": "shipped"}', False)]
