"""Builds views afresh, while reads and writes go on."""

import math
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from psycopg import Cursor
from psycopg.errors import LockNotAvailable

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.log.database import Database
from playgate_kernel.log.events import PAGE_BYTES, PAGE_EVENTS, Page, head, scan
from playgate_projections.folding import advance, require_running
from playgate_projections.stretches import parsed, read
from playgate_projections.tracking import Tracker
from playgate_projections.view import Table, View

_NEXT = "_next"


def rebuild(
    database: Database, tracker: Tracker, views: Sequence[View]
) -> Generator[pb.RebuildProjectionsResponse, None, None]:
    """Builds new tables beside the old, which go on serving until one transaction swaps them."""
    tables = {view.table_name(table) + _NEXT: table for view in views for table in view.tables}
    building = {view: pb.ViewStatus(name=view.name) for view in views}

    def follow() -> Iterator[pb.RebuildProjectionsResponse]:
        target, topics = head(cursor), {topic for view in building for topic in view.topics}
        position = min(status.position for status in building.values())
        coming = beside.submit(_full_page, reader, position, target, topics)
        while position < target:
            stretch = parsed(position, coming.result())
            position = stretch.position
            coming = beside.submit(_full_page, reader, position, target, topics)
            for view, status in building.items():
                advance(cursor, view, status, stretch, _NEXT)
                require_running(status)
                yield _step(status, target)

    with ExitStack() as stack:
        cursor, reader = _cursor(stack, database), _cursor(stack, database)
        # Postgres reads the next events, and builds indexes, while this thread works.
        beside = stack.enter_context(ThreadPoolExecutor(1, "rebuild"))
        for view in views:
            _claim_rebuild(cursor, view)
        discard = f"DROP TABLE IF EXISTS {', '.join(tables)}"
        cursor.execute(discard)  # What a crash left behind.
        try:
            for name, table in tables.items():
                table.create(cursor, name)
            yield from follow()
            unindexed = iter(tables.items())
            indexing = beside.submit(_index, reader, unindexed)
            _index(cursor, unindexed)
            indexing.result()
            while building:
                yield from follow()
                for view, status in list(building.items()):
                    with suppress(LockNotAvailable):
                        status = _swap(cursor, tracker, view, status.position)
                        del building[view]
                    is_done = view not in building
                    yield _step(status, status.position if is_done else head(cursor), done=is_done)
        finally:
            if not cursor.connection.closed:
                cursor.execute(discard)


def _full_page(cursor: Cursor[Any], after: int, until: int, topics: Collection[str]) -> Page:
    """No view wants most of a log from rules 1, and each page costs every view several queries."""
    stored: list[bytes] = []
    while after < until and len(stored) < PAGE_EVENTS and sum(map(len, stored)) < PAGE_BYTES:
        more, after = scan(cursor, after, until, topics)
        stored += more
    return Page(stored, after)


def _cursor(stack: ExitStack, database: Database) -> Cursor[Any]:
    connection = stack.enter_context(database.connect())
    stack.enter_context(database.watched(connection, math.inf))
    connection.execute("SET synchronous_commit = off")
    return connection.cursor()


def _step(status: pb.ViewStatus, head: int, *, done: bool = False) -> pb.RebuildProjectionsResponse:
    return pb.RebuildProjectionsResponse(
        name=status.name, position=status.position, head=head, done=done
    )


def _index(cursor: Cursor[Any], tables: Iterator[tuple[str, Table[Any]]]) -> None:
    for name, table in tables:
        table.index(cursor, name)
        cursor.execute(f"ANALYZE {name}")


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


def _swap(cursor: Cursor[Any], tracker: Tracker, view: View, built_to: int) -> pb.ViewStatus:
    names = [view.table_name(table) for table in view.tables]
    new = pb.ViewStatus(name=view.name, position=built_to)
    with cursor.connection.transaction():
        cursor.execute("SET LOCAL synchronous_commit = on")
        old = tracker.status(cursor, view, lock=True)
        while new.position < old.position:  # So that no reader sees the view step back.
            advance(cursor, view, new, read(cursor, new.position, old.position, view.topics), _NEXT)
            require_running(new)
        # Readers queue behind a waiting DROP, so it must not wait long, as it would for a pg_dump.
        cursor.execute("SET LOCAL lock_timeout = '250ms'")
        older = "DELETE FROM views WHERE name = %s AND version < %s RETURNING tables"
        cursor.execute(older, [view.name, view.version])
        outdated = [name for (tables,) in cursor for name in tables]
        cursor.execute(f"DROP TABLE IF EXISTS {', '.join(names + outdated)}")
        for name in names:
            cursor.execute(f"ALTER TABLE {name}{_NEXT} RENAME TO {name}")
        tracker.record(cursor, view, old, new)
    return new
