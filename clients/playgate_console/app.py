"""The console's routes."""

from collections.abc import Mapping
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from playgate.errors import PlaygateError, Reason
from playgate_client import AsyncClient
from playgate_console import (
    catalog,
    changes,
    conflicts,
    editor,
    events,
    files,
    gates,
    incidents,
    proposing,
    runs,
    sign_on,
    webhooks,
)
from playgate_console.guard import Guard
from playgate_console.sessions import Cookies
from playgate_console.signing_in import Door
from playgate_console.visit import MAX_FORM_BYTES, Page, Visit, signed_in

_READ, _BOTH = ["GET"], ["GET", "POST"]
PAGES: list[tuple[str, list[str], Page]] = [
    ("/", _READ, changes.inbox),
    ("/changes", _READ, changes.listing),
    ("/changes/{id}", _BOTH, changes.card),
    ("/changes/{id}/live", _READ, changes.live),
    ("/changes/{id}/amend", _BOTH, editor.amend),
    ("/changes/{id}/rebase", _BOTH, conflicts.rebase),
    ("/catalog", _READ, catalog.listing),
    ("/catalog/{kind}/{name}", _READ, catalog.revision),
    ("/catalog/{kind}/{name}/history", _READ, catalog.history),
    ("/catalog/{kind}/{name}/compare", _READ, catalog.compare),
    ("/catalog/{kind}/{name}/rollback", _BOTH, proposing.rollback),
    ("/catalog/{kind}/{name}/retire", _BOTH, proposing.retire),
    ("/catalog/{kind}/{name}/incident", _BOTH, incidents.incident),
    ("/catalog/{kind}/{name}/runs", _READ, runs.of_resource),
    ("/catalog/{kind}/{name}/edit", _BOTH, editor.edit),
    ("/new-skill", _BOTH, editor.create),
    ("/files/{skill}", _READ, files.difference),
    ("/files/{skill}/{digest}", _READ, files.download),
    ("/runs", _READ, runs.listing),
    ("/runs/{id}", _BOTH, runs.run),
    ("/gates/{id}", _BOTH, gates.gate),
    ("/events", _READ, events.log),
    ("/webhooks", _BOTH, webhooks.listing),
    ("/sign-on", _BOTH, sign_on.settings),
    ("/login", _BOTH, sign_on.login),
]


def create_app(
    client: AsyncClient,
    *,
    key: bytes,
    https: bool,
    demo_tokens: Mapping[str, str],
    has_provider: bool = False,
) -> ASGIApp:
    """The console, calling the API over `client`'s channel with each visitor's session token.

    `key` is 32 secret bytes that seal the cookies. `https` says that browsers reach it over TLS.
    Anyone who can reach it may sign in as the people in `demo_tokens`.
    """
    cookies = Cookies(key, https)
    door = Door(client, cookies, demo_tokens, has_provider)
    routes = [
        *(Route(path, signed_in(page, client, cookies), methods=how) for path, how, page in PAGES),
        Route("/sign-in", door.sign_in, methods=_BOTH),
        Route("/sign-in/callback", door.return_from_provider, methods=_READ),
        Route("/sign-out", door.sign_out, methods=["POST"]),
        Mount("/static", StaticFiles(packages=[("playgate_console", "static")])),
    ]
    mishap = partial(_mishap, client)
    app = Starlette(
        routes=routes,
        exception_handlers={HTTPException: mishap, Exception: mishap},
        max_body_size=MAX_FORM_BYTES,
    )
    app.router.redirect_slashes = False  # It would guess the scheme, wrongly behind a proxy.
    return Guard(app, https)


async def _mishap(client: AsyncClient, request: Request, fault: Exception) -> Response:
    status = fault.status_code if isinstance(fault, HTTPException) else 500
    reason, message = {
        404: (Reason.NOT_FOUND, "There is no page at this address."),
        413: (Reason.INVALID_ARGUMENT, f"A form may hold at most {MAX_FORM_BYTES >> 20} MiB."),
        500: (Reason.INTERNAL, Reason.INTERNAL.meaning),
    }.get(status, (Reason.INVALID_ARGUMENT, "No page of the console sends such a request."))
    response = await Visit(request, client).show("error", PlaygateError(reason, message))
    response.status_code = status
    return response
