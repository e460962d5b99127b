"""The access and tokens of a person who is linked to the identity provider."""

from collections.abc import Iterable, Mapping

from playgate import v1 as pb
from playgate.times import when
from playgate_kernel.domain.access.authority import expires_by
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import SIGN_ON_STREAM


def sign_on_settings(state: State) -> pb.SignOnSettings:
    return state.get(pb.SignOnSettings, SIGN_ON_STREAM) or pb.SignOnSettings()


def mappings(state: State) -> dict[str, pb.Access]:
    return {each.group: each.access for each in sign_on_settings(state).groups}


def from_groups(mapped: Mapping[str, pb.Access], groups: Iterable[str]) -> pb.GroupsReapplied:
    """Which of the groups are mapped, and what they give."""
    known = sorted(mapped.keys() & set(groups))
    return pb.GroupsReapplied(groups=known, from_groups=_union(mapped[name] for name in known))


def _union(grants: Iterable[pb.Access]) -> pb.Access:
    merged = pb.Access()
    for each in grants:
        merged.MergeFrom(each)
    return pb.Access(**{field.name: sorted(set(values)) for field, values in merged.ListFields()})


def granted(principal: pb.Principal) -> pb.Access:
    """What an admin gave by name, which no sign-in changes."""
    return principal.identity.granted if principal.HasField("identity") else principal.access


def is_admitted(identity: pb.Identity) -> bool:
    return bool(identity.groups or identity.granted.ListFields())


def is_permanent_admin(principal: pb.Principal) -> bool:
    """An admin whatever the provider says, and whether or not it answers."""
    return pb.ROLE_ADMIN in granted(principal).roles and not principal.identity.unconfirmed


def tokens_end(principal: pb.Principal) -> int | None:
    """The latest time at which a linked person's tokens may expire."""
    if not principal.HasField("identity") or is_permanent_admin(principal):
        return None
    return nanoseconds(principal.identity.lapse_time)


def can_sign_in(principal: pb.Principal, now: int) -> bool:
    """A linked person who has signed out holds no token, and counts until their time lapses."""
    if not principal.HasField("identity"):
        return bool(principal.tokens)
    end = tokens_end(principal)
    return is_admitted(principal.identity) and (end is None or now < end)


def refresh_access(person: pb.Principal, event: pb.Event) -> None:
    """Recomputes a linked person's access, and shortens or drops their tokens to match."""
    identity = person.identity
    access = _union([identity.granted, identity.from_groups])
    if identity.unconfirmed:
        teams = {*access.member_of, *access.leads, *access.admin_of}
        reading = [role for role in access.roles if role == pb.ROLE_AUDITOR]
        access = pb.Access(roles=reading, member_of=sorted(teams))
    if pb.ROLE_ADMIN in person.access.roles and pb.ROLE_ADMIN not in access.roles:
        person.admin_until.CopyFrom(when(event))
    person.access.CopyFrom(access)
    if not is_admitted(identity):
        del person.tokens[:]
    if (end := tokens_end(person)) is not None:
        for token in person.tokens:
            if not expires_by(token, end):
                token.expire_time.CopyFrom(identity.lapse_time)
