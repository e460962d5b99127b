"""What a change's card comes to, for whatever shows it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import KERNEL
from playgate_client import canaries, describe, diff

_FORWARD = (
    pb.ACTION_APPROVE,
    pb.ACTION_WAIVE,
    pb.ACTION_REBASE,
    pb.ACTION_CANARY,
    pb.ACTION_PROMOTE,
)
_VERDICT_TONES: dict[int, str] = {pb.CANARY_VERDICT_SAFE: "good", pb.CANARY_VERDICT_HARM: "bad"}


class Flag(NamedTuple):
    text: str
    tone: str  # `good`, `warn` or `bad`.


class CaseReport(NamedTuple):
    name: str
    outcome: pb.Outcome.ValueType
    remarks: list[str]
    results: Sequence[pb.EvalResult]  # Of every try, so that a lucky pass shows.
    applies: bool = True

    @property
    def stands(self) -> pb.EvalResult | None:
        """The result that gave the outcome."""
        return next((r for r in reversed(self.results) if r.outcome == self.outcome), None)


def cases(change: pb.Change) -> Iterator[CaseReport]:
    """The cases of this attempt, and then those that only earlier attempts had."""
    history: dict[tuple[str, str], list[pb.EvalResult]] = defaultdict(list)
    for result in change.results:
        history[result.case.resource, result.case.digest].append(result)
    waived = {name for given in change.approvals for name in given.waived}
    for standing in change.card.standings:
        case = standing.case
        yield CaseReport(
            f"{case.resource}: {case.name}" if len(change.parts) > 1 or case.agent else case.name,
            standing.outcome,
            describe.remarks(standing, waived=case.name in waived),
            history.pop((case.resource, case.digest), []),
        )
    for results in history.values():
        last = results[-1]
        yield CaseReport(last.case.name, last.outcome, ["no longer applies"], results, False)


def differences(pair: pb.Comparison, *, whole: bool = False) -> list[diff.Section]:
    """The changed sections, but for lists of files, which `pair.files` shows better."""
    listed = {file.field for file in pair.files}
    sections = diff.changed_sections(pair.before, pair.after, whole=whole)
    return [section for section in sections if section.name not in listed]


def part_differences(pair: pb.Comparison, *, whole: bool = False) -> list[diff.Section]:
    """The same in a change, where a module's members follow as parts of their own."""
    sections = differences(pair, whole=whole)
    return [s for s in sections if not (pair.after.HasField("module") and s.name == "parts")]


def findings(change: pb.Change, kind: int) -> list[str]:
    return [
        f"{part.resource}: {finding.text}" if len(change.parts) > 1 else finding.text
        for part in change.parts
        for finding in part.findings
        if finding.kind == kind
    ]


def flags(change: pb.Change) -> list[Flag]:
    """What a row in a list should say of a change, beside its state."""
    found = []
    if findings(change, pb.FINDING_KIND_WEAKENING):
        found.append(Flag("weakens", "bad"))
    if change.stale:
        found.append(Flag("stale", "warn"))
    if change.canary.percent:
        tone = _VERDICT_TONES.get(change.canary.verdict, "warn")
        verdict = canaries.verdict_word(change.canary)
        found.append(Flag(f"canary {change.canary.percent}%: {verdict}", tone))
    if change.order.refusal:
        found.append(Flag("order refused", "bad"))
    return found


def rejecter(change: pb.Change) -> str:
    """Words that follow `rejected`."""
    return "automatically" if change.rejection.by == KERNEL else f"by {change.rejection.by}"


def now_served(change: pb.Change) -> list[str]:
    """What agents get now that the change is closed, in a sentence or two for each part."""
    pairs = zip(change.parts, change.card.now_served, strict=False)
    return [_now_served(change, part, now) for part, now in pairs]


def _now_served(change: pb.Change, part: pb.Part, now: pb.NowServed) -> str:
    if not now.version:
        return f"{part.resource} has no live revision."
    served = f"{part.resource} v{now.version}"
    text = f"{served} is disabled, so nobody gets it." if now.disabled else f"{served} is live."
    if now.change_id == change.id or not change.HasField("promotion"):
        return text
    fate = "rolled back" if now.rolled_back or now.version < part.version else "replaced"
    return f"{f'v{part.version}' if part.version else 'It'} has since been {fate}. {text}"


def open_to_reader(change: pb.Change) -> list[pb.Action.ValueType]:
    """The actions that would be accepted, if need be with conflicts settled, and add something."""
    allowed = [each.action for each in change.card.options if each.allowed or each.has_conflicts]
    needless = {pb.ACTION_WAIVE} if pb.ACTION_APPROVE in allowed else set()
    return [action for action in allowed if action in pb.Action.values() and action not in needless]


def forward(change: pb.Change) -> list[pb.Action.ValueType]:
    """Those that would bring the change closer to going live."""
    reasons = {option.reason for option in change.card.options}
    failed = Reason.EVALS_FAILED.name in reasons or any(
        standing.case.blocking and standing.outcome == pb.OUTCOME_FAILED
        for standing in (*change.card.standings, *change.card.checks)
    )
    useful = (*_FORWARD, pb.ACTION_AMEND) if failed else _FORWARD
    return [action for action in open_to_reader(change) if action in useful]


def refusals(change: pb.Change) -> dict[str, list[pb.Action.ValueType]]:
    """The actions that are shut to the reader, under the reason that they share."""
    refused: dict[str, list[pb.Action.ValueType]] = {}
    for option in change.card.options:
        if not (option.allowed or option.has_conflicts):
            refused.setdefault(option.message, []).append(option.action)
    return refused


def vouchable(error: PlaygateError) -> dict[str, str]:
    """The fingerprints that a SECRET_FOUND refusal offers for vouching, each with its place."""
    if error.reason is not Reason.SECRET_FOUND:
        return {}
    offers = ((re.search(r"\b[0-9a-f]{12}$", text), place) for place, text in error.problems)
    return {found[0]: place for found, place in offers if found}
