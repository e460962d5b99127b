"""What the readers of all formats give."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from playgate import v1 as pb
from playgate.checks import MAX_TEXT
from playgate.names import fold
from playgate.quoting import visible

_WORDS = {pb.OUTCOME_PASSED: "passed", pb.OUTCOME_FAILED: "failed", pb.OUTCOME_NOT_RUN: "skipped"}
_PARAMETER = re.compile(r"[^\[]*\[(.*)\]")  # As in pytest's `test_case[refund-limit]`.
_MOST_NAMED, _LONGEST_NAME = 10, 160


class Unusable(Exception):
    """Why a file cannot be used as a report. The message follows the file's name."""


class JsonObject(BaseModel):
    """The part of a JSON object that is read. A value of the wrong type is never converted."""

    model_config = ConfigDict(strict=True, alias_generator=to_camel)


class TestResult(NamedTuple):
    name: str
    outcome: pb.Outcome.ValueType


@dataclass(frozen=True)
class CheckReport:
    """Tools' messages are left out: they can hold anything, and the log is never erased."""

    counts: str
    failures: Sequence[str]
    tests: Sequence[TestResult] = ()

    @property
    def outcome(self) -> pb.Outcome.ValueType:
        return pb.OUTCOME_FAILED if self.failures else pb.OUTCOME_PASSED

    @property
    def detail(self) -> str:
        named = (visible(name[:_LONGEST_NAME]) for name in self.failures[:_MOST_NAMED])
        text = "\n".join([self.counts, *named])
        return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"

    def passed_among(self, cases: Iterable[str]) -> list[str]:
        """The cases after which tests are named, if every such test passed."""
        outcomes = defaultdict(set)
        for name, outcome in self.tests:
            parameter = _PARAMETER.fullmatch(name)
            outcomes[fold(parameter[1] if parameter else name)].add(outcome)
        return [
            case
            for case in cases
            if outcomes[fold(case)] | outcomes[fold(_as_pytest_id(case))] == {pb.OUTCOME_PASSED}
        ]


def _as_pytest_id(name: str) -> str:
    return name.encode("unicode_escape").decode()


def of_tests(tests: Sequence[TestResult]) -> CheckReport:
    counts = Counter(test.outcome for test in tests)
    if not (counts[pb.OUTCOME_PASSED] or counts[pb.OUTCOME_FAILED]):
        held = "only skipped tests" if tests else "no test"
        raise Unusable(f"holds {held}, so it cannot count as a pass; find out why none ran")
    return CheckReport(
        ", ".join(f"{counts[each]:,} {word}" for each, word in _WORDS.items() if counts[each]),
        [test.name for test in tests if test.outcome == pb.OUTCOME_FAILED],
        tests,
    )
