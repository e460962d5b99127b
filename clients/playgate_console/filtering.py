"""What the lists share: a page that keeps its form when a filter is at fault."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from starlette.responses import Response

from playgate.errors import PlaygateError, Reason, bad_field
from playgate_console.visit import Visit

T = TypeVar("T")


async def show_list(
    visit: Visit, template: str, fetch: Callable[[Visit], Awaitable[object]], **facts: Any
) -> Response:
    """The template's `page` is what was fetched, or else None."""
    try:
        page = await fetch(visit)
    except PlaygateError as error:
        if error.reason is not Reason.INVALID_ARGUMENT:
            raise
        return await visit.show(template, error, page=None, **facts)
    return await visit.show(template, page=page, **facts)


def chosen(visit: Visit, name: str, choices: Mapping[str, T]) -> T | None:
    """Showing everything for an unknown choice would pass for an answer."""
    if visit[name] and visit[name] not in choices:
        raise bad_field(name, f"must be one of {', '.join(choices)}")
    return choices.get(visit[name])
