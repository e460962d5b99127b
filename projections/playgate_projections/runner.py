"""Keeps views up with the log. Any replica may move any view on at any time."""

import time
from collections.abc import Sequence
from typing import Any

import structlog
from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.apply import parse
from playgate_kernel.log.database import OUTAGE
from playgate_kernel.log.schema import lock_schema
from playgate_kernel.log.store import HEAD, scan
from playgate_projections.view import Rows, View

_TRACKING = "name = %s AND version = %s"


def install(cursor: Cursor[Any], views: Sequence[View]) -> None:
    with cursor.connection.transaction():
        lock_schema(cursor.connection)
        for view in views:
            names = [view.table_name(table) for table in view.tables]
            if cursor.execute(f"SELECT FROM views WHERE {_TRACKING}", _id(view)).rowcount:
                # This may be the release that mends whatever stopped it.
                cursor.execute(
                    f"UPDATE views SET failure = '' WHERE {_TRACKING} AND failure <> ''", _id(view)
                )
                continue
            cursor.execute(
                "INSERT INTO views (name, version, tables) VALUES (%s, %s, %s)", [*_id(view), names]
            )
            for table, name in zip(view.tables, names, strict=True):
                table.create(cursor, name)
                table.index(cursor, name)


def status(cursor: Cursor[Any], view: View) -> tuple[pb.ViewStatus, int]:
    """The view's status, and the head of the log."""
    query = f"SELECT position, failure, {HEAD} FROM views WHERE {_TRACKING}"
    position, failure, latest = _tracking_row(cursor, query, view)
    return pb.ViewStatus(name=view.name, position=position, failure=failure), latest


def catch_up(cursor: Cursor[Any], view: View, deadline: float) -> pb.ViewStatus:
    """Brings a view to where the head is now, unless it stops or the monotonic deadline passes."""
    state, target = move_on(cursor, view, deadline)
    if state.position < target and not state.failure:
        raise PlaygateError(
            Reason.DEADLINE_EXCEEDED,
            f"The view {view.name} is at event {state.position:,} of {target:,}. "
            "Try again, or allow stale data.",
        )
    return state


def move_on(cursor: Cursor[Any], view: View, deadline: float) -> tuple[pb.ViewStatus, int]:
    """How far the view has come by the deadline, and where the head was."""
    state, target = status(cursor, view)
    while state.position < target and not state.failure and time.monotonic() <= deadline:
        with cursor.connection.transaction():
            # A view that loses its last commits in a crash just does them again.
            cursor.execute("SET LOCAL synchronous_commit = off")
            lock(cursor, view, state)
            if state.position < target and not state.failure:
                advance(cursor, view, state, target)
                track(cursor, view, state)
    return state, target


def require_running(state: pb.ViewStatus) -> None:
    if state.failure:
        raise PlaygateError(
            Reason.VIEW_STOPPED,
            f"The view {state.name} has stopped. {state.failure} "
            "An operator can rebuild it; until then, allow stale data.",
        )


def advance(
    cursor: Cursor[Any], view: View, state: pb.ViewStatus, until: int, suffix: str = ""
) -> None:
    """Folds in the next events, or narrows down on the one that fails. None is skipped."""
    page = scan(cursor, state.position, until, view.topics)
    events = list(map(parse, page.stored))
    try:
        if events:
            with cursor.connection.transaction():
                tables = [
                    Rows(cursor, table, view.table_name(table) + suffix) for table in view.tables
                ]
                view.fold(events, *tables)
                for rows in tables:
                    rows.flush()
        state.position = page.position
    except OUTAGE:
        raise
    except Exception as error:
        if len(events) > 1:
            advance(cursor, view, state, events[len(events) // 2 - 1].position, suffix)
            return
        [event] = events
        state.failure = (
            f"It could not apply event {event.position} ({event.WhichOneof('payload')}): "
            f"{type(error).__name__}."
        )
        structlog.get_logger().exception("view_stopped", view=view.name, position=event.position)


def _id(view: View) -> list[object]:
    return [view.name, view.version]


def lock(cursor: Cursor[Any], view: View, state: pb.ViewStatus) -> None:
    query = f"SELECT position, failure FROM views WHERE {_TRACKING} FOR UPDATE"
    state.position, state.failure = _tracking_row(cursor, query, view)


def _tracking_row(cursor: Cursor[Any], query: str, view: View) -> Any:
    if row := cursor.execute(query, _id(view)).fetchone():
        return row
    raise PlaygateError(
        Reason.SERVER_OUTDATED,
        f"The database no longer holds this release's view {view.name}. "
        "Upgrade this replica or, after a restore, start it again.",
    )


def track(cursor: Cursor[Any], view: View, state: pb.ViewStatus) -> None:
    query = f"UPDATE views SET position = %s, failure = %s WHERE {_TRACKING}"
    cursor.execute(query, [state.position, state.failure, *_id(view)])
