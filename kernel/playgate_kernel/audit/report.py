"""What an auditor asks about a period. It is drawn from events as they are verified."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from playgate import v1 as pb
from playgate.names import KERNEL, access_in_words, fold, word_for
from playgate_kernel.audit import sign_on
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.audit.violations import Violation
from playgate_kernel.domain.changes.approvals import Approvals
from playgate_kernel.domain.changes.cases import standings
from playgate_kernel.domain.changes.checks import check_standings
from playgate_kernel.domain.changes.proposals import ATTEMPTS
from playgate_kernel.domain.changes.review import APPROVALS
from playgate_kernel.domain.kinds.detection import with_current_findings
from playgate_kernel.domain.messages import LEAP, copy, timestamp
from playgate_kernel.domain.step import Step

_TOPIC_OF_FINDING = {
    pb.FINDING_KIND_WEAKENING: pb.AUDIT_TOPIC_WEAKENING,
    pb.FINDING_KIND_VOUCHED: pb.AUDIT_TOPIC_VOUCHED,
}


def report(log: Iterable[bytes], since: int, until: int | None) -> pb.AuditReport:
    """Times are in nanoseconds. It reads past the period, since a clock can be set back into it."""
    found = pb.AuditReport()

    def note(step: Step) -> None:
        if step.now >= since and (until is None or step.now < until):
            found.entries.extend(map(copy, _entries(step)))

    verifier = Verifier(watch=note)
    try:
        verifier.verify(log)
    except Violation:
        if until is None or verifier.state.clock < until:
            raise
    return found


def _entries(step: Step) -> Iterator[pb.AuditEntry]:
    fact = step.fact
    if step.now < step.state.clock - LEAP:
        before = timestamp(step.state.clock).ToJsonString()
        detail = f"The clock was set back: it read {before} at the event before."
        yield _entry(step, pb.AUDIT_TOPIC_CLOCK, detail)
    for topic, detail in sign_on.findings(step):
        yield _entry(step, topic, detail, subject=step.event.stream)
    match step.happened:
        case happened if happened in ATTEMPTS:
            yield from _findings(step, fact.parts, "Proposed")
        case happened if happened in APPROVALS:
            yield from _approvals(step, fact.approval)
        case "check_reported" if fact.result.outcome == pb.OUTCOME_PASSED:
            yield from _cleared(step, fact.result)
        case "canary_started":
            yield from _findings(
                step, with_current_findings(step.state, step.change).parts, "Put on canary"
            )
        case "change_promoted":
            approvers = [each.by for each in Approvals(step.state, step.change).standing]
            entry = _entry(step, pb.AUDIT_TOPIC_PROMOTION, step.change.reason, approvers=approvers)
            entry.canary_verdict = fact.tally.verdict
            if step.follows("order_carried_out", step.event.stream):
                entry.detail = f"By standing order. {entry.detail}"
            for part, version in zip(step.change.parts, fact.versions, strict=True):
                entry.subject, entry.version = part.resource, version
                yield _with_evals(step, entry, part.resource)
                if part.owners != part.former_owners:
                    was, now = (", ".join(t) or "none" for t in (part.former_owners, part.owners))
                    detail = f"Declared owners: from {was} to {now}"
                    topic = pb.AUDIT_TOPIC_ACCESS_CHANGED
                    yield _entry(step, topic, detail, subject=part.resource, approvers=approvers)
            yield from _findings(
                step, with_current_findings(step.state, step.change).parts, "Promoted"
            )
        case "revision_activated":
            yield _entry(
                step, pb.AUDIT_TOPIC_ACTIVATION, fact.reason, version=fact.revision.version
            )
        case "resource_disabled":
            yield _entry(step, pb.AUDIT_TOPIC_DISABLING, fact.reason)
        case "resource_enabled":
            yield _entry(step, pb.AUDIT_TOPIC_ENABLING, fact.reason, version=fact.version)
        case "principal_created":
            article = "An" if fact.kind == pb.PRINCIPAL_KIND_AGENT else "A"
            kind = word_for(pb.PrincipalKind, fact.kind)
            detail = f"{article} {kind}: {access_in_words(fact.access)}"
            yield _entry(step, pb.AUDIT_TOPIC_PRINCIPAL_ADDED, detail, subject=step.event.stream)
        case "access_changed":
            detail = f"From {_access_before(step)} to {sign_on.access_after(step)}"
            yield _entry(step, pb.AUDIT_TOPIC_ACCESS_CHANGED, detail, subject=step.event.stream)
        case "principal_removed":
            detail = f"Had {_access_before(step)}"
            yield _entry(step, pb.AUDIT_TOPIC_PRINCIPAL_REMOVED, detail, subject=step.event.stream)
        case "tokens_reset":
            recovery = step.event.actor == KERNEL
            topic = pb.AUDIT_TOPIC_RECOVERY if recovery else pb.AUDIT_TOPIC_TOKEN_RESET
            yield _entry(step, topic, fact.reason, subject=step.event.stream)
        case "store_restored":
            how = f"held for {fact.admin}" if fact.admin else "opened at once"
            detail = f"Restored to event {step.event.position - 1}, and {how}."
            yield _entry(step, pb.AUDIT_TOPIC_RECOVERY, detail, subject=step.event.stream)
        case "restore_finished":
            detail = f"Opened, and {step.state.held_for} was removed."
            yield _entry(step, pb.AUDIT_TOPIC_RECOVERY, detail, subject=step.event.stream)
        case "attempt_refused":
            yield _entry(step, pb.AUDIT_TOPIC_REFUSAL, fact.message, change_id=fact.change_id)


def _entry(step: Step, topic: pb.AuditTopic.ValueType, detail: str, **more: Any) -> pb.AuditEntry:
    event = step.event
    fields: dict[str, Any] = {"subject": next(iter(event.resources), "")}
    if event.stream.startswith("change/"):
        change = step.state.get(pb.Change, event.stream)
        fields["change_id"] = event.stream.removeprefix("change/")
        fields["proposer"] = change.proposer if change else event.actor
        change = change or pb.Change()
        origin = step.fact.origin if step.happened in ATTEMPTS else change.origin
        proposing = [event.actor] if step.happened in ATTEMPTS else []
        authors = [*change.authors, *proposing, origin.written_by, *origin.also_written_by]
        fields |= {"source": origin.source, "authors": dict.fromkeys(filter(None, authors))}
    return pb.AuditEntry(
        position=event.position,
        time=timestamp(step.now),
        topic=topic,
        actor=event.actor,
        detail=detail,
        **fields | more,
    )


def _access_before(step: Step) -> str:
    return access_in_words(
        (step.state.get(pb.Principal, step.event.stream) or pb.Principal()).access
    )


def _approvals(step: Step, approval: pb.Approval) -> Iterator[pb.AuditEntry]:
    if approval.kind == pb.APPROVAL_KIND_WAIVER:
        detail = f"Waived {', '.join(approval.waived)}: {approval.note}"
        entry = _entry(step, pb.AUDIT_TOPIC_WAIVER, detail, approvers=[approval.by])
        yield _with_evals(step, entry)
    if approval.by in step.change.authors:
        automatic = approval.kind == pb.APPROVAL_KIND_AUTOMATIC
        detail = f"Automatic. {approval.note}" if automatic else approval.note
        entry = _entry(step, pb.AUDIT_TOPIC_SELF_APPROVAL, detail, approvers=[approval.by])
        yield _with_evals(step, entry)


def _cleared(step: Step, result: pb.CheckResult) -> Iterator[pb.AuditEntry]:
    for standing in check_standings(step.state, step.change):
        if standing.outcome == pb.OUTCOME_FAILED and fold(standing.case.name) == fold(result.name):
            detail = f"The check {result.name} had failed, and passed on attempt {result.attempt}."
            yield _entry(step, pb.AUDIT_TOPIC_CHECK_CLEARED, detail, subject=standing.case.resource)


def _findings(step: Step, parts: Sequence[pb.Part], stage: str) -> Iterator[pb.AuditEntry]:
    for part in parts:
        for kind, topic in _TOPIC_OF_FINDING.items():
            if found := [finding.text for finding in part.findings if finding.kind == kind]:
                yield _entry(step, topic, f"{stage}: {' '.join(found)}", subject=part.resource)


def _with_evals(step: Step, entry: pb.AuditEntry, resource: str = "") -> pb.AuditEntry:
    stand = [s for s in standings(step.state, step.change) if resource in ("", s.case.resource)]
    outcomes = Counter(standing.outcome for standing in stand)
    entry.cases_passed = outcomes.pop(pb.OUTCOME_PASSED, 0)
    entry.cases_failed = outcomes.pop(pb.OUTCOME_FAILED, 0)
    entry.cases_not_run = outcomes.total()
    entry.stand_in = any(standing.stand_in for standing in stand)
    entry.checks[:] = [
        f"{s.case.name}: {word_for(pb.Outcome, s.outcome).replace('not_run', 'missing')}"
        for s in check_standings(step.state, step.change)
        if resource in ("", s.case.resource)
    ]
    return entry
