"""Keeps a draft from undoing what has gone live since it began, or since its module did."""

from asyncio import Semaphore, gather
from collections.abc import Collection

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.merge import merge
from playgate_client import AsyncClient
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


async def merge_onto_live(visit: Visit, draft: Draft) -> None:
    client = visit.client
    if (await live_revision(client, draft.resource)).revision.version != draft.base:
        known = set(_parts(draft))
        draft.base, draft.content = await _merge(client, draft.resource, draft.base, draft.content)
        await take_live_parts(client, draft, keep=known)
    for name, version in (await _moved_parts(client, draft)).items():
        part, base = _parts(draft)[name], draft.members[name]
        if version:
            part.content.CopyFrom((await _merge(client, name, base, part.content))[1])
        elif part.content == (await client.get_revision(resource=name, version=base)).content:
            draft.content.module.parts.remove(part)  # It was retired, and stays so.
        draft.members[name] = version


async def _merge(
    client: AsyncClient, name: str, version: int, mine: pb.Content
) -> tuple[int, pb.Content]:
    base, live = pb.Content(), await client.get_revision(resource=name)
    if version:
        base = (await client.get_revision(resource=name, version=version)).content
    return live.revision.version, merge(base, mine, live.content)
