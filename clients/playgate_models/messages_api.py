"""Anthropic's Messages API: a request in its terms, and what its replies mean."""

import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy
from types import ModuleType
from typing import TYPE_CHECKING, Any

from playgate_models.exchange import NO_OUTPUT, REFUSED, UNWANTED_CALL, Exchange
from playgate_models.model import (
    Block,
    Ending,
    Reply,
    Request,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
    well_formed,
    well_formed_json,
)

if TYPE_CHECKING:
    from anthropic.types import Message

MAX_SENDS = 3
_CACHED = {"type": "ephemeral"}
_CACHE_LOOKBACK = 20  # How many blocks back from a breakpoint the API looks for a cached prefix.
_BAD_STOPS = {
    "refusal": REFUSED,
    "model_context_window_exceeded": "The answer was cut off: the model's context was full.",
    "pause_turn": "The answer was cut off: the model paused its turn.",
    "tool_use": UNWANTED_CALL,
}

_log = logging.getLogger("playgate")


class MessagesExchange(Exchange):
    api_name = "Messages API"
    _sends = 0

    def send(self, client: Any) -> Any:
        request = self._request
        body: dict[str, Any] = {
            "model": self._endpoint.model,
            "max_tokens": self._endpoint.max_tokens,
            "messages": _messages(request),
        }
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHED}]
        if request.schema is not None:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if request.tools:
            body["tools"] = [self._definition(tool) for tool in request.tools]
            body["tool_choice"] = {"type": "auto" if request.may_call else "none"}
        # A lone question is never sent again, so caching it would only cost more.
        if request.tools or request.turns:
            if self._endpoint.caches_automatically:
                body["cache_control"] = _CACHED
            else:
                last = body["messages"][-1]
                last["content"] = _with_breakpoint(last["content"])
        return client.messages.create(**body)

    def read(self, message: "Message") -> Reply | None:
        self._usage += _usage(message)
        self._sends += 1
        stop, model = str(message.stop_reason), well_formed(message.model)
        if stop == "schema_enforcement_failed":
            # The request was valid, so this says nothing about the prompt.
            _log.info("The model's output missed its schema, on try %d.", self._sends)
            if self._sends < MAX_SENDS:
                return None
            problem = f"The model's output missed the required form {MAX_SENDS} times. Try again."
            return Reply(Ending.NO_ANSWER, "", problem, model, self._usage, temporary=True)
        texts = [block.text for block in message.content if block.type == "text"]
        if self._request.schema is not None:
            texts = [text for text in texts if text.strip()][-1:]  # Others may be remarks.
        text = well_formed("".join(texts))
        is_call = stop == "tool_use" and self._request.may_call
        if stop == "max_tokens":
            return Reply(Ending.BAD_ANSWER, text, self._cut_off(), model, self._usage)
        if stop in _BAD_STOPS and not is_call:
            return Reply(Ending.BAD_ANSWER, text, _BAD_STOPS[stop], model, self._usage)
        if stop not in ("end_turn", "stop_sequence", "tool_use"):
            problem = f"The model stopped for an unknown reason: {stop}."
            return Reply(Ending.NO_ANSWER, text, problem, model, self._usage)
        blocks = _sendable(b.to_dict() for b in message.content if is_call or b.type != "tool_use")
        calls = tuple(self._call(block) for block in blocks if block["type"] == "tool_use")
        return Reply(Ending.ANSWERED, text, "", model, self._usage, calls, blocks=tuple(blocks))

    def _sdk(self) -> ModuleType:
        import anthropic

        return anthropic

    def _definition(self, tool: Tool) -> dict[str, Any]:
        # The API allows four cache breakpoints, and the system prompt's covers the tools.
        options = {key: value for key, value in tool.options.items() if key != "cache_control"}
        return options | self._described(tool) | {"input_schema": tool.input_schema}

    def _call(self, block: Block) -> ToolCall:
        return ToolCall(block["id"], self._own_name(str(block["name"])), deepcopy(block["input"]))


def _messages(request: Request) -> list[dict[str, Any]]:
    opening = (*request.earlier, ("user", request.user))
    messages: list[dict[str, Any]] = [{"role": role, "content": text} for role, text in opening]
    for turn in request.turns:
        response = turn.response
        content = response if isinstance(response, str) else [_result(each) for each in response]
        if turn is request.turns[-1] and _outruns_the_cache(turn.reply, content):
            messages[-1]["content"] = _with_breakpoint(messages[-1]["content"])
        if turn.reply.text.strip() or turn.reply.calls:  # The API refuses an empty message.
            messages.append({"role": "assistant", "content": list(turn.reply.blocks)})
        messages.append({"role": "user", "content": content})
    return messages


def _outruns_the_cache(reply: Reply, response: str | Sequence[Block]) -> bool:
    added = len(reply.blocks) + (1 if isinstance(response, str) else len(response))
    return added >= _CACHE_LOOKBACK


def _with_breakpoint(content: str | Sequence[Block]) -> list[Block]:
    *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*earlier, {**last, "cache_control": _CACHED}]


def _result(result: ToolResult) -> Block:
    content = result.content
    if not isinstance(content, str):
        unmarked = ({k: v for k, v in b.items() if k != "cache_control"} for b in content)
        content = _sendable(unmarked)
    if not (content.strip() if isinstance(content, str) else content):
        content = NO_OUTPUT
    return {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": content,
        "is_error": result.failed,
    }


def _sendable(blocks: Iterable[Block]) -> list[Block]:
    """The API gives text blocks that are blank, but refuses to take them."""
    kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    return list(well_formed_json(kept))


def _usage(message: "Message") -> Usage:
    usage = message.usage
    written = int(usage.cache_creation_input_tokens or 0)
    read = int(usage.cache_read_input_tokens or 0)
    # The API counts cached tokens apart from `input_tokens`.
    sent = int(usage.input_tokens or 0) + written + read
    return Usage(sent, written, read, int(usage.output_tokens or 0))
