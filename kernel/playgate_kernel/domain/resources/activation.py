"""Making an earlier revision live again, in an incident."""

from collections.abc import Iterator, Sequence
from functools import partial

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import digest, kind_of
from playgate_kernel.domain.access import authority, ownership, reading, roles
from playgate_kernel.domain.changes.integrity import require_sound_references
from playgate_kernel.domain.changes.release import reject_canary
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds, rule
from playgate_kernel.domain.kinds.table import KINDS
from playgate_kernel.domain.lookup import resource_problems, revision_event
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.resources.acts import act_of
from playgate_kernel.domain.resources.pointers import revision_fingerprint
from playgate_kernel.domain.resources.previous import (
    Outline,
    from_the_log,
    load_lineages,
    previous_versions,
)
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, breach, invariant, require, require_same
from playgate_kernel.domain.streams import event_key, resource_stream
from playgate_kernel.domain.wellformed import remark_problems


@rule(
    pb.ActivateRequest,
    watched=Watched("activate", lambda _, request: [request.resource]),
    incident=ownership.by_responder_or_owner,
)
def activate(decision: Decision, request: pb.ActivateRequest) -> None:
    refuse_any(_problems(request))
    state = decision.state
    named = state.resource(request.resource).name
    permission = _permission(state, decision.actor, named, request.previous)
    versions = {named: request.version}
    if request.previous:
        load_lineages(state, named)
        versions = previous_versions(state, named, partial(from_the_log, state))
    revisions = [_once_live(state, state.resource(name), n) for name, n in versions.items()]
    _require_sound(state, revisions)
    for revision in revisions:
        _require_within_teams(state, decision.actor, revision)
    # Canaries end first, so that the pointers move together and reach runtimes as one update.
    for revision in revisions:
        reason = f"Revision {revision.version} was activated: {request.reason}"
        reject_canary(decision, state.resource(revision.resource), reason)
    for revision in revisions:
        # Again, as the audit will see it: each step so far may have changed who owns what.
        _require_within_teams(state, decision.actor, revision)
        resource = state.resource(revision.resource)
        activated = pb.RevisionActivated(
            revision=revision,
            reason=request.reason,
            authority=permission,
            previous=request.previous,
            module=named if kind_of(named) == "module" else "",
        )
        if state.rules >= 2:
            activated.replaced_version = resource.live.version
            activated.replaced_change_id = resource.live.change_id
        decision.record(
            resource_stream(resource.name), [resource.name], revision_activated=activated
        )
        decision.receipt.acts.append(state.resource(resource.name).went_live)
    decision.receipt.version = versions.get(named, 0)


def _problems(request: pb.ActivateRequest) -> Iterator[Problem]:
    yield from resource_problems("resource", request.resource)
    yield from remark_problems("reason", request.reason)
    if request.previous and request.version:
        yield Problem("version", "cannot go with `previous`; give one of the two")


def _permission(state: State, who: pb.Principal, name: str, previous: bool) -> str:
    if previous and roles.is_responder(who):
        permission = "a responder"
    elif roles.is_responder(who):
        raise authority.not_allowed(who, "activate any but `previous`", "an admin; an operator")
    else:
        permission = authority.require_role_or_teams(
            state, who, "activate a revision", [name], pb.ROLE_OPERATOR
        )
        reading.require_person(who, "activate a revision")
    kind = kind_of(name)
    if kind == "module" and not previous:
        raise PlaygateError(
            Reason.WRONG_STATE,
            "A module cannot be activated by number. Ask for `previous`, or name one of its parts.",
        )
    if not KINDS[kind].can_activate:
        raise PlaygateError(
            Reason.WRONG_STATE, f"A {kind} cannot be activated. Propose the older content instead."
        )
    return permission


def _require_within_teams(state: State, who: pb.Principal, revision: pb.Revision) -> None:
    """A team's admin can bring back only what they could approve today."""
    if roles.by_responder(state, who, None):
        return
    owners = revision.owners
    part = pb.Part(
        resource=revision.resource, content=revision.content, owners=owners, former_owners=owners
    )
    if not ownership.TEAMS_ADMIN.holds(roles.Claim(state, who, part, pb.Change(parts=[part]))):
        raise authority.not_allowed(
            who,
            f"activate revision {revision.version} of {revision.resource}, "
            "which reaches beyond what their teams own",
            "an admin; an operator",
        )


def _once_live(state: State, resource: pb.Resource, version: int) -> pb.Revision:
    event = revision_event(state, resource, version)
    if not event.HasField("revision_promoted"):
        raise PlaygateError(
            Reason.WRONG_STATE, f"Revision {version} was never live. Pick one that was."
        )
    if version == resource.live.version:
        raise PlaygateError(
            Reason.NO_CHANGE, f"Revision {version} is live already. To end a canary, reject it."
        )
    revision = copy(event.revision_promoted.revision)
    revision.known_failures[:] = _still_known(revision.known_failures, resource)
    revision.owners[:] = resource.live.owners
    return revision


def _still_known(failures: Sequence[str], resource: pb.Resource) -> list[str]:
    """A case that a later revision has passed goes on blocking."""
    return sorted(set(failures) & set(resource.live.known_failures))


def _require_sound(state: State, revisions: Sequence[pb.Revision]) -> None:
    parts = [pb.Part(resource=each.resource, content=each.content) for each in revisions]
    require_sound_references(state, parts)


@folds(pb.Resource, "revision_activated")
def _activated(resource: pb.Resource, fact: pb.RevisionActivated, event: pb.Event) -> None:
    earlier = resource.earlier_versions
    if fact.revision.version in earlier:
        del earlier[list(earlier).index(fact.revision.version) :]
    elif 0 < resource.live.version < fact.revision.version:
        earlier.append(resource.live.version)  # It goes forward, so nothing is rolled back.
    resource.live.CopyFrom(fact.revision)
    resource.went_live.CopyFrom(act_of(event))
    resource.ClearField("retirement")
    resource.incident_position = event.position


@invariant(1, "revision_activated")
def activation_restores_what_was_live(step: Step) -> None:
    event, fact, revision = step.event, step.fact, step.fact.revision
    resource = step.state.resource(revision.resource)
    require(
        event.stream == resource_stream(resource.name) and event.resources == [resource.name],
        "The revision belongs to another resource.",
    )
    known = step.memory.once_live.get(event_key(event.stream, revision.version))
    if not (
        known
        and known.fingerprint == revision_fingerprint(revision)
        and digest(revision.content) == revision.digest
    ):
        raise breach("No revision with exactly this content was ever live.")
    require(not resource.HasField("canary"), "The resource's canary was not rejected first.")
    require(step.state.rules >= 2 or not fact.previous, "Rules 1 had no `previous`.")
    require(fact.previous or not fact.module, "Only `previous` moves a module's parts.")
    _permission(step.state, step.actor, resource.name, fact.previous)
    if fact.module and not step.owed:
        _permission(step.state, step.actor, fact.module, fact.previous)
    _require_within_teams(step.state, step.actor, revision)
    require(revision.owners == resource.live.owners, "It changes the resource's owners.")
    require(revision.version != resource.live.version, "That revision is live already.")
    due = pb.Revision(known_failures=_still_known(known.known_failures, resource))
    require_same("The revision", revision, due, "known_failures")


@invariant(2, "revision_activated")
def previous_chose_the_right_revision(step: Step) -> None:
    fact, live = step.fact, step.state.resource(step.fact.revision.resource).live
    replaced = fact.replaced_version, fact.replaced_change_id
    require(
        replaced == (live.version, live.change_id),
        "It names the wrong revision as the one that it replaces.",
    )
    chosen = fact.revision.resource, fact.revision.version
    if step.owed:
        due = step.owed.revision_activated
        require_same("It", fact, due, "reason", "authority", "previous", "module")
        require(chosen[1] == due.revision.version, "That is not the previous revision.")
    elif fact.previous:
        named = fact.module or fact.revision.resource
        require(
            not fact.module or kind_of(named) == "module",
            "What it names as its module is not a module.",
        )
        first, *rest = previous_versions(step.state, named, partial(_remembered, step)).items()
        require(chosen == first, "That is not the previous revision.")
        for name, version in rest:
            owed = copy(fact)
            owed.revision.CopyFrom(pb.Revision(version=version))
            step.owe(name, revision_activated=owed)


@invariant(1, "revision_activated")
def activation_leaves_references_sound(step: Step) -> None:
    """A module's parts are judged together, after the last of them."""
    step.memory.activated.append(step.fact.revision)
    if not step.memory.owed:
        revisions, step.memory.activated = step.memory.activated, []
        _require_sound(step.state, revisions)


def _remembered(step: Step, resource: pb.Resource, versions: Sequence[int]) -> list[Outline]:
    stream = resource_stream(resource.name)
    return [step.memory.once_live[event_key(stream, version)].outline for version in versions]
