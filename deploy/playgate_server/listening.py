"""Opening the gRPC port, without ever putting tokens on a network in the clear."""

import ipaddress

import grpc

from playgate.errors import PlaygateError, Reason
from playgate_server.settings import Settings

_OPTIONS = {
    "grpc.so_reuseport": 0,  # Or a second server would quietly take half of the first one's calls.
    "grpc.max_receive_message_length": 16 * 2**20,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 5000,
    "grpc.http2.max_ping_strikes": 0,
    # Calls wait here until the event loop takes them, as when a whole fleet reconnects.
    "grpc.server.max_pending_requests": 10_000,
    "grpc.server.max_pending_requests_hard_limit": 20_000,
}


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise PlaygateError(Reason.INVALID_ARGUMENT, f"{address!r} is not HOST:PORT.")
    return host, int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def grpc_server(settings: Settings) -> tuple[grpc.aio.Server, str]:
    """A server that is bound but not started, and its address."""
    host, _ = split(settings.listen)
    if not is_loopback(host):
        raise PlaygateError(Reason.INVALID_ARGUMENT, f"Listening on {host} needs TLS.")
    server = grpc.aio.server(options=list(_OPTIONS.items()))
    try:
        return server, f"{host}:{server.add_insecure_port(settings.listen)}"
    except RuntimeError:
        raise PlaygateError(
            Reason.UNAVAILABLE,
            f"Cannot listen on {settings.listen}. Stop what is using it, or give another --listen.",
        ) from None
