"""Whatever is served becomes a folder that the format's own validator accepts."""

import tempfile
from pathlib import Path

import pytest
import skills_ref
from hypothesis import given, settings
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.names import fold, is_name
from playgate_authoring.skill_folders import skill_md
from playgate_authoring.skill_folders.naming import by_folder_name

BODY = b"\n# Post\n\n---\nSort it.  \n"


def properties(data, name="post"):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, name)).mkdir()
        (folder / "SKILL.md").write_bytes(data)
        assert skills_ref.validate(folder) == []
        return skills_ref.read_properties(folder)


def names_of(*skills):
    entries = [pb.Served(live=pb.ResolvedSkill(name=name)) for name in skills]
    return {entry.live.name: name for name, entry in by_folder_name(entries).items()}


def test_a_name_that_will_do_is_kept_and_others_give_way():
    assert names_of("Ticket_Support", "v1.2", "café") == {
        "Ticket_Support": "ticket-support",
        "v1.2": "v1-2",
        "café": "café",
    }
    clashing = names_of("a_b", "a-b", "a.b")
    assert clashing["a-b"] == "a-b"
    assert names_of("a_b", "a-b", clashing["a_b"])[clashing["a_b"]] == clashing["a_b"]


@settings(max_examples=40)
@given(
    st.lists(
        st.builds(
            str.__mul__, st.text("aAß-_.İｆ客कि𠀀²", min_size=1, max_size=4), st.integers(1, 32)
        ).filter(is_name),
        unique_by=fold,
        max_size=4,
    )
)
def test_every_skill_gets_a_valid_name_of_its_own(skills):
    named = names_of(*skills)
    assert named.keys() == set(skills)
    assert len(set(map(fold, named.values()))) == len(skills)
    for name in named.values():
        properties(skill_md.generated(name, "Sorts.", ""), name)


@settings(max_examples=60)
@given(
    st.text(st.one_of(st.sampled_from("-:#\"'\\\n\t {}[]&*!é\u2028"), st.characters(codec="utf-8")))
)
def test_any_description_is_read_back_as_it_was(text):
    data = skill_md.generated("post", f"x{text}x", "")
    assert properties(data).description == skill_md.front_matter(data)["description"] == f"x{text}x"


@pytest.mark.parametrize(
    "front",
    [
        b"name: post\ndescription: Sorts.  # Why not\nmetadata:\n  version: 1.10\n",
        b"description: >\r\n  Sorts.\r\nname: 'post'\r\nallowed-tools:\r\n  - Read\r\n",
    ],
)
def test_a_file_that_is_accepted_keeps_every_byte(front):
    data = b"---\n" + front + b"---\n" + BODY
    properties(data)
    assert skill_md.conforming(data, "post", "Sorts.", []) == data


@pytest.mark.parametrize(
    ("head", "description"),
    [
        (b"", "The goal."),
        (b"\xef\xbb\xbf---\nname: post\ndescription: Sorts.\n---\n", "Sorts."),
        (b"\n---\nname: post\ndescription: Sorts.\n---\n", "Sorts."),
        (b"---\t\nname: post\ndescription: Sorts.\n---\n", "Sorts."),
        (b"---\nname: Post_It\n---\n", "The goal."),
        (b"---\nname: post\ndescription: a --- b\n---\n", "a --- b"),
        (
            b"---\nname: post\ndescription: Sort it. Use for: letters\n---\n",
            "Sort it. Use for: letters",
        ),
        (b"---\nname: post\ndescription: Write to #launch\n---\n", "Write to #launch"),
        (b"---\nname: post\ndescription: Sorts.\nallowed-tools: [Read, Grep]\n---\n", "Sorts."),
        (b"---\nname: &n post\ndescription: *n\nmetadata: {a: [1]}\n---\n", "post"),
        (b"---\nname: post\ndescription: " + b"x" * 1100 + b"\n---\n", "x" * 1023 + "…"),
    ],
)
def test_other_front_matter_is_rewritten_and_the_body_is_not(head, description):
    data = skill_md.conforming(head + BODY, "post", "The goal.", [])
    assert properties(data).description == description
    assert data.endswith(b"---\n" + BODY)


def test_keys_that_are_not_allowed_move_and_those_that_did_something_are_named():
    front = b"---\nname: post\ndescription: Sorts.\nversion: 1.10\nmodel: opus\n---\n"
    data = skill_md.conforming(front + BODY, "post", "", notes := [])
    assert properties(data).metadata == {"version": "1.10", "model": "opus"}
    assert len(notes) == 1
    assert "model" in notes[0] and "version" not in notes[0]
    assert "format does not allow" in notes[0] and "even if it is a restriction" in notes[0]
