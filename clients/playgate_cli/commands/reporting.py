"""`runs report`: records the runs in a file."""

from typing import Annotated

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_cli.options import argument, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import say
from playgate_client.describe import count


def report(
    session: Session,
    file: Annotated[str, argument("FILE", "YAML, JSON, JSON Lines, CSV or Jetty's report.")],
    skill: Annotated[str, option("NAME", "The skill, if the file has none.", "--skill")] = "",
    version: Annotated[
        int | None, number("The revision, if the file has none.", "--version")
    ] = None,
    agent: Annotated[str, option("NAME", "The agent, if the file has none.", "--agent")] = "",
    task: Annotated[str, option("ID", "The task, if the file has none.", "--task")] = "",
    run_id: Annotated[str, option("ID", "The run's id, if the file has none.", "--id")] = "",
) -> None:
    """Record the runs in a file. Invalid runs are listed, and the rest are still recorded."""
    from playgate_authoring import reporting

    skill = skill.removeprefix("skill/")
    given = pb.Run(id=run_id, skill=skill, version=version or 0, agent=agent, task_id=task)
    reports = reporting.read_runs(session.client, file, given)
    receipt, sent = reporting.report_runs(session.client, reports), len(reports)
    kept = sent - len(receipt.refused_runs)
    if not session.printed_json(receipt):
        say(f"Recorded {count(kept, 'run')}.")
        if kept:
            session.suggest("See them", "runs list")
    if refusals := receipt.refused_runs:
        lines = (f"run {r.index + 1} of the file ({r.reason}): {r.message}" for r in refusals)
        reason = Reason.__members__.get(refusals[0].reason, Reason.INVALID_ARGUMENT)
        raise PlaygateError(reason, "\n".join([f"{len(refusals)} of {sent} refused.", *lines]))
