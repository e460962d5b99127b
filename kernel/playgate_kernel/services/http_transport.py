"""The gateway over HTTP, by the Connect protocol: https://connectrpc.com/docs/protocol."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from connectrpc.code import Code
from connectrpc.errors import ConnectError, ErrorDetail
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import Headers, RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf import message_factory
from protobuf import wkt

from playgate.errors import PlaygateError
from playgate_kernel.services import encodings
from playgate_kernel.services.errors import REASON_HEADER, status_of
from playgate_kernel.services.gateway import Caller, CallerLeft, Gateway, Method
from playgate_kernel.services.json_responses import JsonCache, as_json

Context = RequestContext[Any, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

_UNARY = (b"application/json", b"application/proto")
_STREAMING = (b"application/connect+json", b"application/connect+proto")
# No other header, such as a cookie, has any effect.
_HEADERS = frozenset(
    b"authorization content-type content-length content-encoding transfer-encoding "
    b"connect-content-encoding connect-protocol-version connect-timeout-ms".split()
)
_LARGE_BYTES = 2**16  # JSON is converted in Python, so this much would hold up other calls.


class HttpTransport:
    """An ASGI application."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._json = gateway, JsonCache()
        endpoints = {
            _route(path, content_type): self._endpoint(method, content_type)
            for path, method in gateway.methods.items()
            for content_type in _content_types(method)
        }
        self._routes = set(endpoints)
        self._connect = _Application(
            service=endpoints,
            endpoints=dict,
            read_max_bytes=encodings.MAX_MESSAGE_BYTES,
            compressions=(),  # It would cost more than the rest of a fetch.
            codecs=[_AsBytes("json"), _AsBytes("proto")],
        )

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        headers = {k: v for k, v in scope["headers"] if k in _HEADERS and v.isascii()}
        content_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        route = _route(scope["path"], content_type)
        if route not in self._routes or scope["method"] != "POST":
            await self._explain(scope, send)
            return
        if b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > _LARGE_BYTES:
            body = _LargeBody(self._gateway, scope["path"], headers, receive, send)
            receive, send = body.receive, body.send
        await self._connect({**scope, "path": route, "headers": headers.items()}, receive, send)

    def _endpoint(self, method: Method, content_type: bytes) -> Any:
        about, in_json = method.descriptor, content_type.endswith(b"json")
        request_type = message_factory.GetMessageClass(about.input_type)
        response_type = message_factory.GetMessageClass(about.output_type)
        info = partial(
            MethodInfo,
            name=method.name,
            service_name=about.containing_service.full_name,
            input=request_type,
            output=response_type,
            idempotency_level=IdempotencyLevel.UNKNOWN,
        )
        rpc = _Rpc(self._gateway, method, request_type, response_type, in_json, self._json)
        if about.server_streaming:
            return Endpoint.server_stream(
                info(stream_type=StreamType.SERVER_STREAM), rpc.stream_out
            )
        if content_type in _STREAMING:
            return Endpoint.client_stream(info(stream_type=StreamType.CLIENT_STREAM), rpc.stream_in)
        unary = rpc.stream_of_one if about.client_streaming else rpc.unary
        return Endpoint.unary(info(stream_type=StreamType.UNARY), unary)

    async def _explain(self, scope: Any, send: Send) -> None:
        """The library gives these three statuses no body."""
        method = self._gateway.methods.get(scope["path"])
        if method is None:
            status, message, headers = 404, "There is no such method. See docs/api.md.", []
        elif scope["method"] != "POST":
            status, message, headers = 405, "Use POST.", [(b"allow", b"POST")]
        else:
            allowed = b", ".join(_content_types(method))
            status, headers = 415, [(b"accept-post", allowed)]
            message = f"The content type of {method.name} must be one of {allowed.decode()}."
        headers.append((b"content-type", b"application/json"))
        body = json.dumps({"code": Code.UNIMPLEMENTED.value, "message": message}).encode()
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


class _Application(ConnectASGIApplication[Any]):
    @property
    def path(self) -> str:
        return "/"


class _AsBytes:
    """The gateway decodes, so that a caller is authenticated first and errors are its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def name(self) -> str:
        return self._name

    def encode(self, message: bytes) -> bytes:
        return message

    def decode(self, data: bytes | bytearray, message_class: Any) -> Any:
        return bytes(data)


class _Call:
    __slots__ = ("_context", "authorization", "decode", "is_cached", "responses")

    def __init__(self, headers: Headers, context: Context | None, in_json: bool) -> None:
        self._context = context
        self.authorization = headers.get("authorization", "")
        self.decode: Any = encodings.from_json if in_json else encodings.from_binary
        self.is_cached = False
        self.responses: asyncio.Queue[bytes | None]

    def time_remaining(self) -> float | None:
        milliseconds = self._context.timeout_ms if self._context else None
        return None if milliseconds is None else milliseconds / 1000

    def encode(self, response: Any) -> bytes:
        self.is_cached = type(response) is bytes
        return encodings.to_binary(response)

    async def write(self, encoded: bytes) -> None:
        self.responses.put_nowait(encoded)
        await self.responses.join()


class _LargeBody:
    """Stops reading a stranger's body early, so that only known callers can take up memory."""

    def __init__(
        self, gateway: Gateway, path: str, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        self._gateway, self._path, self._receive, self._send = gateway, path, receive, send
        self._headers = Headers({"authorization": headers.get(b"authorization", b"").decode()})
        self._bytes, self._refusal_headers = 0, Headers()

    async def receive(self) -> Any:
        message, before = await self._receive(), self._bytes
        self._bytes += len(message.get("body", b""))
        if before <= _LARGE_BYTES < self._bytes:
            method = self._gateway.methods[self._path]
            check = replace(method, name="(body)", respond=_nothing, is_open=False)
            try:
                await self._gateway.answer(check, _Call(self._headers, None, False), b"")
            except PlaygateError as refusal:
                raise _error(refusal, self._refusal_headers) from None
        return message

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start":
            message["headers"] += [
                (k.encode(), v.encode()) for k, v in self._refusal_headers.items()
            ]
        await self._send(message)


async def _nothing(caller: Caller, raw: bytes) -> None:
    pass


@dataclass(frozen=True, slots=True)
class _Rpc:
    """One method in one encoding."""

    gateway: Gateway
    method: Method
    request_type: Any
    response_type: Any
    in_json: bool
    json_cache: JsonCache

    async def unary(self, raw: Any, context: Context) -> bytes:
        call, method = self._call(context), self.method
        if self.in_json and type(raw) is bytes and len(raw) > _LARGE_BYTES:
            method = replace(method, respond=partial(self._respond_to_large_json, call))
        try:
            response = await self.gateway.answer(method, call, raw)
        except PlaygateError as refusal:
            raise _error(refusal, context.response_headers) from None
        assert response is not None
        if self.in_json and call.is_cached:
            response = self.json_cache.get(self.response_type, response)
        elif self.in_json:
            response = await self._as_json(response)
        context.response_headers["content-length"] = str(len(response))
        return response

    async def stream_of_one(self, raw: bytes, context: Context) -> bytes:
        """An upload that fits in one message needs no framing, so that curl can send it."""

        async def raws() -> AsyncIterator[bytes]:
            yield raw

        return await self.unary(raws(), context)

    async def stream_in(self, frames: AsyncIterator[bytes], context: Context) -> bytes:
        broken: list[ConnectError] = []

        async def raws() -> AsyncIterator[bytes]:
            try:
                async for frame in frames:
                    yield frame
            except ConnectError as error:
                broken.append(error)
                raise CallerLeft from None

        try:
            response = await self.gateway.answer(self.method, self._call(context), raws())
        except PlaygateError as refusal:
            raise _error(refusal, context.response_trailers) from None
        if response is None:
            raise broken[0]
        return await self._as_json(response) if self.in_json else response

    async def stream_out(self, raw: bytes, context: Context) -> AsyncIterator[bytes]:
        """The gateway writes and the library reads, so the gateway runs as a task of its own."""
        call = self._call(context)
        call.responses = asyncio.Queue()

        async def answer() -> PlaygateError | None:
            try:
                await self.gateway.answer(self.method, call, raw)
            except PlaygateError as refusal:
                return refusal
            finally:
                call.responses.put_nowait(None)
            return None

        answering = asyncio.create_task(answer())
        try:
            while (response := await call.responses.get()) is not None:
                yield await self._as_json(response) if self.in_json else response
                call.responses.task_done()
            if refusal := await answering:
                raise _error(refusal, context.response_trailers)
        finally:
            answering.cancel()
            await asyncio.wait([answering])

    def _call(self, context: Context) -> _Call:
        return _Call(context.request_headers, context, self.in_json)

    async def _respond_to_large_json(self, call: _Call, caller: Caller, raw: bytes) -> bytes | None:
        binary = await caller.store.aside.call(encodings.json_to_binary, self.request_type, raw)
        call.decode = encodings.from_binary
        return await self.method.respond(caller, binary)

    async def _as_json(self, binary: bytes) -> bytes:
        if len(binary) > _LARGE_BYTES:
            return await asyncio.to_thread(as_json, self.response_type, binary)
        return as_json(self.response_type, binary)


def _content_types(method: Method) -> tuple[bytes, ...]:
    if method.descriptor.client_streaming:
        return (*_UNARY, *_STREAMING)
    return _STREAMING if method.descriptor.server_streaming else _UNARY


def _route(path: str, content_type: bytes) -> str:
    return f"{path} {content_type.decode()}"


def _error(refusal: PlaygateError, metadata: Headers) -> ConnectError:
    status = status_of(refusal)
    metadata[REASON_HEADER] = refusal.reason.name
    details = (wkt.Any(type_url=each.type_url, value=each.value) for each in status.details)
    return ConnectError(Code[refusal.reason.code], status.message, map(ErrorDetail, details))
