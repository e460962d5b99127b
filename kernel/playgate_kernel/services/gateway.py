"""What every call goes through, over gRPC or HTTP: authentication, limits, freshness, errors."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import MethodDescriptor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import digest
from playgate_kernel.domain.access.authority import authenticate, store_is_held
from playgate_kernel.domain.declarations import RULES
from playgate_kernel.domain.effort import BUDGET, OverBudget, within
from playgate_kernel.domain.state import State
from playgate_kernel.domain.wellformed import shape_problems
from playgate_kernel.log.failures import stopping, unavailable
from playgate_kernel.log.shares import ACCOUNT, Allowance, Pacing
from playgate_kernel.services import encodings
from playgate_kernel.services.errors import as_refusal
from playgate_kernel.services.freshness import must_catch_up
from playgate_kernel.store import Store

T = TypeVar("T")
Observer = Callable[[str, str, float], None]  # Takes a call's method, outcome and seconds.

# For this long without its database, a replica still answers what it can from memory.
STALE_SECONDS = 30
_SMALL_BYTES = 4096  # Bounded by count alone, so that large requests cannot crowd them out.
_PARSED_UNSEEN_BYTES = 2**17
_WATCH_BYTES = 4 * 2**20
_UNPACED = ("Resolve", "ReportRuns")  # They are cheap, and a whole fleet may share one principal.
_MOSTLY_IDLE = ("Watch", "HoldExecution")
# How a caller with no token gets one. All such callers are one account, with a small share.
_TOKENLESS = ("BeginSignIn", "FinishSignIn", "BeginLogin", "CollectLogin", "ExchangeToken")
_ANONYMOUS = "(callers with no token)"
_TOKENLESS_CALLS, _TOKENLESS_BYTES = 128, 2**15


@dataclass(frozen=True)
class Limits:
    calls: int
    request_bytes: int
    streams_per_principal: int
    transfers: int  # Streams that are not mostly idle. Each holds a page of what it sends.
    idle_seconds: float  # For which a transfer may wait for its caller.


class Call(Protocol):
    """One call, as its transport presents it."""

    authorization: str  # The header.

    def time_remaining(self) -> float | None:
        """Seconds until the caller's deadline, if it has one."""

    def decode(self, request_type: Any, raw: bytes) -> Any: ...

    def encode(self, response: Any) -> bytes: ...

    async def write(self, encoded: bytes) -> None:
        """Sends one response of a stream. May raise `CallerLeft`."""


class CallerLeft(Exception):
    pass


@dataclass(slots=True)
class Caller:
    store: Store
    credential: str
    call: Call
    account: str = ""  # Whose share the call comes out of.
    request_bytes: int = 0
    held_bytes: int = 0

    @property
    def state(self) -> State:
        return self.store.cache.state

    def identify(self) -> pb.Principal:
        """Looks the token up afresh, so that a revoked one stops working on open streams too."""
        return authenticate(self.store.cache.state, self.credential, time.time_ns())


Serve = Callable[[Caller, Any], Any]


@dataclass(frozen=True, slots=True)
class Method:
    descriptor: MethodDescriptor
    name: str
    respond: Callable[[Caller, Any], Awaitable[bytes | None]]
    calls: Allowance
    is_open: bool = False


class Gateway:
    def __init__(self, store: Store, limits: Limits, observe: Observer | None) -> None:
        self._store = store
        self._limits = limits
        self._observe = observe
        self._calls = Allowance("open calls", limits.calls)
        self._incident_calls = Allowance("open incident commands", limits.calls)
        self._bytes = Allowance("bytes held by requests", limits.request_bytes)
        self._transfers = Allowance("open transfers", limits.transfers)
        self._pacing = Pacing()
        self._streams: Counter[str] = Counter()
        self._stream_endings: set[asyncio.Timeout] = set()
        self._draining = False
        self.methods: dict[str, Method] = {}  # By path.

    def drain(self) -> None:
        """Tells every stream and long poll to resume elsewhere. Other calls run to their end."""
        self._draining = True
        self._store.cache.moved.close()
        while self._stream_endings:
            self._stream_endings.pop().reschedule(0)

    def offer(self, service: str, implementation: object, by_rule: Serve) -> None:
        """Serves each RPC by the method with its name in snake case: `method(caller, request)`.

        It may give its responses encoded already. `by_rule` serves a request that has a rule.
        """
        descriptor = descriptor_pool.Default().FindServiceByName(service)
        for method in descriptor.methods:
            name = re.sub("(?<!^)(?=[A-Z])", "_", method.name).lower()
            rule = RULES.get(message_factory.GetMessageClass(method.input_type))
            respond = self._wrap(method, by_rule if rule else getattr(implementation, name))
            calls = self._incident_calls if rule and rule.incident else self._calls
            if is_open := method.name in _TOKENLESS:
                calls = Allowance(f"open calls of {method.name}", _TOKENLESS_CALLS)
            path = f"/{service}/{method.name}"
            self.methods[path] = Method(method, method.name, respond, calls, is_open)

    async def answer(self, method: Method, call: Call, raw: Any) -> bytes | None:
        """Runs a call to its end, and gives its response unless that is a stream.

        `raw` is the request's bytes, or an asynchronous iterator of them. Every failure is raised
        as a `PlaygateError`.
        """
        began, outcome = time.monotonic(), "CANCELLED"
        caller = Caller(self._store, _credential(call.authorization), call)
        try:
            await self._admit(caller, method, began, len(raw) if isinstance(raw, bytes) else 0)
            ACCOUNT.set(caller.account)
            if isinstance(raw, bytes) and len(raw) > _SMALL_BYTES:
                self._hold(caller, raw)
            method.calls.take(caller.account)
            try:
                if self._pacing.must_wait(caller.account, began) and method.name not in _UNPACED:
                    await self._pacing.wait(caller.account)
                response = await method.respond(caller, raw)
            finally:
                method.calls.give_back(caller.account)
            outcome = "OK"
            return response
        except CallerLeft:
            return None
        except Exception as error:
            refusal = as_refusal(error, method.name)
            outcome = refusal.reason.name
            raise refusal from None
        finally:
            if caller.held_bytes:
                self._bytes.give_back(caller.account, caller.held_bytes)
            if self._observe:
                self._observe(method.name, outcome, time.monotonic() - began)

    def _wrap(
        self, method: MethodDescriptor, serve: Serve
    ) -> Callable[[Caller, Any], Awaitable[bytes | None]]:
        request_type = message_factory.GetMessageClass(method.input_type)
        name = method.name

        async def receive(caller: Caller, raw: bytes) -> Any:
            caller.request_bytes = len(raw)
            request = await _parse(caller, request_type, raw)
            if must_catch_up(request_type, request, len(raw), caller.state.position):
                await self._store.writer.sync()
            return request

        async def unary(caller: Caller, raw: bytes) -> bytes:
            request = await receive(caller, raw)
            if name in _TOKENLESS and self._store.state.held:
                raise store_is_held()
            return caller.call.encode(await serve(caller, request))

        async def streaming_in(caller: Caller, raws: AsyncIterator[bytes]) -> bytes:
            # A generator expression would open the stream at once, and gRPC warns of one unread.
            async def requests() -> AsyncIterator[Any]:
                while (raw := await self._unless_idle(anext(raws, None))) is not None:
                    yield await _parse(caller, request_type, self._hold(caller, raw))

            async with self._stream_of(caller, name):
                await self._store.writer.sync()
                return caller.call.encode(await serve(caller, requests()))

        async def streaming_out(caller: Caller, raw: bytes) -> None:
            responses = serve(caller, await receive(caller, raw))
            async with self._stream_of(caller, name), aclosing(responses):
                async for response in responses:
                    caller.identify()
                    writing = caller.call.write(caller.call.encode(response))
                    await (writing if name in _MOSTLY_IDLE else self._unless_idle(writing))

        if method.client_streaming:
            return streaming_in
        return streaming_out if method.server_streaming else unary

    async def _admit(self, caller: Caller, method: Method, now: float, size: int) -> None:
        store, failure = self._store, self._store.cache.failure
        # Otherwise a replica that is cut off would honour revoked tokens and versions for ever.
        outdated = failure is not None and failure.reason is Reason.SERVER_OUTDATED
        if outdated or now - store.cache.confirmed > STALE_SECONDS:
            raise PlaygateError(failure.reason, failure.message) if failure else unavailable()
        if method.is_open and size <= _TOKENLESS_BYTES:
            caller.account = _ANONYMOUS
            return
        try:
            caller.account = caller.identify().name
        except PlaygateError:
            is_known = store.state.token_holder(caller.credential) and not store.state.held
            if not caller.credential or is_known:
                raise
            # It may have only just been issued, or the hold ended. Unknown tokens share a limit.
            with self._calls.holding(""), self._bytes.holding("", size):
                await store.writer.sync()
            caller.account = caller.identify().name

    def _hold(self, caller: Caller, raw: bytes) -> bytes:
        self._bytes.take(caller.account, len(raw))
        caller.held_bytes += len(raw)
        return raw

    async def _unless_idle(self, from_caller: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(seconds := self._limits.idle_seconds):
                return await from_caller
        except TimeoutError:
            why = f"Nothing was sent or read for {seconds:g} s, so the transfer was ended."
            raise PlaygateError(Reason.DEADLINE_EXCEEDED, why) from None

    @asynccontextmanager
    async def _stream_of(self, caller: Caller, method: str) -> AsyncIterator[None]:
        who, most = caller.identify().name, self._limits.streams_per_principal
        transfer = method not in _MOSTLY_IDLE
        if self._draining:
            raise stopping()
        if self._streams[who] >= most:
            raise PlaygateError(Reason.OVERLOADED, f"{who} has {most:,} streams open. Close some.")
        if transfer:
            self._transfers.take(who)
        self._streams[who] += 1
        ending = asyncio.timeout(None)
        try:
            async with ending:
                self._stream_endings.add(ending)
                yield
        except TimeoutError:
            if ending.expired():
                raise stopping() from None
            raise
        finally:
            self._stream_endings.discard(ending)
            self._streams[who] -= 1
            if transfer:
                self._transfers.give_back(who)


def _credential(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return digest(token.strip().encode()) if scheme.lower() == "bearer" else ""


async def _parse(caller: Caller, request_type: Any, raw: bytes) -> Any:
    decode = caller.call.decode
    # The intake parses a batch on its own threads, and checks its runs one by one.
    if request_type is pb.ReportRunsRequest:
        return partial(decode, request_type, raw)
    if request_type is pb.WatchRequest and len(raw) > _WATCH_BYTES:  # It is held for hours.
        raise bad_field("etags", "with the resources, they pass 4 MiB; send those you were given")
    if len(raw) <= _SMALL_BYTES:
        refuse_any(shape_problems(request := decode(request_type, raw)))
        return request
    # A few megabytes can hold millions of messages, but an upload's are plain bytes.
    if len(raw) <= _PARSED_UNSEEN_BYTES or request_type is pb.UploadFilesRequest:
        with suppress(OverBudget):
            refuse_any(within(BUDGET, shape_problems, request := decode(request_type, raw)))
            return request
    await caller.store.aside.call(encodings.require_wellformed, decode, request_type, raw)
    return decode(request_type, raw)
