"""Issue, list, revoke and reset tokens."""

from typing import Annotated

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_cli import times
from playgate_cli.options import Why, argument, flag, invalid, moment, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, note, say, table, yellow
from playgate_client.local import save_token

Owner = Annotated[str, argument("NAME", "The account. By default, your own.")]
Expires = Annotated[
    str, option("TIME", "When the token stops working: a time, or a span such as 90d.", "--expires")
]
Save = Annotated[bool, flag("--save", "Also keep the token in the data folder, for --as NAME.")]


def issue(session: Session, name: Owner = "", expires: Expires = "", save: Save = False) -> None:
    """Issue another token for yourself. Admins can also issue one for a service or an agent."""
    owner = session.client.get_principal(name=name).name
    receipt = session.client.issue_token(name=name, expire_time=moment(expires, ahead=True))
    show_new_token(session, owner, receipt, save)


def list_tokens(session: Session, name: Owner = "") -> None:
    """List an account's tokens by id. The tokens themselves cannot be shown again."""
    principal = session.client.get_principal(name=name)
    if session.printed_json(principal):
        return
    rows = [
        (
            bold(token.id),
            times.exact(token.issue_time),
            times.exact(token.expire_time) if token.HasField("expire_time") else dim("never"),
        )
        for token in principal.tokens
    ]
    empty = f"{principal.name} has no tokens. An admin can give one with `playgate tokens reset`."
    table(("id", "issued", "expires"), rows, empty)


def revoke(
    session: Session,
    token_id: Annotated[str, argument("ID", "The token's id, or a unique prefix of it.")],
    name: Owner = "",
) -> None:
    """Revoke a token now. Open connections that use it are cut off too."""
    owner = session.client.get_principal(name=name)
    ids = [token.id for token in owner.tokens if token_id and token.id.startswith(token_id)]
    if not ids:
        message = f"{owner.name} has no token with that id. See `playgate tokens list NAME`."
        raise PlaygateError(Reason.NOT_FOUND, message)
    if len(ids) > 1:
        raise invalid(f"'{token_id}' starts several ids: {', '.join(ids)}. Give more of it.")
    if not session.printed_json(session.client.revoke_token(name=name, token_id=ids[0])):
        say("Revoked token ", bold(ids[0]), f" of {owner.name}.")


def reset(
    session: Session,
    name: Annotated[str, argument("NAME", "The account.")],
    reason: Why,
    expires: Expires = "",
    save: Save = False,
) -> None:
    """Revoke all of an account's tokens, and issue a new one.

    The reset shows in the owner's inbox and in audit reports.
    """
    owner = session.client.get_principal(name=name).name
    receipt = session.client.reset_tokens(
        name=name, reason=reason, expire_time=moment(expires, ahead=True)
    )
    show_new_token(session, owner, receipt, save)


def show_new_token(session: Session, name: str, receipt: pb.Receipt, save: bool) -> None:
    """Shows a new token, before anything else can go wrong: there is no second chance."""
    if not session.printed_json(receipt) and receipt.token:
        say(f"Token {receipt.token_id} of {name}, shown only this once:")
        say("  export PLAYGATE_TOKEN=", bold(receipt.token))
        if receipt.HasField("token_expire_time"):
            note(dim(f"It expires {times.exact(receipt.token_expire_time)}."))
    if not receipt.token:
        note(
            yellow(
                f"The reply with the token was lost. Get a new one: playgate tokens reset {name}"
            )
        )
    elif save:
        save_token(session.folder, name, receipt.token)
        note(dim(f"Saved in {session.folder / 'tokens'}. Sign in with --as {name}."))


COMMANDS = {"issue": issue, "list": list_tokens, "revoke": revoke, "reset": reset}
