"""Set up single sign-on for people and CI jobs."""

import sys
from pathlib import Path
from typing import Annotated

from playgate import v1 as pb
from playgate.names import trust_in_words
from playgate_cli import options
from playgate_cli.commands.principals import AdminOf, Leads, MemberOf, Roles, read_access
from playgate_cli.options import Why, argument, invalid, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, fields, say, table
from playgate_client.describe import access

Group = Annotated[str, argument("GROUP", "The group, exactly as the provider sends it.")]
Person = Annotated[str, argument("NAME", "The person.")]
TrustName = Annotated[str, argument("NAME", "The name of the trust rule.")]


def show(session: Session) -> None:
    """Show the provider, the mapped groups, the trusted jobs and who is waiting to be confirmed."""
    setup = session.client.get_sign_on()
    if session.printed_json(setup):
        return
    people = list(session.client.list_principals.all(kind=pb.PRINCIPAL_KIND_PERSON))
    unlinked = [each.name for each in people if setup.issuer not in ("", each.identity.issuer)]
    fields(
        [
            ("Provider", setup.issuer or dim("none")),
            ("Redirect", setup.redirect_uri),
            ("Not linked", ", ".join(unlinked)),
            ("To confirm", ", ".join(each.name for each in people if each.identity.unconfirmed)),
        ]
    )
    groups = [(bold(each.group), access(each.access)) for each in setup.groups]
    table(("group", "gives"), groups, "No group is mapped.")
    trusts = [(bold(each.name), trust_in_words(each)) for each in setup.trusts]
    table(("trust", "admits"), trusts, "No job is trusted.")


def map_group(
    session: Session,
    group: Group,
    roles: Roles = None,
    member_of: MemberOf = None,
    leads: Leads = None,
    admin_of: AdminOf = None,
) -> None:
    """Set the access that a group's members get. With no options, they can only read."""
    gives = read_access(roles, member_of, leads, admin_of)
    receipt = session.client.map_group(mapping=pb.GroupMapping(group=group, access=gives))
    if not session.printed_json(receipt):
        say("The group ", bold(group), f" gives: {access(gives)}.")


def unmap(session: Session, group: Group) -> None:
    """Remove the access that a group gives, with immediate effect."""
    if not session.printed_json(session.client.unmap_group(group=group)):
        say("The group ", bold(group), " no longer gives anything.")


def confirm(session: Session, name: Person) -> None:
    """Let a new account propose and approve, by confirming that its owner has no other."""
    if not session.printed_json(session.client.confirm_person(name=name)):
        say(
            "Confirmed ",
            bold(name),
            f" ({access(session.client.get_principal(name=name).access)}).",
        )


def link(
    session: Session,
    name: Person,
    subject: Annotated[str, option("SUB", "Their id at the identity provider.", "--subject")],
    reason: Why,
) -> None:
    """Link a person's account to the identity provider for them. This revokes their tokens."""
    if not (issuer := session.client.get_sign_on().issuer):
        raise invalid("The server has no identity provider. Set PLAYGATE_OIDC_ISSUER there.")
    receipt = session.client.link_person(name=name, issuer=issuer, subject=subject, reason=reason)
    if not session.printed_json(receipt):
        say(
            "Linked ",
            bold(name),
            f" to {subject}. Their tokens are revoked, and they are notified.",
        )


def trust(
    session: Session,
    name: TrustName,
    service: Annotated[str, option("NAME", "The service that the jobs act as.", "--service")],
    issuer: Annotated[str, option("URL", "The issuer of their identity tokens.", "--issuer")],
    audience: Annotated[str, option("TEXT", "The audience of those tokens.", "--audience")],
    claims: Annotated[
        list[str], option("NAME=VALUE", "A claim that must match exactly. Repeatable.", "--claim")
    ],
    minutes: Annotated[int, options.number("How long a job's token lasts.", "--minutes")] = 15,
) -> None:
    """Let CI jobs act as a service by presenting their own OIDC identity token."""
    added = pb.Trust(
        name=name,
        service=service,
        issuer=issuer,
        audience=audience,
        claims=[
            pb.ExactClaim(name=claim, value=value)
            for claim, value in options.pairs("--claim", claims)
        ],
        minutes=minutes,
    )
    if not session.printed_json(session.client.add_trust(trust=added)):
        say("The trust ", bold(name), f" admits {trust_in_words(added)}.")


def distrust(session: Session, name: TrustName) -> None:
    """Remove a trust rule. Tokens that it has issued work until they expire."""
    if not session.printed_json(session.client.remove_trust(name=name)):
        say("Removed the trust ", bold(name), ".")


def exchange(
    session: Session,
    file: Annotated[str, argument("FILE", "The job's identity token, or - for standard input.")],
    service: Annotated[
        str, option("NAME", "The service to act as, if several match.", "--service")
    ] = "",
) -> None:
    """Exchange a CI job's identity token for a short-lived Playgate token, and print it."""
    raw = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    proof = raw.decode("utf-8-sig", errors="replace")
    receipt = session.anonymous.exchange_token(subject_token=proof, service=service)
    if not session.printed_json(receipt):
        say(receipt.token)


COMMANDS = {
    "show": show,
    "map": map_group,
    "unmap": unmap,
    "confirm": confirm,
    "link": link,
    "trust": trust,
    "distrust": distrust,
    "exchange": exchange,
}
