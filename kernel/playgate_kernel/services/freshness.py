"""Which calls make a replica catch up with the log first. Only the gateway acts on this."""

from typing import Any

from playgate import v1 as pb
from playgate_kernel.aside import SCANNED_HERE_BYTES
from playgate_kernel.domain.changes.drafts import may_change_files
from playgate_kernel.domain.declarations import RULES
from playgate_kernel.domain.messages import strings_in
from playgate_kernel.domain.secret_shapes import may_hold_secrets, suspects_in


def must_catch_up(request_type: Any, request: Any, size: int, position: int) -> bool:
    """`size` is the request's, in bytes. `position` is how far the replica has read the log."""
    if request_type in RULES:
        # The writer decides a command at the head of the log, so most need no round trip here.
        return _reads_state_before_the_writer(request, size)
    fields = request_type.DESCRIPTOR.fields_by_name
    if "min_position" in fields:
        return bool(request.min_position > position)
    return not ("allow_stale" in fields and request.allow_stale)


def _reads_state_before_the_writer(request: Any, size: int) -> bool:
    """Whether `commands.commit` will compare it with what is live, or check who sent it."""
    if not isinstance(request, pb.ProposeRequest | pb.AmendRequest):
        return isinstance(request, pb.RebaseRequest)
    return may_change_files(request.draft) or size > SCANNED_HERE_BYTES or _has_secrets(request)


def _has_secrets(request: pb.ProposeRequest | pb.AmendRequest) -> bool:
    return may_hold_secrets(request.SerializeToString()) and any(
        any(suspects_in(text)) for _, text in strings_in(request)
    )
