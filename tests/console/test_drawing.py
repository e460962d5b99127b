"""The pure parts: forms, marks and the chart."""

import html
import re

from hypothesis import given
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate_client import diff
from playgate_console import chart, forms, marks


def drawn(old, new):
    section = diff.Section("goal", diff.compare(old.split("\n"), new.split("\n")))
    return str(dict(marks.side_by_side([section]))["goal"])


def inside(tag, markup):
    return re.findall(rf"(?s)<{tag}>(.*?)</{tag}>", markup)


def test_each_changed_word_is_marked_and_those_between_are_not():
    rows = drawn("Refund up to $50 if a lead agrees.", "Refund up to $500 if any good bot agrees.")
    assert inside("mark", rows) == ["50", "a lead", "500", "any good bot"]


def test_a_line_is_still_marked_at_the_end_of_a_long_diff():
    old, new = ("\n".join(f"Rule {n}: refund {x} at most." for n in range(999)) for x in (50, 500))
    assert inside("mark", drawn(old, new))[-2:] == ["50", "500"]


texts = st.lists(st.sampled_from(["refund ", "a", " ", "\n", "<mark>", "&", "é"])).map("".join)


@given(texts, texts)
def test_each_side_shows_its_changed_lines_exactly(old, new):
    lines = diff.compare(old.split("\n"), new.split("\n"))
    for tag, mark in (("del", "-"), ("ins", "+")):
        shown = html.unescape(re.sub("</?mark>", "", "\n".join(inside(tag, drawn(old, new)))))
        assert shown == "\n".join(line.text for line in lines if line.mark == mark)


def test_an_edit_keeps_a_texts_windows_line_ends():
    assert forms.edited("a\r\nb", "a\nb\nc") == "a\r\nb\r\nc"
    assert forms.edited("a\r\nb\nc\0", "a\nb\nc\ufffd") == "a\r\nb\nc\0"


def test_a_form_sets_clears_and_refuses_values_of_every_sort():
    book = pb.Playbook(inputs=[pb.Input(name="n", required=True, default="1", max=9)])
    typed = {"type": "2", "required": "0", "default": "", "min": "0", "max": "nine"}
    form = {f".inputs.0.{name}": text for name, text in typed.items()}
    assert [problem.field for problem in forms.fill(forms.controls(book), form)] == ["inputs.0.max"]
    assert book == pb.Playbook(inputs=[pb.Input(name="n", type=pb.INPUT_TYPE_NUMBER, min=0, max=9)])


def test_items_move_whole():
    a, b, c = (pb.Step(name=name, script=f"{name}.sh") for name in "abc")
    book = pb.Playbook(steps=[a, b, c])
    for verb, path, expected in [
        ("up", "steps.0", [a, b, c]),
        ("down", "steps.2", [a, b, c]),
        ("down", "steps.0", [b, a, c]),
        ("up", "steps.2", [b, c, a]),
        ("remove", "steps.1", [b, a]),
        ("add", "steps", [b, a, pb.Step()]),
    ]:
        forms.rearrange(forms.controls(book), verb, path)
        assert book == pb.Playbook(steps=expected)


def test_the_chart_draws_each_arms_rate_at_its_time():
    def point(second, **totals):
        return pb.CanaryPoint(time={"seconds": second}, totals=pb.Stage(**totals))

    drawn = chart.of(
        [
            point(10, live_runs=10),
            point(20, live_runs=20, live_failures=2, canary_runs=5, canary_failures=1),
            point(50, live_runs=40, live_failures=2, canary_runs=10, canary_failures=1),
        ]
    )
    assert drawn.ceiling == 20
    assert drawn.paths == {
        "live": "M0.0,100.0 L25.0,50.0 L100.0,75.0 H100",
        "canary": "M25.0,0.0 L100.0,50.0 H100",
    }
