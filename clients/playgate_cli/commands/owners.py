"""See and change which teams own a resource."""

from typing import Annotated

from playgate import v1 as pb
from playgate.names import kind_of
from playgate_cli import options
from playgate_cli.filing import Filing
from playgate_cli.options import Resource, Why, argument, flag, invalid
from playgate_cli.session import Session
from playgate_cli.terminal import bold, fields, say


def show(session: Session, resource: Resource) -> None:
    """Show the teams that own a resource, and which of them are declared explicitly."""
    found = session.client.get_revision(resource=options.resource(resource))
    shown = pb.GetRevisionResponse(revision=found.revision, owning_teams=found.owning_teams)
    if not session.printed_json(shown):
        say(bold(found.revision.resource))
        fields(
            [
                ("Owned by", ", ".join(found.owning_teams) or "no team"),
                ("Declared", ", ".join(found.revision.owners) or "none"),
            ]
        )


def set_owners(
    session: Session,
    filing: Filing,
    resource: Resource,
    reason: Why,
    teams: Annotated[list[str] | None, argument("TEAM...", "The full new list of owners.")] = None,
    nothing: Annotated[bool, flag("--none", "Declare no owners.")] = False,
) -> None:
    """Propose new owners for a resource.

    An admin must approve the change, or else the admins of the teams concerned.
    """
    if nothing == bool(teams):
        raise invalid("Name the teams, or give --none.")
    live = session.client.get_revision(resource=options.resource(resource)).revision
    draft = pb.Draft(resource=live.resource, base=live.version, clear_owners=nothing)
    getattr(draft.content, kind_of(live.resource)).SetInParent()
    draft.content.owners.extend(teams or ())
    draft.update_mask.paths.append("owners")
    filing.propose(draft, reason)


COMMANDS = {"show": show, "set": set_owners}
