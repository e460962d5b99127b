"""A company whose teams look after their own, from the command line."""

import pytest

HEAD = "---\nname: greeting\ndescription: Greets people.\nallowed-tools: read\n{}---\n\nUse read.\n"
OWNERS = "metadata:\n  playgate-owners: support sales\n"


@pytest.fixture
def folder(playgate, tmp_path, monkeypatch):
    """A skill that support and sales own. sue and sal are their admins, and mel is in support."""
    monkeypatch.setenv("COLUMNS", "200")
    playgate("principals", "add", "mel", "--member-of", "support", "--save")
    playgate("principals", "add", "sue", "--admin-of", "support", "--save")
    playgate("principals", "add", "sal", "--admin-of", "sales", "--save")
    (folder := tmp_path / "greeting").mkdir()
    (folder / "SKILL.md").write_text(HEAD.format(OWNERS))
    (folder / "words.md").write_text("Hello.\n")
    playgate("import", folder, "--reason", "Edited", "--as", "mel")
    release(playgate, waiting(playgate))
    return folder


def waiting(playgate):
    (change,) = playgate("inbox", "--as", "sue", "--json").json["changes"]
    return change["id"]


def release(playgate, change_id):
    for who in ("sue", "sal"):
        playgate("changes", "review", change_id, "--without-evals", "Read it", "--as", who)
    playgate("changes", "promote", change_id, "--as", "sue")


def declared(playgate):
    return playgate("owners", "show", "greeting", "--json").json["revision"].get("owners", [])


def test_a_members_edit_to_a_bundled_file_goes_live_with_no_global_admin(playgate, company, folder):
    for name, team in [("greeter", "support"), ("closer", "sales")]:
        manifest = folder.parent / "agent.yaml"
        manifest.write_text(
            f"kind: agent\nname: {name}\nspec: {{team: {team}, skills: [greeting]}}"
        )
        who = "--as", {"support": "sue", "sales": "sal"}[team]
        change_id = playgate("propose", manifest, "--reason", "New", "--json", *who).json["id"]
        playgate("changes", "review", change_id, *who)
        playgate("changes", "promote", change_id, *who)

    (folder / "words.md").write_text("Good morning.\n")
    playgate("import", folder, "--reason", "Edited", "--as", "mel")
    change_id = waiting(playgate)
    waive = "changes", "review", change_id, "--without-evals", "Read it", "--as"
    assert "sal, sue, ada" in playgate(*waive, "mel", refused="NOT_ALLOWED").err
    assert "It needs another approval." in playgate(*waive, "sue").out
    card = playgate("changes", "show", change_id, "--as", "mel").out
    assert "It still needs the approval of an admin of sales: sal." in card
    playgate("changes", "promote", change_id, "--as", "sue", refused="WRONG_STATE")
    assert "It is reviewed." in playgate(*waive, "sal").out
    playgate("changes", "promote", change_id, "--as", "sal")

    runtime = company.client("ada")
    (file,) = runtime.resolve(skill="greeting").files
    assert runtime.download("greeting", file.digest) == b"Good morning.\n"
    history = playgate("history", "greeting", "--json").json["revisions"]
    assert {each["by"] for revision in history for each in revision["approvals"]} == {"sue", "sal"}
    assert "Declared owners: from none to sales, support" in playgate("audit", "report").out
    playgate("audit", "verify")


def test_files_carry_owners_and_silence_keeps_them(playgate, folder, tmp_path):
    (folder / "SKILL.md").write_text(HEAD.format("") + "Smile.\n")
    playgate("import", folder, "--reason", "Edited", "--as", "mel")
    release(playgate, waiting(playgate))
    assert declared(playgate) == ["sales", "support"]

    setting = "owners", "set", "greeting", "Support", "--reason", "Ours", "--as", "mel"
    preview = playgate(*setting, "--dry-run").out
    assert "declared owners were changed" in preview and "sal, sue, ada" in preview
    release(playgate, playgate(*setting, "--json").json["id"])
    assert "owners" in playgate("diff", "greeting", 2, 3).out
    assert "owners:\n- support" in playgate("export", "greeting", "--manifest").out.replace(
        "  ", ""
    )

    playgate("export", "greeting", "--out", out := tmp_path / "out" / "greeting")
    main = out / "SKILL.md"
    assert "playgate-owners: support" in main.read_text()
    assert "unchanged" in playgate("import", out, "--reason", "Edited", "--as", "mel").out
    main.write_text(main.read_text().replace("owners: support", "owners: sales, support"))
    assert "owners" in playgate("drift", out, status=1).out
    playgate("import", out, "--reason", "Edited", "--as", "mel")
    release(playgate, waiting(playgate))
    assert declared(playgate) == ["sales", "support"]

    dropping = "owners", "set", "greeting", "--none", "--reason", "Nobody's", "--json"
    release(playgate, playgate(*dropping).json["id"])
    assert declared(playgate) == []


def test_a_member_tries_cases_and_a_teams_admin_files_a_module(playgate, folder, tmp_path):
    playgate("evals", "run", "ticket-support", "--as", "mel")
    manifest = "kind: tool\nname: {}\nowners: {}\nspec: {{description: Looks.}}\n"
    (file := tmp_path / "ours.yaml").write_text(manifest.format("a", "[]"))
    assert "is empty" in playgate("propose", file, "--reason", "New", status=1).err
    file.write_text("---\n".join(manifest.format(name, "[support]") for name in "ab"))
    change_id = playgate("propose", file, "--reason", "New", "--json", "--as", "sue").json["id"]
    playgate("changes", "review", change_id, "--as", "sue")
    playgate("changes", "promote", change_id, "--as", "sue")
    playgate("disable", "module/ours", "--reason", "Oops", "--as", "sue")
    assert "sue disabled tool/a" in playgate("inbox", "--as", "maya").out


def test_the_list_shows_owners_and_keeps_to_a_team(playgate):
    listed = playgate("list", "skills", "--team", "sales").out
    assert "sales, support" in listed and "customer-lookup" in listed and "kb-writing" not in listed
    assert playgate("list", "--search", "no such").out == "Nothing that is live matches.\n"
