"""Every RPC of the API, and a way to send any bytes to one."""

import grpc
from google.protobuf import message_factory

from playgate import v1 as pb

_FILES = {each.DESCRIPTOR.file for each in vars(pb).values() if isinstance(each, type)}
_SERVICES = [service for file in _FILES for service in file.services_by_name.values()]
RPCS = dict(sorted((method.name, method) for service in _SERVICES for method in service.methods))
assert len(RPCS) == sum(len(service.methods) for service in _SERVICES), "Two RPCs share a name."


def request_type(name):
    return message_factory.GetMessageClass(RPCS[name].input_type)


def send(channel, name, raw, token, timeout=30):
    """The call's status and message. A stream is left once it has given its first answer."""
    method = RPCS[name]
    call = channel.stream_stream(f"/{method.containing_service.full_name}/{name}")(
        iter([raw]),
        timeout=timeout,
        metadata=[("authorization", f"Bearer {token}")] if token is not None else [],
    )
    try:
        next(call, None)
        if not method.server_streaming:
            return call.code(), call.details()
    except grpc.RpcError:
        return call.code(), call.details()
    finally:
        call.cancel()
    return grpc.StatusCode.OK, ""
