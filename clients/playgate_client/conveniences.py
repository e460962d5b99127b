"""Jobs that take more than one message."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from playgate import names
from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client.session import Session

_CHUNK_BYTES = 1 << 20
_TRANSFER_SECONDS = 600  # The largest file, at about a megabit a second.
_CLOSED = (pb.CHANGE_STATE_PROMOTED, pb.CHANGE_STATE_REJECTED)


async def upload(session: Session, data: bytes) -> str:
    """Stores a file, and gives its digest."""
    starts = range(0, len(data) or 1, _CHUNK_BYTES)
    chunks = [pb.UploadFileRequest(chunk=data[start : start + _CHUNK_BYTES]) for start in starts]
    stored: pb.UploadFileResponse = await session.send(chunks, _TRANSFER_SECONDS)
    _verify(data, stored.digest)
    return stored.digest


async def download(session: Session, skill: str, digest: str, execution_id: str = "") -> bytes:
    """One of a skill's files, checked against its digest."""
    request = pb.DownloadFileRequest(skill=skill, digest=digest, execution_id=execution_id)
    pieces = session.stream(request, _TRANSFER_SECONDS)
    data = b"".join([piece.chunk async for piece in pieces])
    _verify(data, digest)
    return data


async def follow(session: Session, change_id: str) -> AsyncGenerator[pb.Change, None]:
    """The change now and each time that it has moved, until it is closed."""
    request = pb.GetChangeRequest(change_id=change_id)
    while True:
        change: pb.Change = await session.call(request)
        if change.stream_version > request.after_stream_version:
            # The whole id, because a prefix can stop being unique.
            request.change_id, request.after_stream_version = change.id, change.stream_version
            yield change
        if change.state in _CLOSED:
            return


async def wait_for_evals(session: Session, change_id: str) -> pb.Change:
    """The change, once none of its cases is running or it is closed."""
    async with aclosing(follow(session, change_id)) as moves:
        async for change in moves:
            if not change.pending_cases:
                break
    return change


def _verify(data: bytes, digest: str) -> None:
    if names.digest(data) != digest:
        message = f"The file's bytes do not match the digest {digest}. It was damaged; try again."
        raise PlaygateError(Reason.INTERNAL, message)
