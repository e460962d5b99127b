"""One question to a language model, and how it ended."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Protocol

from playgate.models import BAD_STOPS, MAX_OUTPUT_TOKENS

if TYPE_CHECKING:
    from anthropic import APIStatusError, AsyncAnthropic
    from anthropic.types import Message

_DEFAULT_BASE_URL = "https://api.anthropic.com"

JsonSchema = Mapping[str, Any]


class Ending(Enum):
    ANSWERED = auto()
    # The prompt led to something unusable, such as a refusal. That counts against the prompt.
    BAD_ANSWER = auto()
    # Nothing was learnt about the prompt, as in an outage.
    NO_ANSWER = auto()


@dataclass(frozen=True)
class Reply:
    """What came of a question. Unless it was answered, `problem` says why."""

    ending: Ending
    text: str = ""
    problem: str = ""
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


class Model(Protocol):
    stand_in: bool

    async def ask(self, system: str, user: str, schema: JsonSchema | None = None) -> Reply:
        """Asks for text, or for JSON that meets the schema. A failure is a reply too."""

    async def close(self) -> None: ...


class Claude:
    """The Messages API. `timeout` covers a call and its retries, but not its wait for a turn."""

    stand_in = False

    def __init__(
        self, api_key: str, base_url: str | None, name: str, concurrency: int, timeout: float
    ) -> None:
        self.name = name
        self._api_key = api_key.strip()
        self._base_url = base_url or _DEFAULT_BASE_URL
        self._timeout = timeout
        self._turns = asyncio.Semaphore(concurrency)
        self._loading = asyncio.Lock()
        self._client: AsyncAnthropic | None = None

    async def ask(self, system: str, user: str, schema: JsonSchema | None = None) -> Reply:
        try:
            client = await self._loaded_client()
            async with self._turns, asyncio.timeout(self._timeout):
                return _read(await client.messages.create(**self._request(system, user, schema)))
        except Exception as error:
            return self._explain(error)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _loaded_client(self) -> "AsyncAnthropic":
        async with self._loading:
            # Importing the SDK takes over a second, which the event loop cannot spare.
            self._client = self._client or await asyncio.to_thread(self._new_client)
            return self._client

    def _new_client(self) -> "AsyncAnthropic":
        from anthropic import AsyncAnthropic

        client = AsyncAnthropic(
            api_key=self._api_key, base_url=self._base_url, timeout=self._timeout
        )
        _ = client.messages  # A lazy import of the SDK's own.
        return client

    def _request(self, system: str, user: str, schema: JsonSchema | None) -> dict[str, Any]:
        request: dict[str, Any] = {
            "model": self.name,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "messages": [{"role": "user", "content": user}],
        }
        if system.strip():
            cached = {"type": "ephemeral"}
            request["system"] = [{"type": "text", "text": system, "cache_control": cached}]
        if schema is not None:
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return request

    def _explain(self, error: Exception) -> Reply:
        from anthropic import APIConnectionError, APIStatusError, APITimeoutError

        if isinstance(error, APIStatusError):
            return self._explain_status(error)
        # These errors' own words are left out: they can quote a header, or a password in the URL.
        if isinstance(error, TimeoutError | APITimeoutError):
            problem = f"The model did not answer within {self._timeout:g} seconds. Try again."
        elif isinstance(error, APIConnectionError):
            problem = "The model could not be reached. Check the network and ANTHROPIC_BASE_URL."
        else:
            problem = (
                f"The endpoint gave no Messages API reply ({type(error).__name__}). "
                "Check ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY."
            )
        return Reply(Ending.NO_ANSWER, problem=problem)

    def _explain_status(self, error: "APIStatusError") -> Reply:
        status = error.status_code
        match error.body:
            case {"error": {"message": str(said)}}:
                pass
            case _:
                said = ""
        if status == 413 or (status == 400 and "prompt is too long" in said.lower()):
            problem = "The prompt is too long for the model. Shorten it."
            return Reply(Ending.BAD_ANSWER, problem=problem, model=self.name)
        if status in (401, 403):
            problem = f"The API refused the key (HTTP {status}). Check ANTHROPIC_API_KEY."
        elif status == 404:
            problem = (
                f"The API has no model {self.name} (HTTP 404). "
                "Check PLAYGATE_MODEL and ANTHROPIC_BASE_URL."
            )
        elif status == 429:
            problem = "The API's rate limit was reached (HTTP 429). Try again later."
        elif status >= 500:
            problem = f"The API is down or overloaded (HTTP {status}). Try again later."
        else:
            said = said.replace(self._api_key, "[key]")[:500]
            problem = f"The API refused the request (HTTP {status}). Put this right first: {said}"
        return Reply(Ending.NO_ANSWER, problem=problem)


def _read(message: "Message") -> Reply:
    text = "".join(block.text for block in message.content if block.type == "text")
    stop = str(message.stop_reason)
    if stop in BAD_STOPS:
        ending, problem = Ending.BAD_ANSWER, BAD_STOPS[stop]
    elif stop not in ("end_turn", "stop_sequence"):
        ending, problem = Ending.NO_ANSWER, f"The model stopped for an unknown reason: {stop}."
    elif not text.strip():
        ending, problem = Ending.BAD_ANSWER, "The model's answer was empty."
    else:
        ending, problem = Ending.ANSWERED, ""
    usage = message.usage
    # The API counts cached tokens apart from `input_tokens`.
    sent = (usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens)
    return Reply(
        ending,
        text=well_formed(text),
        problem=problem,
        model=well_formed(message.model),
        input_tokens=sum(int(count or 0) for count in sent),
        output_tokens=int(usage.output_tokens or 0),
    )


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
