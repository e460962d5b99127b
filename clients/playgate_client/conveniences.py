"""Jobs that take more than one message."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing

from playgate import names
from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.states import CLOSED
from playgate_client.session import Session

_CHUNK_BYTES = 1 << 20
_FILES_A_CALL = 1000
_TRANSFER_SECONDS = 600  # The largest file, at about a megabit a second.


async def upload(session: Session, data: bytes) -> str:
    """Stores a file, and gives its digest."""
    starts = range(0, len(data) or 1, _CHUNK_BYTES)
    await _store(session, [data], [[data[start : start + _CHUNK_BYTES]] for start in starts])
    return names.digest(data)


async def upload_missing(session: Session, files: Iterable[bytes]) -> None:
    """Stores those of the files that the server lacks, many to a call."""
    for group in _groups(files):
        by_digest = {names.digest(data): data for data in group}
        lacking = await session.call(pb.FindMissingFilesRequest(digests=by_digest))
        missing = [by_digest[digest] for digest in lacking.digests]
        if len(missing) == 1:
            await upload(session, missing[0])
        elif missing:
            await _store(session, missing, [missing])


def _groups(files: Iterable[bytes]) -> Iterator[list[bytes]]:
    """As many as fit in one message. A larger file is alone in its group."""
    group: list[bytes] = []
    size = 0
    for data in files:
        if group and (size + len(data) > _CHUNK_BYTES or len(group) == _FILES_A_CALL):
            yield group
            group, size = [], 0
        group.append(data)
        size += len(data)
    if group:
        yield group


async def _store(session: Session, files: list[bytes], messages: list[list[bytes]]) -> None:
    requests = [pb.UploadFilesRequest(chunks=chunks) for chunks in messages]
    stored: pb.UploadFilesResponse = await session.send(requests, _TRANSFER_SECONDS)
    for data, digest in zip(files, stored.digests, strict=True):
        _verify(data, digest)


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
        if change.state in CLOSED:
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
