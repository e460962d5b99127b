"""What the queries share: waiting for a view to be current, and paging."""

import base64
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, Protocol, TypeVar

from psycopg import Cursor
from psycopg.errors import UndefinedTable

from playgate.errors import PlaygateError, Problem, Reason, bad_field, refuse_any
from playgate.names import KINDS, fold, kind_of
from playgate_kernel.domain.lookup import resource_problems
from playgate_kernel.domain.wellformed import name_problems
from playgate_kernel.log.payloads import ANSWER_BYTES
from playgate_kernel.services.gateway import Caller
from playgate_projections.follower import Follower
from playgate_projections.tracking import dropped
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


class ViewQueries:
    """What a service's class builds on if it reads views."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    async def wait_for(self, caller: Caller, view: View) -> None:
        seconds = min(caller.call.time_remaining() or _LONGEST_WAIT, _LONGEST_WAIT)
        await self._follower.wait_for(view, seconds)

    async def ask(
        self, caller: Caller, view: View, read: Callable[[Cursor[Any]], T], stale: bool = False
    ) -> T:
        """Reads a view once it is as far on as the caller's state."""
        if not stale:
            await self.wait_for(caller, view)
        try:
            return await caller.store.query(read)
        except UndefinedTable:
            raise dropped(view) from None

    async def page(
        self,
        caller: Caller,
        view: View,
        table: Table[M],
        request: PagedFromView,
        filters: Mapping[str, object],
        order: str = "position",
    ) -> tuple[list[M], str]:
        read = partial(rows, view.table_name(table), order, "entity", request, filters)
        found = await self.ask(caller, view, read, request.allow_stale)
        return page_from(found, table.message, request)

    async def key_from(
        self, caller: Caller, view: View, table: Table[Any], prefix: str, what: str
    ) -> str:
        read = partial(by_prefix, view.table_name(table), "key", prefix, what)
        return await self.ask(caller, view, read)


def rows(
    table: str,
    order: str,
    columns: str,
    request: Paged,
    filters: Mapping[str, object],
    cursor: Cursor[Any],
) -> list[Any]:
    """A page and one row more, highest `order` first."""
    if request.page_token:
        filters = {**filters, f"{order} < %s": (number_in(request.page_token),)}
    conditions, values = where(filters)
    query = (
        f"SELECT {order}, {columns} FROM {table} WHERE {conditions}"
        f" ORDER BY {order} DESC LIMIT {page_size(request) + 1}"
    )
    # The best index depends on the values, so the plan must not be kept.
    return cursor.execute(query, values, prepare=False).fetchall()


def where(filters: Mapping[str, object]) -> tuple[str, list[object]]:
    """A filter is SQL with a `%s` for its value, or for each of a tuple. An empty one is unused."""
    used = {sql: value for sql, value in filters.items() if value}
    values = (value if isinstance(value, tuple) else [value] for value in used.values())
    return " AND ".join(used) or "true", list(chain.from_iterable(values))


def page_from(found: Sequence[Any], message: type[M], request: Paged) -> tuple[list[M], str]:
    """Takes rows of an order and an encoded message, and gives a page with the next one's token."""
    encoded = fitting([entity for _, entity in found[: page_size(request)]])
    more = len(found) > len(encoded)
    return list(map(message.FromString, encoded)), token_for(
        found[len(encoded) - 1][0]
    ) if more else ""


def fitting(encoded: Sequence[bytes]) -> Sequence[bytes]:
    """As many as one answer can hold, and at least the first."""
    return encoded[: max(1, bisect_right(list(accumulate(map(len, encoded))), ANSWER_BYTES))]


def page_of(entities: Mapping[str, M], request: Paged) -> tuple[list[M], str]:
    """One page of what is held in memory, in the order of its keys."""
    keys = sorted(entities)
    start = bisect_right(keys, _text_in(request.page_token))
    chosen = keys[start : start + page_size(request)]
    more = start + len(chosen) < len(keys)
    return [entities[key] for key in chosen], token_for(chosen[-1]) if more else ""


def by_prefix(table: str, column: str, prefix: str, what: str, cursor: Cursor[Any]) -> str:
    """The one key that is the prefix, or else that begins with it."""
    query = f"SELECT {column} FROM {table} WHERE {column} >= %s ORDER BY 1 LIMIT 2"
    found = cursor.execute(query, [prefix]).fetchall()
    keys: list[str] = [key for (key,) in found if prefix and key.startswith(prefix)]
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
    refuse_any(filter_problems(resource))
    return [name for name in (kind, "/" in resource and kind_of(resource)) if name]


def filter_problems(resource: str) -> Iterable[Problem]:
    if "/" in resource:
        return resource_problems("resource", resource)
    return name_problems("resource", resource) if resource else ()


def resources_meant(resource: str) -> list[str]:
    """What a filter names, in folded case. A bare name may be of any kind."""
    if "/" in resource:
        return [fold(resource)]
    return [f"{kind}/{fold(resource)}" for kind in KINDS] if resource else []


def page_size(request: Paged) -> int:
    return min(request.page_size or DEFAULT_PAGE, MAX_PAGE)


def token_for(last: object) -> str:
    return base64.urlsafe_b64encode(str(last).encode()).decode()


def number_in(token: str) -> int:
    text = _text_in(token)
    if not (text.isdecimal() and len(text) < 20 and int(text) < 2**63):
        raise _bad_token()
    return int(text)


def _text_in(token: str) -> str:
    try:
        return base64.b64decode(token, b"-_", validate=True).decode()
    except ValueError:
        raise _bad_token() from None


def _bad_token() -> PlaygateError:
    return bad_field("page_token", "is not one that this list gave; start again without it")
