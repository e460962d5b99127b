"""Uploads and downloads of skills' bundled files."""

from collections.abc import AsyncIterator, Iterator, Mapping
from functools import partial
from itertools import count

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import PlaygateError, Problem, Reason, bad_field, refuse_any
from playgate.names import fold
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.access.roles import is_admin, led_teams
from playgate_kernel.domain.executions import steps
from playgate_kernel.domain.kinds.file_validation import FILE_FIELDS
from playgate_kernel.domain.lookup import content_of, find_execution, find_revision, require_enabled
from playgate_kernel.domain.state import State
from playgate_kernel.log import files
from playgate_kernel.services.gateway import Caller
from playgate_kernel.services.screening import screen_files

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_UPLOAD_FILES = 10_000


class Files:
    async def find_missing_files(
        self, caller: Caller, request: pb.FindMissingFilesRequest
    ) -> pb.FindMissingFilesResponse:
        _require_uploader(caller.identify())
        sizes = await caller.store.query(partial(files.sizes, request.digests))
        return pb.FindMissingFilesResponse(digests=[d for d in request.digests if d not in sizes])

    async def upload_files(
        self, caller: Caller, requests: AsyncIterator[pb.UploadFilesRequest]
    ) -> pb.UploadFilesResponse:
        _require_uploader(caller.identify())
        contents, about = await _receive(requests)
        await screen_files(caller, contents, about)
        _require_uploader(caller.identify())
        digests = await caller.store.query(
            partial(files.store, contents, caller.account, caller.store.daily_upload_bytes)
        )
        return pb.UploadFilesResponse(digests=digests)

    async def download_file(
        self, caller: Caller, request: pb.DownloadFileRequest
    ) -> AsyncIterator[pb.DownloadFileResponse]:
        if "skill" not in reading.browsable_kinds(who := caller.identify()):
            name = f"skill/{request.skill}"
            revisions = await caller.store.consult(partial(_in_use, who, name, request))
            served = map(content_of, revisions)
            sent = (file for c in served for file in (*c.skill.files, *c.skill.playbook_sources))
            if all(file.digest != request.digest for file in sent):
                raise PlaygateError(
                    Reason.NOT_FOUND, f"No revision of {name[:140]} being served has that file."
                )
        for start in count(0, files.CHUNK_BYTES):
            chunk, size = await caller.store.query(partial(files.chunk, request.digest, start))
            if chunk:
                yield pb.DownloadFileResponse(chunk=chunk)
            if start + len(chunk) == size:
                return


async def _receive(
    requests: AsyncIterator[pb.UploadFilesRequest],
) -> tuple[list[bytearray], pb.UploadFilesRequest]:
    """A request's first chunk goes on with the last file, and each further one begins a file.

    Gives the files, and all else that the requests said.
    """
    contents: list[bytearray] = []
    about = pb.UploadFilesRequest()
    size = 0
    async for request in requests:
        for index, chunk in enumerate(request.chunks):
            if index or not contents:
                contents.append(bytearray())
            contents[-1] += chunk
            size += len(chunk)
            if size > MAX_UPLOAD_BYTES or len(contents) > MAX_UPLOAD_FILES:
                raise bad_field("chunks", "pass the limit of 64 MiB or 10,000 files")
        request.ClearField("chunks")
        about.MergeFrom(request)
        if max(len(about.paths), len(about.vouched), len(about.skills)) > MAX_UPLOAD_FILES:
            raise bad_field("paths", "`paths`, `vouched` and `skills` hold up to 10,000 each")
    return contents, about


def _in_use(
    who: pb.Principal, name: str, request: pb.DownloadFileRequest, state: State
) -> list[pb.Revision]:
    """The revisions of a skill whose files a runtime or an agent may have."""
    if not request.execution_id:
        reading.require_served(state, who, name)
        require_enabled(state, name)
        return [state.resource(name).live, state.resource(name).canary]
    execution = find_execution(state, request.execution_id)
    steps.require_may_hold(state, who, execution)
    steps.require_unfinished(execution)
    pins = [pin for pin in execution.pins if fold(pin.resource) == fold(name)]
    return [find_revision(state, name, pin.version) for pin in pins]


async def require_uploaded(
    caller: Caller, content: pb.Content, unstored: Mapping[str, bytes] | None = None
) -> None:
    """Cards show the sizes, so they must be true. Only a preview (`unstored`) may lack files."""
    if named := dict(_files_in(content, "draft.content")):
        _require_uploader(caller.identify())
        digests = [file.digest for file in named.values()]
        sizes = await caller.store.query(partial(files.sizes, digests))
        if unstored is not None:
            declared = {file.digest: file.size for file in named.values()}
            sizes = declared | {key: len(data) for key, data in unstored.items()} | sizes
        refuse_any(
            Problem(field, f"no file of that digest and size is stored; upload {file.path[:200]}")
            for field, file in named.items()
            if sizes.get(file.digest) != file.size
        )


def _files_in(content: pb.Content, path: str) -> Iterator[tuple[str, pb.File]]:
    holder = as_skill(content)
    for field in FILE_FIELDS:
        for index, file in enumerate(getattr(holder, field)):
            yield f"{path}.{content.WhichOneof('kind')}.{field}[{index}]", file
    for index, member in enumerate(content.module.parts):
        yield from _files_in(member.content, f"{path}.module.parts[{index}].content")


def _require_uploader(who: pb.Principal) -> None:
    in_a_team = who.access.member_of or led_teams(who)
    if not (is_admin(who) or in_a_team or {"skill", "playbook"} & set(who.access.proposes)):
        raise not_allowed(
            who,
            "bring files",
            "an admin; a team's lead or member; a service that may propose skills",
        )
