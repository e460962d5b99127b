"""Test a tool call against the live policies."""

from typing import Annotated

import typer

from playgate import v1 as pb
from playgate_cli import terminal
from playgate_cli.options import argument, option
from playgate_cli.session import Session
from playgate_cli.terminal import green, red, say, yellow

_WORDS = {pb.RULING_ALLOW: green("allow"), pb.RULING_NEEDS_APPROVAL: yellow("needs approval")}


def check(
    session: Session,
    tool: Annotated[str, argument("TOOL", "The tool's name.")],
    arguments: Annotated[str, option("JSON", "The call's arguments.", "--arguments")] = "",
    agent: Annotated[str, option("NAME", "The agent that would call it.", "--agent")] = "",
    skill: Annotated[str, option("NAME", "The skill that it is running.", "--skill")] = "",
) -> None:
    """Say whether a tool call is allowed, denied or needs approval. Exits 0 only if allowed."""
    answer = session.client.check_action(agent=agent, skill=skill, tool=tool, arguments=arguments)
    if not session.printed_json(answer):
        say(_WORDS.get(answer.ruling, red("deny")), f"  {answer.message}")
    if answer.ruling != pb.RULING_ALLOW:
        raise typer.Exit(1)


def schema() -> None:
    """Print the Cedar schema that rules are checked against."""
    from playgate_kernel.domain.policy.cedar import SCHEMA

    terminal.document(SCHEMA)


COMMANDS = {"check": check, "schema": schema}
