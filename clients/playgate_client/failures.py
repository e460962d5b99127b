"""Turns a failed gRPC call into the error that the caller sees."""

from typing import Any

from grpc import StatusCode

from playgate.errors import ERROR_DOMAIN, PlaygateError, Problem, Reason, listing
from playgate_client.endpoint import MAX_MESSAGE_BYTES, Endpoint

RETRYABLE = (Reason.UNAVAILABLE, Reason.OVERLOADED)
ACCESS_DENIED = (Reason.UNAUTHENTICATED, Reason.NOT_ALLOWED)
TOO_LARGE = (
    f"A message may hold at most {MAX_MESSAGE_BYTES >> 20} MiB. Send, or ask for, less at a time."
)


def refusal(failure: Any) -> PlaygateError | None:
    """The error that the server raised, or None if the failure came from somewhere on the way."""
    encoded = dict(tuple(failure.trailing_metadata() or ())).get("grpc-status-details-bin")
    if encoded is None:
        return None
    from google.rpc import error_details_pb2, status_pb2

    status = status_pb2.Status.FromString(encoded)
    info, bad = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    retry = error_details_pb2.RetryInfo()
    for detail in status.details:
        detail.Unpack(retry)
        detail.Unpack(info)
        detail.Unpack(bad)
    if info.domain != ERROR_DOMAIN:
        return None
    problems = [Problem(each.field, each.description) for each in bad.field_violations]
    # A newer server may give a reason that this release lacks.
    reason = Reason.__members__.get(info.reason) or _reason_for(failure.code())
    # A message that lists the problems is cut short to make room for them.
    listed = listing(problems)
    message = listed if listed.startswith(status.message.removesuffix("…")) else status.message
    error = PlaygateError(reason, message, problems)
    error.retry_seconds = retry.retry_delay.seconds
    return error


def transport_error(failure: Any, endpoint: Endpoint) -> PlaygateError:
    address, detail = endpoint.address, failure.details() or failure.code().name
    reason = _reason_for(failure.code())
    match failure.code():
        case _ if "status: 413" in detail:
            return PlaygateError(
                Reason.INVALID_ARGUMENT,
                f"A proxy at {address} refused the request as too large (HTTP 413). Its operator "
                "must raise the limit: in nginx, `client_max_body_size`.",
            )
        case StatusCode.RESOURCE_EXHAUSTED if "larger than max" in detail:
            return PlaygateError(Reason.INVALID_ARGUMENT, TOO_LARGE)
        case StatusCode.RESOURCE_EXHAUSTED:
            message = f"The server at {address} is too busy. Try again shortly. ({detail})"
        case StatusCode.DEADLINE_EXCEEDED:
            message = (
                f"The server at {address} did not answer in time. The command may still have "
                "been applied. Check before you send it again, or reuse its request id."
            )
        case StatusCode.UNAVAILABLE | StatusCode.CANCELLED:
            reason = Reason.UNAVAILABLE
            mode = "over TLS" if endpoint.credentials else "without TLS"
            message = (
                f"Cannot reach a server at {address} {mode}. Start one with `playgate serve`, "
                f"or check the address (PLAYGATE_SERVER) and the TLS settings. ({detail})"
            )
        case StatusCode.UNIMPLEMENTED:
            message = (
                f"The server at {address} does not support this call. "
                "Check the address, or upgrade the server."
            )
        case _:
            message = f"The call to {address} failed: {detail}"
    return PlaygateError(reason, message)


def _reason_for(code: StatusCode) -> Reason:
    return next((reason for reason in Reason if reason.code == code.name), Reason.INTERNAL)
