"""The admins' page of single sign-on, and the page that confirms `playgate login`."""

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import trust_in_words, word_for
from playgate_console.visit import Visit, go_to

_ROLES = {word_for(pb.Role, r): r for r in (pb.ROLE_ADMIN, pb.ROLE_AUDITOR, pb.ROLE_OPERATOR)}
_PLACES = ("member_of", "leads", "admin_of")
_DONE = {
    "map": "The group is mapped.",
    "unmap": "The group is no longer mapped.",
    "trust": "The job is trusted.",
    "distrust": "The job is no longer trusted.",
    "confirm": "The account is confirmed.",
    "link": "The account is linked, and its tokens have ended.",
}


async def login(visit: Visit) -> Response:
    """The code is never taken from the address, or a link could get it confirmed unread."""
    if not visit.posting:
        return await visit.show("login")
    try:
        await visit.client.confirm_login(user_code=visit.form.get("code", ""))
    except PlaygateError as error:
        return await visit.show("login", error)
    return go_to("login", confirmed="yes")


async def settings(visit: Visit) -> Response:
    setup, refusal = await visit.client.get_sign_on(), None
    if visit.posting:
        try:
            await _act(visit, setup.issuer)
            return go_to("sign-on", done=visit["do"])
        except PlaygateError as error:
            refusal = error
    people = [p async for p in visit.client.list_principals.all(kind=pb.PRINCIPAL_KIND_PERSON)]
    return await visit.show(
        "sign_on",
        refusal,
        setup=setup,
        done=_DONE.get(visit["done"]),
        teams=[team.name async for team in visit.client.list_teams.all()],
        role_words=_ROLES,
        mapping_form=_mapping_form,
        trust_in_words=trust_in_words,
        unconfirmed=[each for each in people if each.identity.unconfirmed],
        unlinked=[each.name for each in people if setup.issuer not in ("", each.identity.issuer)],
    )


async def _act(visit: Visit, issuer: str) -> pb.Receipt:
    client = visit.client
    match visit["do"]:
        case "map":
            return await client.map_group(mapping=_mapping(visit))
        case "unmap":
            return await client.unmap_group(group=visit["group"])
        case "trust":
            return await client.add_trust(trust=_trust(visit))
        case "distrust":
            return await client.remove_trust(name=visit["trust"])
        case "confirm":
            return await client.confirm_person(name=visit["person"])
        case "link":
            person, subject = visit["person"].strip(), visit["subject"].strip()
            return await client.link_person(
                name=person, issuer=issuer, subject=subject, reason=visit["reason"]
            )
    raise PlaygateError(Reason.INVALID_ARGUMENT, "The page has no such button.")


def _mapping(visit: Visit) -> pb.GroupMapping:
    gives = pb.Access(
        roles=[role for word, role in _ROLES.items() if visit.form.get(word)],
        **{place: visit[place].replace(",", " ").split() for place in _PLACES},
    )
    return pb.GroupMapping(group=visit["group"].strip(), access=gives)


def _mapping_form(mapping: pb.GroupMapping) -> dict[str, str]:
    """The fields from which `_mapping` would make it."""
    roles = {word: "on" for word, role in _ROLES.items() if role in mapping.access.roles}
    places = {place: ", ".join(getattr(mapping.access, place)) for place in _PLACES}
    return {"do": "map", "group": mapping.group, **places, **roles}


def _trust(visit: Visit) -> pb.Trust:
    pairs = (line.strip().partition("=") for line in visit["claims"].splitlines() if line.strip())
    return pb.Trust(
        name=visit["trust"].strip(),
        service=visit["service"].strip(),
        issuer=visit["issuer"].strip(),
        audience=visit["audience"].strip(),
        claims=[pb.ExactClaim(name=name.strip(), value=value.strip()) for name, _, value in pairs],
        minutes=min(visit.number("minutes"), 2**32 - 1),
    )
