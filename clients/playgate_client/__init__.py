"""The Playgate SDK. Its runtime half, `playgate_client.runtime`, is loaded on first use."""

from playgate.errors import PlaygateError, Reason
from playgate_client.client import AsyncClient, Client
from playgate_client.endpoint import Tls

__all__ = ["AsyncClient", "Client", "PlaygateError", "Reason", "Tls"]
