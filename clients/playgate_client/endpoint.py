"""Where the server is, and how to reach it without giving the token away."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import grpc

from playgate.errors import PlaygateError, Reason
from playgate_client.local import DEFAULT_ADDRESS

MAX_MESSAGE_BYTES = 16 << 20

_OPTIONS = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # An error that lists every bad field travels in the trailers.
    ("grpc.max_metadata_size", 1 << 20),
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Despite its name, this is the time that one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 3_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    # Otherwise a new channel would share an old one's connection, which may be dead.
    ("grpc.use_local_subchannel_pool", 1),
)


class Tls(NamedTuple):
    """PEM files: the authority to trust, and a certificate and key for mutual TLS."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None


class Endpoint:
    """A checked address, with the credentials and options of a channel to it."""

    def __init__(self, address: str | None, tls: Tls | bool | None) -> None:
        self.address = (address or os.environ.get("PLAYGATE_SERVER") or DEFAULT_ADDRESS).strip()
        unix = self.address.startswith("unix:/")
        loopback = unix or _is_loopback(_host(self.address))
        if tls is None:
            tls = _tls_from_environment(loopback)
        self.credentials = None if tls is False else _credentials(Tls() if tls is True else tls)
        self.target = self.address if unix else f"dns:///{self.address}"
        self.options = (*_OPTIONS, ("grpc.enable_http_proxy", int(not loopback)))


def authorization(token: str) -> tuple[tuple[str, str], ...]:
    """The metadata that carries a token."""
    token = token.strip().removeprefix("\ufeff")
    if not all("!" <= character <= "~" for character in token):
        raise PlaygateError(
            Reason.UNAUTHENTICATED,
            "The token holds white space or a character that no token has. Copy it again.",
        )
    return (("authorization", f"Bearer {token}"),) if token else ()


def _host(address: str) -> str:
    try:
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and "@" not in address and parts.hostname and parts.port:
            return parts.hostname
    except ValueError:
        pass
    raise PlaygateError(
        Reason.INVALID_ARGUMENT,
        f"{address!r} is not a server's address. Give HOST:PORT, such as {DEFAULT_ADDRESS}.",
    )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tls_from_environment(loopback: bool) -> Tls | bool:
    files = Tls(*(os.environ.get(f"PLAYGATE_TLS_{name.upper()}") for name in Tls._fields))
    if any(files):
        return files
    plaintext = os.environ.get("PLAYGATE_PLAINTEXT", "").lower() in ("1", "true", "yes", "on")
    return not (loopback or plaintext)


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if bool(tls.cert) != bool(tls.key):
        raise PlaygateError(
            Reason.INVALID_ARGUMENT, "Give the client's TLS certificate and its key together."
        )
    try:
        ca, cert, key = (Path(file).read_bytes() if file else None for file in tls)
    except OSError as error:
        message = f"Cannot read the TLS file {error.filename}: {error.strerror}."
        raise PlaygateError(Reason.INVALID_ARGUMENT, message) from None
    return grpc.ssl_channel_credentials(ca, key, cert)
