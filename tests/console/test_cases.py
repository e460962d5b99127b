"""Cases in the editor and on the card."""

from playgate import v1 as pb
from tests.console.visitor import filed
from tests.support.bundles import release
from tests.support.model_server import Answer

CASES = [
    pb.Case(name="quiet", ask="Hi", should_trigger=False),
    pb.Case(
        name="pays",
        ask="Pay.",
        files=["a.md"],
        messages=[{"user": "Hi"}, {"assistant": "Hello"}],
        inputs=[{"name": "who", "text": "Ada"}],
        mocks=[{"tool": "pay", "when": {"arguments": "{}"}, "returns": ["<b>paid</b>"]}],
        checks=[
            {"called": {"tool": "pay", "times": 1}},
            {"in_order": {"calls": [{"tool": "pay"}]}},
            {"max_turns": 0, "negate": True},
        ],
    ),
]
SKILL = {"playbook": {"goal": "Pay.", "inputs": [{"name": "who"}]}, "evals": CASES}


def test_an_edit_keeps_every_field_of_a_case_and_the_card_shows_what_the_model_did(
    visitor, start_server, model
):
    def answer(request):
        if "tools" not in request:
            return {"skill": "(none)"}
        is_first = isinstance(request["messages"][-1]["content"], str)
        return Answer(tool_uses=[("pay", {})]) if is_first else "Done."

    model.answer = answer
    company = start_server(http="127.0.0.1:0", anthropic_api_key="k", anthropic_base_url=model.url)
    ada, person = company.client("ada"), visitor("ada", company)
    new = ada.propose(draft={"resource": "skill/payer", "content": {"skill": SKILL}}, reason="New.")
    release(ada, ada.wait_for_evals(new.change_id).id)
    edits = {".playbook.goal": "Pay up.", ".evals.1.checks.0.called.times": ""}

    change_id = filed(person.submit("/catalog/skill/payer/edit", edits, do="file", reason="So."))

    after = ada.wait_for_evals(change_id).card.comparisons[0].after.skill
    after.evals[1].checks[0].called.times += 1
    assert after.evals == CASES
    assert "Turn 1 pay {} → <b>paid</b>" in person.read(f"/changes/{change_id}")
