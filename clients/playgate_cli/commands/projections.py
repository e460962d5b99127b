"""Check or rebuild the views that answer queries.

For operators and admins.
"""

from typing import Annotated

from playgate import v1 as pb
from playgate_cli.options import argument
from playgate_cli.session import Session
from playgate_cli.terminal import Text, bold, green, hang, progress, red, say, table, yellow
from playgate_client.describe import count


def status(session: Session) -> None:
    """Show whether each view is up to date with the log."""
    answer = session.client.get_projection_status()
    if session.printed_json(answer):
        return
    rows = [(bold(v.name), f"{v.position:,}", _health(v, answer.head)) for v in answer.views]
    table(("view", "position", "status"), rows, "This server has no views.")
    for view in answer.views:
        if view.failure:
            say()
            hang(red(f"{view.name}: "), view.failure)
            session.suggest("Once the cause is fixed", f"projections rebuild {view.name}")


def _health(view: pb.ViewStatus, head: int) -> Text:
    if view.failure:
        return red("stopped")
    lag = head - view.position
    return yellow(f"{count(lag, 'event')} behind") if lag > 0 else green("current")


def rebuild(
    session: Session, name: Annotated[str, argument("NAME", "The view. By default, all.")] = ""
) -> None:
    """Rebuild views from the log. The server keeps working, and it is safe to interrupt."""
    latest: dict[str, pb.RebuildProjectionsResponse] = {}
    with progress(f"Rebuilding {name or 'every view'}") as advance:
        for step in session.client.rebuild_projections(name=name):
            latest[step.name] = step
            steps = latest.values()
            advance(sum(each.position for each in steps), sum(each.head for each in steps))
    views = [pb.ViewStatus(name=step.name, position=step.position) for step in latest.values()]
    head = max((step.head for step in latest.values()), default=0)
    if not session.printed_json(pb.GetProjectionStatusResponse(views=views, head=head)):
        for view in views:
            say(green("✓ "), "Rebuilt ", bold(view.name), f" from {count(view.position, 'event')}.")


COMMANDS = {"status": status, "rebuild": rebuild}
