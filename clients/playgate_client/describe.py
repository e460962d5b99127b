"""The API's messages in plain words. Users' text is passed on as it is: escape it where shown."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from playgate import v1 as pb
from playgate.names import KERNEL

STAND_IN = "by the stand-in, not a model"
EVENT_TYPES = [field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["payload"].fields]

# Controls, and the characters that reorder or hide text. Joiners stay: scripts and emoji need them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Spells out what a terminal would obey, or a screen would hide."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def word(enum: Any, value: int) -> str:
    """An enum value's short name: `word(pb.RunStatus, pb.RUN_STATUS_TIMED_OUT)` is `timed out`."""
    if value not in enum.values():
        return f"unknown ({value})"
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return str(enum.Name(value)).removeprefix(prefix).lower().replace("_", " ") if value else ""


def short(change_id: str) -> str:
    return change_id[:8]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rate(some: int, total: int) -> str:
    return f"{some:,} of {total:,} ({some / total:.1%})" if total else "no data yet"


def access(granted: pb.Access) -> str:
    grants = [word(pb.Role, role) for role in granted.roles]
    grants += [f"leads {team}" for team in granted.leads]
    grants += [f"proposes {kind}" for kind in granted.proposes]
    return ", ".join(grants) or "no role"


def subject(parts: Iterable[pb.Part]) -> str:
    """What a change is about, such as `the playbook of skill/ticket-support`."""
    part, *members = list(parts) or [pb.Part(resource="nothing")]
    wording = {
        pb.SCOPE_PLAYBOOK: "the playbook of ",
        pb.SCOPE_CASES: "the cases of ",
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


def outcomes(each: Iterable[int]) -> str:
    counts = sorted(Counter(each).items())
    return ", ".join(f"{number} {word(pb.Outcome, outcome)}" for outcome, number in counts)


def remarks(standing: pb.Standing, *, waived: bool) -> list[str]:
    """What a reviewer should know beside a case's outcome."""
    possible = {
        STAND_IN: standing.stand_in,
        "known failure": standing.case.known_failure,
        "does not block": not standing.case.blocking,
        "waived": waived,
        "carried over from an earlier try": standing.carried,
    }
    return [text for text, applies in possible.items() if applies]


def answerer(result: pb.EvalResult) -> str:
    """The model that gave a result, with the tokens that it used."""
    tokens = f", {result.input_tokens:,} tokens in, {result.output_tokens:,} out"
    return "" if result.stand_in else result.model + tokens * bool(result.got)


def approval(given: pb.Approval) -> str:
    """How it was approved, as words that follow `approved`."""
    text = f"by {given.by}{_as(given.authority)}"
    if given.kind == pb.APPROVAL_KIND_AUTOMATIC:
        text = f"automatically, on the standing of {given.by}"
    elif given.kind == pb.APPROVAL_KIND_WAIVER:
        text = f"without evals {text}, waiving {', '.join(given.waived) or 'the lack of cases'}"
    if given.stand_in:
        text += ", on the stand-in's passes"
    return text + _because(given.note)


def totals(tally: pb.Tally) -> pb.Stage:
    """The counts over all of a canary's shares."""
    counts = (field.name for field in pb.Stage.DESCRIPTOR.fields if field.name != "percent")
    sums = {name: sum(getattr(stage, name) for stage in tally.stages) for name in counts}
    return pb.Stage(percent=tally.percent, **sums)


def failures(tally: pb.Tally) -> str:
    seen = totals(tally)
    return (
        f"failures on the canary {rate(seen.canary_failures, seen.canary_runs)}, "
        f"on the live revision {rate(seen.live_failures, seen.live_runs)}"
    )


def verdict(tally: pb.Tally) -> str:
    """What a canary's outcomes show."""
    if tally.verdict == pb.CANARY_VERDICT_HARM:
        return "Harmful: it fails more often than the live revision."
    if tally.verdict == pb.CANARY_VERDICT_SAFE:
        return (
            f"Safe: its failure rate is within {tally.tolerance * 100:g} points of the live "
            f"revision's, or better, with {(1 - tally.alpha) * 100:g}% confidence."
        )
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
    return asked + " again (it was interrupted, and may have had its effect)" * gate.again


def sentence(event: pb.Event) -> str:
    """What happened, starting with who did it."""
    actor = "The kernel" if event.actor == KERNEL else event.actor
    return f"{actor} {deed(event) or f'recorded an event of a newer type on {event.stream}'}"


def deed(event: pb.Event) -> str | None:
    """What the actor did, or None for a type that this release has no words for."""
    kind = event.WhichOneof("payload")
    if kind is None:
        return None
    sort, _, name = event.stream.partition("/")
    if sort in ("change", "execution"):
        name = short(name)
    elif sort == "resource" and event.resources:
        name = event.resources[0]  # As its author spells it; the stream's name is in folded case.
    fact = getattr(event, kind)
    for wording in (_of_change, _of_resource, _of_directory, _of_run, _of_execution):
        if text := wording(kind, fact, name):
            return text
    return None


def _of_change(kind: str, fact: Any, name: str) -> str | None:
    change = f"change {name}"
    match kind:
        case "change_proposed":
            return f"proposed {change}, for {subject(fact.parts)}{_because(fact.reason)}"
        case "change_amended":
            return f"{'rebased' if fact.rebased else 'amended'} {change}"
        case "evals_restarted":
            return f"started the evals of {change} again"
        case "eval_recorded":
            result = fact.result
            outcome = word(pb.Outcome, result.outcome) + " (stand-in)" * result.stand_in
            return f"recorded case {result.case.name} of {change} as {outcome}"
        case "change_approved" | "change_approved_automatically" | "change_approved_without_evals":
            how = approval(fact.approval).replace(f"by {fact.approval.by} ", "", 1)
            return f"approved {change} {how}{' (it needs another)' * fact.needs_another}"
        case "canary_started":
            return f"put {change} on canary for {fact.percent}% of tasks{_as(fact.authority)}"
        case "canary_found_safe":
            return f"found the canary of {change} safe: {failures(fact.tally)}"
        case "change_promoted":
            canary = word(pb.CanaryVerdict, fact.tally.verdict)
            return f"promoted {change}{_as(fact.authority)}{canary and f'; canary {canary}'}"
        case "change_rejected":
            return f"rejected {change}{_because(fact.reason)}"
        case "change_commented":
            return f"commented on {change}{_because(fact.text)}"
    return None


def _of_resource(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "revision_canaried":
            return f"served {name} v{fact.revision.version} to {fact.percent}% of tasks"
        case "revision_withdrawn":
            return f"withdrew {name} v{fact.version} from its canary"
        case "revision_promoted":
            return f"made {name} v{fact.revision.version} live"
        case "revision_activated":
            revision = f"{name} v{fact.revision.version}"
            return f"activated {revision}{_as(fact.authority)}{_because(fact.reason)}"
        case "resource_retired":
            return f"retired {name}"
    return None


def _of_directory(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "principal_created":
            sort = word(pb.PrincipalKind, fact.kind)
            return f"added the {sort} {fact.name} ({access(fact.access)})"
        case "access_changed":
            return f"set the access of {name} to: {access(fact.access)}"
        case "principal_removed":
            return f"removed {name}"
        case "token_issued":
            return f"issued token {fact.token.id} to {name}"
        case "token_revoked":
            return f"revoked token {fact.token_id} of {name}"
        case "tokens_reset":
            return f"reset the tokens of {name}{_because(fact.reason)}"
        case "attempt_refused":
            change = fact.change_id and f" change {short(fact.change_id)}"
            return f"tried to {fact.action}{change} and was refused{_because(fact.message)}"
        case "team_created":
            return f"added the team {fact.name}"
        case "team_removed":
            return f"removed the team {name}"
    return None


def _of_run(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "run_started":
            return f"started run {fact.run.id} of {fact.run.skill} v{fact.run.version}"
        case "run_ended":
            run = fact.run
            end = f"{word(pb.RunStatus, run.status)}, {word(pb.Verdict, run.verdict)}"
            return f"ended run {run.id} of {run.skill} v{run.version}: {end}"
        case "run_labelled":
            return f"labelled run {name} {word(pb.Verdict, fact.verdict)}"
        case "run_erased":
            return f"erased the payload of run {name}"
        case "task_claimed":
            change_id = name.partition("/")[0]
            return f"had run {fact.run_id} count for its task under canary {short(change_id)}"
    return None


def _of_execution(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "execution_started":
            pin = fact.pins[0] if fact.pins else pb.RevisionRef()
            return f"began executing {pin.resource} v{pin.version} as run {name}"
        case "execution_claimed":
            return f"{'resumed' if fact.epoch > 1 else 'took up'} run {name}"
        case "gate_opened":
            tool = fact.tool and f", for the tool {fact.tool}"
            return (
                f"opened {word(pb.Gate, fact.level)} gate {short(fact.gate_id)} of run {name}{tool}"
            )
        case "gate_answered":
            answer = "edited and " * fact.edited + word(pb.GateState, fact.answer)
            return f"{answer} gate {short(fact.gate_id)} of run {name}{_as(fact.authority)}"
        case "gate_passed":
            return f"went through gate {short(fact.gate_id)} of run {name}"
        case "step_recorded":
            return f"recorded step {fact.step + 1} of run {name}"
        case "execution_ended":
            return f"brought run {name} to its end: {word(pb.ExecutionState, fact.state)}"
        case "execution_erased":
            return f"erased the inputs, outputs and gate texts of run {name}"
    return None


def _as(authority: str) -> str:
    return authority and f" as {authority}"


def _because(reason: str) -> str:
    return reason and f": {reason}"
