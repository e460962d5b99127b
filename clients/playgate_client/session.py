"""One caller's calls: request ids, deadlines, retries and reading its own writes."""

import logging
import os
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client.endpoint import MAX_MESSAGE_BYTES, authorization
from playgate_client.failures import RETRYABLE, TOO_LARGE, refusal, transport_error
from playgate_client.wire import Wire

T = TypeVar("T")
log = logging.getLogger("playgate")

_FIRST_CONTACT_SECONDS = 1.0
_LONG_POLL_SECONDS = 20
_CATCH_UP_SECONDS = 5
_CHANGE_WHAT_IS_SERVED = (
    pb.StartCanaryRequest,
    pb.PromoteRequest,
    pb.RejectRequest,
    pb.ActivateRequest,
    pb.DisableRequest,
    pb.EnableRequest,
)


def new_id() -> str:
    return os.urandom(16).hex()


class Session:
    def __init__(self, wire: Wire, token: str, timeout: float) -> None:
        self.wire = wire
        self.token = token.strip()
        self.metadata = authorization(token)
        self.timeout = timeout

    async def call(self, request: Any) -> Any:
        timeout = self.timeout
        if isinstance(request, pb.ResolveRequest | pb.ResolveAgentRequest):
            request.min_position = max(request.min_position, self.wire.position)
        elif isinstance(request, pb.GetChangeRequest) and request.after_stream_version:
            timeout += _LONG_POLL_SECONDS
        elif "request_id" in request.DESCRIPTOR.fields_by_name:
            request.request_id = request.request_id or new_id()
            if request.ByteSize() > MAX_MESSAGE_BYTES:
                raise PlaygateError(Reason.INVALID_ARGUMENT, TOO_LARGE)
        stub = self.wire.stub(type(request))
        response = await self._retry(
            lambda left: self.wire.answer(stub(request, timeout=left, metadata=self.metadata)),
            timeout,
        )
        if isinstance(response, pb.Receipt):
            self.wire.position = max(self.wire.position, response.position)
            if self.wire.runtimes and isinstance(request, _CHANGE_WHAT_IS_SERVED):
                await self.wire.block(lambda: self._catch_runtimes_up(response.position))
        return response

    async def send(self, requests: Sequence[Message], timeout: float) -> Any:
        """Makes a call that streams its requests."""
        stub = self.wire.stub(type(requests[0]))
        return await self._retry(
            lambda left: self.wire.answer(
                stub(iter(requests), timeout=left, metadata=self.metadata)
            ),
            timeout,
        )

    async def stream(
        self, request: Message, timeout: float | None = None
    ) -> AsyncGenerator[Any, None]:
        """A stream's messages. It is retried only until the first, so none is repeated."""
        stub = self.wire.stub(type(request))
        call: Any = None

        def start(_: float) -> Awaitable[Any]:
            nonlocal call
            call = stub(request, timeout=timeout, metadata=self.metadata)
            return self.wire.read(call)

        try:
            message = await self._retry(start, self.timeout)
            while message is not None:
                yield message
                message = await self.wire.read(call)
        except grpc.RpcError as failure:
            raise self.error(failure) from None
        finally:
            if call is not None:
                call.cancel()

    def error(self, failure: grpc.RpcError) -> PlaygateError:
        if error := refusal(failure):
            self.wire.reached = True
            return error
        return transport_error(failure, self.wire.endpoint)

    def retry_limit(self, timeout: float) -> float:
        """How long to keep trying. A server that has never answered is probably not there."""
        return timeout if self.wire.reached else min(timeout, _FIRST_CONTACT_SECONDS)

    def _catch_runtimes_up(self, position: int) -> None:
        # The command has succeeded, so a runtime that cannot follow must not make it look failed.
        for runtime in list(self.wire.runtimes):
            try:
                runtime.wait_for(position, min(self.timeout, _CATCH_UP_SECONDS))
            except PlaygateError as error:
                log.warning("A runtime has not seen this client's command. %s", error.message)

    async def _retry(self, attempt: Callable[[float], Awaitable[T]], timeout: float) -> T:
        start, pause = time.monotonic(), 0.05
        while True:
            try:
                result = await attempt(start + timeout - time.monotonic())
            except grpc.RpcError as failure:
                error = self.error(failure)
            else:
                self.wire.reached = True
                return result
            spent = time.monotonic() - start
            needed = max(2 * pause, error.retry_seconds)
            if error.reason not in RETRYABLE or spent + needed > self.retry_limit(timeout):
                raise error
            log.debug("Trying again after %s", error)
            await self.wire.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 1.0)
