import io
import re
import shlex

import pytest

from tests.support.conflicts import clashing, proposed_skill


@pytest.fixture
def ada(company):
    return company.client("ada")


@pytest.fixture
def typing(monkeypatch, tmp_path):
    """A person at a terminal, who types these answers, and writes this in their editor."""

    def answer(typed, editor):
        monkeypatch.setattr("sys.stdin", stdin := io.StringIO(typed))
        monkeypatch.setattr(stdin, "isatty", lambda: True)
        monkeypatch.setattr("playgate_cli.keyboard.discard_typeahead", lambda: None)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        monkeypatch.setattr("playgate_cli.conflicts.run_editor", editor)

    return answer


def test_a_script_is_shown_the_conflicts_and_settles_them_with_options(playgate, ada, tmp_path):
    rebase = "changes", "rebase", (change_id := clashing(ada, ada))
    assert "changes rebase" in playgate("changes", "show", change_id).out
    listed = playgate(*rebase, refused="MERGE_CONFLICT").out
    assert re.search(
        r"ticket-support: goal\n +base .+\n +mine +Be quick.\n +theirs +Be kind", listed
    )
    (found,) = playgate(*rebase, "--json", refused="MERGE_CONFLICT").json["conflicts"]
    assert "no conflict abc" in playgate(*rebase, "--mine", "abc", refused="MERGE_CONFLICT").err
    playgate(*rebase, "--text", found["id"], refused="INVALID_ARGUMENT")

    (own := tmp_path / "own.txt").write_bytes("Be both.\r\n".encode("utf-8-sig"))
    playgate(*rebase, "--text", f"{found['id']}={own}")
    assert proposed_skill(ada, change_id).playbook.goal == "Be both."


def test_a_person_is_asked_and_markers_are_never_taken_for_text(playgate, ada, typing):
    change_id = clashing(ada, ada)
    typing("what\ne\nt\n", lambda path: None)
    assert "mark the two sides" in playgate("changes", "rebase", change_id).err
    assert proposed_skill(ada, change_id).playbook.goal == "Be kind."


def test_what_a_person_typed_outlasts_a_refusal(playgate, ada, typing):
    change_id = clashing(ada, ada)
    typing("e\n", lambda path: path.write_text(""))
    said = playgate("changes", "rebase", change_id, refused="INVALID_ARGUMENT").err
    command = shlex.split(re.search("To go on: playgate (.*)", said)[1])
    with open(command[-1].partition("=")[2], "w") as kept:
        kept.write("Be both.\n")

    playgate(*command)

    assert proposed_skill(ada, change_id).playbook.goal == "Be both."
