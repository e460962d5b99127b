"""A provider's model, for code that awaits it and for code that blocks.

The provider's SDK is imported on first use.
"""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from playgate.errors import invalid
from playgate_models.model import DEFAULT_MODEL, MAX_OUTPUT_TOKENS, Ending, Reply, Request
from playgate_models.providers import ANTHROPIC, OPENAI, ModelName, provider_of

# The SDK insists on a key, and a server of one's own often has none.
NO_KEY = "no-key-is-set"


class RemoteModel:
    """`timeout` covers a call and its retries, but not its wait for one of the `slots`."""

    stand_in = False

    def __init__(
        self,
        name: ModelName,
        options: Mapping[str, Any],
        slots: AbstractAsyncContextManager[object],
        timeout: float,
        max_tokens: int = MAX_OUTPUT_TOKENS,
    ) -> None:
        self._name, self._options = name, options
        self._slots, self._timeout, self._max_tokens = slots, timeout, max_tokens
        self._loading = asyncio.Lock()
        self._client: Any = None

    async def ask(self, request: Request) -> Reply:
        provider = self._name.provider
        try:
            client = await self._loaded_client()
        except Exception as error:  # Its words could quote a password in the URL.
            problem = (
                f"No client for {provider.name} could be set up ({type(error).__name__}). "
                f"Check {provider.address} and {provider.credentials}."
            )
            return Reply(Ending.NO_ANSWER, problem=problem)
        endpoint = provider.endpoint(self._name.id, client)._replace(max_tokens=self._max_tokens)
        exchange, reply = provider.exchange(request, endpoint), None
        try:
            async with self._slots, asyncio.timeout(self._timeout):
                while reply is None:
                    reply = exchange.read(await exchange.send(client))
        except TimeoutError:
            problem = f"The model did not answer within {self._timeout:g} seconds. Try again."
            return exchange.no_answer(problem, temporary=True)
        except Exception as error:
            return exchange.failure(error)
        return reply

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _loaded_client(self) -> Any:
        async with self._loading:
            # Importing an SDK takes over a second, which the event loop cannot spare.
            self._client = self._client or await asyncio.to_thread(self._new_client)
            return self._client

    def _new_client(self) -> Any:
        provider = self._name.provider
        client = provider.new_client("Async", timeout=self._timeout, **self._options)
        _ = client.chat.completions if provider is OPENAI else client.messages  # Lazy imports.
        return client


class BlockingModel:
    """Through the host program's own client, or else one that the environment sets up."""

    def __init__(self, api: Any = None, name: str | None = None) -> None:
        chosen = ModelName.parse(name or os.environ.get("PLAYGATE_MODEL") or DEFAULT_MODEL)
        self.name = chosen.id
        self._provider = provider_of(api) if api else chosen.provider
        self._api = api or self._new_client()
        self._endpoint = self._provider.endpoint(self.name, self._api)
        self.secrets = self._endpoint.secrets
        # Workload identity and profiles are `credentials`. A cloud's are looked up at each call.
        self.is_set_up = bool(
            api or self._provider is not ANTHROPIC or self.secrets or self._api.credentials
        )

    def ask(self, request: Request) -> Reply:
        exchange, reply = self._provider.exchange(request, self._endpoint), None
        try:
            while reply is None:
                reply = exchange.read(exchange.send(self._api))
        except Exception as error:
            return exchange.failure(error)
        return reply

    def _new_client(self) -> Any:
        provider = self._provider
        provider.require_installed()
        keyless = provider is OPENAI and not os.environ.get(provider.credentials)
        if keyless and not os.environ.get(provider.address):
            raise invalid(f"Set {provider.credentials}, or {provider.address}.")
        try:
            return provider.new_client(api_key=NO_KEY) if keyless else provider.new_client()
        except ValueError as error:
            raise invalid(f"No client for {provider.name} could be set up. {error}") from error
