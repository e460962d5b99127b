"""Keeps a draft from undoing what has gone live since it began, or since its module did."""

from asyncio import Semaphore, gather
from collections.abc import Collection

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client import AsyncClient
from playgate_console import conflicts
from playgate_console.drafts import Draft
from playgate_console.visit import Visit

_CALLS_AT_ONCE = 8


async def live_revision(client: AsyncClient, resource: str) -> pb.GetRevisionResponse:
    """Empty if there is none."""
    try:
        return await client.get_revision(resource=resource)
    except PlaygateError as error:
        if error.reason is not Reason.NOT_FOUND:
            raise
        return pb.GetRevisionResponse()


def _parts(draft: Draft) -> dict[str, pb.Manifest]:
    parts = draft.content.module.parts
    return {f"{part.content.WhichOneof('kind')}/{part.name}": part for part in parts}


async def _live(client: AsyncClient, names: Collection[str]) -> dict[str, pb.GetRevisionResponse]:
    turns = Semaphore(_CALLS_AT_ONCE)

    async def fetch(name: str) -> pb.GetRevisionResponse:
        async with turns:
            return await live_revision(client, name)

    return dict(zip(names, await gather(*map(fetch, names)), strict=True))


async def take_live_parts(client: AsyncClient, draft: Draft, keep: Collection[str]) -> None:
    """A module lists its parts as they once were. Each may have changed or been retired since."""
    parts = {name: part for name, part in _parts(draft).items() if name not in keep}
    for name, live in (await _live(client, parts)).items():
        if live.revision.version:
            parts[name].content.CopyFrom(live.content)
            draft.members[name] = live.revision.version
        else:
            draft.content.module.parts.remove(parts[name])


async def has_moved_parts(client: AsyncClient, draft: Draft) -> bool:
    return bool(await _moved_parts(client, draft))


async def _moved_parts(client: AsyncClient, draft: Draft) -> dict[str, int]:
    """The server knows no base for a module's part, so it would not refuse a stale one."""
    found = await _live(client, [name for name in _parts(draft) if name in draft.members])
    versions = {name: live.revision.version for name, live in found.items()}
    return {name: version for name, version in versions.items() if version != draft.members[name]}


async def merge_onto_live(visit: Visit, draft: Draft) -> pb.Merge | None:
    """Brings the draft up to date, or gives the conflicts that its author must settle first."""
    if (await live_revision(visit.client, draft.resource)).revision.version != draft.base:
        known = set(_parts(draft))
        merge = await conflicts.merge_draft(visit, draft.whole, draft.files.values())
        if not conflicts.is_settled(merge):
            return merge
        draft.base, draft.content = merge.draft.base, merge.draft.content
        draft.add_files(merge.files)
        await take_live_parts(visit.client, draft, keep=known)
    return await _merge_parts(visit, draft)


async def _merge_parts(visit: Visit, draft: Draft) -> pb.Merge | None:
    parts, moved, merges = _parts(draft), await _moved_parts(visit.client, draft), {}
    for name in (name for name, version in moved.items() if version):
        mine = Draft(name, draft.members[name], parts[name].content)
        merges[name] = await conflicts.merge_draft(visit, mine.whole, draft.files.values())
    if unsettled := _unsettled(list(merges.values())):
        return unsettled
    for name, merge in merges.items():
        parts[name].content.CopyFrom(merge.draft.content)
        draft.members[name] = merge.draft.base
        draft.add_files(merge.files)
    for name in moved.keys() - merges.keys():  # Each was retired, and stays so unless it is edited.
        base = await visit.client.get_revision(resource=name, version=draft.members[name])
        draft.members[name] = 0
        if parts[name].content == base.content:
            draft.content.module.parts.remove(parts[name])
    return None


def _unsettled(merges: list[pb.Merge]) -> pb.Merge | None:
    """All the parts' conflicts on one page, unless each is settled and no typed text is unused."""
    together = pb.Merge(conflicts=[conflict for merge in merges for conflict in merge.conflicts])
    used = {conflict.id for conflict in together.conflicts}
    is_wasted = any(r.text and r.conflict_id not in used for m in merges for r in m.unused)
    return together if is_wasted or not all(m.HasField("draft") for m in merges) else None
