"""Add, list and remove teams."""

from typing import Annotated

import typer

from playgate import v1 as pb
from playgate.names import fold
from playgate_cli.session import Session
from playgate_cli.terminal import bold, say, table

Team = Annotated[str, typer.Argument(metavar="NAME", help="The team.")]


def add(session: Session, name: Team) -> None:
    """Add a team."""
    receipt = session.client.create_team(name=name)
    if not session.printed_json(receipt):
        say("Added the team ", bold(name), ".")
        session.suggest("Give it a lead", f"principals add PERSON --leads {name}")


def list_teams(session: Session) -> None:
    """List the teams and who leads them."""
    teams = list(session.client.list_teams.all())
    if session.printed_json(pb.ListTeamsResponse(teams=teams)):
        return
    leads: dict[str, list[str]] = {}
    for person in session.client.list_principals.all(kind=pb.PRINCIPAL_KIND_PERSON):
        for led in person.access.leads:
            leads.setdefault(fold(led), []).append(person.name)
    rows = [(bold(team.name), ", ".join(leads.get(fold(team.name), ["nobody"]))) for team in teams]
    table(("team", "led by"), rows, "No teams yet. Add one with `playgate teams add NAME`.")


def remove(session: Session, name: Team) -> None:
    """Remove a team that nobody leads and no agent belongs to."""
    receipt = session.client.remove_team(name=name)
    if not session.printed_json(receipt):
        say("Removed the team ", bold(name), ".")


COMMANDS = {"add": add, "list": list_teams, "remove": remove}
