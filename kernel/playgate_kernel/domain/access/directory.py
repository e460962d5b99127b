"""People, teams, services and tokens, which admins change directly."""

from collections.abc import Iterator
from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, bad_field, refuse_any
from playgate.names import KINDS, fold, normal
from playgate.quoting import some
from playgate_kernel.domain.access.authority import not_allowed, require_role
from playgate_kernel.domain.access.roles import is_admin, is_person
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.messages import name_problems, nanoseconds, remark_problems
from playgate_kernel.domain.pipeline.integrity import require_unused
from playgate_kernel.domain.state import State, principal_stream, team_stream

MAX_TOKENS = 100
_ROLES = {
    pb.PRINCIPAL_KIND_PERSON: (pb.ROLE_ADMIN, pb.ROLE_AUDITOR, pb.ROLE_OPERATOR),
    pb.PRINCIPAL_KIND_SERVICE: (
        pb.ROLE_AUDITOR,
        pb.ROLE_OPERATOR,
        pb.ROLE_RELEASE,
        pb.ROLE_RUNTIME,
    ),
}


@dataclass(frozen=True)
class CreateFirstAdmin:
    """The server's command at every start. It does something only on an empty log."""

    name: str
    request_id: str = ""


def create_first_admin(decision: Decision, command: CreateFirstAdmin) -> None:
    if decision.state.position == 0:
        access = pb.Access(roles=[pb.ROLE_ADMIN])
        person = pb.PRINCIPAL_KIND_PERSON
        _create(decision, pb.CreatePrincipalRequest(name=command.name, kind=person, access=access))


def create_principal(decision: Decision, request: pb.CreatePrincipalRequest) -> None:
    require_role(decision.actor, "change the directory")
    _create(decision, request)


def _create(decision: Decision, request: pb.CreatePrincipalRequest) -> None:
    problems = [
        *name_problems("name", request.name),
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
        token=_new_token(decision, request),
    )
    decision.record(stream, principal_created=created)


def set_access(decision: Decision, request: pb.SetAccessRequest) -> None:
    require_role(decision.actor, "change the directory")
    principal = find_principal(decision.state, request.name)
    refuse_any(access_problems(decision.state, principal.kind, request.access))
    if request.access == principal.access:
        raise PlaygateError(Reason.NO_CHANGE, f"That is the access that {principal.name} has.")
    if pb.ROLE_ADMIN not in request.access.roles:
        require_another_admin(decision.state, principal)
    changed = pb.AccessChanged(access=request.access)
    decision.record(principal_stream(principal.name), access_changed=changed)


def remove_principal(decision: Decision, request: pb.RemovePrincipalRequest) -> None:
    require_role(decision.actor, "change the directory")
    principal = find_principal(decision.state, request.name)
    require_another_admin(decision.state, principal)
    decision.record(principal_stream(principal.name), principal_removed=pb.PrincipalRemoved())


def create_team(decision: Decision, request: pb.CreateTeamRequest) -> None:
    require_role(decision.actor, "change the directory")
    refuse_any(name_problems("name", request.name))
    if team := decision.state.team(request.name):
        raise PlaygateError(Reason.ALREADY_EXISTS, f"There is a team {team.name} already.")
    decision.record(
        team_stream(request.name), team_created=pb.TeamCreated(name=normal(request.name))
    )


def remove_team(decision: Decision, request: pb.RemoveTeamRequest) -> None:
    require_role(decision.actor, "change the directory")
    if not decision.state.team(request.name):
        raise PlaygateError(Reason.NOT_FOUND, f"There is no team {request.name[:140]!r}.")
    require_unused(decision.state, f"team/{request.name}")
    if leads := sorted(decision.state.labelled(f"leads/{fold(request.name)}")):
        raise PlaygateError(
            Reason.IN_USE, f"It is led by {some(leads)}. Change their access first."
        )
    decision.record(team_stream(request.name), team_removed=pb.TeamRemoved())


def issue_token(decision: Decision, request: pb.IssueTokenRequest) -> None:
    owner = token_owner(decision, request.name)
    require_issuer(decision.actor, owner)
    if len(owner.tokens) >= MAX_TOKENS:
        raise PlaygateError(Reason.WRONG_STATE, f"That is over {MAX_TOKENS} tokens. Revoke some.")
    issued = pb.TokenIssued(token=_new_token(decision, request))
    decision.record(principal_stream(owner.name), token_issued=issued)


def require_issuer(who: pb.Principal, owner: pb.Principal) -> None:
    if not is_person(owner):
        require_role(who, "issue a token for a service or an agent")
    elif owner.name != who.name:
        # Otherwise an admin could approve in another person's name, and nobody would know.
        raise not_allowed(
            who,
            f"issue a token for {owner.name}",
            f"{owner.name} alone. An admin can reset their tokens, which they will be told",
        )


def revoke_token(decision: Decision, request: pb.RevokeTokenRequest) -> None:
    owner = token_owner(decision, request.name)
    if all(token.id != request.token_id for token in owner.tokens):
        raise PlaygateError(
            Reason.NOT_FOUND, f"{owner.name} has no token {request.token_id[:40]!r}."
        )
    revoked = pb.TokenRevoked(token_id=request.token_id)
    decision.record(principal_stream(owner.name), token_revoked=revoked)


def reset_tokens(decision: Decision, request: pb.ResetTokensRequest) -> None:
    require_role(decision.actor, "reset tokens")
    refuse_any(remark_problems("reason", request.reason))
    owner = find_principal(decision.state, request.name)
    reset = pb.TokensReset(token=_new_token(decision, request), reason=request.reason)
    decision.record(principal_stream(owner.name), tokens_reset=reset)


@dataclass(frozen=True)
class RecoverAdmin:
    """From someone who can write to the database. With no name, it means the only admin."""

    name: str
    reason: str


def recover_admin(decision: Decision, command: RecoverAdmin) -> None:
    refuse_any(remark_problems("reason", command.reason))
    admins = sorted(key.removeprefix("principal/") for key in decision.state.labelled("admin"))
    name = fold(command.name) or (admins[0] if len(admins) == 1 else "")
    if name not in admins:
        raise bad_field("name", f"must be an admin: {', '.join(admins[:20])}")
    token = _new_token(decision, pb.ResetTokensRequest())
    reset = pb.TokensReset(token=token, reason=command.reason)
    decision.record(principal_stream(name), tokens_reset=reset)


def find_principal(state: State, name: str) -> pb.Principal:
    if principal := state.principal(name):
        return principal
    raise PlaygateError(Reason.NOT_FOUND, f"There is no principal {name[:140]!r}.")


def _new_token(
    decision: Decision,
    request: pb.CreatePrincipalRequest | pb.IssueTokenRequest | pb.ResetTokensRequest,
) -> pb.Token:
    digest = decision.command.fresh
    token = pb.Token(id=digest[:12], digest=digest, issue_time=decision.time)
    if request.HasField("expire_time"):
        if nanoseconds(request.expire_time) <= decision.now:
            raise bad_field("expire_time", "must be in the future")
        token.expire_time.CopyFrom(request.expire_time)
    decision.receipt.token_id = token.id
    return token


def token_owner(decision: Decision, name: str) -> pb.Principal:
    if not name or fold(name) == fold(decision.actor.name):
        return decision.actor
    require_role(decision.actor, "manage the tokens of others")
    return find_principal(decision.state, name)


def require_another_admin(state: State, leaving: pb.Principal) -> None:
    if is_admin(leaving) and len(state.labelled("admin")) == 1:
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
                "a service can have auditor, operator, release or runtime; an agent has no role",
            )
    for index, team in enumerate(access.leads):
        if kind != pb.PRINCIPAL_KIND_PERSON:
            yield Problem(f"access.leads[{index}]", "only a person leads a team")
        elif not state.team(team):
            yield Problem(
                f"access.leads[{index}]", f"there is no team {team[:140]!r}; add it first"
            )
    for index, granted in enumerate(access.proposes):
        if kind != pb.PRINCIPAL_KIND_SERVICE:
            yield Problem(f"access.proposes[{index}]", "only a service is granted kinds")
        elif granted not in ("playbook", *KINDS):
            yield Problem(f"access.proposes[{index}]", f"must be playbook, {', '.join(KINDS)}")
