"""`sync` and `mcp`: live skills for agents that have no SDK."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from playgate_authoring import syncing
from playgate_cli import terminal
from playgate_cli.options import argument, flag, invalid, option
from playgate_cli.session import Session
from playgate_cli.terminal import dim, note, say, yellow

_AGENT = option("NAME", "Only the skills that this agent holds.", "--agent")


def sync(
    session: Session,
    folder: Annotated[Path, argument("DIR", "The folder, such as `.claude/skills`.")],
    agent: Annotated[str, _AGENT] = "",
    watch: Annotated[bool, flag("--watch", "Keep running, and apply each change.")] = False,
    check: Annotated[bool, flag("--check", "Write nothing, and exit 1 on a difference.")] = False,
) -> None:
    """Write the live skills to a folder, for coding agents."""
    if watch and check:
        raise invalid("Give --watch or --check, but not both.")
    agent = agent.removeprefix("agent/")
    if watch:
        _watch(session, folder, agent)
    report = syncing.sync(session.client, folder, agent=agent, check=check)
    _show(session, report, check)
    if report.problems or (check and report.differences):
        raise typer.Exit(1)
    if not session.json:
        say(f"{folder} is up to date. Live skills: {report.skills:,}.")


def _watch(session: Session, folder: Path, agent: str) -> None:
    known: list[str] | None = None
    for report in syncing.keep_in_sync(session.client, folder, agent=agent):
        if report.differences or report.problems != known:
            _show(session, report, check=False)
        if known is None:
            note(dim(f"Watching for changes to put in {folder}. Press Ctrl-C to stop."))
        known = report.problems


def _show(session: Session, report: syncing.Report, check: bool) -> None:
    if session.json:
        rows = [
            asdict(each) | {"edit_kept_in": str(each.edit_kept_in or "")}
            for each in report.differences
        ]
        terminal.json({"skills": report.skills, "differences": rows, "problems": report.problems})
        return
    for each in report.differences:
        action = f"would be {each.action}" if check else each.action
        renamed = f" as {each.folder}" if each.folder != each.skill else ""
        say(f"{each.skill} v{each.version} {action}{renamed}")
        if each.edit_kept_in:
            say(yellow(f"  It had been edited. The edit is kept in {each.edit_kept_in}"))
        for remark in each.notes:
            note(yellow(f"  {remark}"))
    for problem in report.problems:
        terminal.error("NOT_SYNCED", problem)


def mcp(session: Session, agent: Annotated[str, _AGENT] = "") -> None:
    """Serve the live skills to an MCP client.

    It uses standard input and output. It needs PLAYGATE_TOKEN or --as NAME, and never falls back
    on the saved admin token.
    """
    session.require_chosen_token()
    from playgate_authoring.mcp_tools import require_mcp_sdk

    require_mcp_sdk()
    from playgate_authoring.mcp_server import serve

    serve(session.client, agent.removeprefix("agent/"))
