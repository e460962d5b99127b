"""Issuing, revoking and resetting tokens. The rules see only a token's digest."""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import KERNEL, fold
from playgate.times import when
from playgate_kernel.domain.access import authority, roles
from playgate_kernel.domain.access.authority import (
    expires_by,
    is_session,
    not_allowed,
    require_role,
)
from playgate_kernel.domain.access.roles import is_person
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import after_each, folds, rule
from playgate_kernel.domain.directory.identities import is_permanent_admin, tokens_end
from playgate_kernel.domain.lookup import find_principal
from playgate_kernel.domain.messages import SECOND, nanoseconds, timestamp
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.streams import principal_stream
from playgate_kernel.domain.wellformed import remark_problems

MAX_TOKENS = 100
MAX_SESSIONS = 50
SESSION_LIFETIME = 12 * 3600 * SECOND


@rule(pb.IssueTokenRequest, issues_token=True)
def issue_token(decision: Decision, request: pb.IssueTokenRequest) -> None:
    owner = token_owner(decision, request.name)
    if request.session:
        _begin_session(decision, owner, request)
        return
    require_issuer(decision.actor, owner)
    if sum(not is_session(token) for token in owner.tokens) >= MAX_TOKENS:
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"{owner.name} has {MAX_TOKENS} tokens, which is the limit. Revoke some.",
        )
    issued = pb.TokenIssued(token=new_token(decision, request, owner))
    decision.record(principal_stream(owner.name), token_issued=issued)


def _begin_session(decision: Decision, owner: pb.Principal, request: pb.IssueTokenRequest) -> None:
    if owner.name != decision.actor.name:
        raise not_allowed(decision.actor, f"begin a session of {owner.name}", f"{owner.name} alone")
    token, parent = new_token(decision, request, owner), callers_token(decision)
    token.parent_id = parent.id
    token.expire_time.CopyFrom(timestamp(latest_session_end(decision.now, parent, token)))
    decision.receipt.token_expire_time.CopyFrom(token.expire_time)
    stream = principal_stream(owner.name)
    running = [t for t in owner.tokens if t.parent_id and nanoseconds(t.expire_time) > decision.now]
    # A refusal would lock out somebody whose browsers have forgotten their cookies.
    if len(running) >= MAX_SESSIONS:
        decision.record(stream, token_revoked=pb.TokenRevoked(token_id=running[0].id))
    decision.record(stream, token_issued=pb.TokenIssued(token=token))


def latest_session_end(now: int, *limits: pb.Token) -> int:
    ends = [nanoseconds(token.expire_time) for token in limits if token.HasField("expire_time")]
    return min([now + SESSION_LIFETIME, *ends])


def callers_token(decision: Decision) -> pb.Token:
    """An empty one for the kernel."""
    credential = decision.command.credential
    return next((t for t in decision.actor.tokens if t.digest == credential), pb.Token())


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


def _may_revoke(state: State, who: pb.Principal, request: pb.RevokeTokenRequest) -> bool:
    return roles.is_admin(who) or fold(request.name) in ("", fold(who.name))


@rule(pb.RevokeTokenRequest, incident=_may_revoke)
def revoke_token(decision: Decision, request: pb.RevokeTokenRequest) -> None:
    owner = token_owner(decision, request.name)
    if all(token.id != request.token_id for token in owner.tokens):
        raise PlaygateError(
            Reason.NOT_FOUND, f"{owner.name} has no token {request.token_id[:40]!r}."
        )
    revoked = pb.TokenRevoked(token_id=request.token_id)
    decision.record(principal_stream(owner.name), token_revoked=revoked)


@rule(pb.ResetTokensRequest, issues_token=True, incident=roles.by_admin)
def reset_tokens(decision: Decision, request: pb.ResetTokensRequest) -> None:
    require_role(decision.actor, "reset tokens")
    refuse_any(remark_problems("reason", request.reason))
    owner = find_principal(decision.state, request.name)
    reset = pb.TokensReset(token=new_token(decision, request, owner), reason=request.reason)
    decision.record(principal_stream(owner.name), tokens_reset=reset)


@dataclass(frozen=True)
class RecoverAdmin:
    """From someone who can write to the database.

    With no name, it means the only admin or, while the store is held, the temporary one.
    """

    name: str
    reason: str


@rule(RecoverAdmin, while_held=True)
def recover_admin(decision: Decision, command: RecoverAdmin) -> None:
    refuse_any(remark_problems("reason", command.reason))
    admins = [fold(admin.name) for admin in decision.state.admins() if is_permanent_admin(admin)]
    name = fold(command.name) or decision.state.held_for or (admins[0] if len(admins) == 1 else "")
    if name not in admins:
        raise bad_field("name", f"must be an admin: {', '.join(admins[:20])}")
    token = new_token(decision, pb.ResetTokensRequest())
    reset = pb.TokensReset(token=token, reason=command.reason)
    decision.record(principal_stream(name), tokens_reset=reset)


def new_token(
    decision: Decision,
    request: pb.CreatePrincipalRequest | pb.IssueTokenRequest | pb.ResetTokensRequest,
    owner: pb.Principal | None = None,
) -> pb.Token:
    """`owner` is None for a principal that is being added."""
    used = callers_token(decision)
    # An admin who has only single sign-on must still be able to add a service.
    is_login = used.source == pb.TOKEN_SOURCE_LOGIN and not used.parent_id
    if is_session(used) and not (is_login and (owner is None or owner.name != decision.actor.name)):
        raise PlaygateError(
            Reason.NOT_ALLOWED,
            "A session cannot obtain tokens, which could outlive it. Use a token of your own.",
        )
    asked = nanoseconds(request.expire_time) if request.HasField("expire_time") else None
    if asked is not None and asked <= decision.now:
        raise bad_field("expire_time", "must be in the future")
    lapses = tokens_end(owner) if owner else None
    if owner and lapses is not None and lapses <= decision.now:
        why = f"{owner.name} can hold no token until they sign in at the identity provider."
        raise PlaygateError(Reason.WRONG_STATE, why)
    return mint(decision, asked, lapses)


def mint(decision: Decision, *ends: int | None) -> pb.Token:
    """A token that expires at the first of these times, or sooner under the operator's cap."""
    digest, cap = decision.command.fresh, decision.command.max_token_lifetime
    token = pb.Token(id=digest[:12], digest=digest, issue_time=decision.time)
    if limits := [end for end in (*ends, cap and decision.now + cap) if end is not None]:
        token.expire_time.CopyFrom(timestamp(min(limits)))
        decision.receipt.token_expire_time.CopyFrom(token.expire_time)
    decision.receipt.token_id = token.id
    return token


def token_owner(decision: Decision, name: str) -> pb.Principal:
    if not name or fold(name) == fold(decision.actor.name):
        return decision.actor
    require_role(decision.actor, "manage the tokens of others")
    return find_principal(decision.state, name)


@folds(pb.Principal, "token_issued")
def _issued(principal: pb.Principal, fact: pb.TokenIssued, event: pb.Event) -> None:
    principal.tokens.append(fact.token)


@folds(pb.Principal, "token_revoked")
def _revoked(principal: pb.Principal, fact: pb.TokenRevoked, event: pb.Event) -> None:
    del principal.tokens[[token.id for token in principal.tokens].index(fact.token_id)]


@folds(pb.Principal, "tokens_reset")
def _reset(principal: pb.Principal, fact: pb.TokensReset, event: pb.Event) -> None:
    del principal.tokens[:]
    principal.tokens.append(fact.token)
    principal.last_reset.CopyFrom(
        pb.TokenReset(by=event.actor, reason=fact.reason, time=when(event))
    )


@after_each(pb.Principal)
def _drop_ended_sessions(principal: pb.Principal, event: pb.Event) -> None:
    """A session ends when it expires, and with the token that it was issued with."""
    ids, now = {token.id for token in principal.tokens}, nanoseconds(when(event))
    for index, token in reversed(list(enumerate(principal.tokens))):
        is_orphan = token.parent_id and token.parent_id not in ids
        if is_orphan or (is_session(token) and nanoseconds(token.expire_time) <= now):
            del principal.tokens[index]
    for index, proof in reversed(list(enumerate(principal.spent))):
        if nanoseconds(proof.expire_time) <= now:
            del principal.spent[index]


@invariant(1, "tokens_reset")
def reset_is_an_admins_or_a_recovery(step: Step) -> None:
    if step.event.actor == KERNEL:
        require(
            roles.is_admin(principal_of(step)), "The recovered token does not belong to an admin."
        )
    else:
        authority.require_role(step.actor, "reset tokens")


@invariant(1, "token_issued", "token_revoked")
def token_is_the_owners(step: Step) -> None:
    owner = token_owner(step, principal_of(step).name)
    if step.happened == "token_issued":
        begins_session = step.fact.token.parent_id and step.event.rules_version >= 2
        if not begins_session:
            require_issuer(step.actor, owner)


@invariant(2, "token_issued")
def session_ends_with_its_parent(step: Step) -> None:
    token = step.fact.token
    if not token.parent_id:
        return
    require(
        principal_of(step).name == step.actor.name,
        "The session belongs to somebody other than the actor.",
    )
    parents = [t for t in step.actor.tokens if t.id == token.parent_id and not is_session(t)]
    require(
        parents, "The token that started the session is not the actor's, or is a session token."
    )
    latest = latest_session_end(step.now, *parents)
    require(
        expires_by(token, latest),
        "The session outlasts the token that started it, or lasts over 12 hours.",
    )


@invariant(2, "token_issued", "tokens_reset")
def token_ends_with_the_sign_in(step: Step) -> None:
    token = step.fact.token
    if (end := tokens_end(principal_of(step))) is not None:
        require(
            expires_by(token, end),
            "It outlives its holder's latest sign-in at the identity provider.",
        )


def principal_of(step: Step) -> pb.Principal:
    principal = find_principal(step.state, step.event.stream.partition("/")[2])
    require(
        step.event.stream == principal_stream(principal.name),
        "Its stream does not match the account's name.",
    )
    return principal
