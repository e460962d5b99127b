"""A change as one reader sees it: what differs, how its cases stand, and what they can do next."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import kind_of
from playgate.states import OPEN
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.access.reading import can_browse
from playgate_kernel.domain.decision import Command, Decision
from playgate_kernel.domain.kinds import knowledge
from playgate_kernel.domain.lookup import base_content, content_of
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.pipeline import approvals, proposals, release, review
from playgate_kernel.domain.pipeline.cases import standings, uncovered
from playgate_kernel.domain.pipeline.integrity import stale_parts
from playgate_kernel.domain.state import State
from playgate_kernel.domain.wellformed import MAX_REMARK

MAX_CARD_BYTES = 15 * 2**20  # Under the 16 MiB that the SDK accepts.


class _WouldRecord(Exception):
    pass


class _Rehearsal(Decision):
    """Stops a rule at the point where it has passed all of its checks."""

    def record(self, *args: Any, **payload: Any) -> None:
        raise _WouldRecord


def _waive(decision: Decision, change: pb.Change) -> None:
    request = pb.ApproveWithoutEvalsRequest(change_id=change.id, reason="?")
    try:
        review.approve_without_evals(decision, request)
    except _WouldRecord:
        if not review.unanswered(decision.state, change):
            raise PlaygateError(Reason.NO_CHANGE, "There is no case to waive.") from None


def _canary(decision: Decision, change: pb.Change) -> None:
    another_share = change.canary.percent % 50 + 1
    release.start_canary(
        decision, pb.StartCanaryRequest(change_id=change.id, percent=another_share)
    )


_ACTIONS: dict[pb.Action.ValueType, Callable[[Decision, pb.Change], object]] = {
    pb.ACTION_APPROVE: lambda d, c: review.approve(d, pb.ApproveRequest(change_id=c.id)),
    pb.ACTION_WAIVE: _waive,
    pb.ACTION_RERUN: lambda d, c: review.rerun_evals(d, pb.RerunEvalsRequest(change_id=c.id)),
    pb.ACTION_AMEND: lambda d, c: proposals.amendable(d, c.id),
    pb.ACTION_REBASE: lambda d, c: proposals.rebase(d, pb.RebaseRequest(change_id=c.id)),
    pb.ACTION_CANARY: _canary,
    pb.ACTION_PROMOTE: lambda d, c: release.promote(d, pb.PromoteRequest(change_id=c.id)),
    pb.ACTION_REJECT: lambda d, c: release.reject(d, pb.RejectRequest(change_id=c.id, reason="?")),
}


def options(state: State, who: pb.Principal, now: int, change: pb.Change) -> Iterator[pb.Option]:
    """Rehearses each action with the very rule that would decide it."""
    rehearsal = _Rehearsal(state, who, now, Command(None))
    for action, attempt in _ACTIONS.items():
        option = pb.Option(action=action, allowed=True)
        try:
            attempt(rehearsal, change)
        except _WouldRecord:
            pass
        except PlaygateError as error:
            option = pb.Option(action=action, reason=error.reason.name, message=error.message)
        yield option


def awaits(state: State, who: pb.Principal, change: pb.Change) -> bool:
    """Whether an open change belongs in somebody's inbox."""
    if not can_browse(who, change):
        return False
    if _has_next_step(state, who, change):
        return True
    return who.name == change.proposer and _needs_mending(state, change)


def _has_next_step(state: State, who: pb.Principal, change: pb.Change) -> bool:
    if change.state == pb.CHANGE_STATE_CANARY and pb.ROLE_OPERATOR in who.access.roles:
        return True
    if change.state != pb.CHANGE_STATE_PROPOSED:
        return bool(authority.standing(state, who, change, authority.releasers))
    if not authority.standing(state, who, change, authority.approvers):
        return False
    # A change that waits for a second approver does not wait for its first.
    return not approvals.wanting_approvers(state, change) or all(
        approval.by != who.name for approval in approvals.standing_approvals(state, change)
    )


def _needs_mending(state: State, change: pb.Change) -> bool:
    failed = (s.case.blocking and s.outcome == pb.OUTCOME_FAILED for s in standings(state, change))
    return bool(stale_parts(state, change)) or any(failed)


def outline(change: pb.Change) -> pb.Change:
    """A change without its bulk, as lists show it."""
    slim = copy(change)
    del slim.cases[:], slim.results[:], slim.comments[:]
    for part in slim.parts:
        part.ClearField("content")
    return slim


def with_card(state: State, who: pb.Principal, now: int, change: pb.Change) -> pb.Change:
    if not can_browse(who, change):
        if any(kind_of(part.resource) == "knowledge_item" for part in change.parts):
            # Not even its proposer's other runs may read what a model wrote, in a name or a reason.
            return pb.Change(
                id=change.id,
                state=change.state,
                proposer=change.proposer,
                attempt=change.attempt,
                stream_version=change.stream_version,
            )
        # An agent follows its own proposal, but never sees what the cases expect.
        shown = outline(change)
        for part in shown.parts:
            del part.findings[:]
        return shown
    shown = copy(change)
    if tally := release.tally_of(state, change):
        shown.canary.CopyFrom(tally)
    card = shown.card
    for part in shown.parts:
        comparison = card.comparisons.add(resource=part.resource)
        if part.base:
            comparison.before.CopyFrom(base_content(state, part))
        if part.scope != pb.SCOPE_RETIRE:
            comparison.after.CopyFrom(content_of(part))
        part.ClearField("content")
    card.standings.extend(standings(state, change))
    card.options.extend(options(state, who, now, change))
    card.notes.extend(_notes(state, change, card))
    if shown.ByteSize() > MAX_CARD_BYTES:
        _shorten(shown)
    return shown


def _shorten(shown: pb.Change) -> None:
    """Cuts the longest texts first, so that no flood hides a short comment or an outcome."""
    texts: list[tuple[Any, str]] = [(comment, "text") for comment in shown.comments]
    texts += product(shown.results, ("asked", "expected", "got", "detail"))
    most = MAX_REMARK
    while most and shown.ByteSize() > MAX_CARD_BYTES:
        most //= 2
        for holder, field in texts:
            if len(text := getattr(holder, field)) > most:
                setattr(holder, field, text[:most] + "…")
    shown.card.notes.append(
        f"Comments and results are cut short at {most:,} characters. The log has them whole."
    )


def _notes(state: State, change: pb.Change, card: pb.Card) -> Iterator[str]:
    for part, comparison in zip(change.parts, card.comparisons, strict=True):
        before, after = comparison.before, comparison.after
        if after.HasField("skill") and before.skill.files != after.skill.files:
            yield f"The bundled files of {part.resource} changed. Evals do not see them."
        if after.HasField("agent"):
            yield f"Evals do not cover the prompt or model of {part.resource}."
        for link in after.knowledge_item.links if change.state in OPEN else ():
            if not knowledge.leads_somewhere(state, part.resource, link):
                yield f"{part.resource} links to {link.item}. Agents see that once it is live."
        if part.scope == pb.SCOPE_CASES:
            yield f"Only the cases of {part.resource} change, so their results do not block."
    for skill in uncovered(change):
        yield f"{skill} has no case to run, so only an admin can approve this, without evals."
    if any(standing.stand_in for standing in card.standings):
        yield "The demo's scripted stand-in passed these cases. No model has seen them."
    if change.state in OPEN:
        for part in stale_parts(state, change):
            yield f"{part.resource} has moved on since this was written. It needs a rebase."
        if wanting := approvals.wanting_approvers(state, change):
            yield wanting.message
        elif change.state != pb.CHANGE_STATE_PROPOSED and not approvals.is_approved(state, change):
            yield "Its approval has lapsed. It must be approved again."
