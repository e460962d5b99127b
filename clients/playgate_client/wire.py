"""The two ways of waiting for gRPC. All that differs between the two clients is here.

The SDK's logic is written once, as coroutines. On the blocking wire they never suspend, so one
step runs them to their end and no event loop is needed.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar
from weakref import WeakSet

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from playgate.errors import PlaygateError, Reason
from playgate_client.endpoint import Endpoint
from playgate_client.forks import process

T = TypeVar("T")
Work = Callable[[T], Coroutine[Any, Any, None]]

_AT_ONCE = 8


def method_of(request: type[Message]) -> Any:
    """The descriptor of the one RPC that takes this request."""
    services = request.DESCRIPTOR.file.services_by_name.values()
    (method,) = (m for s in services for m in s.methods if m.input_type is request.DESCRIPTOR)
    return method


class Channel:
    """A channel of `grpc` or of `grpc.aio`, and its stubs."""

    def __init__(self, library: Any, to: Endpoint) -> None:
        if to.credentials:
            self.grpc = library.secure_channel(to.target, to.credentials, to.options)
        else:
            self.grpc = library.insecure_channel(to.target, to.options)
        self._stubs: dict[type[Message], Any] = {}
        process.opened_channel(to.target)

    def stub(self, request: type[Message]) -> Any:
        if request not in self._stubs:
            method = method_of(request)
            ends = (method.client_streaming, method.server_streaming)
            shape = "_".join("stream" if streams else "unary" for streams in ends)
            self._stubs[request] = getattr(self.grpc, shape)(
                f"/{method.containing_service.full_name}/{method.name}",
                request_serializer=request.SerializeToString,
                response_deserializer=GetMessageClass(method.output_type).FromString,
            )
        return self._stubs[request]


class RuntimeHandle(NamedTuple):
    """What a client does with a runtime that it made."""

    wait_for: Callable[[int, float], None]
    close: Callable[[], None]


# A forked child must neither use nor close its parent's channels, and gRPC closes what is dropped.
_parents_channels: list[Channel] = []


class Wire:
    """A channel, opened on first use, and what the clients that share it have learnt."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.position = 0
        self.reached = False
        self.runtimes: set[RuntimeHandle] = set()
        self._channel: Channel | None = None
        self._closed = False
        self._lock = threading.Lock()
        process.inherited.add(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if channel := self._detach():
            _parents_channels.append(channel)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Playgate client or runtime cannot be copied or sent to another process. "
            "Make one in that process, for instance in a pool's `initializer`."
        )

    def _open(self, library: Any) -> Channel:
        with self._lock:
            if self._closed:
                raise ValueError("The client is closed.")
            self._channel = self._channel or Channel(library, self.endpoint)
            return self._channel

    def _detach(self) -> Channel | None:
        with self._lock:
            channel, self._channel = self._channel, None
        return channel

    def stub(self, request: type[Message]) -> Any:
        return partial(self._invoke, request)

    def _invoke(self, request: type[Message], *args: Any, **options: Any) -> Any:
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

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

    async def each(self, work: Work[T], items: Iterable[T]) -> None:
        """Does the work for several items at a time. A failure ends it, and is raised."""
        raise NotImplementedError


class BlockingWire(Wire):
    """If it is `interruptible`, a fork cancels its slow calls, which are then retried."""

    def __init__(self, endpoint: Endpoint, *, interruptible: bool = False) -> None:
        super().__init__(endpoint)
        self._interrupt = self._disconnect if interruptible else None

    async def close(self) -> None:
        process.notice_fork()
        self._closed = True
        self._disconnect()

    def _invoke(self, request: type[Message], *args: Any, **options: Any) -> Any:
        with process.using_grpc(self._interrupt):
            result = self._open(grpc).stub(request)(*args, **options)
            if not isinstance(result, Message):
                process.opened_stream(result)
            return result

    def _disconnect(self) -> None:
        if channel := self._detach():
            with process.using_grpc():
                channel.grpc.close()

    async def answer(self, call: Any) -> Any:
        return call

    async def read(self, call: Any) -> Any:
        process.require_grpc()
        return next(call, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def block(self, work: Callable[[], T]) -> T:
        return work()

    async def each(self, work: Work[T], items: Iterable[T]) -> None:
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(lambda item: finish(work(item)), items))


class AsyncWire(Wire):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._calls: WeakSet[Any] = WeakSet()

    def disconnect_if_idle(self) -> None:
        if all(call.done() for call in self._calls):
            self._detach()  # gRPC closes a channel that is dropped, which needs no event loop.
            self._loop = None

    def _invoke(self, request: type[Message], *args: Any, **options: Any) -> Any:
        with process.using_grpc():
            channel, loop = self._open(grpc.aio), asyncio.get_running_loop()
            if self._loop is None:
                self._loop = loop
                process.async_wires.add(self)
                process.made_async_object(channel.grpc)
            if loop is not self._loop:
                raise PlaygateError(
                    Reason.WRONG_STATE,
                    "This AsyncClient belongs to the event loop that first used it. Make one for "
                    "each loop, such as inside each `asyncio.run`, or use `Client`.",
                )
            call = channel.stub(request)(*args, **options)
            self._calls.add(call)
            process.made_async_object(call)
            return call

    async def close(self) -> None:
        self._closed = True
        if channel := self._detach():
            await channel.grpc.close()

    async def answer(self, call: Any) -> Any:
        return await call

    async def read(self, call: Any) -> Any:
        return await call.read() or None  # gRPC's end marker is false, and no message is.

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def block(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def each(self, work: Work[T], items: Iterable[T]) -> None:
        waiting = iter(items)

        async def take_turns() -> None:
            for item in waiting:
                await work(item)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(take_turns())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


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
            yield finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())
