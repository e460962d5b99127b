"""SARIF 2.1.0, which linters and scanners write. An error or a warning fails the check."""

from collections import Counter
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from playgate_authoring.check_reports.summary import CheckReport, JsonObject, Unusable

_Level = Literal["none", "note", "warning", "error"]
_FAILING = ("error", "warning")


class _Configuration(JsonObject):
    level: _Level | None = None


class _Rule(JsonObject):
    id: str = ""
    default_configuration: _Configuration = _Configuration()


class _Component(JsonObject):
    name: str = "the tool"
    rules: list[_Rule] = Field(default_factory=list)

    @cached_property
    def by_id(self) -> dict[str, _Rule]:
        return {rule.id: rule for rule in self.rules}


class _Tool(JsonObject):
    driver: _Component
    extensions: list[_Component] = Field(default_factory=list)


class _ComponentReference(JsonObject):
    index: int = -1  # Among the extensions. Without one, it is the driver.


class _RuleReference(JsonObject):
    id: str = ""
    index: int = -1
    tool_component: _ComponentReference = _ComponentReference()


class _Override(JsonObject):
    descriptor: _RuleReference
    configuration: _Configuration


class _Notification(JsonObject):
    level: _Level = "warning"


class _Invocation(JsonObject):
    execution_successful: bool
    rule_configuration_overrides: list[_Override] = Field(default_factory=list)
    tool_execution_notifications: list[_Notification] = Field(default_factory=list)
    tool_configuration_notifications: list[_Notification] = Field(default_factory=list)

    @property
    def failed(self) -> bool:
        notified = *self.tool_execution_notifications, *self.tool_configuration_notifications
        return not self.execution_successful or any(each.level == "error" for each in notified)


class _Suppression(JsonObject):
    status: Literal["accepted", "underReview", "rejected"] = "accepted"


class _Provenance(JsonObject):
    invocation_index: int = 0


class _Result(JsonObject):
    kind: Literal["notApplicable", "pass", "fail", "review", "open", "informational"] = "fail"
    level: _Level | None = None
    rule_id: str = ""
    rule_index: int = -1
    rule: _RuleReference = _RuleReference()
    suppressions: list[_Suppression] | None = None
    baseline_state: str = ""
    provenance: _Provenance = _Provenance()


class _Run(JsonObject):
    tool: _Tool
    invocations: list[_Invocation] = Field(default_factory=list)
    results: list[_Result] | None = None  # An empty list means that nothing was found.

    def rule_at(self, reference: _RuleReference) -> _Rule:
        extensions, place = self.tool.extensions, reference.tool_component.index
        component = extensions[place] if 0 <= place < len(extensions) else self.tool.driver
        if 0 <= reference.index < len(component.rules):
            return component.rules[reference.index]
        # A result's id may add one step to its rule's, as `CA5350/md5` does.
        known = (
            component.by_id.get(id_) for id_ in (reference.id, reference.id.rpartition("/")[0])
        )
        return next(filter(None, known), _Rule(id=reference.id))

    @cached_property
    def overridden(self) -> dict[tuple[int, str], _Level | None]:
        return {
            (index, self.rule_at(override.descriptor).id): override.configuration.level
            for index, invocation in enumerate(self.invocations)
            for override in invocation.rule_configuration_overrides
        }


class _Log(JsonObject):
    version: Literal["2.1.0"]
    runs: list[_Run]


def read(document: dict[str, Any]) -> CheckReport:
    runs = _Log.model_validate(document).runs
    unfinished = [run for run in runs if any(each.failed for each in run.invocations)]
    found = [_classified(run, result) for run in runs for result in run.results or ()]
    failures = [f"{run.tool.driver.name} did not finish" for run in unfinished]
    failures += dict.fromkeys(f"{sort}: {rule}" for sort, rule in found if sort in _FAILING)
    if not failures and (not runs or any(run.results is None for run in runs)):
        raise Unusable(
            "has a run without `results`, so it cannot count as a pass; check the tool's log"
        )
    counts = Counter(sort for sort, _ in found)
    summary = ", ".join(f"{sort}: {number:,}" for sort, number in counts.items())
    return CheckReport(f"Results by level: {summary}" if found else "No results", failures)


def _classified(run: _Run, result: _Result) -> tuple[str, str]:
    """The result's level, or else why it has none, and its rule's id."""
    reference = result.rule.model_copy()
    reference.id = reference.id or result.rule_id
    reference.index = max(reference.index, result.rule_index)
    rule = run.rule_at(reference)
    if result.suppressions and all(each.status == "accepted" for each in result.suppressions):
        sort = "suppressed"
    elif result.baseline_state == "absent":
        sort = "absent"
    elif result.level in (None, "none") and result.kind != "fail":
        sort = result.kind
    else:
        override = run.overridden.get((result.provenance.invocation_index, rule.id))
        sort = result.level or override or rule.default_configuration.level or "warning"
    return sort, rule.id or "(no rule)"
