"""What somebody could do to a resource now, found by rehearsing the rules that would decide it."""

from collections.abc import Iterator, Sequence
from functools import partial

from playgate import v1 as pb
from playgate.errors import bad_field, refuse_any
from playgate.names import KINDS, kind_of
from playgate_kernel.domain.access import authority, reading, roles
from playgate_kernel.domain.changes import origins, proposals
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.lookup import (
    find_live,
    find_resource,
    load_revisions,
    resource_problems,
)
from playgate_kernel.domain.policy import policies
from playgate_kernel.domain.quotas import require_room_for_change
from playgate_kernel.domain.rehearsal import Rehearsal
from playgate_kernel.domain.resources import activation, switching
from playgate_kernel.domain.resources.previous import from_the_log, previous_versions
from playgate_kernel.domain.state import State

MAX_VERSIONS = 100
_NARROWER_SCOPES = {"skill": (pb.SCOPE_PLAYBOOK, pb.SCOPE_CASES), "agent": (pb.SCOPE_CASES,)}


def options_of(
    state: State, who: pb.Principal, now: int, request: pb.ListOptionsRequest
) -> pb.ListOptionsResponse:
    reading.require_lister(who)
    rehearsal = Rehearsal(state, who, now)
    if request.HasField("kind"):
        if request.kind not in KINDS:
            raise bad_field("kind", f"must be one of {', '.join(KINDS)}")
        return _creating(rehearsal, request.kind)
    refuse_any(resource_problems("resource", request.resource))
    if len(request.versions) > MAX_VERSIONS:
        raise bad_field("versions", f"lists over {MAX_VERSIONS}; ask about fewer at a time")
    reading.require_lister(who, [kind_of(request.resource)])
    resource = find_resource(state, request.resource)
    return pb.ListOptionsResponse(
        options=[
            *_options(rehearsal, resource),
            *_by_revision(rehearsal, resource, request.versions),
        ]
    )


def _options(rehearsal: Rehearsal, resource: pb.Resource) -> Iterator[pb.Option]:
    name, ask = resource.name, rehearsal.option
    scopes = (*_NARROWER_SCOPES.get(kind_of(name), ()), pb.SCOPE_WHOLE)
    edits = [ask(pb.ACTION_EDIT, _edit, pb.Part(resource=name, scope=scope)) for scope in scopes]
    yield next((edit for edit in edits if edit.allowed), edits[0])
    yield ask(pb.ACTION_RETIRE, _propose, pb.Draft(resource=name, retire=True))
    previous = pb.ActivateRequest(resource=name, previous=True, reason="?")
    going_back = ask(pb.ACTION_ACTIVATE_PREVIOUS, activation.activate, previous)
    if going_back.allowed:
        state = rehearsal.state
        going_back.version = previous_versions(state, name, partial(from_the_log, state)).get(
            name, 0
        )
    yield going_back
    yield ask(pb.ACTION_DISABLE, switching.disable, pb.DisableRequest(resource=name, reason="?"))
    yield ask(pb.ACTION_ENABLE, switching.enable, pb.EnableRequest(resource=name, reason="?"))


def _by_revision(
    rehearsal: Rehearsal, resource: pb.Resource, versions: Sequence[int]
) -> Iterator[pb.Option]:
    load_revisions(rehearsal.state, ((resource, version) for version in versions))
    for version in versions:
        draft = pb.Draft(resource=resource.name, restore=version)
        request = pb.ActivateRequest(resource=resource.name, version=version, reason="?")
        for option in (
            rehearsal.option(pb.ACTION_ROLL_BACK, _propose, draft),
            rehearsal.option(pb.ACTION_ACTIVATE, activation.activate, request),
        ):
            option.version = version
            yield option


def _creating(rehearsal: Rehearsal, kind: str) -> pb.ListOptionsResponse:
    def for_teams(*teams: str) -> pb.Option:
        # No resource can have this name, so nobody owns it yet.
        part = pb.Part(resource=f"{kind}/(new)", scope=pb.SCOPE_WHOLE, owners=teams)
        if kind == "agent" and teams:
            part.content = pb.Content(agent=pb.Agent(team=teams[0])).SerializeToString()
        return rehearsal.option(pb.ACTION_CREATE, _require_proposable, part)

    if (option := for_teams()).allowed:
        return pb.ListOptionsResponse(options=[option])
    who = rehearsal.actor
    theirs = sorted({*who.access.member_of, *roles.led_teams(who)})
    if teams := [team for team in theirs if for_teams(team).allowed]:
        option = pb.Option(action=pb.ACTION_CREATE, allowed=True)
    return pb.ListOptionsResponse(options=[option], teams=teams)


def _propose(decision: Decision, draft: pb.Draft) -> None:
    proposals.propose(decision, pb.ProposeRequest(draft=draft, reason="?"))


def _edit(decision: Decision, part: pb.Part) -> None:
    live = find_live(decision.state, part.resource).live
    part.base, part.content = live.version, live.content
    part.owners[:] = part.former_owners[:] = live.owners
    _require_proposable(decision, part)


def _require_proposable(decision: Decision, part: pb.Part) -> None:
    """Those checks of `propose` that can be made before anything has been written."""
    state, who, change = decision.state, decision.actor, pb.Change(parts=[part])
    authority.require_permission(state, who, change, authority.proposers, "propose")
    policies.require_proposable(state, who, decision.now, change)
    origins.require_turn(decision, part.resource)
    require_room_for_change(state, who.name, 1, len(part.content))
