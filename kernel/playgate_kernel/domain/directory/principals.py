"""People, teams, agents and services, which admins change directly."""

from collections.abc import Iterator
from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import KERNEL, KINDS, fold, is_persons_name, normal
from playgate.quoting import some
from playgate.times import when
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.access.roles import by_admin
from playgate_kernel.domain.changes.integrity import require_unused
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory import identities
from playgate_kernel.domain.directory.tokens import new_token, principal_of
from playgate_kernel.domain.lookup import find_principal
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel
from playgate_kernel.domain.streams import principal_stream, team_stream
from playgate_kernel.domain.wellformed import name_problems

_ROLES = {
    pb.PRINCIPAL_KIND_PERSON: (pb.ROLE_ADMIN, pb.ROLE_AUDITOR, pb.ROLE_OPERATOR),
    pb.PRINCIPAL_KIND_SERVICE: (
        pb.ROLE_AUDITOR,
        pb.ROLE_OPERATOR,
        pb.ROLE_RELEASE,
        pb.ROLE_RESPONDER,
        pb.ROLE_RUNTIME,
        pb.ROLE_SCORER,
    ),
}
_PLACES = {"leads": "leads", "member_of": "is a member of", "admin_of": "is an admin of"}


@dataclass(frozen=True)
class CreateFirstAdmin:
    """The server's command at every start. It does something only on an empty log."""

    name: str
    request_id: str = ""


@rule(CreateFirstAdmin)
def create_first_admin(decision: Decision, command: CreateFirstAdmin) -> None:
    if decision.state.position == 0:
        access = pb.Access(roles=[pb.ROLE_ADMIN])
        person = pb.PRINCIPAL_KIND_PERSON
        _create(decision, pb.CreatePrincipalRequest(name=command.name, kind=person, access=access))


@rule(pb.CreatePrincipalRequest, issues_token=True)
def create_principal(decision: Decision, request: pb.CreatePrincipalRequest) -> None:
    require_role(decision.actor, "change the directory")
    _create(decision, request)


def _create(decision: Decision, request: pb.CreatePrincipalRequest) -> None:
    problems = [
        *_name_problems(request.name, request.kind),
        *access_problems(decision.state, request.kind, request.access),
    ]
    if not request.kind:
        problems.append(Problem("kind", "is required: a person, an agent or a service"))
    refuse_any(problems)
    stream = principal_stream(request.name)
    if taken := decision.state.get(pb.Principal, stream):
        raise PlaygateError(
            Reason.ALREADY_EXISTS,
            f"The name {taken.name} is taken, and names are never reused. Pick another.",
        )
    created = pb.PrincipalCreated(
        name=normal(request.name),
        kind=request.kind,
        access=request.access,
        token=new_token(decision, request),
    )
    decision.record(stream, principal_created=created)


def _name_problems(name: str, kind: pb.PrincipalKind.ValueType) -> Iterator[Problem]:
    if not (kind == pb.PRINCIPAL_KIND_PERSON and is_persons_name(name)):
        yield from name_problems("name", name)


@rule(pb.SetAccessRequest)
def set_access(decision: Decision, request: pb.SetAccessRequest) -> None:
    require_role(decision.actor, "change the directory")
    principal = find_principal(decision.state, request.name)
    refuse_any(access_problems(decision.state, principal.kind, request.access))
    if request.access == identities.granted(principal):
        raise PlaygateError(Reason.NO_CHANGE, f"{principal.name} already has that access.")
    if pb.ROLE_ADMIN not in request.access.roles:
        require_another_admin(decision.state, principal)
    changed = pb.AccessChanged(access=request.access)
    decision.record(principal_stream(principal.name), access_changed=changed)


@rule(pb.RemovePrincipalRequest, incident=by_admin)
def remove_principal(decision: Decision, request: pb.RemovePrincipalRequest) -> None:
    require_role(decision.actor, "change the directory")
    principal = find_principal(decision.state, request.name)
    require_another_admin(decision.state, principal)
    decision.record(principal_stream(principal.name), principal_removed=pb.PrincipalRemoved())


@rule(pb.CreateTeamRequest)
def create_team(decision: Decision, request: pb.CreateTeamRequest) -> None:
    require_role(decision.actor, "change the directory")
    refuse_any(name_problems("name", request.name))
    if team := decision.state.team(request.name):
        raise PlaygateError(Reason.ALREADY_EXISTS, f"There is a team {team.name} already.")
    decision.record(
        team_stream(request.name), team_created=pb.TeamCreated(name=normal(request.name))
    )


@rule(pb.RemoveTeamRequest)
def remove_team(decision: Decision, request: pb.RemoveTeamRequest) -> None:
    require_role(decision.actor, "change the directory")
    if not decision.state.team(request.name):
        raise PlaygateError(Reason.NOT_FOUND, f"There is no team {request.name[:140]!r}.")
    require_unused_team(decision.state, request.name)
    decision.record(team_stream(request.name), team_removed=pb.TeamRemoved())


def require_unused_team(state: State, team: str) -> None:
    """Otherwise a new team of the same name would inherit its people and what it owns."""
    require_unused(state, f"team/{team}")
    if owned := state.declaring(team):
        raise PlaygateError(
            Reason.IN_USE, f"The team owns {some(owned)}. Change their owners first."
        )
    for group, access in identities.mappings(state).items():
        if any(fold(team) == fold(each) for place in _PLACES for each in getattr(access, place)):
            raise PlaygateError(
                Reason.IN_USE, f"The group {group} is mapped to the team. Change the mapping first."
            )
    if people := [person.name for person in state.people_of(team)]:
        raise PlaygateError(
            Reason.IN_USE, f"The team still has people: {some(people)}. Change their access first."
        )


def require_another_admin(state: State, leaving: pb.Principal) -> None:
    # A restore's temporary admin is about to go, so does not count. Nor does one who may lapse.
    lasting = filter(identities.is_permanent_admin, state.admins())
    if [admin.name for admin in lasting if admin.name != state.held_for] == [leaving.name]:
        raise PlaygateError(
            Reason.LAST_ADMIN, f"{leaving.name} is the last admin. Make somebody else one first."
        )


def access_problems(
    state: State, kind: pb.PrincipalKind.ValueType, access: pb.Access
) -> Iterator[Problem]:
    for index, role in enumerate(access.roles):
        if role not in _ROLES.get(kind, ()):
            yield Problem(
                f"access.roles[{index}]",
                "a person can be admin, auditor or operator; "
                "a service can have auditor, operator, release, responder, runtime or scorer; "
                "an agent has no role",
            )
    for field, does in _PLACES.items():
        for index, team in enumerate(getattr(access, field)):
            path = f"access.{field}[{index}]"
            if kind != pb.PRINCIPAL_KIND_PERSON:
                yield Problem(path, f"only a person {does} a team")
            elif not state.team(team):
                yield Problem(path, f"there is no team {team[:140]!r}; add it first")
    for index, granted in enumerate(access.proposes):
        if kind != pb.PRINCIPAL_KIND_SERVICE:
            yield Problem(f"access.proposes[{index}]", "only a service is granted kinds")
        elif granted not in ("playbook", *KINDS):
            yield Problem(f"access.proposes[{index}]", f"must be playbook, {', '.join(KINDS)}")
    for index, check in enumerate(access.checks):
        if kind != pb.PRINCIPAL_KIND_SERVICE:
            yield Problem(f"access.checks[{index}]", "only a service is granted checks")
        else:
            yield from name_problems(f"access.checks[{index}]", check)


@folds(pb.Principal, "principal_created")
def _created(principal: pb.Principal, fact: pb.PrincipalCreated, event: pb.Event) -> None:
    principal.name, principal.kind = fact.name, fact.kind
    principal.access.CopyFrom(fact.access)
    principal.tokens.append(fact.token)


@folds(pb.Principal, "access_changed")
def _access_changed(principal: pb.Principal, fact: pb.AccessChanged, event: pb.Event) -> None:
    if principal.HasField("identity"):
        principal.identity.granted.CopyFrom(fact.access)
        identities.refresh_access(principal, event)
    else:
        _lose_access(principal, event)
        principal.access.CopyFrom(fact.access)


@folds(pb.Principal, "principal_removed")
def _removed(principal: pb.Principal, fact: pb.PrincipalRemoved, event: pb.Event) -> None:
    _lose_access(principal, event)
    principal.removed = True
    if principal.HasField("identity"):  # Who they were is kept, so that they get no new account.
        principal.identity.ClearField("groups")
    del principal.tokens[:]


def _lose_access(principal: pb.Principal, event: pb.Event) -> None:
    # The kernel removes only a restore's temporary admin, who must not cost a sole admin a week.
    if pb.ROLE_ADMIN in principal.access.roles and event.actor != KERNEL:
        principal.admin_until.CopyFrom(when(event))
    principal.ClearField("access")


@folds(pb.Team, "team_created")
def _team_created(team: pb.Team, fact: pb.TeamCreated, event: pb.Event) -> None:
    team.name, team.removed = fact.name, False


@folds(pb.Team, "team_removed")
def _team_removed(team: pb.Team, fact: pb.TeamRemoved, event: pb.Event) -> None:
    team.removed = True


@invariant(
    1,
    "principal_created",
    "access_changed",
    "principal_removed",
    "team_created",
    "team_removed",
)
def directory_is_the_admins(step: Step) -> None:
    if step.event.position == 1 and step.happened == "principal_created":
        require_kernel(step)
    elif step.event.actor == KERNEL and step.state.held:
        is_temporary = step.event.stream == principal_stream(step.state.held_for)
        require(is_temporary, "The kernel adds and removes only a restore's temporary admin.")
    else:
        authority.require_role(step.actor, "change the directory")


@invariant(1, "principal_created", "team_created")
def name_is_free(step: Step) -> None:
    event, name = step.event, step.fact.name
    may_be_address = step.happened == "principal_created" and step.state.rules >= 2
    refuse_any(
        _name_problems(name, step.fact.kind) if may_be_address else name_problems("name", name)
    )
    if step.happened == "team_created":
        free = event.stream == team_stream(name) and not step.state.team(name)
    else:
        free = event.stream == principal_stream(name) and event.stream_version == 1
    require(free, "The name is taken, or does not match the event's stream.")


@invariant(1, "principal_created", "access_changed")
def access_fits_the_principal(step: Step) -> None:
    kind = step.fact.kind if step.happened == "principal_created" else principal_of(step).kind
    refuse_any(access_problems(step.state, kind, step.fact.access))


@invariant(2, "team_removed")
def removed_team_is_unused(step: Step) -> None:
    require_unused_team(step.state, step.event.stream.removeprefix("team/"))


@invariant(1, "access_changed", "principal_removed")
def an_admin_remains(step: Step) -> None:
    if pb.ROLE_ADMIN not in step.event.access_changed.access.roles:
        require_another_admin(step.state, principal_of(step))


@invariant(1, "principal_created", "token_issued", "tokens_reset")
def token_has_one_holder(step: Step) -> None:
    if step.happened != "principal_created":
        principal_of(step)
    require(
        not step.state.token_holder(step.fact.token.digest),
        "The token already belongs to an account.",
    )
