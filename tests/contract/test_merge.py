import pytest
from hypothesis import given
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.merge import merge, sections

TEXT = st.sampled_from(["", "a", "b"])


def skill(goal="", when="", tool="", case=""):
    playbook = {"goal": goal, "when": {"prose": when}}
    return pb.Content(
        skill={
            "playbook": playbook,
            "tools": list(tool),
            "evals": [{"name": name} for name in case],
        }
    )


@given(st.lists(st.tuples(TEXT, TEXT, st.integers(0, 2)), min_size=4, max_size=4))
def test_edits_that_do_not_clash_are_all_kept(edits):
    ours, theirs = (
        skill(*(old if by == idle else new for old, new, by in edits)) for idle in (0, 1)
    )
    merged = merge(skill(*(old for old, _, _ in edits)), ours, theirs)
    assert sections(merged) == sections(skill(*(new for _, new, _ in edits)))


def test_cases_merge_by_name():
    assert merge(skill(case="ab"), skill(case="abc"), skill(case="bd")) == skill(case="bcd")


def test_a_conflict_names_its_sections():
    with pytest.raises(PlaygateError, match=r"MERGE_CONFLICT.*playbook\.goal, tools;"):
        merge(skill(), skill("a", "a", "a"), skill("b", "a", "b"))


def test_other_kinds_merge_too():
    merged = merge(pb.Content(), pb.Content(agent={"team": "t"}), pb.Content(agent={"prompt": "p"}))
    assert merged.agent == pb.Agent(team="t", prompt="p")
