"""Keeps views up with the log, and builds them afresh. Any replica may do either at any time."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import structlog
from psycopg import Cursor
from psycopg.errors import LockNotAvailable

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.apply import parse
from playgate_kernel.log.database import OUTAGE, Database
from playgate_kernel.log.schema import lock_schema
from playgate_kernel.log.store import HEAD, head, scan
from playgate_projections.view import Rows, View

_NEXT = "_next"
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
            _lock(cursor, view, state)
            if state.position < target and not state.failure:
                _advance(cursor, view, state, target)
                _track(cursor, view, state)
    return state, target


def rebuild(database: Database, view: View) -> Generator[pb.RebuildProjectionsResponse, None, None]:
    """Builds new tables beside the old, which go on serving until one transaction swaps them."""
    tables = {view.table_name(table) + _NEXT: table for table in view.tables}
    state = pb.ViewStatus(name=view.name)

    def follow() -> Generator[pb.RebuildProjectionsResponse, None, None]:
        target = head(cursor)
        while state.position < target:
            with connection.transaction():
                _advance(cursor, view, state, target, _NEXT)
            require_running(state)
            yield pb.RebuildProjectionsResponse(
                name=view.name, position=state.position, head=target
            )

    with database.connect() as connection, database.watched(connection, math.inf):
        cursor = connection.cursor()
        _claim_rebuild(cursor, view)
        cursor.execute("SET synchronous_commit = off")
        discard = f"DROP TABLE IF EXISTS {', '.join(tables)}"
        cursor.execute(discard)  # What a crash left behind.
        try:
            for name, table in tables.items():
                table.create(cursor, name)
            yield from follow()
            for name, table in tables.items():
                table.index(cursor, name)
                cursor.execute(f"ANALYZE {name}")
            while True:
                yield from follow()
                with suppress(LockNotAvailable):
                    state = _swap(cursor, view, state.position)
                    break
                yield pb.RebuildProjectionsResponse(
                    name=view.name, position=state.position, head=head(cursor)
                )
        finally:
            with suppress(*OUTAGE):
                cursor.execute(discard)
    yield pb.RebuildProjectionsResponse(
        name=view.name, position=state.position, head=state.position, done=True
    )


def _claim_rebuild(cursor: Cursor[Any], view: View) -> None:
    """Waits a little, since a rebuild that was just interrupted may still be finishing its step."""
    claim = "SELECT pg_advisory_lock(hashtextextended('playgate rebuild ' || %s, 0))"
    try:
        with cursor.connection.transaction():
            cursor.execute("SET LOCAL lock_timeout = '2s'")
            cursor.execute(claim, [view.name])
    except LockNotAvailable:
        message = f"The view {view.name} is being rebuilt already."
        raise PlaygateError(Reason.WRONG_STATE, message) from None


def _swap(cursor: Cursor[Any], view: View, built_to: int) -> pb.ViewStatus:
    names = [view.table_name(table) for table in view.tables]
    old, new = pb.ViewStatus(), pb.ViewStatus(name=view.name, position=built_to)
    with cursor.connection.transaction():
        cursor.execute("SET LOCAL synchronous_commit = on")
        _lock(cursor, view, old)
        while new.position < old.position:  # So that no reader sees the view step back.
            _advance(cursor, view, new, old.position, _NEXT)
            require_running(new)
        # Readers queue behind a waiting DROP, so it must not wait long, as it would for a pg_dump.
        cursor.execute("SET LOCAL lock_timeout = '250ms'")
        older = "DELETE FROM views WHERE name = %s AND version < %s RETURNING tables"
        outdated = [name for (tables,) in cursor.execute(older, _id(view)) for name in tables]
        cursor.execute(f"DROP TABLE IF EXISTS {', '.join(names + outdated)}")
        for name in names:
            cursor.execute(f"ALTER TABLE {name}{_NEXT} RENAME TO {name}")
        _track(cursor, view, new)
    return new


def require_running(state: pb.ViewStatus) -> None:
    if state.failure:
        raise PlaygateError(
            Reason.VIEW_STOPPED,
            f"The view {state.name} has stopped. {state.failure} "
            "An operator can rebuild it; until then, allow stale data.",
        )


def _advance(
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
            _advance(cursor, view, state, events[len(events) // 2 - 1].position, suffix)
            return
        [event] = events
        state.failure = (
            f"It could not apply event {event.position} ({event.WhichOneof('payload')}): "
            f"{type(error).__name__}."
        )
        structlog.get_logger().exception("view_stopped", view=view.name, position=event.position)


def _id(view: View) -> list[object]:
    return [view.name, view.version]


def _lock(cursor: Cursor[Any], view: View, state: pb.ViewStatus) -> None:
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


def _track(cursor: Cursor[Any], view: View, state: pb.ViewStatus) -> None:
    query = f"UPDATE views SET position = %s, failure = %s WHERE {_TRACKING}"
    cursor.execute(query, [state.position, state.failure, *_id(view)])
