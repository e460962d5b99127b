"""The API's messages in plain words. Users' text is passed on as it is: escape it where shown."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from playgate import v1 as pb
from playgate.checks import applying
from playgate.names import access_in_words, word_for
from playgate.signals import FAILURES, total

STAND_IN = "by the stand-in, not a model"


def word(enum: Any, value: int) -> str:
    """An enum value's short name: `word(pb.RunStatus, pb.RUN_STATUS_TIMED_OUT)` is `timed out`."""
    if value not in enum.values():
        return f"unknown ({value})"
    return word_for(enum, value).replace("_", " ") if value else ""


def short(change_id: str) -> str:
    return change_id[:8]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counted(words: Iterable[str]) -> str:
    """Such as `2 proposed, 1 unchanged`."""
    return ", ".join(f"{number:,} {word}" for word, number in Counter(words).items())


def rate(some: int, total: int) -> str:
    return f"{some:,} of {total:,} ({some / total:.1%})" if total else "no data yet"


def verdicts(totals: pb.RunTotals) -> str:
    counts = f"{totals.passed:,} passed, {totals.partial:,} partial, {totals.failed:,} failed"
    return f"{count(totals.runs, 'run')} ended: {counts}"


access = access_in_words


def subject(parts: Iterable[pb.Part]) -> str:
    """What a change is about, such as `the playbook of skill/ticket-support`."""
    part, *members = list(parts) or [pb.Part(resource="nothing")]
    wording = {
        pb.SCOPE_PLAYBOOK: "the playbook of ",
        pb.SCOPE_CASES: "the cases or checks of " if applying(part) else "the cases of ",
        pb.SCOPE_RETIRE: "the retirement of ",
    }
    named = wording.get(part.scope, "" if part.base else "the new ") + part.resource
    return f"{named}, with {count(len(members), 'member')}" if members else named


def base(change: pb.Change) -> str:
    return _numbered(change, [part.base for part in change.parts]) or "none: it is new"


def revisions(change: pb.Change) -> str:
    """The numbers that it got by being served."""
    return _numbered(change, [part.version for part in change.parts])


def _numbered(change: pb.Change, versions: list[int]) -> str:
    return ", ".join(
        f"{part.resource} v{version}" if len(change.parts) > 1 else f"v{version}"
        for part, version in zip(change.parts, versions, strict=True)
        if version
    )


def promotion(change: pb.Change) -> list[str]:
    """What promoting a change would do, in a sentence for each part."""
    return [_promotion_of(part, change.attempt) for part in change.parts]


def _promotion_of(part: pb.Part, attempt: int) -> str:
    if part.scope == pb.SCOPE_RETIRE:
        return f"{part.resource} v{part.base} is taken out of service."
    replacing = f"in place of v{part.base}" if part.base else "for the first time"
    return f"{part.resource} goes live at once, as in attempt {attempt}, {replacing}."


def amendment(made: pb.Amendment) -> str:
    return f"{made.attempt}, {'rebased' if made.rebased else 'amended'} by {made.by}"


def file_change(file: pb.FileChange) -> str:
    """What happens to a file, such as `changed, now executable, +2 -1`."""
    before, after, diff = file.before, file.after, file.diff
    if not before.digest:
        facts = ["new, executable" if after.executable else "new"]
    elif not after.digest:
        facts = ["removed"]
    else:
        facts = ["changed" if before.digest != after.digest else "same content"]
        if after.executable:
            facts.append("executable" if before.executable else "now executable")
        elif before.executable:
            facts.append("no longer executable")
    if diff.binary:
        facts.append("binary")
    if diff.binary or diff.omitted:
        facts.append(count(after.size if after.digest else before.size, "byte"))
    elif diff.added or diff.removed:
        facts.append(f"+{diff.added:,} -{diff.removed:,}")
    return ", ".join(facts)


def outcomes(each: Iterable[int]) -> str:
    return counted(word(pb.Outcome, outcome) for outcome in sorted(each))


def remarks(standing: pb.Standing, *, waived: bool) -> list[str]:
    """What a reviewer should know beside a case's outcome."""
    possible = {
        STAND_IN: standing.stand_in,
        f"by the outside check {standing.answered_by}": bool(standing.answered_by),
        "known failure": standing.case.known_failure,
        "the live revision fails it too": standing.case.untried and standing.case.known_failure,
        f"on the new model of {standing.case.agent}": bool(standing.case.agent),
        "does not block": not standing.case.blocking,
        "waived": waived,
        "carried over from an earlier try": standing.carried,
    }
    return [text for text, applies in possible.items() if applies]


def transcript(result: pb.EvalResult) -> str:
    """What the model did on the way to its answer, a line for each thing."""
    lines = []
    for entry in result.transcript:
        text, gave = (" ".join(each.split()) for each in (entry.text, entry.result))
        if entry.tool:
            text = f"{entry.tool} {text} {'failed:' if entry.failed else '→'} {gave}"
        lines.append(f"{entry.turn}. {text}" if entry.turn else text)
    return "\n".join(lines)


def answerer(result: pb.EvalResult) -> str:
    """The model that gave a result, with the tokens that it used."""
    tokens = f", {result.input_tokens:,} tokens in, {result.output_tokens:,} out"
    if result.stand_in:
        return ""
    return result.model + tokens if result.got else result.model


def approval(given: pb.Approval) -> str:
    """How it was approved, as words that follow `approved`."""
    text = f"by {given.by}{acting_as(given.authority)}"
    if given.kind == pb.APPROVAL_KIND_AUTOMATIC:
        text = f"automatically, on the standing of {given.by}"
    elif given.kind == pb.APPROVAL_KIND_WAIVER:
        text = f"without evals {text}, waiving {', '.join(given.waived) or 'the lack of cases'}"
    if given.stand_in:
        text += ", on the stand-in's passes"
    return text + because(given.note)


def latest_act(resource: pb.Resource) -> pb.Act:
    """What accounts for a resource being served as it is, or not at all."""
    if resource.HasField("retirement"):
        return resource.retirement
    return resource.disabled if resource.HasField("disabled") else resource.went_live


def act(done: pb.Act) -> str:
    """Who did it and why, as words that follow its kind: `by otto: It loops.`"""
    module = done.module and f", with {done.module}"
    reason = "" if done.kind == pb.ACT_KIND_PROMOTED else done.reason  # That is the change's own.
    return f"by {done.by}{module}{because(reason)}"


def totals(tally: pb.Tally) -> pb.Stage:
    """The counts over all of a canary's shares."""
    seen = total(tally.stages)
    seen.percent = tally.percent
    return seen


def failures(tally: pb.Tally) -> str:
    seen = totals(tally)
    return (
        f"failures on the canary {rate(seen.canary_failures, seen.canary_runs)}, "
        f"on the live revision {rate(seen.live_failures, seen.live_runs)}"
    )


def obstacles(tally: pb.Tally) -> str:
    wording: dict[int, str] = {
        pb.OBSTACLE_KIND_DISPUTED: "runs that labels or other scores have failed",
        pb.OBSTACLE_KIND_COST: "its cost",
        pb.OBSTACLE_KIND_DURATION: "its duration",
        pb.OBSTACLE_KIND_UNEVEN_SCORING: "uneven scoring of ",
    }
    return " and ".join(wording.get(o.kind, "something new") + o.signal for o in tally.obstacles)


def verdict(tally: pb.Tally) -> str:
    """What a canary's outcomes show."""
    if tally.verdict == pb.CANARY_VERDICT_HARM:
        signal = "" if tally.harmful_signal in ("", FAILURES) else f" {tally.harmful_signal}"
        return f"Harmful: it fails{signal} more often than the live revision."
    if tally.verdict == pb.CANARY_VERDICT_SAFE:
        names = ", ".join(score.signal.name for score in tally.signals)
        return (
            f"Safe: its failure rate is within {tally.tolerance * 100:g} points of the live "
            f"revision's, or better, with {(1 - tally.alpha) * 100:g}% confidence."
            + (names and f" So is each of its signals, within its own tolerance: {names}.")
        )
    if tally.held:
        return f"Held: it is not called safe, because of {obstacles(tally)}."
    if not totals(tally).canary_runs:
        return "Inconclusive: no run has ended on the canary, so nothing is known."
    harm, safe = (int(min(p, 1) * 100) for p in (tally.harm_progress, tally.safe_progress))
    return (
        f"Inconclusive: it has {safe}% of the evidence needed to call it safe, "
        f"and {harm}% of that needed to reject it."
    )


def question(gate: pb.GateRecord) -> str:
    """What a gate asks of a person, such as `review the output of step Plan`."""
    asked = f"{word(pb.Gate, gate.level)} step {gate.step}"
    if gate.tool:
        asked = f"approve a call of {gate.tool} in step {gate.step}"
    elif gate.level == pb.GATE_REVIEW:
        asked = f"review the output of step {gate.step}"
    if gate.again:
        return f"{asked} again (it was interrupted, and may have had its effect)"
    return asked


def inputs(gate: pb.GateRecord) -> str:
    """Its run's inputs on one line."""
    return ", ".join(f"{given.name}: {' '.join(given.text.split())}" for given in gate.inputs)


def acting_as(authority: str) -> str:
    return authority and f" as {authority}"


def because(reason: str) -> str:
    return reason and f": {reason}"
