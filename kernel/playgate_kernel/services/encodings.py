"""Requests from bytes, and responses to bytes."""

from collections.abc import Callable
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from playgate.errors import invalid
from playgate_kernel.domain.wellformed import require_shape

MAX_MESSAGE_BYTES = 16 * 2**20


def from_binary(request_type: Any, raw: bytes) -> Any:
    try:
        return request_type.FromString(raw)
    except DecodeError:
        raise invalid(
            f"The request is not a valid {request_type.__name__}. Check that its text is UTF-8."
        ) from None


def to_binary(response: Any) -> bytes:
    return response if type(response) is bytes else bytes(response.SerializeToString())


def from_json(request_type: Any, raw: bytes) -> Any:
    """An unknown field is refused, as it is in binary, so that a misspelt one is not lost."""
    try:
        text = raw.decode("utf-8-sig").strip() or "{}"
        if not text.startswith("{"):
            raise json_format.ParseError("It must be a JSON object.")
        return json_format.Parse(text, request_type())
    except (json_format.ParseError, UnicodeError) as error:
        cause = " ".join(str(error).encode(errors="replace").decode().split())
        raise invalid(f"The request is not a valid {request_type.__name__}. {cause}") from None


def json_to_binary(request_type: Any, raw: bytes) -> bytes:
    return to_binary(from_json(request_type, raw))


def require_wellformed(decode: Callable[[Any, bytes], Any], request_type: Any, raw: bytes) -> None:
    require_shape(decode(request_type, raw))
