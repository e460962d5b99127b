"""What every request must pass and every response must carry, whoever is signed in."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
THIS_MACHINE = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Guard:
    def __init__(self, app: ASGIApp, https: bool) -> None:
        self._app, self._https = app, https

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                static = scope["path"].startswith("/static/")
                headers["cache-control"] = "no-cache" if static else "no-store"
            await send(message)

        objection = self._objection(scope["method"], Headers(scope=scope))
        answer = PlainTextResponse(objection, 403) if objection else self._app
        await answer(scope, receive, send_with_headers)

    def _objection(self, method: str, headers: Headers) -> str:
        # Any site can point its own name at 127.0.0.1. Under HTTPS, the certificate stops that.
        if not self._https and not THIS_MACHINE.fullmatch(headers.get("host", "")):
            return "Without TLS, the console answers only to localhost or a loopback address."
        if method not in ("GET", "HEAD") and _is_from_elsewhere(headers):
            return "That form was sent from another site, so nothing was done."
        return ""


def _is_from_elsewhere(headers: Headers) -> bool:
    """Another port of this host counts: SameSite would let its posts carry the cookie."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def local_path(target: str) -> str:
    """The target if no browser could read it as another site's address, or else the inbox."""
    return target if re.fullmatch(r"/(?![/\\])[!-~]*", target) else "/"
