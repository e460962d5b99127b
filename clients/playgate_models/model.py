"""What is asked of a language model and what comes back, in no provider's terms."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

DEFAULT_MODEL = "claude-sonnet-5-6"
MAX_OUTPUT_TOKENS = 16_000
SET_UP_A_MODEL = (
    "Set ANTHROPIC_API_KEY, or set PLAYGATE_MODEL to openai:ID, bedrock:ID or vertex:ID."
)

JsonSchema = Mapping[str, Any]
Block = Mapping[str, Any]  # Text, an image or a PDF, as a content block of the Messages API.


class Ending(Enum):
    ANSWERED = auto()
    # The prompt led to something unusable, such as a refusal. That counts against the prompt.
    BAD_ANSWER = auto()
    # Nothing was learnt about the prompt, as in an outage.
    NO_ANSWER = auto()


class Tool(NamedTuple):
    name: str  # Any text. The adapter maps it to what its API accepts, and back.
    description: str
    input_schema: JsonSchema
    options: Mapping[str, Any] = {}  # The provider's own, such as `strict`.


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any  # A copy, so a tool that alters it does not alter the conversation.


class ToolResult(NamedTuple):
    call_id: str
    content: str | Sequence[Block]
    failed: bool = False


class Prices(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None  # By default a tenth of `input`. Some models charge less.


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # Those of the next two included.
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + vars(other)[name] for name, count in vars(self).items()})

    def dollars(self, prices: Prices) -> float:
        uncached = self.input_tokens - self.cache_write_tokens - self.cache_read_tokens
        read_price = prices.input / 10 if prices.cache_read is None else prices.cache_read
        # Writing to the cache costs a quarter more than plain input.
        sent = (uncached + 1.25 * self.cache_write_tokens) * prices.input
        sent += self.cache_read_tokens * read_price
        return (sent + self.output_tokens * prices.output) / 1e6


@dataclass(frozen=True)
class Reply:
    """What came of a request. Unless it was answered, `problem` says why."""

    ending: Ending
    text: str = ""
    problem: str = ""
    model: str = ""
    usage: Usage = Usage()
    calls: tuple[ToolCall, ...] = ()
    # With no answer: whether the same request may succeed later, with nothing put right first.
    temporary: bool = False
    # The provider's own form of the reply, thinking included, which later turns send back.
    blocks: tuple[Block, ...] = ()


class Turn(NamedTuple):
    reply: Reply
    response: str | Sequence[ToolResult]


@dataclass(frozen=True)
class Request:
    """A question and the turns that have followed it. A conversation only ever grows."""

    system: str
    user: str
    schema: JsonSchema | None = None  # If given, the answer is JSON that meets it.
    tools: Sequence[Tool] = ()
    may_call: bool = True  # If not, the tools stay described, since earlier turns used them.
    turns: tuple[Turn, ...] = ()
    earlier: Sequence[tuple[str, str]] = ()  # What `user` or `assistant` said before the question.

    def followed_by(self, reply: Reply, response: str | Sequence[ToolResult]) -> "Request":
        return replace(self, turns=(*self.turns, Turn(reply, response)))


Ask = Callable[[Request], Awaitable[Reply]]


class Model(Protocol):
    stand_in: bool

    async def ask(self, request: Request) -> Reply:
        """A failure is a reply too."""

    async def close(self) -> None: ...


class Models(NamedTuple):
    """The models that the operator has chosen."""

    default: Model
    judge: Model
    named: Mapping[str, Model] = {}  # By each name that an agent may give.

    async def close(self) -> None:
        for model in {self.default, self.judge, *self.named.values()}:
            await model.close()


def closed_object(**properties: JsonSchema) -> JsonSchema:
    """The schema of an object with just these properties, as structured output requires.

    In a list's item, put a short property last: long text there can end the list after one item.
    """
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def well_formed_json(value: Any) -> Any:
    """A copy of a JSON value in which every text is `well_formed`."""
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))


def capped(text: str, most: int) -> str:
    return well_formed(text if len(text) <= most else text[: most - 1] + "…")
