"""Folds the log's events into a view. Any replica may move any view on at any time."""

from typing import Any

import structlog
from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.messages import copy
from playgate_kernel.log.events import hash_at, head
from playgate_kernel.log.failures import DATABASE_FAILURES
from playgate_projections.stretches import Stretch, read
from playgate_projections.tracking import Tracker
from playgate_projections.view import Rows, View


def move_on(
    tracker: Tracker, view: View, cursor: Cursor[Any], recent: Stretch | None = None
) -> pb.ViewStatus:
    """Folds in one page of events, if the view is behind and has not stopped."""
    with cursor.connection.transaction():
        # A view that loses its last commits in a crash just does them again.
        cursor.execute("SET LOCAL synchronous_commit = off")
        was = tracker.status(cursor, view, lock=True)
        status = copy(was)
        if not status.failure and (stretch := _next_stretch(cursor, view, status.position, recent)):
            advance(cursor, view, status, stretch)
            tracker.record(cursor, view, was, status)
    return status


def _next_stretch(
    cursor: Cursor[Any], view: View, after: int, recent: Stretch | None
) -> Stretch | None:
    fits = recent is not None and recent.after <= after < recent.position
    # A restore may have replaced the log since.
    if recent and fits and hash_at(cursor, recent.position) == recent.last_hash:
        return recent
    return read(cursor, after, target, view.topics) if after < (target := head(cursor)) else None


def require_running(status: pb.ViewStatus) -> None:
    if status.failure:
        raise PlaygateError(
            Reason.VIEW_STOPPED,
            f"The view {status.name} has stopped. {status.failure} "
            "An operator can rebuild it; until then, allow stale data.",
        )


def advance(
    cursor: Cursor[Any], view: View, status: pb.ViewStatus, stretch: Stretch, suffix: str = ""
) -> None:
    """Folds in the events that the view lacks, as far as one that fails. None is skipped."""
    after, topics = status.position, set(view.topics)
    events = [event for at, topic, event in stretch.entries if at > after and topic in topics]
    _fold(cursor, view, status, events, suffix)
    if not status.failure:
        status.position = stretch.position


def _fold(
    cursor: Cursor[Any], view: View, status: pb.ViewStatus, events: list[pb.Event], suffix: str
) -> None:
    try:
        if events:
            with cursor.connection.transaction():
                tables = [
                    Rows(cursor, table, view.table_name(table) + suffix) for table in view.tables
                ]
                view.fold(events, *tables)
                for rows in tables:
                    rows.flush()
            status.position = events[-1].position
    except DATABASE_FAILURES:
        raise
    except Exception as error:
        if len(events) > 1:
            for half in events[: len(events) // 2], events[len(events) // 2 :]:
                if not status.failure:
                    _fold(cursor, view, status, half, suffix)
            return
        [event] = events
        status.failure = (
            f"It could not apply event {event.position} ({event.WhichOneof('payload')}): "
            f"{type(error).__name__}."
        )
        structlog.get_logger().exception("view_stopped", view=view.name, position=event.position)
