"""Merging a draft or a stale change onto the live revision, with a form for its conflicts."""

from collections.abc import Iterable

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_console.visit import Visit, go_to

_SIDES = {"mine": pb.SIDE_MINE, "theirs": pb.SIDE_THEIRS}


async def merge_draft(visit: Visit, draft: pb.Draft, files: Iterable[bytes] = ()) -> pb.Merge:
    """The draft on the live revision, with the conflicts settled as the form says."""
    return await visit.client.preview_merge(
        draft=draft, resolutions=_resolutions(visit), files=files
    )


def is_settled(merge: pb.Merge) -> bool:
    """Text that was typed for a conflict which has since gone is shown once more first."""
    return merge.HasField("draft") and not any(each.text for each in merge.unused)


def is_settling(visit: Visit) -> bool:
    return any(name.startswith(("settle:", "own:")) for name in visit.form)


async def rebase(visit: Visit) -> Response:
    client, resolutions = visit.client, _resolutions(visit)
    change = await client.get_change(change_id=visit["id"])
    merge, refusal = None, None
    try:
        merge = await client.preview_merge(change_id=change.id, resolutions=resolutions)
        if visit["do"] == "merge" and visit.posting and is_settled(merge):
            used = [each.resolution for each in merge.conflicts]
            await client.rebase(change_id=change.id, resolutions=used)
            return go_to("changes", change.id)
    except PlaygateError as error:
        # A fault that passes must not cost the form its choices, which the browser has kept.
        if not merge and (error.reason.code != "FAILED_PRECONDITION" or not is_settling(visit)):
            raise
        refusal = error
    option = {each.action: each for each in change.card.options}.get(pb.ACTION_REBASE)
    return await visit.show("rebase", refusal, change=change, merge=merge, option=option)


def _resolutions(visit: Visit) -> list[pb.Resolution]:
    found = []
    for name, choice in visit.form.items():
        if (id := name.removeprefix("settle:")) == name:
            continue
        if choice in _SIDES:
            found.append(pb.Resolution(conflict_id=id, take=_SIDES[choice]))
        elif choice == "own":
            found.append(pb.Resolution(conflict_id=id, text=visit.form.get(f"own:{id}", "")))
    return found
