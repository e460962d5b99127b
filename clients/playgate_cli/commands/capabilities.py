"""List agents' built-in capabilities, and set them up."""

from typing import Annotated

from playgate import v1 as pb
from playgate_cli.options import Secrets, Vouch, Why, argument, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, green, say, table, yellow


def list_capabilities(session: Session) -> None:
    """List each capability, the tools that it grants and the provider that it needs."""
    found = session.client.list_capabilities()
    if session.printed_json(found):
        return
    rows = [
        (
            bold(each.flag),
            each.requires or "nothing",
            green("yes") if each.available else yellow("no"),
            ", ".join(each.grants),
        )
        for each in found.capabilities
    ]
    table(("flag", "requires", "available", "grants"), rows, "There are no flags.")
    if not all(each.available for each in found.capabilities):
        words = "capabilities declare PROVIDER --service NAME --reason REASON"
        session.suggest("An admin can add one", words)


def declare(
    session: Session,
    provider: Annotated[str, argument("PROVIDER", "search, embedder, sandbox or image.")],
    service: Annotated[str, option("NAME", "The service that runtimes should use.", "--service")],
    reason: Why,
    secrets: Secrets = None,
    vouch: Vouch = None,
) -> None:
    """Declare the service that provides a capability, so that agents can use it.

    For admins. The change is proposed, approved and promoted in one step.
    """
    client = session.client
    content = pb.Content(provider=pb.Provider(service=service, secrets=secrets))
    draft = pb.Draft(resource=f"provider/{provider}", content=content)
    change_id = client.propose(
        draft=draft, reason=reason, origin=pb.Origin(vouched=vouch)
    ).change_id
    if not session.json:
        say("Filed change ", bold(change_id), ".")
    client.approve(change_id=change_id, attempt=1)
    if not session.printed_json(client.promote(change_id=change_id, attempt=1)):
        say(bold(draft.resource), " is live.")


COMMANDS = {"list": list_capabilities, "declare": declare}
