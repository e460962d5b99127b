"""What the queries share: waiting for a view to be current, and paging."""

import base64
import time
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from psycopg import Cursor

from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import KINDS, kind_of
from playgate_kernel.domain.lookup import resource_problems
from playgate_kernel.log.payloads import ANSWER_BYTES
from playgate_kernel.services.gateway import Caller
from playgate_projections import runner
from playgate_projections.view import M, Table, View

T = TypeVar("T")

DEFAULT_PAGE = 50
MAX_PAGE = 1000
_LONGEST_WAIT = 30.0


class Paged(Protocol):
    page_size: int
    page_token: str


class PagedFromView(Paged, Protocol):
    allow_stale: bool


async def ask(
    caller: Caller, view: View, read: Callable[[Cursor[Any]], T], stale: bool = False
) -> T:
    """Reads a view once it is at the head. A query that finds it behind moves it on itself."""
    seconds = min(caller.context.time_remaining() or _LONGEST_WAIT, _LONGEST_WAIT)
    deadline = time.monotonic() + seconds

    def current(cursor: Cursor[Any]) -> T:
        if not stale:
            runner.require_running(runner.catch_up(cursor, view, deadline))
        return read(cursor)

    return await caller.committer.query(current)


async def page(
    caller: Caller,
    view: View,
    table: Table[M],
    request: PagedFromView,
    filters: Mapping[str, object],
    order: str = "position",
) -> tuple[list[M], str]:
    """Highest `order` first. A filter is SQL with one `%s`, and is unused if its value is empty."""
    conditions = {sql: value for sql, value in filters.items() if value}
    if request.page_token:
        conditions[f"{order} < %s"] = number_in(request.page_token)
    size = page_size(request)
    query = (
        f"SELECT {order}, entity FROM {view.table_name(table)}"
        f" WHERE {' AND '.join(conditions) or 'true'} ORDER BY {order} DESC LIMIT {size + 1}"
    )

    def read(cursor: Cursor[Any]) -> list[Any]:
        # The best index depends on the values, so the plan must not be kept.
        return cursor.execute(query, list(conditions.values()), prepare=False).fetchall()

    rows = await ask(caller, view, read, request.allow_stale)
    entities: list[M] = []
    total = 0
    for _, entity in rows[:size]:
        total += len(entity)
        if entities and total > ANSWER_BYTES:
            break
        entities.append(table.message.FromString(entity))
    more = len(rows) > len(entities)
    return entities, token_for(rows[len(entities) - 1][0]) if more else ""


def page_of(entities: Mapping[str, M], request: Paged) -> tuple[list[M], str]:
    """One page of what is held in memory, in the order of its keys."""
    keys = sorted(entities)
    start = bisect_right(keys, _text_in(request.page_token))
    chosen = keys[start : start + page_size(request)]
    more = start + len(chosen) < len(keys)
    return [entities[key] for key in chosen], token_for(chosen[-1]) if more else ""


async def by_prefix(caller: Caller, view: View, table: Table[Any], prefix: str, what: str) -> str:
    """The one key that is the prefix, or else that begins with it."""
    query = f"SELECT key FROM {view.table_name(table)} WHERE key >= %s ORDER BY key LIMIT 2"
    rows = await ask(caller, view, lambda cursor: cursor.execute(query, [prefix]).fetchall())
    keys: list[str] = [key for (key,) in rows if prefix and key.startswith(prefix)]
    if not keys:
        raise PlaygateError(
            Reason.NOT_FOUND, f"There is no {what} {prefix[:140]!r}. List them for the id."
        )
    if len(keys) > 1 and keys[0] != prefix:
        raise bad_field(f"{what}_id", f"more than one {what} begins with it; give more of the id")
    return keys[0]


def kinds_asked(kind: str, resource: str = "") -> list[str]:
    """The kinds that a list's filters name. A misspelt one is an error, not an empty list."""
    if kind and kind not in KINDS:
        raise bad_field("kind", f"must be one of {', '.join(KINDS)}")
    if resource:
        refuse_any(resource_problems("resource", resource))
    return [name for name in (kind, kind_of(resource)) if name]


def page_size(request: Paged) -> int:
    return min(request.page_size or DEFAULT_PAGE, MAX_PAGE)


def token_for(last: object) -> str:
    return base64.urlsafe_b64encode(str(last).encode()).decode()


def number_in(token: str) -> int:
    text = _text_in(token)
    if not (text.isdecimal() and len(text) < 19):
        raise _bad_token()
    return int(text)


def _text_in(token: str) -> str:
    try:
        return base64.b64decode(token, b"-_", validate=True).decode()
    except ValueError:
        raise _bad_token() from None


def _bad_token() -> PlaygateError:
    return bad_field("page_token", "is not one that this list gave; start again without it")
