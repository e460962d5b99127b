"""Manage accounts for people, services and agents."""

from typing import Annotated

from playgate import v1 as pb
from playgate_cli import options, times
from playgate_cli.commands.tokens import Expires, Save, show_new_token
from playgate_cli.options import argument, flag, invalid, option
from playgate_cli.session import Session
from playgate_cli.terminal import Text, bold, dim, fields, red, say, table, yellow
from playgate_client.describe import access, word

Name = Annotated[str, argument("NAME", "The account's name.")]
Kind = Annotated[str, option("KIND", f"One of: {options.choices(pb.PrincipalKind)}.", "--kind")]
Roles = Annotated[
    list[str] | None, option("ROLE", f"One of: {options.choices(pb.Role)}. Repeatable.", "--role")
]
Leads = Annotated[
    list[str] | None, option("TEAM", "A team that this person leads. Repeatable.", "--leads")
]
MemberOf = Annotated[
    list[str] | None,
    option("TEAM", "A team for which this person may propose. Repeatable.", "--member-of"),
]
AdminOf = Annotated[
    list[str] | None,
    option("TEAM", "A team of which this person is an admin. Repeatable.", "--admin-of"),
]
Proposes = Annotated[
    list[str] | None,
    option("KIND", "What this service may propose, such as playbook. Repeatable.", "--proposes"),
]
Checks = Annotated[
    list[str] | None,
    option("NAME", "An outside check that this service may report. Repeatable.", "--checks"),
]


def add(
    session: Session,
    name: Name,
    kind: Kind = "person",
    roles: Roles = None,
    member_of: MemberOf = None,
    leads: Leads = None,
    admin_of: AdminOf = None,
    proposes: Proposes = None,
    checks: Checks = None,
    expires: Expires = "",
    save: Save = False,
) -> None:
    """Add an account and print its first token. It is a person's unless you give --kind."""
    granted = read_access(roles, member_of, leads, admin_of, proposes, checks)
    receipt = session.client.create_principal(
        name=name,
        kind=options.choice(pb.PrincipalKind, kind),
        access=granted,
        expire_time=options.moment(expires, ahead=True),
    )
    if not session.json:
        say(f"Added the {kind.lower()} ", bold(name), f" ({access(granted)}).")
    show_new_token(session, name, receipt, save)


def list_principals(session: Session, kind: Kind = "") -> None:
    """List the accounts and their permissions."""
    sort = options.choice(pb.PrincipalKind, kind)
    found = list(session.client.list_principals.all(kind=sort))
    if not session.printed_json(pb.ListPrincipalsResponse(principals=found)):
        rows = [
            (bold(p.name), word(pb.PrincipalKind, p.kind), _access_or_removed(p)) for p in found
        ]
        table(("name", "kind", "access"), rows, "None found. `playgate principals add` adds one.")


def show(session: Session, name: Name) -> None:
    """Show an account's permissions and tokens."""
    principal = session.client.get_principal(name=name)
    if session.printed_json(principal):
        return
    say(bold(principal.name), "  ", dim(word(pb.PrincipalKind, principal.kind)))
    reset = principal.last_reset
    was_reset = reset.by and f"by {reset.by}, {times.exact(reset.time)}: {reset.reason}"
    fields(
        [
            ("Access", _access_or_removed(principal)),
            ("Sign-on", _identity(principal.identity)),
            ("Tokens", ", ".join(token.id for token in principal.tokens) or "none"),
            ("Reset", yellow(was_reset)),
            ("Server", session.client.address),
        ]
    )


def whoami(session: Session) -> None:
    """Show who you are signed in as, and where."""
    show(session, "")


def set_access(
    session: Session,
    name: Name,
    roles: Roles = None,
    member_of: MemberOf = None,
    leads: Leads = None,
    admin_of: AdminOf = None,
    proposes: Proposes = None,
    checks: Checks = None,
    nothing: Annotated[bool, flag("--none", "Take away every role and grant.")] = False,
) -> None:
    """Replace all of an account's roles and permissions with those given."""
    granted = read_access(roles, member_of, leads, admin_of, proposes, checks)
    if nothing == bool(granted.ListFields()):
        raise invalid(
            "Give the account's full new access (--role, --member-of, --leads, --admin-of, "
            "--proposes, --checks), or --none to remove it all."
        )
    before = session.client.get_principal(name=name).access
    if not session.printed_json(session.client.set_access(name=name, access=granted)):
        now = session.client.get_principal(name=name).access  # Groups may add to it.
        say("Set the access of ", bold(name), ".")
        fields([("Was", dim(access(before))), ("Now", access(now))])


def remove(session: Session, name: Name) -> None:
    """Remove an account and revoke its tokens. Its name cannot be used again."""
    if not session.printed_json(session.client.remove_principal(name=name)):
        say("Removed ", bold(name), ". Its tokens no longer work.")


def read_access(
    roles: Roles,
    member_of: MemberOf,
    leads: Leads,
    admin_of: AdminOf,
    proposes: Proposes = None,
    checks: Checks = None,
) -> pb.Access:
    return pb.Access(
        roles=[options.choice(pb.Role, role) for role in roles or ()],
        member_of=member_of,
        leads=leads,
        admin_of=admin_of,
        proposes=proposes,
        checks=checks,
    )


def _identity(identity: pb.Identity) -> str:
    said = identity.issuer and f"{identity.subject} at {identity.issuer}"
    if identity.groups:
        said += f", in {', '.join(identity.groups)} until {times.exact(identity.lapse_time)}"
    return f"{said}; cannot propose or approve until confirmed" if identity.unconfirmed else said


def _access_or_removed(principal: pb.Principal) -> Text:
    return red("removed") if principal.removed else access(principal.access)


COMMANDS = {
    "add": add,
    "list": list_principals,
    "show": show,
    "whoami": whoami,
    "set-access": set_access,
    "remove": remove,
}
