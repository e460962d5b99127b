"""Proposing a change, and beginning a new attempt at one."""

from collections import Counter
from collections.abc import Mapping, Sequence

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import PlaygateError, Problem, Reason, bad_field, refuse_any
from playgate.names import KERNEL, digest, fold, kind_of, normal
from playgate.times import when
from playgate_kernel.domain.access import authority, reading, roles
from playgate_kernel.domain.changes import drafts, origins
from playgate_kernel.domain.changes.drafts import (
    Given,
    draft_problems,
    edited,
    members_of,
    parts_of,
    require_effect,
)
from playgate_kernel.domain.changes.integrity import (
    require_live_base,
    require_sound_references,
    require_state,
    stale_parts,
)
from playgate_kernel.domain.changes.rebasing import rebased_draft
from playgate_kernel.domain.changes.trials import trials_of
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import after_each, folds, rule
from playgate_kernel.domain.effort import BYTES_PER_UNIT, spend
from playgate_kernel.domain.indexes import content_size
from playgate_kernel.domain.kinds.detection import with_current_findings
from playgate_kernel.domain.kinds.file_findings import changed_digests
from playgate_kernel.domain.kinds.findings import summarised
from playgate_kernel.domain.kinds.table import naming_problems
from playgate_kernel.domain.kinds.text_findings import UNASSIGNED, vouched_in
from playgate_kernel.domain.lookup import WHOLE_ID, base_content, content_of, find_change
from playgate_kernel.domain.policy import policies
from playgate_kernel.domain.quotas import require_room_for_change
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_same
from playgate_kernel.domain.streams import change_stream, principal_stream
from playgate_kernel.domain.wellformed import remark_problems

MAX_RESULTS = 10_000
MAX_REPLACED_BYTES = 8 * 2**20  # A card shows all that a change replaces.
# With no model there is nothing to wait for. More cases than this are still left to the worker.
_FEW_CASES = 20
_PLAYBOOK_EDITS = ("playbook", "rollback_to", "restore")
ATTEMPTS = ("change_proposed", "change_amended")


@rule(pb.ProposeRequest, light=True)
def propose(decision: Decision, request: pb.ProposeRequest) -> None:
    draft, reason = request.draft, request.reason
    if (version := draft.rollback_to or draft.restore) and not reason.strip():
        reason = f"Roll back to revision {version}."
    problems = list(remark_problems("reason", reason))
    change = _attempt(decision, draft, reason, request.origin, problems)
    origins.require_turn(decision, change.parts[0].resource)
    require_room_for_change(decision.state, decision.actor.name, 1, content_size(change))
    change.id = decision.command.fresh[:32]
    proposed = pb.ChangeProposed(
        parts=change.parts, cases=change.cases, reason=reason, origin=change.origin
    )
    decision.record_on(change, change_proposed=proposed)
    for result in change.results:  # Those of a server with no model.
        result.attempt = result.eval_run = 1
        recorded, names = pb.EvalRecorded(result=result), [part.resource for part in change.parts]
        decision.record(change_stream(change.id), names, KERNEL, eval_recorded=recorded)


@rule(pb.AmendRequest)
def amend(decision: Decision, request: pb.AmendRequest) -> None:
    change = amendable(decision, request.change_id)
    draft, first = request.draft, change.parts[0]
    if fold(draft.resource) != fold(first.resource):
        name = authority.name_for(decision.actor, first.resource)
        raise bad_field("draft.resource", f"must stay {name}; or propose a new change")
    if not draft.HasField("base"):
        # Moving to a newer base unasked would quietly undo whatever went live meanwhile.
        require_live_base(decision.state, change)
    problems = list(remark_problems("reason", request.reason, required=False))
    reason = request.reason.strip() or change.reason
    attempt = _attempt(decision, draft, reason, request.origin, problems, change.origin)
    _require_unmoved_members(decision.state, change, attempt)
    if _comparable(attempt) == _comparable(change):
        raise PlaygateError(Reason.NO_CHANGE, "The change already has that content.")
    _record_attempt(decision, change, attempt, reason)


@rule(pb.RebaseRequest)
def rebase(decision: Decision, request: pb.RebaseRequest) -> None:
    change = amendable(decision, request.change_id)
    # A rebase also has the files inspected, for a change that older rules left with guesses.
    outdated = with_current_findings(decision.state, change) != change
    if not (outdated or stale_parts(decision.state, change)):
        raise PlaygateError(Reason.NO_CHANGE, "The change's base is live, so it needs no rebase.")
    draft = decision.work_out(
        rebased_draft, list(change.parts), list(request.resolutions), decision.command.files
    )
    attempt = _attempt(decision, draft, change.reason, pb.Origin(), earlier=change.origin)
    _record_attempt(decision, change, attempt, change.reason, rebased=True)


def files_to_inspect(
    state: State,
    who: pb.Principal,
    request: pb.ProposeRequest | pb.AmendRequest | pb.RebaseRequest,
    files: Mapping[str, bytes],
) -> set[str]:
    """The digests of the files whose facts the request's rule will want."""
    try:
        if isinstance(request, pb.RebaseRequest):
            change = rebasable(state, who, request.change_id)
            draft = rebased_draft(state, change.parts, request.resolutions, files)
        else:
            require_grant(state, who, draft := request.draft)
            refuse_any(draft_problems(draft))
        content, _ = edited(state, draft)
        spend(content.ByteSize() / BYTES_PER_UNIT)
    except PlaygateError:
        return set()  # The rule meets the same refusal.
    return {
        digest
        for name, each in [(draft.resource, content), *members_of(content)]
        for digest in changed_digests(
            as_skill(content_of(state.resource(name).live)), as_skill(each)
        )
    }


def rebasable(state: State, who: pb.Principal, change_id: str) -> pb.Change:
    change = find_change(state, change_id)
    authority.require_permission(state, who, change, _amenders, "rebase")
    require_state(change, "rebased", pb.CHANGE_STATE_PROPOSED, pb.CHANGE_STATE_REVIEWED)
    return change


def amendable(decision: Decision, change_id: str) -> pb.Change:
    change = find_change(decision.state, change_id)
    require_proposer_or_reviewer(decision, change, "amend or rebase")
    require_state(change, "amended or rebased", pb.CHANGE_STATE_PROPOSED, pb.CHANGE_STATE_REVIEWED)
    require_room_for_results(change)
    return change


def require_room_for_results(change: pb.Change) -> None:
    if len(change.results) >= MAX_RESULTS:
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"The change holds {MAX_RESULTS:,} eval results or more. Reject it and propose again.",
        )


def require_proposer_or_reviewer(decision: Decision, change: pb.Change, verb: str) -> None:
    authority.require_permission(decision.state, decision.actor, change, _amenders, verb)


def _amenders(part: pb.Part) -> tuple[roles.Entitlement, ...]:
    return authority.PROPOSER, *authority.approvers(part)


def _attempt(
    decision: Decision,
    draft: pb.Draft,
    reason: str,
    origin: pb.Origin,
    problems: Sequence[Problem] = (),
    earlier: pb.Origin | None = None,
) -> pb.Change:
    """The parts, cases and origin of an attempt, checked against every rule for proposing."""
    state = decision.state
    require_grant(state, decision.actor, draft)
    problems = [*problems, *origins.origin_problems(state, origin)]
    vouched = {*origin.vouched, *(earlier.vouched if earlier else ())}
    without_model = decision.command.without_model if earlier is None else None
    given = Given(decision.command.file_facts, vouched, without_model)
    change = decision.work_out(_parts_and_cases, decision.actor, draft, reason, given, problems)
    if earlier is not None:
        change.origin.CopyFrom(earlier)
    # The earlier origin was checked when filed. Its runs may have aged and its writer left since.
    if origin.evidence:
        del change.origin.evidence[:]
    change.origin.MergeFrom(origins.checked_origin(decision, change.parts[0].resource, origin))
    change.origin.vouched[:] = sorted(vouched)
    change.origin.also_written_by[:] = list(dict.fromkeys(change.origin.also_written_by))
    policies.require_proposable(state, decision.actor, decision.now, change)
    return change


def _parts_and_cases(
    state: State,
    who: pb.Principal,
    draft: pb.Draft,
    reason: str,
    given: Given,
    problems: Sequence[Problem],
) -> pb.Change:
    change = pb.Change(parts=parts_of(state, draft, given, problems))
    if given.vouched:
        change.parts[0].findings.extend(summarised(vouched_in("reason", reason, given.vouched)))
    authority.require_permission(state, who, change, authority.proposers, "propose")
    require_live_base(state, change)
    if sum(len(state.resource(p.resource).live.content) for p in change.parts) > MAX_REPLACED_BYTES:
        raise bad_field("draft", "replaces over 8 MiB of live content; split the module")
    trials = list(trials_of(state, change.parts))
    change.cases.extend([trial.ref for trial in trials])
    if given.without_model and len(trials) <= _FEW_CASES:
        change.results.extend(map(given.without_model, trials))
    require_effect(state, change)
    require_sound_references(state, change.parts)
    return change


def require_grant(state: State, who: pb.Principal, draft: pb.Draft, verb: str = "propose") -> None:
    """Refuses, before any content is read, a caller who could propose nothing of that name.

    A program is refused before anything is looked up, so that no error tells it what exists.
    """
    if roles.is_admin(who) or any(naming_problems("", draft.resource)):
        return
    part, edit = pb.Part(resource=normal(draft.resource)), draft.WhichOneof("edit")
    if kind_of(part.resource) == "skill" and edit in _PLAYBOOK_EDITS:
        part.scope = pb.SCOPE_PLAYBOOK
    if roles.is_person(who) and not state.resource(part.resource).HasField("live"):
        if edit not in ("content", "instantiate", "restore"):
            return  # That it is not live is found as quickly, and is the better answer.
        in_a_team = who.access.member_of or who.access.admin_of
        if in_a_team or (kind_of(part.resource) == "agent" and who.access.leads):
            return  # Only its content says whose it is.
    authority.require_permission(state, who, pb.Change(parts=[part]), authority.proposers, verb)
    if edit == "instantiate":  # The agent that comes of it shows all that it holds.
        reading.require_browser(who, ["blueprint"])


def _require_unmoved_members(state: State, change: pb.Change, attempt: pb.Change) -> None:
    """A draft names no base for a module's members, so an amendment cannot move one on."""
    bases = {fold(part.resource): part.base for part in change.parts}
    listed = {fold(name): content for name, content in members_of(content_of(change.parts[0]))}
    for part in attempt.parts[1:]:
        name, live = fold(part.resource), base_content(state, part)
        unmoved = bases[name] == part.base if name in bases else listed.get(name, live) == live
        if not unmoved:
            raise PlaygateError(
                Reason.STALE_BASE,
                f"{part.resource} has changed since this was written. "
                "Leave it out of the module, or propose a new change.",
            )


def _record_attempt(
    decision: Decision, change: pb.Change, attempt: pb.Change, reason: str, rebased: bool = False
) -> None:
    growth = content_size(attempt) - content_size(change)
    require_room_for_change(decision.state, change.proposer, 0, growth)
    attempt.id = change.id
    amended = pb.ChangeAmended(
        parts=attempt.parts,
        cases=attempt.cases,
        reason=reason,
        origin=attempt.origin,
        rebased=rebased,
    )
    decision.record_on(attempt, change_amended=amended)


def _comparable(change: pb.Change) -> object:
    return [(part.resource, part.scope, part.base, content_of(part)) for part in change.parts]


@folds(pb.Change, "change_proposed")
def _proposed(change: pb.Change, fact: pb.ChangeProposed, event: pb.Event) -> None:
    change.id = event.stream.removeprefix("change/")
    change.proposer = event.actor
    change.position = event.position
    change.propose_time.CopyFrom(when(event))
    _begin_attempt(change, fact, event)


@folds(pb.Change, "change_amended")
def _amended(change: pb.Change, fact: pb.ChangeAmended, event: pb.Event) -> None:
    del change.parts[:], change.cases[:], change.approvals[:]
    _begin_attempt(change, fact, event)
    change.amendments.add(
        attempt=change.attempt,
        by=event.actor,
        time=when(event),
        rebased=fact.rebased,
        stream_version=event.stream_version,
    )


def _begin_attempt(
    change: pb.Change, fact: pb.ChangeProposed | pb.ChangeAmended, event: pb.Event
) -> None:
    change.parts.extend(fact.parts[:])
    change.cases.extend(fact.cases[:])
    change.origin.CopyFrom(origin := fact.origin)
    change.reason = fact.reason
    change.state = pb.CHANGE_STATE_PROPOSED
    change.attempt += 1
    change.rules_version = event.rules_version
    for author in (event.actor, origin.written_by, *origin.also_written_by[:]):
        if author and author not in change.authors:
            change.authors.append(author)
    begin_evals(change, event)


def begin_evals(change: pb.Change, event: pb.Event) -> None:
    change.eval_run += 1
    change.eval_time.CopyFrom(when(event))
    change.pending_cases[:] = [case.digest for case in change.cases[:]]


@after_each(pb.Change)
def _touch_change(change: pb.Change, event: pb.Event) -> None:
    change.update_time.CopyFrom(when(event))


@invariant(1, "change_proposed")
def change_is_new(step: Step) -> None:
    named = WHOLE_ID.fullmatch(step.event.stream.removeprefix("change/"))
    require(named and step.event.stream_version == 1, "Its id is malformed or taken.")


@invariant(1, *ATTEMPTS, of_content=True)
def content_matches_digest(step: Step) -> None:
    for part in step.fact.parts:
        require(digest(part.content) == part.digest, f"The digest of {part.resource} is wrong.")


@invariant(1, *ATTEMPTS, of_content=True)
def parts_tell_the_truth(step: Step) -> None:
    """A part's scope, base and findings decide who may approve it, so none is taken on trust."""
    parts = step.fact.parts
    draft = _draft_behind(parts[0])
    # An audit has no files. It takes their facts as recorded. A file with none is a weakening.
    given = drafts.Given({facts.digest: facts for part in parts for facts in part.file_facts})
    expected = drafts.parts_for(step.state, draft, *drafts.edited(step.state, draft), given)
    require(len(parts) == len(expected), "Its parts do not match its content.")
    for part, truth in zip(parts, expected, strict=True):
        what = f"The part for {part.resource}"
        require_same(what, part, truth, "resource", "scope", "base", "prompt_digest", "version")
        require_same(what, part, truth, "earlier_prompt_digests", "owners", "former_owners")
        require_same(what, part, truth, "checks", "new_checks", "checked_digest")
        require(
            part.content == truth.content or content_of(part) == content_of(truth),
            f"{what} alters more than its scope says.",
        )
        # Which characters are unassigned depends on the version of Unicode that a machine has. So
        # those findings are not required, and one too many, which opens no gate, is let pass.
        due = Counter(
            (f.kind, f.field) for f in truth.findings if not f.text.startswith(UNASSIGNED)
        )
        found = Counter((f.kind, f.field) for f in part.findings)
        require(due <= found, f"{what} lacks a finding that its content requires.")


def _draft_behind(part: pb.Part) -> pb.Draft:
    if part.scope == pb.SCOPE_RETIRE:
        return pb.Draft(resource=part.resource, retire=True)
    content = content_of(part)
    require(content.WhichOneof("kind") == kind_of(part.resource), "Its content is of another kind.")
    if part.scope == pb.SCOPE_PLAYBOOK and content.HasField("skill"):
        return pb.Draft(resource=part.resource, playbook=content.skill.playbook)
    return pb.Draft(resource=part.resource, content=content)


@invariant(1, *ATTEMPTS, of_content=True)
def cases_are_the_due_ones(step: Step) -> None:
    due = [trial.ref for trial in trials_of(step.state, step.fact.parts)]
    require(list(step.fact.cases) == due, "Its cases do not match its base and its content.")
    drafts.require_effect(step.state, pb.Change(parts=step.fact.parts, cases=due))


@invariant(1, *ATTEMPTS)
def proposer_has_standing(step: Step) -> None:
    attempt = pb.Change(parts=step.fact.parts)
    authority.require_permission(step.state, step.actor, attempt, authority.proposers, "propose")


@invariant(1, *ATTEMPTS)
def agent_keeps_its_limits(step: Step) -> None:
    if not roles.is_agent(step.actor):
        return
    resource = step.fact.parts[0].resource
    # Runs are not kept, so the evidence is left out.
    origin = pb.Origin(machine_written=step.fact.origin.machine_written)
    require(
        origins.checked_origin(step, resource, origin) == origin,
        "An agent's proposal is not marked as machine-written.",
    )
    if step.happened == "change_proposed":
        origins.require_turn(step, resource)


@invariant(2, *ATTEMPTS)
def writers_are_in_the_directory(step: Step) -> None:
    """Authors are compared by their exact names, so another spelling would bind nobody."""
    origin = step.fact.origin
    for name in filter(None, [origin.written_by, *origin.also_written_by]):
        writer = step.state.get(pb.Principal, principal_stream(name))
        require(writer and writer.name == name, f"Its writer {name} is not in the directory.")


@invariant(1, *ATTEMPTS)
def policies_allow_the_proposal(step: Step) -> None:
    if step.state.policies:
        attempt = pb.Change(parts=step.fact.parts, origin=step.fact.origin)
        policies.require_proposable(step.state, step.actor, step.now, attempt)


@invariant(1, "change_amended")
def amendment_is_allowed(step: Step) -> None:
    before = amendable(step, step.change.id).parts[0].resource
    require(
        fold(before) == fold(step.fact.parts[0].resource),
        "It changes which resource the change is for.",
    )
    marked = step.fact.origin.machine_written or not step.change.origin.machine_written
    require(marked, "It drops the mark that a machine wrote the change.")
