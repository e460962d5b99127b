"""Who a token belongs to, and what they may do to a change. Anything not granted is refused."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import kind_of, word_for
from playgate.quoting import some
from playgate_kernel.domain.access import ownership, roles
from playgate_kernel.domain.access.roles import Claim, Entitlement
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.kinds.detection import with_current_findings
from playgate_kernel.domain.kinds.table import kind_for
from playgate_kernel.domain.messages import LEAP, nanoseconds
from playgate_kernel.domain.state import State

Row = Callable[[pb.Part], Sequence[Entitlement]]

MAX_PEOPLE_NAMED = 20
_OWNERS_ADMIN = "an admin of every team that owns it"

PROPOSER = Entitlement("its proposer", lambda claim: claim.who.name == claim.change.proposer)
_RELEASE_SERVICE = Entitlement(
    "a service granted release", lambda claim: pb.ROLE_RELEASE in claim.who.access.roles
)


def authenticate(state: State, credential: str, now: int) -> pb.Principal:
    if not (held_for := state.held_for):
        return _holder(state, credential, now)
    # Never UNAUTHENTICATED, at which a runtime would drop what it serves.
    with suppress(PlaygateError):
        if (principal := _holder(state, credential, now)).name == held_for:
            return principal
    raise store_is_held()


def store_is_held() -> PlaygateError:
    error = PlaygateError(
        Reason.UNAVAILABLE,
        "The store has been restored from a backup, and is held until an operator runs "
        "`playgate restore --finish`. Only the token that the restore printed works.",
    )
    error.retry_seconds = 60  # So that a person is told at once, not after the SDK's retries.
    return error


def is_session(token: pb.Token) -> bool:
    """Whether it is a console's, a login's or a job's, and so lasts for hours at most."""
    return bool(token.parent_id or token.source)


def expires_by(token: pb.Token, time: int) -> bool:
    return token.HasField("expire_time") and nanoseconds(token.expire_time) <= time


def _holder(state: State, credential: str, now: int) -> pb.Principal:
    if principal := state.token_holder(credential):
        for token in principal.tokens[:]:
            if token.digest != credential:
                continue
            if expires_by(token, now):
                signs_in = token.source or principal.HasField("identity")
                advice = "Sign in again." if signs_in else "Ask an admin."
                raise PlaygateError(Reason.UNAUTHENTICATED, f"This token has expired. {advice}")
            # It was begun under a clock that ran ahead, and would last until that date.
            if is_session(token) and nanoseconds(token.issue_time) > now + LEAP:
                raise PlaygateError(Reason.UNAUTHENTICATED, "This session has ended. Sign in.")
            return principal
    raise PlaygateError(
        Reason.UNAUTHENTICATED,
        "The token is missing, unknown or revoked. Send `authorization: Bearer TOKEN`.",
    )


def proposers(part: pb.Part) -> Sequence[Entitlement]:
    # Not even a lead proposes a provider.
    members = () if kind_of(part.resource) == "provider" else (ownership.MEMBER,)
    return (*kind_for(part).proposers, *members, roles.GRANTED_SERVICE)


def sole_approvers(part: pb.Part) -> Sequence[Entitlement]:
    """Those whose approval is enough by itself."""
    kind = kind_for(part)
    row = kind.retirement_approvers if part.scope == pb.SCOPE_RETIRE else kind.approvers
    return (*row, ownership.TEAMS_ADMIN) if kind.is_for_teams else row


def approvers(part: pb.Part) -> Sequence[Entitlement]:
    row = sole_approvers(part)
    return (*row, ownership.CO_OWNER) if ownership.declares_owners(part) else row


def sole_waivers(part: pb.Part) -> Sequence[Entitlement]:
    return (roles.ADMIN, ownership.TEAMS_ADMIN) if kind_for(part).is_for_teams else (roles.ADMIN,)


def waivers(part: pb.Part) -> Sequence[Entitlement]:
    row = sole_waivers(part)
    return (*row, ownership.CO_ADMIN) if ownership.declares_owners(part) else row


def releasers(part: pb.Part) -> Sequence[Entitlement]:
    """Who may canary, promote and reject."""
    return tuple(dict.fromkeys((roles.ADMIN, *approvers(part), _RELEASE_SERVICE)))


def permission(state: State, who: pb.Principal, change: pb.Change, row: Row) -> str | None:
    """Why somebody may act on every part of a change, such as "an admin", or None."""
    change = with_current_findings(state, change)
    names = []
    for part in change.parts[:]:
        if not (name := permission_for_part(Claim(state, who, part, change), row)):
            return None
        names.append(name)
    return "; ".join(dict.fromkeys(names))


def permitted_people(state: State, change: pb.Change, row: Row) -> list[str]:
    """Some of the leads and admins who may act on a change, the global admins last."""
    # Whoever has permission on every part has it on the last, which is never a module itself.
    part = change.parts[-1]
    teams = ownership.present_teams(state, part) | ownership.named_teams(part)
    near = (person for team in sorted(teams) for person in state.leaders_of(team))
    people = {each.name: each for each in (*near, *state.admins())}
    spend(len(people) / 2)
    able = (name for name, person in people.items() if permission(state, person, change, row))
    return list(islice(able, MAX_PEOPLE_NAMED))


def require_permission(
    state: State, who: pb.Principal, change: pb.Change, row: Row, verb: str
) -> str:
    # Otherwise one person could propose from a new account and approve from their older one.
    if who.identity.unconfirmed:
        raise PlaygateError(
            Reason.NOT_ALLOWED,
            f"{who.name} may not {verb} a change until an admin confirms that they have no other "
            f"account, with `playgate sign-on confirm {who.name}`.",
        )
    if found := permission(state, who, change, row):
        return found
    change = with_current_findings(state, change)
    part = next(
        p for p in change.parts if not permission_for_part(Claim(state, who, p, change), row)
    )
    allowed = "; ".join(each.name for each in row(part))
    is_new = not state.resource(part.resource).live.version
    if is_new and row is proposers and kind_of(part.resource) == "skill" and roles.is_person(who):
        allowed += ". A new skill must list your team as an owner, and a lead must also be a member"
    if not is_new and (roles.OWNER in row(part) or roles.OWNER_ADDING_CASES in row(part)):
        teams = sorted(roles.owning_teams(state, part.resource))
        allowed += (
            f". An owner leads {' and '.join(teams)}"
            if teams
            else ". No agent holds it, so it has no owner"
        )
    if who.kind == pb.PRINCIPAL_KIND_SERVICE and row is proposers:
        allowed += f". An admin can grant it with `--proposes {roles.grant_name(part)}`"
    # A card rehearses every action, so the search is kept to where somebody has to be asked.
    asks = roles.is_person(who) and row in (proposers, approvers, waivers)
    if asks and (people := permitted_people(state, change, row)):
        allowed += f". Ask {some(people)}"
    name = name_for(who, part.resource) if change.id else part.resource
    raise not_allowed(who, f"{verb} this change to {name}", allowed)


def name_for(who: pb.Principal, resource: str) -> str:
    """What a refusal calls a change's resource. Programs learn no pending item's name from one."""
    hidden = kind_of(resource) == "knowledge_item" and not roles.is_person(who)
    return "its knowledge item" if hidden else resource


def permission_for_part(claim: Claim, row: Row) -> str:
    for name, holds in row(claim.part):
        if holds(claim):
            return name
    return ""


def require_role(who: pb.Principal, doing: str, *others: pb.Role.ValueType) -> str:
    """Lets in an admin, or a holder of one of the other roles, and names which."""
    fit = (pb.ROLE_ADMIN, *others)
    for role in fit:
        if role in who.access.roles:
            return _holder_of(role)
    raise not_allowed(who, doing, "; ".join(map(_holder_of, fit)))


def require_role_or_teams(
    state: State, who: pb.Principal, doing: str, names: Sequence[str], *others: pb.Role.ValueType
) -> str:
    """Like `require_role`, and lets in an admin of all the teams that own these resources."""
    fit = (pb.ROLE_ADMIN, *others)
    if not set(fit).isdisjoint(who.access.roles):
        return require_role(who, doing, *others)
    if all(ownership.administers(state, who, name) for name in names):
        return _OWNERS_ADMIN
    raise not_allowed(who, doing, "; ".join([*map(_holder_of, fit), _OWNERS_ADMIN]))


def _holder_of(role: pb.Role.ValueType) -> str:
    word = word_for(pb.Role, role)
    return f"an {word}" if word[0] in "aeiou" else f"a {word}"


def not_allowed(who: pb.Principal, doing: str, allowed: str) -> PlaygateError:
    return PlaygateError(Reason.NOT_ALLOWED, f"{who.name} may not {doing}. Who may: {allowed}.")
