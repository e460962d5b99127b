import re

from playgate import v1 as pb
from tests.client.steps import approved, tasks
from tests.support import changes
from tests.support.runs import started


def test_a_ramp_with_a_signal_is_ordered_scored_shown_and_cancelled(playgate, company):
    change_id, runtime = changes.reviewed(company.client("maya")), company.client("runtime")
    order = "--ramp", "5,25,50", "--hold", "2h", "--promote-when-safe", "--as", "maya"
    for bad in "thumbs,settle=soon", "thumbs,tolerance=0", "thumbs,colour=red", "failures":
        playgate(
            "changes", "canary", change_id, "--signal", bad, *order, refused="INVALID_ARGUMENT"
        )
    playgate("changes", "canary", change_id, "--signal", "thumbs,settle=90m", *order)
    skill = runtime.resolve(skill=changes.SKILL, task_id="t")
    runtime.report_runs(reports=[{"run": started(skill, "t", id="r", status="RUN_STATUS_FAILED")}])
    playgate("principals", "add", "judge", "--kind", "service", "--role", "scorer", "--save")

    score = "runs", "score", "--skill", changes.SKILL, "--task", "t", "--name", "thumbs"
    assert "Scored" in playgate(*score, "--verdict", "fail", "--as", "judge").out
    assert "already" in playgate(*score, "--verdict", "pass", "--as", "judge").out
    playgate(*score, "--verdict", "partial", "--as", "judge", refused="INVALID_ARGUMENT")

    card = " ".join(playgate("changes", "show", change_id).out.split())
    assert "settled after 90m" in card and "25% then 50% and promote it when it is safe" in card
    assert re.search(r"thumbs: failed (no data yet )?1 of 1", card)
    assert re.search(r"thumbs +0 of 1", playgate("runs", "scorecard", changes.SKILL).out)
    assert "thumbs: fail" in playgate("runs", "show", "r").out
    assert "order" not in playgate("changes", "cancel-order", change_id, "--json").json


def test_a_promotion_is_ordered_for_later(playgate, company):
    change_id = changes.reviewed(company.client("maya"))
    playgate("changes", "promote", change_id, "--at", "2001-01-01", refused="INVALID_ARGUMENT")
    assert "is to be promoted at" in playgate("changes", "promote", change_id, "--at", "2h").out
    assert "ada has ordered Playgate to promote it" in playgate("changes", "show", change_id).out


def test_signals_are_declared_in_a_skills_file_and_come_back_in_its_export(playgate, tmp_path):
    (folder := tmp_path / "refunds").mkdir()
    text = "---\nname: refunds\ndescription: Help.\n{}---\nBe kind.\n"
    listed = "metadata:\n  playgate-signals: thumbs,settle=2h,unscored=pass judge\n"
    (folder / "SKILL.md").write_text(text.format(listed.replace("2h", "soon")))
    assert "SKILL.md" in playgate("import", folder, "--reason", "x", refused="INVALID_ARGUMENT").err
    (folder / "SKILL.md").write_text(text.format(listed))
    playgate("import", folder, "--install", "--reason", "To test.")

    manifest = playgate("export", "skill/refunds", "--manifest").out
    assert "settle_seconds: 7200" in manifest
    (file := tmp_path / "refunds.yaml").write_text(manifest.replace("7200", "90"))
    filed = playgate("propose", file, "--reason", "Sooner.", "--json").json
    assert "less time to settle" in filed["parts"][0]["findings"][0]["text"]
    playgate("export", "skill/refunds", "--change", filed["id"], "--out", tmp_path / "out")
    assert (
        "thumbs,settle=90s,unscored=pass judge"
        in next(tmp_path.glob("out/**/SKILL.md")).read_text()
    )


def test_a_task_is_shown_the_revision_of_an_agent_that_it_is_routed_to(playgate, company):
    content = (ada := company.client("ada")).get_revision(resource="agent/triage").content
    content.agent.prompt = "Be brief."
    change_id = approved(ada, pb.Draft(resource="agent/triage", content=content))
    playgate("changes", "canary", change_id, "--percent", "50")
    for arm in True, False:
        [task] = tasks(change_id, 50, on_canary=arm, count=1)
        for command in ("playbook", "show"), ("agents", "resolve"):
            shown = playgate(*command, "triage", "--task", task, "--as", "runtime").out
            assert ("Be brief." in shown) == arm
