"""Add, list and remove teams."""

from typing import Annotated

import typer

from playgate import v1 as pb
from playgate.names import fold
from playgate_cli.session import Session
from playgate_cli.terminal import Text, bold, say, table

Team = Annotated[str, typer.Argument(metavar="NAME", help="The team.")]
_COLUMNS = {"led by": "leads", "admins": "admin_of", "members": "member_of"}


def add(session: Session, name: Team) -> None:
    """Add a team."""
    receipt = session.client.create_team(name=name)
    if not session.printed_json(receipt):
        say("Added the team ", bold(name), ".")
        session.suggest("Give it a lead", f"principals add PERSON --leads {name}")


def list_teams(session: Session) -> None:
    """List the teams and their people."""
    teams = list(session.client.list_teams.all())
    if session.printed_json(pb.ListTeamsResponse(teams=teams)):
        return
    people = list(session.client.list_principals.all(kind=pb.PRINCIPAL_KIND_PERSON))

    def named(team: pb.Team, field: str) -> str:
        found = (p for p in people if fold(team.name) in map(fold, getattr(p.access, field)))
        return ", ".join(person.name for person in found) or "nobody"

    rows: list[list[Text]] = [
        [bold(team.name), *(named(team, f) for f in _COLUMNS.values())] for team in teams
    ]
    table(("team", *_COLUMNS), rows, "No teams yet. Add one with `playgate teams add NAME`.")


def remove(session: Session, name: Team) -> None:
    """Remove a team. It must have no people or agents, and own nothing."""
    receipt = session.client.remove_team(name=name)
    if not session.printed_json(receipt):
        say("Removed the team ", bold(name), ".")


COMMANDS = {"add": add, "list": list_teams, "remove": remove}
