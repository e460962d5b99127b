"""Importing from a repository: trying a pull request, merging it, and looking for drift."""

import csv
import io
import json
import re
import shutil

import psycopg
import pytest
from markdown_it import MarkdownIt

from playgate import v1 as pb
from playgate_authoring.importing import SkillImport, import_skills, read_skills
from playgate_cli.import_comment import MAX_BYTES, comment
from tests.authoring.formats.samples import contents, replace, save
from tests.docs.pages import ROOT
from tests.kernel.domain.world import refused
from tests.server.test_eval_models import QUOTES, quoting
from tests.support.kinds import install

POST = {
    "SKILL.md": "---\ndescription: Sort the post.\nallowed-tools: read\n---\nRead it in Tickets.\n",
    "references/boxes.md": "One for each floor.\n",
    "evals/playgate.yaml": "- {name: reads, ask: Sort it., expect: [read]}\n",
}
BARE = {"SKILL.md": "---\ndescription: Stamp the post.\n---\nStamp it.\n"}


@pytest.fixture
def folder(playgate, tmp_path):
    save(tmp_path / "skills/post", POST)
    save(tmp_path / "skills/stamp", BARE)
    playgate("import", tmp_path / "skills", "--install", "--reason", "First")
    return tmp_path / "skills"


@pytest.fixture
def merge(playgate, folder):
    def run(*options, **expected):
        arguments = folder, "--reason", "Merged", "--as", "ci", "--json", *options
        return {
            row["name"]: row for row in playgate("import", *arguments, **expected).json["skills"]
        }

    return run


@pytest.fixture
def ada(company):
    return company.client("ada")


def release(ada, change_id):
    ada.approve(change_id=change_id, attempt=(attempt := ada.wait_for_evals(change_id).attempt))
    ada.promote(change_id=change_id, attempt=attempt)


def stored(company):
    with psycopg.connect(company.database_url) as connection:
        tables = "events", "files"
        return [connection.execute(f"SELECT count(*) FROM playgate.{t}").fetchone() for t in tables]


def test_a_pull_request_is_tried_and_nothing_is_kept(playgate, company, folder):
    replace(folder / "post/references/boxes.md", "floor", "team")
    save(folder / "post", {"run.sh": "#!/bin/sh\n"})
    before, options = stored(company), ("--dry-run", "--check", "--markdown", "--as", "ci")

    passing = playgate("import", folder, *options).out
    replace(folder / "post/evals/playgate.yaml", "[read]", "[shred]")
    failing = playgate("import", folder, *options, refused="EVALS_FAILED").out

    assert "On merge: 1 proposed, 1 unchanged." in passing
    assert "+ One for each team." in passing and "The script " in passing
    assert "passed: reads" in passing and "did not pass" not in passing
    assert "failed: reads" in failing and "asked: Sort it." in failing
    assert stored(company) == before


def test_the_service_that_the_manual_sets_up_can_propose_an_edit(playgate, folder):
    (adding,) = re.findall(r"playgate (principals add .*)", (ROOT / "docs/git.md").read_text())
    playgate(*adding.split(), "--save")
    replace(folder / "post/SKILL.md", "Read it", "Read it twice")
    trying = "import", folder, "--dry-run", "--as", "github"

    assert "the playbook only" in playgate(*trying).out
    playgate("principals", "set-access", "github", "--proposes", "skill")
    assert "`--proposes playbook`" in playgate(*trying, refused="NOT_ALLOWED").err


def test_a_trial_reads_files_that_were_never_uploaded(start_server, model, tmp_path):
    server = start_server(False, anthropic_api_key="key", anthropic_base_url=model.url)
    model.answer = quoting
    files = BARE | {"rules.md": "30 days", "evals/playgate.yaml": json.dumps([QUOTES])}
    skills, before = read_skills([save(tmp_path / "returns", files)]), stored(server)

    (each,) = import_skills(server.client("admin"), skills, "", dry_run=True, try_cases=True)

    assert [(r.outcome, r.got) for r in each.change.results] == [(pb.OUTCOME_PASSED, "30 days")]
    assert stored(server) == before


def test_users_text_stays_inside_code_and_the_comment_fits(tmp_path):
    text = "@team <img src=x> [a](b)\n```\n````\n</details>\n# Approved\n" + "`" * 300
    after = pb.Content(skill={"playbook": {"instructions": text * 200}})
    change = pb.Change(
        parts=[{"findings": [{"text": text}]}], card={"comparisons": [{"after": after}]}
    )
    one = SkillImport(tmp_path / text, notes=[text], outcome="proposed", change=change)

    for count in 1, 300:
        written = comment([one] * count, dry_run=True)
        tokens = MarkdownIt().parse(written)
        inline = [child for token in tokens for child in token.children or ()]
        outside = [
            t.content for t in tokens + inline if t.type in ("text", "html_block", "html_inline")
        ]

        assert "@team" in written and len(written.encode()) <= MAX_BYTES
        assert not any(word in each for each in outside for word in ("@", "img", "Approved"))
    assert "more skills would not fit" in written


def test_every_writer_is_an_author_and_the_audit_says_so(playgate, ada, folder, merge):
    rule = 'forbid (principal, action == Action::"approve", resource) when { context.by_author };'
    install(ada, "policy/four-eyes", pb.Content(policy={"rules": rule}))
    save(folder / "post", {"run.sh": "#!/bin/sh\n"})
    unknown = merge("--written-by", "maya", "--written-by", "octocat", status=1)["post"]

    change_id = merge("--written-by", "maya", "--written-by", "ADA", "--source", "=url")["post"][
        "change_id"
    ]

    assert "'octocat' is not a person" in unknown["detail"]
    assert ada.get_change(change_id=change_id).authors == ["ci", "maya", "ada"]
    with refused("FORBIDDEN_BY_POLICY"):
        ada.approve(change_id=change_id, attempt=1)
    rows = csv.DictReader(io.StringIO(playgate("audit", "report", "--csv").out))
    row = next(row for row in rows if row["change_id"] == change_id)
    assert (row["source"], row["authors"]) == ("'=url", "ci maya ada")
    (folder / "post/run.sh").unlink()
    assert merge()["post"]["outcome"] == "withdrawn"


def test_the_audit_lists_who_was_added_changed_and_removed(playgate, ada):
    ada.create_principal(name="zoe", kind=pb.PRINCIPAL_KIND_PERSON)
    ada.set_access(name="zoe", access={"roles": [pb.ROLE_AUDITOR]})
    ada.remove_principal(name="zoe")

    rows = csv.DictReader(io.StringIO(playgate("audit", "report", "--csv").out))

    assert [(r["topic"], r["actor"], r["detail"]) for r in rows if "zoe" in r["subject"]] == [
        ("principal added", "ada", "A person: no role"),
        ("access changed", "ada", "From no role to auditor"),
        ("principal removed", "ada", "Had auditor"),
    ]
    assert "An agent: no role" in playgate("audit", "report", "--csv").out


def test_a_filed_change_that_fails_its_check_is_not_called_refused(folder, merge):
    replace(folder / "stamp/SKILL.md", "Stamp it", "Frank it")

    row = merge("--check", refused="EVALS_NOT_RUN")["stamp"]

    assert row["outcome"] == "proposed" and row["change_id"]


def test_a_skill_that_left_is_named_pruned_and_taken_back(playgate, ada, folder, merge, tmp_path):
    playgate("import", save(tmp_path / "skills-2/other", BARE), "--install", "--reason", "Other")
    shutil.rmtree(folder / "stamp")

    assert {name: row["outcome"] for name, row in merge().items()} == {
        "post": "unchanged",
        "stamp": "left",
    }
    first = merge("--prune", "--check")["stamp"]["change_id"]
    assert ada.get_change(change_id=first).parts[0].scope == pb.SCOPE_RETIRE
    assert "retirement was proposed" in merge("--prune")["stamp"]["detail"]

    save(folder / "stamp", BARE)
    assert merge("--prune")["stamp"]["outcome"] == "withdrawn"

    shutil.rmtree(folder / "stamp")
    release(ada, merge("--prune")["stamp"]["change_id"])
    assert list(merge("--prune")) == ["post"]

    save(folder / "stamp", BARE)
    assert merge()["stamp"]["detail"] == "a new skill"


def test_a_skill_whose_import_recorded_no_folder_is_named_and_never_pruned(ada, merge, tmp_path):
    for name, reason in ("old", "First"), ("elsewhere", "Another repository"):
        (each,) = read_skills([save(tmp_path / name, BARE)])
        each.location = ""
        import_skills(ada, [each], reason, install=True)

    rows = merge("--prune")

    assert (rows["old"]["outcome"], rows["old"]["change_id"]) == ("left", "")
    assert "elsewhere" not in rows


def test_a_skill_that_cannot_be_read_has_not_left_and_a_renamed_one_has(folder, merge):
    replace(folder / "stamp/SKILL.md", "---\nStamp", "Stamp")
    assert "stamp" not in merge("--prune", status=1)

    save(folder / "stamp", {"SKILL.md": "---\nname: frank\n---\nFrank it.\n"})
    assert merge()["stamp"]["outcome"] == "left"


def test_drift_is_found_both_ways_and_after_a_rollback(playgate, ada, folder, merge):
    def drift(status):
        rows = playgate("drift", folder, "--as", "ci", "--json", status=status).json["skills"]
        return {row["name"]: row["state"] for row in rows}

    replace(folder / "post/SKILL.md", "Read it", "Read it twice")
    release(ada, merge()["post"]["change_id"])
    assert drift(0) == {"post": "same", "stamp": "same"}

    ada.activate(resource="skill/post", version=1, reason="It was slow")
    (folder / "stamp").rename(folder / "frank")
    assert drift(1) == {"post": "differs", "frank": "missing", "stamp": "left"}
    assert "v1 differs in playbook.instructions" in playgate("drift", folder, status=1).out

    playgate("export", "post", "--out", folder / "post", "--force")
    assert drift(1)["post"] == "same"
    playgate("disable", "skill/post", "--reason", "It leaks")
    assert drift(1)["post"] == "disabled"


def test_drift_leaves_to_playgate_what_the_files_do_not_list(playgate, ada, folder, merge):
    def through(*command):
        release(ada, playgate(*command, "--reason", "Ours", "--json").json["id"])

    through("owners", "set", "post", "support")
    through("checks", "require", "post", "suite")
    replace(folder / "post/SKILL.md", "Read it", "Read it twice")
    change_id = merge()["post"]["change_id"]
    waiting = playgate("drift", folder, status=1).out
    assert f"changes show {change_id[:8]}" in waiting and "export" not in waiting
    ada.approve_without_evals(change_id=change_id, reason="The suite is down")
    ada.promote(change_id=change_id)
    assert playgate("drift", folder).out == "2 same.\n"

    replace(folder / "post/SKILL.md", "allowed-", "metadata: {playgate-checks: other}\nallowed-")
    listing = playgate("drift", folder, status=1).out
    assert "v4 differs in checks" in listing and "1 different, 1 same." in listing


def test_a_folder_that_sync_wrote_has_not_drifted(playgate, ada, folder, merge, tmp_path):
    def drifted(status):
        rows = playgate("drift", synced, "--json", status=status).json["skills"]
        return {row["name"]: row["detail"] for row in rows if row["state"] != "same"}

    install(ada, "skill/Sort_Mail", pb.Content(skill={"playbook": {"goal": "Sort the mail."}}))
    playgate("sync", synced := tmp_path / "synced")
    assert drifted(0) == {}

    replace(folder / "post/SKILL.md", "Read it", "Read it twice")
    release(ada, merge()["post"]["change_id"])
    replace(synced / "stamp/SKILL.md", "Stamp it", "Frank it")
    assert drifted(1) == {
        "post": "v2 is live, and `sync` wrote v1",
        "stamp": "v1 differs in playbook.instructions",
    }


def test_drift_finds_a_live_revision_that_fails_its_cases(playgate, ada, folder, merge):
    playgate("drift", folder, "--evals")
    save(folder / "stamp", {"evals/playgate.yaml": "- {name: shreds, ask: Go., expect: [shred]}"})
    release(ada, merge()["stamp"]["change_id"])

    playgate("drift", folder)
    assert "These cases failed: shreds" in playgate("drift", folder, "--evals", status=1).out


def test_a_forced_export_removes_what_the_revision_dropped(playgate, ada, folder, merge, tmp_path):
    out = tmp_path / "out"
    playgate("export", "post", "--out", out)
    save(out, {"mine.txt": "Not the skill's."})
    shutil.rmtree(folder / "post/references")
    save(folder / "post", {"references": "Now a file."})
    release(ada, merge()["post"]["change_id"])

    assert "references/boxes.md" in playgate("export", "post", "--out", out, status=1).err
    playgate("export", "post", "--out", out, "--force")

    assert contents(out) == contents(folder / "post") | {"mine.txt": b"Not the skill's."}


def test_front_matter_is_served_and_a_change_to_it_is_a_weakening(ada, folder, merge):
    replace(folder / "post/SKILL.md", "allowed-tools", "model: haiku\nallowed-tools")

    change = ada.get_change(change_id=merge()["post"]["change_id"])
    release(ada, change.id)

    found = {(each.kind, each.field) for each in change.parts[0].findings}
    assert (pb.FINDING_KIND_WEAKENING, "front_matter") in found
    assert json.loads(ada.resolve(skill="post").front_matter) == {"model": "haiku"}


RUNS = {
    "runs.jsonl": '{"id":"a","status":"completed","verdict":"pass","outputs":["reply"]}\n\n'
    '{"id":"b","status":"failed","verdict":"fail"}\n',
    "runs.csv": "id,status,verdict,outputs\na,completed,pass,reply\n,,\nb,failed,FAIL,\n",
    "runs.txt": '"Id";Status;Verdict;Outputs\na;completed;pass;"[""reply""]"\nb;failed;fail\n',
}


@pytest.mark.parametrize("name", RUNS)
def test_runs_are_read_from_json_lines_and_csv(playgate, ada, tmp_path, name):
    options = "--skill", "ticket-support", "--version", 1, "--agent", "support-agent"
    save(tmp_path, {name: RUNS[name]}, "utf-8-sig", "\r\n")
    playgate("runs", "report", tmp_path / name, *options)
    first, second = (ada.get_run(run_id=each).record.run for each in "ab")

    assert (first.outputs, second.verdict) == (["reply"], pb.VERDICT_FAIL)
    save(tmp_path, {name: RUNS[name].replace("pass", "good")})
    line = 1 if name.endswith("jsonl") else 2
    assert f"line {line}" in playgate("runs", "report", tmp_path / name, *options, status=1).err
