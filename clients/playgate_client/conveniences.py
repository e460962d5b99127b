"""Jobs that take more than one message."""

from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing

from playgate import diffs, names
from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import PlaygateError, Reason
from playgate.states import CLOSED
from playgate_client.batching import batches
from playgate_client.session import Session

_CHUNK_BYTES = 1 << 20
_FILES_PER_CALL = 1000
_COMPARED_FILES, _COMPARED_BYTES = 200, 1 << 20
_TRANSFER_SECONDS = 600  # The largest file, at about a megabit a second.


async def upload(
    session: Session, data: bytes, *, path: str = "", skill: str = "", vouched: Iterable[str] = ()
) -> str:
    """Stores a file, and gives its digest. The other arguments are as for `upload_missing`."""
    about = pb.UploadFilesRequest(paths=[path], skills=[skill] if skill else [], vouched=vouched)
    await _store(session, [data], about)
    return names.digest(data)


async def upload_missing(
    session: Session,
    files: Iterable[bytes],
    *,
    paths: Mapping[str, str] | None = None,
    skills: Sequence[str] = (),
    vouched: Sequence[str] = (),
) -> None:
    """Stores those of the files that the server lacks, many to a call.

    A file that seems to hold a secret is refused, unless that is `vouched` for or is live in one
    of the `skills` already. `paths` says, by digest, what the refusal should call each file.
    """
    for group in batches(files, len, _FILES_PER_CALL, _CHUNK_BYTES):
        by_digest = {names.digest(data): data for data in group}
        lacking = await session.call(pb.FindMissingFilesRequest(digests=by_digest))
        if lacking.digests:
            labels = [(paths or {}).get(digest, "") for digest in lacking.digests]
            about = pb.UploadFilesRequest(paths=labels, skills=skills, vouched=vouched)
            await _store(session, [by_digest[digest] for digest in lacking.digests], about)


async def _store(session: Session, files: list[bytes], first: pb.UploadFilesRequest) -> None:
    """Only a file that is alone in its group can need more than one message."""
    first.chunks.extend(data[:_CHUNK_BYTES] for data in files)
    last = files[-1]
    starts = range(_CHUNK_BYTES, len(last), _CHUNK_BYTES)
    requests = [
        first,
        *(pb.UploadFilesRequest(chunks=[last[at : at + _CHUNK_BYTES]]) for at in starts),
    ]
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


async def diff_file(
    session: Session,
    skill: str,
    file: pb.FileChange,
    *,
    whole: bool = False,
    local: Mapping[str, bytes] | None = None,
) -> pb.FileDiff:
    """Downloads both sides and compares them. `local` has, by digest, any not uploaded yet."""
    at_hand = {"": b"", **(local or {})}
    before, after = [
        at_hand[side.digest]
        if side.digest in at_hand
        else await download(session, skill, side.digest)
        for side in (file.before, file.after)
    ]
    return diffs.diff_file(before, after, whole=whole)


async def compare_revisions(
    session: Session, resource: str, first: int, second: int
) -> pb.Comparison:
    """Two revisions, as on a card. Past 200 files or 1 MiB of them, their diffs are omitted."""
    before, after = [
        await session.call(pb.GetRevisionRequest(resource=resource, version=version))
        for version in (first, second)
    ]
    pair = pb.Comparison(
        resource=after.revision.resource, before=before.content, after=after.content
    )
    pair.files.extend(_changed_files(pair.before, pair.after))
    room, shown = _COMPARED_BYTES, []
    for place, file in enumerate(pair.files):
        if file.before.digest == file.after.digest:
            continue
        if place < _COMPARED_FILES and (size := file.before.size + file.after.size) <= room:
            room -= size
            shown.append(file)
        else:
            file.diff.omitted = True

    async def add_diff(file: pb.FileChange) -> None:
        file.diff.CopyFrom(await diff_file(session, names.name_of(resource), file))

    await session.wire.each(add_diff, shown)
    return pair


def _changed_files(before: pb.Content, after: pb.Content) -> Iterator[pb.FileChange]:
    """Those of a module's skills have the skill's name before their path."""
    yield from diffs.changed_files(as_skill(before), as_skill(after))
    old, new = (
        {
            part.name: part.content.skill
            for part in side.module.parts
            if part.content.HasField("skill")
        }
        for side in (before, after)
    )
    for name in old | new:
        for file in diffs.changed_files(old.get(name, pb.Skill()), new.get(name, pb.Skill())):
            file.path = f"{name}/{file.path}"
            yield file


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
