import io
import shlex
import sys
import tempfile

import pytest

BREAKS_THE_CASE = "Read it and its history in Tickets.", "Guess what it says."


@pytest.fixture
def editor(monkeypatch, tmp_path):
    """Sets $EDITOR to one that replaces some text, and gives the folder of kept edits."""
    kept = tmp_path / "kept edits"
    kept.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(kept))
    monkeypatch.delenv("VISUAL", raising=False)

    def use(old, new):
        script = (
            "import pathlib, sys; file = pathlib.Path(sys.argv[1]);"
            f"file.write_text(file.read_text().replace({old!r}, {new!r}))"
        )
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", script]))
        return kept

    return use


def test_show_gives_what_is_live_or_was_at_any_version_position_or_time(playgate, proposed):
    def shown(*arguments):
        return playgate("playbook", "show", "ticket-support", "--json", *arguments).json

    first = shown()
    assert (first["version"], first["playbook"]["approval_points"]) == (1, ["Any refund."])
    change = proposed()
    playgate("changes", "review", change)
    before = playgate("changes", "show", change, "--json").json
    playgate("changes", "promote", change)
    assert "Draft a kind reply." in shown()["prompt"]
    assert shown("--version", "1") == first
    assert shown("--at", before["position"]) == first
    assert shown("--at", before["update_time"]) == first
    assert (
        "v1  now superseded" in playgate("playbook", "show", "ticket-support", "--version", 1).out
    )


def test_an_agent_shows_its_prompt_and_stands_for_its_only_skill(playgate):
    shown = playgate("playbook", "show", "support-agent", "--as", "support-agent").out
    assert "You answer support tickets." in shown
    assert "Never promise a refund over $50." in shown
    agent = playgate("playbook", "show", "support-agent", "--json").json
    assert [skill["name"] for skill in agent["skills"]] == ["ticket-support"]
    missing = playgate("playbook", "show", "triage", "--version", 9, refused="NOT_FOUND")
    assert "agent/triage" in missing.err
    export = "playbook", "export"
    assert playgate(*export, "support-agent").out == playgate(*export, "ticket-support").out
    assert "skill/nobody" in playgate(*export, "nobody", refused="NOT_FOUND").err


def test_a_service_that_names_an_agent_is_told_to_name_its_skill(playgate):
    export = "playbook", "export", "support-agent", "--as", "ci"
    assert "name its skill" in playgate(*export, refused="NOT_FOUND").err
    assert "agent" not in playgate("playbook", "export", "nobody", refused="NOT_FOUND").err


def test_an_export_remembers_its_base(playgate, edited, proposed, tmp_path):
    older = edited("Any refund.", "Any refund at all.").rename(tmp_path / "older.yaml")
    change = proposed()
    playgate("changes", "review", change)
    playgate("changes", "promote", change)
    propose = "playbook", "propose", "ticket-support", older, "--reason", "Late"
    playgate(*propose, refused="STALE_BASE")
    assert playgate(*propose, "--base", 2, "--json").json["state"] == "CHANGE_STATE_PROPOSED"


def test_a_dry_run_shows_the_weakening_and_files_nothing(playgate, edited):
    file = edited("$50", "$5000")
    shown = playgate("playbook", "propose", "support-agent", file, "--reason", "x", "--dry-run").out
    assert "Weakenings" in shown
    assert "+ • Never promise a refund over $5000." in shown
    assert playgate("changes", "list", "--open", "--json").json["changes"] == []


def test_failed_evals_change_the_exit_status_only_under_check(playgate, edited):
    propose = "playbook", "propose", "ticket-support", edited(*BREAKS_THE_CASE), "--reason", "x"
    assert "✗ reads-the-ticket-first  failed" in playgate(*propose).out
    checked = playgate(*propose, "--check", "--json", refused="EVALS_FAILED")
    assert checked.json["state"] == "CHANGE_STATE_PROPOSED"
    assert playgate(*propose[:3], edited(), "--reason", "x", "--check").err == ""


def test_an_edit_is_proposed_and_leaves_no_file(playgate, editor):
    kept = editor("the reply", "a short reply")
    change = playgate("playbook", "edit", "ticket-support", "--reason", "Shorter", "--json").json
    assert "a short reply" in str(change["card"]["comparisons"][0]["after"])
    editor("absent", "")
    playgate("playbook", "edit", "ticket-support", "--reason", "x", refused="NO_CHANGE")
    assert list(kept.iterdir()) == []


@pytest.mark.parametrize(
    ("new", "who", "reason"),
    [("guardrals:", "ada", "INVALID_ARGUMENT"), ("measures:", "tom", "NOT_ALLOWED")],
)
def test_a_refused_edit_is_not_lost(playgate, editor, new, who, reason):
    kept = editor("guardrails:", new)
    edit = "playbook", "edit", "ticket-support", "--reason", "x", "--as", who
    complaint = playgate(*edit, refused=reason).err
    [file] = kept.iterdir()
    assert new in file.read_text()
    assert shlex.quote(str(file)) in complaint


def test_an_edit_with_nobody_to_ask_names_the_missing_reason(playgate, editor, monkeypatch):
    kept = editor("the reply", "a short reply")
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    complaint = playgate("playbook", "edit", "ticket-support", refused="INVALID_ARGUMENT").err
    assert "Say why, with --reason." in complaint
    [file] = kept.iterdir()
    assert "a short reply" in file.read_text()


def test_rollback_proposes_and_activate_acts_at_once(playgate, proposed):
    change = proposed()
    playgate("changes", "review", change)
    playgate("changes", "promote", change)
    assert "-   do: Draft the reply." in playgate("diff", "ticket-support", 1, 2).out
    rollback = playgate("playbook", "rollback", "ticket-support", "--to", 1, "--json").json
    assert (rollback["state"], rollback["parts"][0]["base"]) == ("CHANGE_STATE_PROPOSED", 2)
    playgate("activate", "skill/ticket-support", 1, "--reason", "Incident", "--as", "operator")
    history = playgate("history", "skill/ticket-support").out
    assert "v2  superseded" in history
    assert "v1  live" in history
    assert f"by ci, in change {change[:8]}" in history


def test_a_case_can_be_added_from_options_or_from_a_file(playgate, tmp_path):
    def cases(*arguments):
        change = playgate("evals", "add", "curator", *arguments, "--json").json
        assert change["parts"][0]["scope"] == "SCOPE_CASES"
        return change["card"]["comparisons"][0]["after"]["skill"]["evals"]

    [case] = cases("--ask", "Tidy this week's notes", "--expect", "read:Notes")
    assert case["name"] == "tidy-this-week-s-notes"
    assert case["expect"] == [{"tool": "read", "target": "Notes"}]
    file = tmp_path / "cases.yaml"
    file.write_text("".join(f"- {{name: {n}, ask: Go, expect: [{{tool: read}}]}}\n" for n in "ab"))
    assert [case["name"] for case in cases("--file", file)] == ["a", "b"]


def test_evals_can_be_tried_without_filing(playgate, edited):
    assert "1 passed. Nothing was filed." in playgate("evals", "run", "ticket-support").out
    draft = "evals", "run", "ticket-support", edited(*BREAKS_THE_CASE), "--check", "--json"
    [result] = playgate(*draft, refused="EVALS_FAILED").json["results"]
    assert result["outcome"] == "OUTCOME_FAILED"
    playgate("evals", "run", "kb-writing", "--check", refused="EVALS_NOT_RUN")
    playgate("evals", "run", "context-curation", refused="NO_EVAL_CASES")
    assert playgate("changes", "list", "--open", "--json").json["changes"] == []


def test_an_agent_proposes_for_itself_without_seeing_its_cases(playgate, edited, company):
    run = {"id": "run-7", "agent": "support-agent", "skill": "ticket-support", "version": 1}
    company.client("support-agent").report_runs(
        reports=[{"run": run | {"status": "RUN_STATUS_RUNNING"}}]
    )
    propose = "playbook", "propose", "support-agent", edited(), "--reason", "x", "--run", "run-7"
    filed = playgate(*propose, "--as", "support-agent").out
    assert "is proposed" in filed
    assert "t-1001" not in filed
    change = filed.partition("changes show ")[2].split()[0]
    assert "Evals" not in playgate("changes", "show", change, "--as", "support-agent").out
    assert "run-7" in playgate("changes", "show", change).out
