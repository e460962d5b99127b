import pytest
from hypothesis import given
from hypothesis import strategies as st

from playgate import inputs
from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.prompt import render
from playgate.steps import ordered
from playgate.templates import Form, Templates

parse = Templates(pb.Playbook(inputs=[{"name": "a-b"}])).parse
INPUTS = [
    pb.Input(name="n", type=pb.INPUT_TYPE_NUMBER, required=True, max=5),
    pb.Input(name="dry", type=pb.INPUT_TYPE_BOOLEAN, default="False"),
    pb.Input(name="to", type=pb.INPUT_TYPE_ARRAY, enum=["dev", "prod"]),
]


def test_a_document_is_served_as_that_document():
    assert render(pb.Skill(playbook={"goal": "G", "instructions": "# I\n"})) == "G\n\n# I\n"


def test_a_prompt_keeps_text_unchanged_and_leaves_cases_out():
    odd = '{"a":{"b":1}} {{x}}\n%s C:\\users'
    playbook = {"guardrails": [odd], "steps": [{"name": "Reply"}]}
    skill = pb.Skill(playbook=playbook, tools=["draft"], evals=[{"ask": "secret"}])
    assert all(text in render(skill) for text in (odd, "Reply", "draft"))
    assert "secret" not in render(skill)
    assert "Reply" not in render(skill, steps=False)


def test_requirements_move_ahead_and_the_rest_stay_as_listed():
    steps = [pb.Step(name="a", requires="cb"), *(pb.Step(name=name) for name in "bcd")]
    assert [step.name for step in ordered(steps)] == list("bcad")


@pytest.mark.parametrize("prefix", ["", "params.", "parameters.", "inputs."])
def test_an_input_nests_in_a_command_under_any_spelling(prefix):
    expected = Form("shell", "", parts=("ls ", Form("input", "", "a-b")))
    assert parse("{{shell:ls {{" + prefix + "a-b}}}}") == (expected,)


@pytest.mark.parametrize(
    "text", ["{{x}}", "{{ a-b }}", "{{env.HOME}}", "{{shell:" * 50_000], ids=len
)
def test_anything_else_in_braces_is_plain_text(text):
    assert parse(text) == (text,)


@given(st.lists(st.sampled_from(["{{", "}}", "{", "}", "shell:", "file:", "a-b"])).map("".join))
def test_parsing_loses_no_text(text):
    assert "".join(getattr(part, "text", part) for part in parse(text)) == text


def test_inputs_are_converted_and_defaults_filled_in():
    values = inputs.check(INPUTS, {"n": "5", "to": "DEV, prod"})
    assert values == {"n": 5, "dry": False, "to": ["dev", "prod"]}


@pytest.mark.parametrize("number", ["", "6", "nan", "1e999"])
def test_every_bad_input_is_reported_at_once(number):
    with pytest.raises(PlaygateError) as refusal:
        inputs.check(INPUTS, {"n": number, "dry": "maybe", "to": "moon", "x": ""})
    assert len(refusal.value.problems) == 4
