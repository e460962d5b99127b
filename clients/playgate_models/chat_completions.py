"""OpenAI's Chat Completions API, which many other servers speak too."""

import json
from collections.abc import Iterator, Sequence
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
    from openai.types.chat import ChatCompletion

# Some servers' reasoning models want their reasoning back with their calls.
_SENT_BACK = ("content", "tool_calls", "reasoning_content")


class ChatExchange(Exchange):
    api_name = "Chat Completions"

    def send(self, client: Any) -> Any:
        request = self._request
        body: dict[str, Any] = {
            "model": self._endpoint.model,
            "max_completion_tokens": self._endpoint.max_tokens,
            "messages": list(_messages(request)),
        }
        if request.schema is not None:
            form = {"name": "answer", "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        if request.tools:
            body["tools"] = [self._definition(tool) for tool in request.tools]
            body["tool_choice"] = "auto" if request.may_call else "none"
        return client.chat.completions.create(**body)

    def read(self, response: "ChatCompletion") -> Reply:
        self._usage += _usage(response)
        message, stop = response.choices[0].message, response.choices[0].finish_reason
        text, model = well_formed(message.content or ""), well_formed(response.model or "")
        if message.refusal or stop == "content_filter":
            return Reply(Ending.BAD_ANSWER, text, REFUSED, model, self._usage)
        if stop == "length":
            return Reply(Ending.BAD_ANSWER, text, self._cut_off(), model, self._usage)
        if stop not in ("stop", "tool_calls"):
            problem = f"The model stopped for an unknown reason: {stop}."
            return Reply(Ending.NO_ANSWER, text, problem, model, self._usage)
        if message.tool_calls and not self._request.may_call:
            return Reply(Ending.BAD_ANSWER, text, UNWANTED_CALL, model, self._usage)
        whole = well_formed_json(message.to_dict())
        kept = {"role": "assistant"} | {key: whole[key] for key in _SENT_BACK if whole.get(key)}
        calls = tuple(self._call(call) for call in whole.get("tool_calls") or ())
        return Reply(Ending.ANSWERED, text, "", model, self._usage, calls, blocks=(kept,))

    def _sdk(self) -> ModuleType:
        import openai

        return openai

    def _definition(self, tool: Tool) -> dict[str, Any]:
        function = self._described(tool) | {"parameters": tool.input_schema}
        if "strict" in tool.options:
            function["strict"] = tool.options["strict"]
        return {"type": "function", "function": function}

    def _call(self, call: Block) -> ToolCall:
        text = call["function"]["arguments"] or "{}"
        try:
            arguments = well_formed_json(json.loads(text))
        except (ValueError, RecursionError):
            arguments = text  # The API does not promise JSON. No tool takes this, and says so.
        return ToolCall(call["id"], self._own_name(call["function"]["name"]), arguments)


def _messages(request: Request) -> Iterator[Block]:
    if request.system.strip():
        yield {"role": "system", "content": request.system}
    yield from ({"role": role, "content": text} for role, text in request.earlier)
    yield {"role": "user", "content": request.user}
    for reply, response in request.turns:
        if reply.text.strip() or reply.calls:
            yield from reply.blocks
        if isinstance(response, str):
            yield {"role": "user", "content": response}
        else:
            yield from _results(response)


def _results(results: Sequence[ToolResult]) -> Iterator[Block]:
    """A tool's message holds only text, so images and PDFs follow in one of the user's."""
    attached: list[Block] = []
    for result in results:
        content, texts = result.content, []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if part := _attachment(block):
                attached.append(part)
                texts.append("(It is attached to the next message.)")
            else:
                texts.append(block["text"] if block["type"] == "text" else json.dumps(block))
        text = well_formed("\n".join(texts))
        text = ("Error: " if result.failed else "") + (text if text.strip() else NO_OUTPUT)
        yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
    if attached:
        yield {"role": "user", "content": attached}


def _attachment(block: Block) -> Block | None:
    match block:
        case {"type": kind, "source": {"type": "base64", "media_type": media, "data": data}}:
            url = f"data:{media};base64,{data}"
            if kind == "image":
                return {"type": "image_url", "image_url": {"url": url}}
            return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
    return None


def _usage(response: "ChatCompletion") -> Usage:
    if not (usage := response.usage):
        return Usage()
    details = usage.prompt_tokens_details
    written, read = (details.cache_write_tokens, details.cached_tokens) if details else (0, 0)
    counts = usage.prompt_tokens, written, read, usage.completion_tokens
    return Usage(*(int(count or 0) for count in counts))
