"""Metrics and probes over plain HTTP, because Kubernetes' gRPC probes cannot do TLS.

It answers on the event loop, so a replica whose loop has hung fails its liveness probe.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus

from prometheus_client import CollectorRegistry, generate_latest

from playgate_server.health import EVERYTHING, LIVENESS, READINESS, Health
from playgate_server.listening import cannot_listen, split

PROBES = {"/livez": LIVENESS, "/readyz": READINESS, "/healthz": EVERYTHING}
_PATIENCE_SECONDS = 5


@asynccontextmanager
async def monitoring(
    address: str, health: Health, registry: CollectorRegistry
) -> AsyncIterator[str]:
    """Yields the address that it listens on."""

    def page(path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(registry)
        if path not in PROBES:
            return HTTPStatus.NOT_FOUND, f"Try /metrics, {', '.join(PROBES)}.\n".encode()
        if faults := health.faults(PROBES[path]):
            return HTTPStatus.SERVICE_UNAVAILABLE, "".join(f"{each}\n" for each in faults).encode()
        return HTTPStatus.OK, b"ok\n"

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                method, target, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
                status, body = page(target.decode().partition("?")[0])
                writer.write(
                    f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\n"
                    "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                    "Connection: close\r\n\r\n".encode()
                    + (b"" if method == b"HEAD" else body)
                )
                await writer.drain()

    host, port = split(address)
    try:
        server = await asyncio.start_server(answer, host.strip("[]"), port)
    except OSError:
        raise cannot_listen(address, "PLAYGATE_MONITOR") from None
    with closing(server):
        yield f"{host}:{server.sockets[0].getsockname()[1]}"
