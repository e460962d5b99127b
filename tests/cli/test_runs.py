import json
import re

REPORT = """\
run:
  id: run-1001
  skill: ticket-support
  version: 1
  status: completed
  verdict: pass
  duration_seconds: 2.5
  steps: [{name: Reply, retries: 1}]
  checks: [{name: tone, verdict: pass, scores: [3, 5]}]
payload: {summary: Refunded Ines.}
"""


def test_a_run_is_reported_labelled_scored_and_erased(playgate, tmp_path):
    assert playgate("runs", "list", "--skill", "ticket-support").out == "No run matches.\n"
    file = tmp_path / "run.yaml"
    file.write_text(REPORT)
    assert "Recorded 1 run." in playgate("runs", "report", file, "--as", "runtime").out
    shown = playgate("runs", "show", "run-1").out
    assert "Refunded Ines." in shown
    assert re.search(r"tone +pass +3 → 5", shown)
    playgate("runs", "label", "run-1", "fail", "--as", "maya")
    assert re.search(r"run-1001 .* completed +pass +maya: fail", playgate("runs", "list").out)
    none = playgate("runs", "list", "--skill", "ticket-support", "--verdict", "fail").out
    assert none == "No run matches.\n\nIn all, 1 run ended: 1 passed, 0 partial, 0 failed.\n"
    scores = playgate("runs", "scorecard", "ticket-support").out
    assert re.search(r"v1 +1 of 1 \(100.0%\) +0 +0 +2.50 s .* 0 of 1", scores)
    playgate("runs", "erase", "run-1")
    erased = playgate("runs", "show", "run-1001").out
    assert "Ines" not in erased
    assert "erased" in erased


def test_a_bad_run_in_a_long_file_is_named_and_the_rest_are_kept(playgate, tmp_path):
    runs = [{"id": f"r{n}", "status": "completed", "verdict": "pass"} for n in range(1, 1003)]
    del runs[1000]["verdict"]
    file = tmp_path / "runs.json"
    file.write_text(json.dumps(runs))
    revision = "--skill", "ticket-support", "--version", 1
    outcome = playgate("runs", "report", file, *revision, "--as", "runtime", status=1)
    assert "Recorded 1,001 runs." in outcome.out
    assert "run 1001 of the file" in outcome.err
    assert len(playgate("runs", "list", *revision, "--json").json["runs"]) == 1001


def test_a_validation_report_needs_its_revision_named(playgate, tmp_path):
    file = tmp_path / "validation_report.json"
    stages = [{"name": "setup", "passed": False, "message": "No key"}]
    file.write_text(json.dumps({"stages": stages, "overall_passed": False}))
    report = "runs", "report", file, "--as", "runtime"
    assert "--skill" in playgate(*report, refused="INVALID_ARGUMENT").err
    for _ in range(2):
        playgate(*report, "--skill", "kb-writing", "--version", 1)
    [record] = playgate("runs", "list", "--verdict", "fail", "--json").json["runs"]
    assert (record["run"]["skill"], record["run"]["version"]) == ("kb-writing", 1)
