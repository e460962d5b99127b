import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.names import KINDS
from playgate.sections import sections
from playgate_client import diff

seeded = settings(derandomize=True, deadline=None, max_examples=200)


def skill(**playbook):
    return pb.Content(skill=pb.Skill(playbook=pb.Playbook(**playbook)))


def marked(lines):
    return [line.mark + line.text for line in lines]


@pytest.mark.parametrize("kind", KINDS)
def test_a_diff_has_the_same_sections_as_a_merge(kind):
    content = pb.Content(**{kind: {}})
    assert list(diff.sections(content)) == list(sections(content))


def test_only_the_changed_section_shows_with_its_changed_word_stressed():
    before = skill(goal="Help.", guardrails=["Be polite.", "No refund over $50."])
    after = skill(goal="Help.", guardrails=["Be polite.", "No refund over $5000."])
    [(name, lines)] = diff.changed_sections(before, after)
    assert name == "playbook.guardrails"
    assert marked(lines) == [" • Be polite.", "-• No refund over $50.", "+• No refund over $5000."]
    assert [line.text[slice(*line.stress)] for line in lines] == ["", "50", "5000"]


def test_a_new_resource_is_all_additions():
    [(name, lines)] = diff.changed_sections(pb.Content(), pb.Content(agent={"team": "sales"}))
    assert (name, marked(lines)) == ("team", ["+sales"])


def test_a_step_shows_its_gate_by_name():
    after = skill(steps=[pb.Step(name="Pay", gate=pb.GATE_APPROVE)])
    assert diff.sections(after)["playbook.steps"] == ["• name: Pay", "  gate: approve"]


texts = st.lists(st.sampled_from(["a", "\n", " ", "• ", "do: "]), max_size=4).map("".join)
steps = st.builds(pb.Step, name=texts, do=texts, requires=st.lists(texts, max_size=2))
playbooks = st.builds(
    skill, guardrails=st.lists(texts, max_size=2), steps=st.lists(steps, max_size=2)
)


@seeded
@given(playbooks, playbooks)
def test_no_difference_can_hide(before, after):
    assert bool(diff.changed_sections(before, after)) == (before != after)


@seeded
@given(*[st.lists(st.sampled_from("abcdefghijkl"), max_size=60)] * 2)
def test_applying_a_diff_to_the_old_lines_gives_the_new(old, new):
    rest, result = list(old), []
    for mark, text, _ in diff.compare(old, new):
        if mark == "…":
            result += [rest.pop(0) for _ in range(int(text.split()[0]))]
        if mark in " -":
            assert rest.pop(0) == text
        if mark in " +":
            result.append(text)
    assert result + rest == new


def test_two_edits_in_a_long_text_give_a_short_diff():
    old = [line for number in range(5000) for line in (f"Rule {number}.", "")]
    new = ["Preface.", *old[:6000], *old[6001:]]
    assert [line for line in marked(diff.compare(old, new)) if line[0] in "+-"] == [
        "+Preface.",
        "-Rule 3000.",
    ]


@pytest.mark.parametrize("distinct", [2, 300, 10**9])
def test_comparisons_grow_no_faster_than_the_lines(distinct):
    class Counted(str):
        uses = 0

        def __hash__(self):
            Counted.uses += 1
            return str.__hash__(self)

    rng = random.Random(1)
    old = [Counted(rng.randrange(distinct)) for _ in range(10_000)]
    diff.compare(old, rng.sample(old, len(old)))
    assert Counted.uses < 20 * len(old)
