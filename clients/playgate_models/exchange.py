"""What the providers' APIs have in common: tools' names, and what their errors mean."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

from playgate.names import digest
from playgate_models.model import (
    MAX_OUTPUT_TOKENS,
    Ending,
    Reply,
    Request,
    Tool,
    Usage,
    well_formed,
)

_MAX_NAME = 64
# In the words of Anthropic and Vertex, Bedrock, OpenAI and llama.cpp.
_TOO_LONG = re.compile(
    "prompt is too long|input is too long|context_length_exceeded|exceed_context_size_error", re.I
)
NO_OUTPUT = "(The tool gave no output.)"
REFUSED = "The model refused to answer."
UNWANTED_CALL = "The model called a tool in place of answering."


class Endpoint(NamedTuple):
    """Where a request goes."""

    model: str
    # The variables to look at when it cannot be reached, and when it refuses the caller.
    address: str
    credentials: str
    secrets: Sequence[str] = ()
    caches_automatically: bool = False
    max_tokens: int = MAX_OUTPUT_TOKENS


class Exchange(ABC):
    """One request, which may have to be sent more than once."""

    api_name: str

    def __init__(self, request: Request, endpoint: Endpoint) -> None:
        self._request, self._endpoint = request, endpoint
        self._api_names = _api_names([tool.name for tool in request.tools])
        self._usage = Usage()

    @abstractmethod
    def send(self, client: Any) -> Any:
        """The SDK's response or, from an asynchronous client, its awaitable."""

    @abstractmethod
    def read(self, response: Any) -> Reply | None:
        """The reply, or None if the request is to be sent again."""

    @abstractmethod
    def _sdk(self) -> ModuleType: ...

    def failure(self, error: Exception) -> Reply:
        sdk, endpoint = self._sdk(), self._endpoint
        if isinstance(error, sdk.APIStatusError):
            return self._refusal(error.status_code, error.body)
        # These errors' own words are left out: they can quote a header, or a password in the URL.
        if isinstance(error, TimeoutError | sdk.APITimeoutError):
            return self.no_answer("The model did not answer in time. Try again.", temporary=True)
        if isinstance(error, sdk.APIConnectionError):
            problem = f"The model could not be reached. Check the network and {endpoint.address}."
            return self.no_answer(problem, temporary=True)
        problem = (
            f"The endpoint gave no {self.api_name} reply ({type(error).__name__}). "
            f"Check {endpoint.address} and {endpoint.credentials}."
        )
        return self.no_answer(problem, temporary=False)

    def no_answer(self, problem: str, *, temporary: bool) -> Reply:
        return Reply(Ending.NO_ANSWER, problem=problem, usage=self._usage, temporary=temporary)

    def _refusal(self, status: int, body: object) -> Reply:
        endpoint = self._endpoint
        match body:
            case (
                {"error": {"message": str(said)}}
                | {"message": str(said)}
                | [{"error": {"message": str(said)}}]
            ):
                pass
            case _:
                said = ""
        if status == 413 or (status == 400 and _TOO_LONG.search(str(body))):
            problem = "The prompt is too long for the model. Shorten it."
            return Reply(Ending.BAD_ANSWER, "", problem, endpoint.model, self._usage)
        temporary = status in (408, 409, 429) or status >= 500
        if status in (401, 403):
            problem = f"The API refused the key (HTTP {status}). Check {endpoint.credentials}."
        elif status == 404:
            problem = (
                f"The API has no model {endpoint.model} (HTTP 404). "
                f"Check PLAYGATE_MODEL and {endpoint.address}."
            )
        elif status == 429:
            problem = "The API's rate limit was reached (HTTP 429). Try again later."
        elif temporary:
            problem = f"The API is down or overloaded (HTTP {status}). Try again later."
        else:
            for secret in endpoint.secrets:
                said = said.replace(secret, "[key]")
            problem = f"The API refused the request (HTTP {status}): {said[:500]}"
        return self.no_answer(problem, temporary=temporary)

    def _cut_off(self) -> str:
        return f"The answer was cut off at the limit of {self._endpoint.max_tokens:,} tokens."

    def _described(self, tool: Tool) -> dict[str, Any]:
        name, description = self._api_names[tool.name], tool.description
        if name != tool.name:
            description = f"The instructions call this tool {tool.name}. {description}".strip()
        return {"name": name, "description": description}

    def _own_name(self, api_name: str) -> str:
        own_names = {each: name for name, each in self._api_names.items()}
        return well_formed(own_names.get(api_name, api_name))


def _api_names(names: Sequence[str]) -> dict[str, str]:
    """For each tool a name of its own that the API accepts. One that it accepts already is kept."""
    mapped: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
        taken = plain != name and (plain in names or plain in mapped.values())
        if taken or not 0 < len(plain) <= _MAX_NAME:
            plain = f"{plain[: _MAX_NAME - 9]}_{digest(well_formed(name).encode())[:8]}"
        mapped[name] = plain
    return mapped
