import pytest

from playgate import names
from playgate import v1 as pb
from playgate_authoring.formats.documents import read_manifests
from tests.authoring.formats.samples import EVALS, PLAYBOOK, RUNBOOK, SKILL, contents, replace, save

PLANTS = "skill/plant-care"


class Repository:
    """A folder of skills, imported as CI would, and an admin who reviews."""

    def __init__(self, playgate, company, folder):
        self.playgate, self.admin, self.folder = playgate, company.client("ada"), folder
        self.main = save(folder / "plant care", SKILL | EVALS) / "SKILL.md"

    def run(self, *options, **expected):
        return self.playgate("import", self.folder, "--reason", "Merged", *options, **expected)

    def merge(self, *options):
        """The outcome for the one skill, and its change."""
        (row,) = self.run("--as", "ci", "--json", *options).json["skills"]
        change = row["change_id"] and self.admin.get_change(change_id=row["change_id"])
        return row["outcome"], change

    def release(self, change_id):
        read = {"change_id": change_id, "attempt": self.admin.wait_for_evals(change_id).attempt}
        self.admin.approve_without_evals(**read, reason="No model here")
        self.admin.promote(**read)

    def edit_live(self, old, new):
        playbook = self.live.playbook
        playbook.instructions = playbook.instructions.replace(old, new)
        draft = pb.Draft(resource=PLANTS, playbook=playbook)
        self.release(self.admin.propose(draft=draft, reason="By hand").change_id)

    @property
    def live(self):
        return self.admin.get_revision(resource=PLANTS).content.skill

    @property
    def changes(self):
        return list(self.admin.list_changes.all(resource=PLANTS))


@pytest.fixture
def fresh(playgate, company, tmp_path):
    return Repository(playgate, company, tmp_path / "dépôt")


@pytest.fixture
def repo(fresh):
    fresh.run("--install")
    return fresh


def proposed(change):
    return change.card.comparisons[0].after.skill


def test_every_format_installs_and_exports_byte_for_byte(fresh, playgate, tmp_path):
    calling = PLAYBOOK["PLAYBOOK.md"].replace("gate: Approve", "playbook: seeds")
    save(fresh.folder / "repot", PLAYBOOK | {"PLAYBOOK.md": calling}, "utf-8-sig", "\r\n")
    save(fresh.folder / "seeds", RUNBOOK)

    assert "3 installed." in fresh.run("--install").out

    for name, folder in ("plant-care", "plant care"), ("repot", "repot"), ("seeds", "seeds"):
        playgate("export", f"skill/{name}", "--out", tmp_path / name)
        assert contents(tmp_path / name) == contents(fresh.folder / folder)


def test_importing_twice_files_nothing_and_newer_files_amend_the_proposal(fresh):
    outcome, first = fresh.merge("--source", "commit-1")
    assert (outcome, first.origin.source) == ("proposed", "commit-1")
    assert fresh.merge()[0] == "unchanged"

    replace(fresh.main, "twice", "once")
    outcome, second = fresh.merge()
    assert (outcome, second.id, second.attempt) == ("amended", first.id, 2)

    fresh.release(first.id)
    assert fresh.merge() == ("unchanged", "")
    assert len(fresh.changes) == 1


def test_a_dry_run_files_and_uploads_nothing(fresh):
    assert "nothing was filed: 1 proposed" in fresh.run("--dry-run").out

    assert not fresh.changes
    digest = names.digest(fresh.main.read_bytes())
    assert fresh.admin.find_missing_files(digests=[digest]).digests == [digest]


def test_each_change_is_the_narrowest_that_exports_the_same_files(repo, playgate, tmp_path):
    folder = repo.main.parent
    for file, old, new, scope in [
        ("SKILL.md", "twice", "once", pb.SCOPE_PLAYBOOK),
        ("evals/evals.json", "Twice", "Once", pb.SCOPE_CASES),
        ("SKILL.md", "house plants", "plants", pb.SCOPE_PLAYBOOK),
        ("SKILL.md", "1.10", "1.11", pb.SCOPE_WHOLE),
        ("references/sols légers.md", "Sand", "Grit", pb.SCOPE_WHOLE),
    ]:
        replace(folder / file, old, new)
        _, change = repo.merge()
        assert change.parts[0].scope == scope
        repo.release(change.id)
        playgate("export", PLANTS, "--out", tmp_path / "out", "--force")
        assert contents(tmp_path / "out") == contents(folder)


def test_an_import_after_an_activate_does_not_undo_it(repo):
    replace(repo.main, "twice", "once")
    repo.release(repo.merge()[1].id)
    repo.admin.activate(resource=PLANTS, version=1, reason="Ferns died")

    assert repo.merge() == ("unchanged", "")

    replace(repo.main, "dry", "warm")
    text = proposed(repo.merge()[1]).playbook.instructions
    assert "twice" in text
    assert "warm" in text


def test_files_exported_before_an_activate_do_not_undo_it_either(repo, playgate):
    repo.edit_live("twice", "once")
    playgate("export", PLANTS, "--out", repo.main.parent, "--force")
    assert repo.merge() == ("unchanged", "")

    repo.admin.activate(resource=PLANTS, version=1, reason="Ferns died")

    assert repo.merge() == ("unchanged", "")


def test_an_edit_to_the_same_line_is_a_conflict_until_a_base_is_given(repo):
    repo.edit_live("twice", "once")
    replace(repo.main, "twice", "thrice")

    error = repo.run(refused="MERGE_CONFLICT").err
    assert "playbook.instructions" in error
    assert "--base 2" in error

    assert "thrice" in proposed(repo.merge("--base", 2)[1]).playbook.instructions


def test_what_the_files_cannot_say_is_kept(repo):
    skill = repo.live
    skill.risk = pb.RISK_MEDIUM
    skill.permissions.append("Greenhouse")
    skill.playbook.guardrails.append("Never advise eating a plant.")
    skill.evals.add(name="mine", ask="Moss?", checks=[{"contains": "damp"}])
    draft = pb.Draft(resource=PLANTS, content={"skill": skill})
    repo.release(repo.admin.propose(draft=draft, reason="By hand").change_id)
    (repo.main.parent / "evals/evals.json").unlink()
    replace(repo.main, "Grep", "Glob")

    after = proposed(repo.merge()[1])

    assert "Glob" in after.tools
    assert (after.risk, after.permissions, after.evals) == (skill.risk, ["Greenhouse"], skill.evals)
    assert after.playbook == skill.playbook


def test_an_import_over_a_skill_from_a_manifest_keeps_its_tools_and_cases(
    playgate, company, tmp_path
):
    live = company.client("ada").get_revision(resource="skill/ticket-support").content.skill
    save(tmp_path / "in", {"SKILL.md": "---\ndescription: Help.\n---\nRead the ticket.\n"})

    outcome = playgate("import", tmp_path / "in", "--name", "ticket-support", "--dry-run", "--json")

    after = outcome.json["changes"][0]["card"]["comparisons"][0]["after"]["skill"]
    assert after["tools"] == live.tools
    assert [case["name"] for case in after["evals"]] == [case.name for case in live.evals]


def test_rejected_files_are_not_proposed_again_but_withdrawn_ones_are(repo):
    replace(repo.main, "twice", "once")
    _, first = repo.merge()
    replace(repo.main, "once", "twice")
    assert repo.merge()[0] == "withdrawn"
    assert repo.admin.get_change(change_id=first.id).state == pb.CHANGE_STATE_REJECTED

    replace(repo.main, "twice", "once")
    outcome, second = repo.merge()
    assert outcome == "proposed"

    repo.admin.reject(change_id=second.id, reason="Too dry")
    assert repo.merge() == ("unchanged", "")


def test_newer_files_keep_a_reviewers_amendment(repo):
    replace(repo.main, "twice", "once")
    _, change = repo.merge()
    playbook = proposed(change).playbook
    playbook.guardrails.append("Never advise eating a plant.")
    repo.admin.amend(change_id=change.id, draft=pb.Draft(resource=PLANTS, playbook=playbook))

    for old, new in ("once", "thrice"), ("dry", "warm"):
        replace(repo.main, old, new)
        outcome, amended = repo.merge()
        assert outcome == "amended"
        assert new in proposed(amended).playbook.instructions
        assert proposed(amended).playbook.guardrails == playbook.guardrails


def test_install_leaves_a_change_to_a_live_skill_for_review(repo):
    replace(repo.main, "twice", "once")

    assert "1 proposed." in repo.run("--install").out
    assert "twice" in repo.live.playbook.instructions


def test_a_bad_file_or_a_shared_name_stops_only_the_skills_concerned(fresh):
    save(fresh.folder, {"bad/SKILL.md": "---\ndescription: a\nb\n---\n"})
    save(fresh.folder, {f"{n}/SKILL.md": f"---\nname: twin\ndescription: {n}\n---\n" for n in "ab"})
    save(fresh.folder, {f"many/{n}/SKILL.md": f"# Skill {n}\n" for n in range(25)})
    save(fresh.folder, {"RUNBOOK.md": "# Whom to call at night\n"})
    (fresh.folder / "mirror").mkdir()
    (fresh.folder / "mirror/SKILL.md").symlink_to(fresh.main)

    first, second = fresh.run(status=1), fresh.run(status=1)

    assert "3 refused, 26 proposed." in first.out
    assert "3 refused, 26 unchanged." in second.out
    assert "bad/SKILL.md, line 4" in first.err
    assert first.err.count("has the same name") == 2


def test_check_fails_when_the_evals_did_not_pass(fresh):
    fresh.run("--check", refused="EVALS_NOT_RUN")

    assert len(fresh.changes) == 1


def test_what_was_not_imported_is_exported_as_a_manifest(playgate, company, tmp_path):
    live = company.client("ada").get_revision(resource="agent/triage").content

    text = playgate("export", "agent/triage", "--alone").out
    playgate("export", "agent/triage", "--alone", "--out", tmp_path / "out")

    assert (tmp_path / "out/triage.yaml").read_text() == text
    assert read_manifests(tmp_path / "out/triage.yaml") == [
        pb.Manifest(name="triage", content=live)
    ]


def test_a_merge_does_not_undo_what_a_person_imported_from_elsewhere(repo, playgate, tmp_path):
    playgate("export", PLANTS, "--out", tmp_path / "fix")
    replace(tmp_path / "fix/SKILL.md", "twice", "once")
    filed = playgate("import", tmp_path / "fix", "--reason", "Urgent", "--json")
    repo.release(filed.json["changes"][0]["id"])

    assert repo.merge() == ("unchanged", "")


def test_a_retired_skill_comes_back_only_when_asked(repo):
    retiring = repo.admin.propose(draft=pb.Draft(resource=PLANTS, retire=True), reason="Unused")
    repo.release(retiring.change_id)
    assert repo.merge() == ("unchanged", "")

    replace(repo.main, "twice", "once")
    assert "retired" in repo.run(refused="MERGE_CONFLICT").err
    assert repo.merge("--base", 0)[0] == "proposed"


def test_an_admin_installs_what_ci_proposed_but_not_what_somebody_slipped_in(fresh, company):
    save(fresh.folder / "seeds", RUNBOOK)
    fresh.run("--as", "ci")
    (change,) = fresh.changes
    draft = pb.Draft(resource=PLANTS, content={"skill": {"playbook": {"goal": "Other."}}})
    company.client("ci").amend(change_id=change.id, draft=draft)

    assert "1 unchanged, 1 installed." in fresh.run("--install", refused="CONTENT_CHANGED").out


def test_a_bundled_file_that_was_edited_on_both_sides_merges_by_line(repo):
    (notes := repo.main.parent / "notes.md").write_bytes(b"a\nb\nc\n")
    repo.release(repo.merge()[1].id)
    skill = repo.live
    (file,) = (each for each in skill.files if each.path == "notes.md")
    file.digest = repo.admin.upload(b"A\nb\nc\n")
    draft = pb.Draft(resource=PLANTS, content=pb.Content(skill=skill))
    repo.release(repo.admin.propose(draft=draft, reason="By hand").change_id)
    notes.write_bytes(b"a\nb\nC\n")

    (file,) = (each for each in proposed(repo.merge()[1]).files if each.path == "notes.md")

    assert repo.admin.download("plant-care", file.digest) == b"A\nb\nC\n"


def test_imports_that_edit_opposite_ends_of_one_document_rebase(repo):
    original = repo.main.read_text()
    repo.main.write_text(original + "\nWipe the leaves.\n")
    (repo.main.parent / "notes.md").write_text("It makes this a change to the whole skill.")
    _, stale = repo.merge()
    repo.main.write_text(original.replace("\n---\n", "\n---\nWear gloves.\n", 1))
    (repo.main.parent / "notes.md").rename(repo.main.parent / "other.md")
    (row,) = repo.run("--json").json["skills"]
    repo.release(row["change_id"])

    repo.playgate("changes", "rebase", stale.id)

    skill = proposed(repo.admin.get_change(change_id=stale.id))
    source = repo.admin.download("plant-care", skill.playbook_sources[0].digest).decode()
    for text in skill.playbook.instructions, source:
        assert "Wear gloves." in text and "Wipe the leaves." in text
