"""Skills' bundled files. They are stored by digest, and never change."""

from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import digest, fold
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.access.roles import is_admin
from playgate_kernel.domain.lookup import content_of, find_execution, find_revision
from playgate_kernel.domain.running import executions
from playgate_kernel.domain.state import State
from playgate_kernel.services.gateway import Caller

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_UPLOAD_FILES = 10_000
_CHUNK_BYTES = 2**20


class Files:
    async def find_missing_files(
        self, caller: Caller, request: pb.FindMissingFilesRequest
    ) -> pb.FindMissingFilesResponse:
        _require_uploader(caller.identify())
        sizes = await caller.committer.query(partial(_sizes, request.digests))
        return pb.FindMissingFilesResponse(digests=[d for d in request.digests if d not in sizes])

    async def upload_files(
        self, caller: Caller, requests: AsyncIterator[pb.UploadFilesRequest]
    ) -> pb.UploadFilesResponse:
        _require_uploader(caller.identify())
        files: list[bytearray] = []
        size = 0
        async for request in requests:
            for index, chunk in enumerate(request.chunks):
                if index or not files:
                    files.append(bytearray())
                files[-1] += chunk
                size += len(chunk)
                if size > MAX_UPLOAD_BYTES or len(files) > MAX_UPLOAD_FILES:
                    refuse_any([Problem("chunks", "pass the limit of 64 MiB or 10,000 files")])
        _require_uploader(caller.identify())
        return pb.UploadFilesResponse(digests=await caller.committer.query(partial(_store, files)))

    async def download_file(
        self, caller: Caller, request: pb.DownloadFileRequest
    ) -> AsyncIterator[pb.DownloadFileResponse]:
        if "skill" not in reading.browsable_kinds(who := caller.identify()):
            await caller.committer.sync()
            name = f"skill/{request.skill}"
            revisions = await caller.committer.consult(partial(_in_use, who, name, request))
            served = map(content_of, revisions)
            if all(file.digest != request.digest for c in served for file in c.skill.files):
                raise PlaygateError(
                    Reason.NOT_FOUND, f"No revision of {name[:140]} being served has that file."
                )
        size = (await caller.committer.query(partial(_sizes, [request.digest]))).get(request.digest)
        if size is None:
            raise PlaygateError(Reason.NOT_FOUND, "No file has that digest.")
        for start in range(0, size, _CHUNK_BYTES):
            chunk = await caller.committer.query(partial(_chunk, request.digest, start))
            yield pb.DownloadFileResponse(chunk=chunk)


def _in_use(
    who: pb.Principal, name: str, request: pb.DownloadFileRequest, state: State
) -> list[pb.Revision]:
    """The revisions of a skill whose files a runtime or an agent may have."""
    if not request.execution_id:
        reading.require_served(state, who, name)
        return [state.resource(name).live, state.resource(name).canary]
    execution = find_execution(state, request.execution_id)
    executions.require_may_hold(state, who, execution)
    executions.require_unfinished(execution)
    pins = [pin for pin in execution.pins if fold(pin.resource) == fold(name)]
    return [find_revision(state, name, pin.version) for pin in pins]


async def require_uploaded(caller: Caller, content: pb.Content) -> None:
    if files := dict(_files_in(content, "draft.content")):
        _require_uploader(caller.identify())
        sizes = await caller.committer.query(partial(_sizes, [f.digest for f in files.values()]))
        refuse_any(
            Problem(field, f"no file of that digest and size is stored; upload {file.path[:200]}")
            for field, file in files.items()
            if sizes.get(file.digest) != file.size
        )


def _files_in(content: pb.Content, path: str) -> Iterator[tuple[str, pb.File]]:
    for field in ("files", "playbook_sources", "case_sources"):
        for index, file in enumerate(getattr(content.skill, field)):
            yield f"{path}.skill.{field}[{index}]", file
    for index, member in enumerate(content.module.parts):
        yield from _files_in(member.content, f"{path}.module.parts[{index}].content")


def _require_uploader(who: pb.Principal) -> None:
    if not (is_admin(who) or who.access.leads or {"skill", "playbook"} & set(who.access.proposes)):
        raise not_allowed(
            who, "bring files", "an admin; a team's lead; a service that may propose skills"
        )


def _store(files: list[bytearray], cursor: Cursor[Any]) -> list[str]:
    keys = [digest(bytes(content)) for content in files]
    # In one order, or two uploads of the same files could each wait for the other.
    cursor.execute(
        "INSERT INTO files SELECT * FROM unnest(%b::text[], %b::bytea[]) ORDER BY 1"
        " ON CONFLICT DO NOTHING",
        [keys, files],
    )
    return keys


def _sizes(digests: Iterable[str], cursor: Cursor[Any]) -> dict[str, int]:
    query = "SELECT digest, octet_length(content) FROM files WHERE digest = ANY(%s)"
    return dict(cursor.execute(query, [list(digests)]).fetchall())


def _chunk(key: str, start: int, cursor: Cursor[Any]) -> bytes:
    query = (
        "SELECT substring(content FROM %s::integer FOR %s::integer) FROM files WHERE digest = %s"
    )
    [(chunk,)] = cursor.execute(query, [start + 1, _CHUNK_BYTES, key])
    return bytes(chunk)
