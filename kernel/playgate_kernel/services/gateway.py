"""What every call goes through: authentication, parsing, limits and errors."""

import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.names import digest
from playgate_kernel.domain.authority import authenticate
from playgate_kernel.domain.messages import shape_problems
from playgate_kernel.log.committer import Committer
from playgate_kernel.services.errors import abort, as_refusal

Context = grpc.aio.ServicerContext[bytes, bytes]


@dataclass(slots=True)
class Caller:
    committer: Committer
    credential: str
    context: Context

    def identify(self) -> pb.Principal:
        """Looks the token up afresh, so that a revoked one stops working on open streams too."""
        return authenticate(self.committer.state, self.credential, time.time_ns())


class Gateway:
    def __init__(self, committer: Committer, max_streams_per_principal: int) -> None:
        self._committer = committer
        self._max_streams = max_streams_per_principal
        self._streams: Counter[str] = Counter()

    def handler(self, service: str, implementation: object) -> grpc.GenericRpcHandler:
        """Serves each RPC by the method with its name in snake case: `method(caller, request)`."""
        descriptor = descriptor_pool.Default().FindServiceByName(service)
        handlers = {}
        for method in descriptor.methods:
            name = re.sub("(?<!^)(?=[A-Z])", "_", method.name).lower()
            handlers[method.name] = self._wrap(method, getattr(implementation, name))
        return grpc.method_handlers_generic_handler(service, handlers)

    def _wrap(self, method: MethodDescriptor, serve: Callable[[Caller, Any], Any]) -> Any:
        """gRPC is given no parser, since it would answer bytes that do not parse with UNKNOWN."""
        request_type = message_factory.GetMessageClass(method.input_type)

        async def unary(raw: bytes, context: Context) -> bytes:
            try:
                response = await serve(await self._admit(context), _parse(request_type, raw))
                return response.SerializeToString()  # type: ignore[no-any-return]
            except Exception as error:
                await abort(context, as_refusal(error, method.name))

        async def streaming_in(raws: AsyncIterator[bytes], context: Context) -> bytes:
            try:
                caller = await self._admit(context)
                with self._stream_of(caller.identify()):
                    response = await serve(
                        caller, (_parse(request_type, raw) async for raw in raws)
                    )
                return response.SerializeToString()  # type: ignore[no-any-return]
            except Exception as error:
                await abort(context, as_refusal(error, method.name))

        async def streaming_out(raw: bytes, context: Context) -> None:
            try:
                caller = await self._admit(context)
                with self._stream_of(caller.identify()):
                    async with aclosing(serve(caller, _parse(request_type, raw))) as responses:
                        async for response in responses:
                            caller.identify()
                            await context.write(response.SerializeToString())
            except grpc.aio.InternalError:
                pass  # The caller went away during a write.
            except Exception as error:
                await abort(context, as_refusal(error, method.name))

        if method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(streaming_in)
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(streaming_out)
        return grpc.unary_unary_rpc_method_handler(unary)

    async def _admit(self, context: Context) -> Caller:
        header = dict(context.invocation_metadata() or ()).get("authorization", "")
        scheme, _, token = str(header).partition(" ")
        credential = digest(token.strip().encode()) if scheme.lower() == "bearer" else ""
        if credential and not self._committer.state.labelled(f"token/{credential}"):
            await self._committer.sync()  # Another replica may have only just issued it.
        authenticate(self._committer.state, credential, time.time_ns())
        return Caller(self._committer, credential, context)

    @contextmanager
    def _stream_of(self, who: pb.Principal) -> Iterator[None]:
        if self._streams[who.name] >= self._max_streams:
            raise PlaygateError(
                Reason.OVERLOADED, f"{who.name} has {self._max_streams:,} streams open. Close some."
            )
        self._streams[who.name] += 1
        try:
            yield
        finally:
            self._streams[who.name] -= 1


def _parse(request_type: Any, raw: bytes) -> Any:
    try:
        request = request_type.FromString(raw)
    except DecodeError:
        raise PlaygateError(
            Reason.INVALID_ARGUMENT,
            f"The request is not a valid {request_type.__name__}. Check that its text is UTF-8.",
        ) from None
    # A batch's runs are checked one by one, so that a bad one does not take the rest with it.
    batch = isinstance(request, pb.ReportRunsRequest)
    refuse_any(shape_problems(type(request)(request_id=request.request_id) if batch else request))
    return request
