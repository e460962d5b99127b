import io
import re
import sys
from pathlib import Path

import pytest
import yaml

from playgate import v1 as pb
from tests.authoring.improving.shop import edit
from tests.kernel.domain.test_secret_shapes import noise
from tests.support.model_server import Answer

GROUNDS = {"why": "As with Ines Okafor.", "patterns": [1]}


def case(name, kind, value):
    checks = [{"kind": kind, "value": value}]
    return {"name": name, "ask": "Write on exports.", "checks": checks, **GROUNDS}


DRAFTED = {
    "cases": [case("is-plain", "lacks", "utilise"), case("has-a-title", "regex", "^# ")],
    "edits": [edit("step Write", "Use short words.") | GROUNDS],
}


@pytest.fixture
def optimize(playgate, shop):
    shop.write = lambda: DRAFTED
    return lambda *words, **expected: playgate("optimize", "kb-writing", *words, **expected)


@pytest.fixture
def typing(monkeypatch):
    def keys(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True, raising=False)

    return keys


def report(company, run_id, text, skill="kb-writing", **fields):
    usual = {"status": pb.RUN_STATUS_COMPLETED, "verdict": pb.VERDICT_PASS}
    run = pb.Run(id=run_id, skill=skill, version=1, **usual | fields)
    payload = text and pb.RunPayload(deliverables=[pb.NamedText(name="article", text=text)])
    reports = [pb.RunReport(run=run, payload=payload or None)]
    assert not company.client("runtime").report_runs(reports=reports).refused_runs


def filed(company):
    ada = company.client("ada")
    listed = ada.list_changes(states=[pb.CHANGE_STATE_PROPOSED]).changes
    return [ada.get_change(change_id=change.id) for change in reversed(listed)]


def test_the_demo_company_has_patterns_that_need_no_model(playgate, company):
    report(company, "unfinished", "", status=pb.RUN_STATUS_RUNNING)
    out = playgate("optimize", "kb-writer").out
    assert "Found 5 patterns in 6 runs of kb-writing." in out
    assert "'clarity' fell short in 4 of 6 runs" in out
    assert "article-6, article-4, article-3, article-2" in out
    assert "fewer than 3" not in out
    assert "fewer than 3" in playgate("optimize", "kb-writing", "--last", 2).out
    named = playgate("optimize", "kb-writing", "--runs", "article-1, article-5,article-1", "--json")
    assert named.json["runs"] == 2
    playgate("optimize", "ticket-support", "--runs", "article-1", refused="INVALID_ARGUMENT")
    assert "0 patterns in 0 runs" in playgate("optimize", "ticket-support").out


def test_nothing_is_filed_unless_a_person_chooses_or_says_so(optimize, company, model):
    optimize("--no-model")
    assert not model.requests
    outcome = optimize("--report", "found.yaml")
    assert outcome.out.index("name: is-plain") < outcome.out.index("+ Use short words.")
    assert "Nothing was filed" in outcome.err
    assert not filed(company)
    assert len(yaml.safe_load(Path("found.yaml").read_text())["fixes"]) == 3
    optimize("--report", "found.yaml", refused="INVALID_ARGUMENT")


def test_the_cases_are_proposed_first_and_both_proposals_cite_their_runs(optimize, company):
    told = optimize("--yes", "--json").json
    cases, edits = both = filed(company)
    assert [change["id"] for change in told["changes"]] == [cases.id, edits.id]
    assert [change.parts[0].scope for change in both] == [pb.SCOPE_CASES, pb.SCOPE_PLAYBOOK]
    for change in both:
        assert change.origin.machine_written
        assert change.origin.evidence == told["fixes"][0]["runs"]
        assert "Okafor" not in change.reason
    ada = company.client("ada")
    ada.approve_without_evals(change_id=cases.id, reason="No model.")
    ada.promote(change_id=cases.id)
    ada.rebase(change_id=edits.id)
    assert "is-plain" in [each.name for each in ada.get_change(change_id=edits.id).cases]


def test_a_false_alarm_in_a_fix_can_be_vouched_for(optimize, company, shop):
    fix = edit("step Write", f"Cite ghp_{noise(36)}.") | GROUNDS
    shop.write = lambda: {"cases": [], "edits": [fix]}
    refusal = optimize("--yes", refused="SECRET_FOUND").err
    fingerprint = re.search(r"vouch for it: (\w+)", refusal)[1]
    optimize("--yes", "--vouch", fingerprint)
    [change] = filed(company)
    assert change.origin.vouched == [fingerprint]


def test_a_person_picks_among_the_fixes(optimize, company, typing):
    typing("r\n\np\nn\nn\ny\n")
    assert "stays in the log for good" in optimize().out
    [change] = filed(company)
    assert change.card.comparisons[0].after.skill.playbook.steps[1].do.endswith("short words.")
    assert Path("optimize-kb-writing.yaml").exists()


def test_a_fix_that_misquotes_weakens_or_cites_nothing_is_dropped(optimize, shop):
    edits = [
        edit("step Write", "x", before="Not in the playbook") | GROUNDS,
        edit("guardrails", "Seldom", before="Never") | GROUNDS,
        edit("goal", "Be clear.") | GROUNDS | {"patterns": [99]},
    ]
    cases = [case("uses-the-house-headings", "contains", "x"), case("bad", "regex", "(")]
    shop.write = lambda: {"cases": cases, "edits": edits}
    told = optimize("--yes", "--json").json
    assert not told["fixes"]
    reasons = ["not valid", "not valid", "is not in", "weakens", "cites no"]
    assert all(why in text for why, text in zip(reasons, told["dropped"], strict=True))


def test_a_check_that_recent_passing_runs_fail_is_flagged(optimize, company, shop):
    report(company, "good", "Clear the filter.")
    report(company, "erased", "We utilise Zora's filter.")
    company.client("ada").erase_run(run_id="erased")
    plain, titled, _ = optimize("--json").json["fixes"]
    assert not plain["warnings"]
    assert titled["warnings"][0].startswith("1 of 1 recent passing runs fail")
    assert "Clear the filter." in str(shop.told_the_writer)
    assert "Zora" not in str(shop.told_the_writer)


def test_a_skills_first_cases_go_in_one_change_with_the_edits(playgate, company, shop):
    report(company, "sad", "", skill="context-curation", verdict=pb.VERDICT_FAIL)
    shop.write = lambda: DRAFTED | {"edits": [edit("goal", "Be brief.") | GROUNDS]}
    playgate("optimize", "context-curation", "--yes")
    [change] = filed(company)
    assert (change.parts[0].scope, len(change.cases)) == (pb.SCOPE_WHOLE, 2)


def test_an_outage_still_shows_the_patterns(optimize, shop):
    shop.write = lambda: Answer(status=500)
    assert "Found 5 patterns" in optimize(refused="UNAVAILABLE").out
