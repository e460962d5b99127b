"""Runs an app inside a process that has other work, and its own handling of signals and logs."""

import socket
import ssl

import uvicorn
from starlette.types import ASGIApp


async def host(app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
    """Serves until it is cancelled."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    config.load()
    config.ssl = tls
    # `Server.serve` would take over the process's signals.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        await server.main_loop()
    finally:
        await server.shutdown([listener])
