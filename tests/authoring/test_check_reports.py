import json

import pytest

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_authoring.check_reports import read_check_report

PASSED, FAILED = pb.OUTCOME_PASSED, pb.OUTCOME_FAILED
GOOD = '<testcase name="test_good"/>'
SKIPPED = '<testcase name="test_case[slow]"><skipped message="later"/></testcase>'


def junit(*cases, counts='failures="0" errors="0"'):
    return f"<testsuites><testsuite {counts}>{''.join(cases)}</testsuite></testsuites>"


def promptfoo(*successes, **stats):
    results = [{"success": each, "testCase": {"description": "asks"}} for each in successes]
    return json.dumps({"results": {"version": 3, "results": results, "stats": stats}})


def sarif(*results, **run):
    rules = [{"id": "minor", "defaultConfiguration": {"level": "note"}}, {"id": "plain"}]
    tool = {"driver": {"name": "scan", "rules": rules}, "extensions": [{"rules": rules[::-1]}]}
    return json.dumps({"version": "2.1.0", "runs": [{"tool": tool, "results": results, **run}]})


def invoked(successful=True, **more):
    return [{"executionSuccessful": successful, **more}]


RAISED = [{"descriptor": {"index": 0}, "configuration": {"level": "error"}}]
ERRED = [{"level": "error"}]
READABLE = [
    (junit(GOOD, SKIPPED), PASSED),
    (f"<testsuite>{GOOD}</testsuite>", PASSED),
    (junit(GOOD, '<testcase name="bad"><failure/></testcase>'), FAILED),
    (junit('<testcase name="torn"><skipped/><error/></testcase>'), FAILED),
    (junit(GOOD, counts='errors="1"'), FAILED),
    (junit(GOOD, "<error/>"), FAILED),
    (junit(GOOD, '<testcase time="0.000"/>'), FAILED),
    (promptfoo(True, True), PASSED),
    (promptfoo(True, False), FAILED),
    (promptfoo(True, errors=1), FAILED),
    (sarif(), PASSED),
    (sarif({"level": "note"}, {"kind": "pass"}, {"baselineState": "absent"}), PASSED),
    (sarif({"ruleId": "minor"}, {"ruleId": "minor/sub"}, {"ruleIndex": 0}), PASSED),
    (sarif({"rule": {"index": 1, "toolComponent": {"index": 0}}}), PASSED),
    (sarif({"ruleId": "plain"}), FAILED),
    (sarif({"ruleId": "minor", "level": "error"}), FAILED),
    (sarif({"ruleId": "minor"}, invocations=invoked(ruleConfigurationOverrides=RAISED)), FAILED),
    (sarif({"level": "error", "suppressions": [{"kind": "inSource"}]}), PASSED),
    (sarif({"level": "error", "suppressions": [{}, {"status": "rejected"}]}), FAILED),
    (sarif({"level": "error", "suppressions": []}), FAILED),
    (sarif(results=None, invocations=invoked(False)), FAILED),
    (sarif(invocations=invoked(toolExecutionNotifications=ERRED)), FAILED),
]
UNREADABLE = {
    "is empty": " \n",
    "not a report": "1 passed",
    "neither `runs`": "{}",
    "not valid JSON": promptfoo(True)[:-9],
    "too deeply": '{"results":' + "[" * 100_000,
    "results.results.0.success": promptfoo("false"),
    "holds no test": promptfoo(),
    "no test, so": junit(),
    "only skipped": junit(SKIPPED),
    "not well-formed": junit(GOOD)[:-9],
    "unknown encoding": '<?xml version="1.0" encoding="none"?>' + junit(GOOD),
    "not JUnit": f"<html>{GOOD}</html>",
    "entities": '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + junit(GOOD, "&b;"),
    "DOCTYPE": '<!DOCTYPE a [<!ENTITY a SYSTEM "beside.txt">]>' + junit(GOOD, "&a;"),
    "500,000 tags": junit("<a/>" * 500_000),
    "16 MiB": junit(GOOD, " " * 2**24),
    "without `results`": sarif(results=None),
    "cannot count as a pass": '{"version": "2.1.0", "runs": []}',
    "'version'": '{"version": "1.0.0", "runs": []}',
    "results.0.level": sarif({"level": "Error"}),
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (path := tmp_path / "report").write_text(text, encoding)
        return read_check_report(path)

    return from_text


@pytest.mark.parametrize("text, outcome", READABLE, ids=range(len(READABLE)))
def test_a_report_gives_its_outcome_however_it_was_saved(read, text, outcome):
    assert read(text).outcome == outcome
    assert read(f"{text}\r\n", "utf-8-sig") == read(text, "utf-16") == read(text)


@pytest.mark.parametrize("cause", UNREADABLE)
def test_what_is_no_report_is_refused_with_the_cause(read, cause):
    with pytest.raises(PlaygateError, match=f"^INVALID_ARGUMENT: .*report: .*{cause}"):
        read(UNREADABLE[cause])


def test_a_test_answers_the_case_that_it_is_named_after_unless_it_was_skipped(read):
    report = read(junit(GOOD, SKIPPED, r'<testcase name="test_case[Caf\xe9]"/>'))
    assert report.passed_among(["slow", "café", "absent"]) == ["café"]
    assert read(promptfoo(True)).passed_among(["asks"]) == ["asks"]


def test_the_detail_fits_a_result_whatever_the_tests_are_called(read):
    result = {"success": False, "testCase": {"description": "\0\ud800" * 500}}
    detail = read(json.dumps({"results": {"results": [result] * 50}})).detail
    assert detail.startswith("50 failed\n\\x00\\ud800") and len(detail) == 1000
