"""The two ways of waiting for gRPC. All that differs between the two clients is here.

The SDK's logic is written once, as coroutines. On the blocking wire they never suspend, so one
step runs them to their end and no event loop is needed.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from playgate_client.endpoint import Endpoint

if TYPE_CHECKING:
    from playgate_client.runtime.runtime import BaseRuntime

T = TypeVar("T")


def method_of(request: type[Message]) -> Any:
    """The descriptor of the one RPC that takes this request."""
    services = request.DESCRIPTOR.file.services_by_name.values()
    (method,) = (m for s in services for m in s.methods if m.input_type is request.DESCRIPTOR)
    return method


class Wire:
    """A channel, and what the clients that share it have learnt."""

    channel: Any

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.position = 0
        self.reached = False
        self.runtimes: set[BaseRuntime] = set()
        self._stubs: dict[type[Message], Any] = {}

    def stub(self, request: type[Message]) -> Any:
        if request not in self._stubs:
            method = method_of(request)
            ends = (method.client_streaming, method.server_streaming)
            shape = "_".join("stream" if streams else "unary" for streams in ends)
            self._stubs[request] = getattr(self.channel, shape)(
                f"/{method.containing_service.full_name}/{method.name}",
                request_serializer=request.SerializeToString,
                response_deserializer=GetMessageClass(method.output_type).FromString,
            )
        return self._stubs[request]

    def _open(self, library: Any) -> Any:
        to = self.endpoint
        if to.credentials:
            return library.secure_channel(to.target, to.credentials, to.options)
        return library.insecure_channel(to.target, to.options)

    async def answer(self, call: Any) -> Any:
        raise NotImplementedError

    async def read(self, call: Any) -> Any:
        """A stream's next message, or None at its end."""
        raise NotImplementedError

    async def sleep(self, seconds: float) -> None:
        raise NotImplementedError

    async def block(self, work: Callable[[], T]) -> T:
        """Does work that may block its thread."""
        raise NotImplementedError


class BlockingWire(Wire):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.channel = self._open(grpc)

    async def answer(self, call: Any) -> Any:
        return call

    async def read(self, call: Any) -> Any:
        return next(call, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def block(self, work: Callable[[], T]) -> T:
        return work()


class AsyncWire(Wire):
    @cached_property
    def channel(self) -> Any:
        # Opened on first use, because it belongs to the event loop that is running then.
        return self._open(grpc.aio)

    async def answer(self, call: Any) -> Any:
        return await call

    async def read(self, call: Any) -> Any:
        return await call.read() or None  # gRPC's end marker is false, and no message is.

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def block(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine on the blocking wire."""
    try:
        steps.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("A coroutine on the blocking wire suspended.")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """The items of an asynchronous generator on the blocking wire."""
    try:
        while True:
            yield finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())
