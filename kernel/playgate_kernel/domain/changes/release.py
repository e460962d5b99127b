"""The two ways in which a change ends: promotion and rejection."""

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.names import KERNEL
from playgate.states import OPEN
from playgate.times import when
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.access.ownership import administers
from playgate_kernel.domain.access.roles import Entitlement, is_responder
from playgate_kernel.domain.canaries import tallies
from playgate_kernel.domain.canaries.tallies import current_tally
from playgate_kernel.domain.changes.approvals import Approvals
from playgate_kernel.domain.changes.cases import Leftovers
from playgate_kernel.domain.changes.integrity import (
    require_attempt,
    require_live_base,
    require_sound_references,
    require_state,
)
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds, rule
from playgate_kernel.domain.kinds.table import references_of
from playgate_kernel.domain.lookup import (
    content_of,
    find_change,
    require_enabled,
    resources_of_change,
)
from playgate_kernel.domain.orders import terms
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.streams import change_stream, resource_stream
from playgate_kernel.domain.wellformed import remark_problems

_OPERATOR_OF_CANARY = Entitlement(
    "an operator, if it is on canary",
    lambda claim: (
        pb.ROLE_OPERATOR in claim.who.access.roles and claim.change.state == pb.CHANGE_STATE_CANARY
    ),
)
_RESPONDER_TO_CANARY = Entitlement(
    "a responder, if it is on canary",
    lambda claim: is_responder(claim.who) and claim.change.state == pb.CHANGE_STATE_CANARY,
)
_ADMINISTERS_CANARY = Entitlement(
    "an admin of its teams, if it is on canary",
    lambda claim: (
        claim.change.state == pb.CHANGE_STATE_CANARY
        and administers(claim.state, claim.who, claim.part.resource)
    ),
)
_VERBS = {"canary_started": "canary", "change_promoted": "promote"}


@rule(pb.PromoteRequest, watched=Watched("promote", resources_of_change), light=True)
def promote(decision: Decision, request: pb.PromoteRequest) -> None:
    state = decision.state
    change = find_change(state, request.change_id)
    permission, approvals = releasable(state, decision.actor, change, request.attempt, "promote")
    if request.HasField("promote_time"):
        terms.give(decision, change, pb.Order(promote_time=request.promote_time))
        return
    approvals.on_release(decision.actor, decision.now, "promote").refuse()
    tally = current_tally(state, change)
    if tally and tally.verdict == pb.CANARY_VERDICT_HARM:
        raise PlaygateError(Reason.WRONG_STATE, "Its canary does harm, and is being rejected.")
    if tally and tally.held and change.canary.verdict == pb.CANARY_VERDICT_SAFE:
        # The policies have just been told that it is safe, as the log still says.
        raise PlaygateError(Reason.WRONG_STATE, "Its canary is no longer safe. Read it again.")
    by_resource = revisions_of(decision, change, approvals)
    revisions = [by_resource.get(part.resource) for part in change.parts]
    promoted = pb.ChangePromoted(
        versions=[revision.version if revision else 0 for revision in revisions],
        authority=permission,
        tally=tally,
    )
    decision.record_on(change, change_promoted=promoted)
    for part, revision in zip(change.parts, revisions, strict=True):
        stream, names = resource_stream(part.resource), [part.resource]
        if revision:
            decision.record(stream, names, revision_promoted=pb.RevisionPromoted(revision=revision))
        else:
            decision.record(stream, names, resource_retired=pb.ResourceRetired(change_id=change.id))
    decision.receipt.version = promoted.versions[0]


def releasable(
    state: State, who: pb.Principal, change: pb.Change, attempt: int, verb: str
) -> tuple[str, Approvals]:
    """Checks all that serving a change needs. Gives why the caller may do it, and its approvals."""
    permission = authority.require_permission(state, who, change, authority.releasers, verb)
    require_attempt(change, who, attempt)
    require_state(change, "canaried or promoted", pb.CHANGE_STATE_REVIEWED, pb.CHANGE_STATE_CANARY)
    require_live_base(state, change)
    (approvals := Approvals(state, change)).require_enough()
    for part in change.parts:
        if verb == "canary":  # A promotion is let through, since it may be the repair.
            require_enabled(state, part.resource)
        if (other := state.resource(part.resource).canary.change_id) not in ("", change.id):
            raise PlaygateError(
                Reason.CANARY_RUNNING,
                f"Change {other} of {part.resource} is on canary. Promote or reject that first.",
            )
    require_sound_references(state, change.parts)
    return permission, approvals


def revisions_of(
    decision: Decision, change: pb.Change, approvals: Approvals
) -> dict[str, pb.Revision]:
    """By resource. A retirement has none."""
    state, leftovers = decision.state, Leftovers(decision.state, change)
    return {
        part.resource: pb.Revision(
            resource=part.resource,
            version=part.version or len(state.resource(part.resource).revision_events) + 1,
            content=part.content,
            digest=part.digest,
            change_id=change.id,
            proposer=change.proposer,
            reason=change.reason,
            approvals=approvals.standing,
            refers_to=sorted({target for _, target in references_of(content_of(part))}),
            owners=part.owners,
            known_failures=leftovers.known_failures(part),
            untried_cases=leftovers.still_untried(part),
            time=decision.time,
            rules_version=change.rules_version if change.rules_version > 1 else 0,
        )
        for part in change.parts
        if part.scope != pb.SCOPE_RETIRE
    }


def rejecters(part: pb.Part) -> tuple[Entitlement, ...]:
    return (
        *authority.releasers(part),
        authority.PROPOSER,
        _OPERATOR_OF_CANARY,
        _RESPONDER_TO_CANARY,
        _ADMINISTERS_CANARY,
    )


def _may_reject(state: State, who: pb.Principal, request: pb.RejectRequest) -> bool:
    change = state.get(pb.Change, change_stream(request.change_id))
    return change is not None and bool(authority.permission(state, who, change, rejecters))


@rule(pb.RejectRequest, incident=_may_reject)
def reject(decision: Decision, request: pb.RejectRequest) -> None:
    refuse_any(remark_problems("reason", request.reason))
    change = find_change(decision.state, request.change_id)
    authority.require_permission(decision.state, decision.actor, change, rejecters, "reject")
    require_state(change, "rejected", *OPEN)
    # Nothing may slow down the end of a canary.
    if request.attempt or change.state != pb.CHANGE_STATE_CANARY:
        require_attempt(change, decision.actor, request.attempt)
    record_rejection(decision, change, request.reason)


def record_rejection(decision: Decision, change: pb.Change, reason: str) -> None:
    rejected = pb.ChangeRejected(reason=reason, tally=current_tally(decision.state, change))
    decision.record_on(change, change_rejected=rejected)
    if change.state == pb.CHANGE_STATE_CANARY:
        name = change.parts[0].resource
        withdrawn = pb.RevisionWithdrawn(version=change.parts[0].version, change_id=change.id)
        decision.record(resource_stream(name), [name], revision_withdrawn=withdrawn)


def reject_canary(decision: Decision, resource: pb.Resource, reason: str) -> None:
    if resource.HasField("canary"):
        record_rejection(decision, find_change(decision.state, resource.canary.change_id), reason)


@folds(pb.Change, "change_promoted")
def _promoted(change: pb.Change, fact: pb.ChangePromoted, event: pb.Event) -> None:
    _close(change, pb.CHANGE_STATE_PROMOTED, fact)
    change.promotion.by = event.actor
    change.promotion.time.CopyFrom(when(event))
    for part, version in zip(change.parts, fact.versions, strict=True):
        part.version = version


@folds(pb.Change, "change_rejected")
def _rejected(change: pb.Change, fact: pb.ChangeRejected, event: pb.Event) -> None:
    _close(change, pb.CHANGE_STATE_REJECTED, fact)
    change.rejection.CopyFrom(pb.Comment(by=event.actor, text=fact.reason, time=when(event)))


def _close(
    change: pb.Change, state: pb.ChangeState.ValueType, fact: pb.ChangePromoted | pb.ChangeRejected
) -> None:
    change.state = state
    del change.pending_cases[:]
    change.ClearField("order")
    if fact.HasField("tally"):
        change.canary.CopyFrom(fact.tally)


@invariant(1, *_VERBS)
def release_is_approved(step: Step) -> None:
    change = step.change
    releasable(step.state, step.actor, change, change.attempt, _VERBS[step.happened])
    both = tallies.tally_of(step.state, step.change), step.event.change_promoted.tally
    harmful = any(tally and tally.verdict == pb.CANARY_VERDICT_HARM for tally in both)
    require(not harmful, "Its canary had been found harmful.")


@invariant(1, *_VERBS)
def policies_allow_the_release(step: Step) -> None:
    if step.state.policies:
        approvals = Approvals(step.state, step.change)
        approvals.on_release(step.actor, step.now, _VERBS[step.happened]).refuse()


@invariant(1, "change_promoted")
def promotion_serves_the_change(step: Step) -> None:
    change, versions = step.change, []
    revisions = revisions_of(step, change, Approvals(step.state, change))
    for part in change.parts:
        if revision := revisions.get(part.resource):
            versions.append(revision.version)
            step.owe(part.resource, revision_promoted=pb.RevisionPromoted(revision=revision))
        else:
            versions.append(0)
            step.owe(part.resource, resource_retired=pb.ResourceRetired(change_id=change.id))
    require(step.fact.versions == versions, "Its revision numbers are not the next ones.")


@invariant(1, "change_rejected")
def rejection_is_allowed(step: Step) -> None:
    change = step.change
    if step.event.actor == KERNEL:
        harmful = step.fact.tally.verdict == pb.CANARY_VERDICT_HARM
        require(harmful, "The server rejected a change that had no harmful canary.")
    else:
        authority.require_permission(step.state, step.actor, change, rejecters, "reject")
    if change.state == pb.CHANGE_STATE_CANARY:
        withdrawn = pb.RevisionWithdrawn(version=change.parts[0].version, change_id=change.id)
        step.owe(change.parts[0].resource, revision_withdrawn=withdrawn)
