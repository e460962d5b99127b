"""Reads the bundled files that both sides of a merge altered, and stores what a rebase makes."""

from collections.abc import Mapping
from functools import partial

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.merge import MAX_MERGED_FILE_BYTES
from playgate.names import digest
from playgate_kernel.aside import UNFINISHED
from playgate_kernel.domain.changes.previews import preview_merge
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream
from playgate_kernel.log import files
from playgate_kernel.services.gateway import Caller
from playgate_kernel.services.inspection import read
from playgate_kernel.services.screening import screen_request

# Of all sides of all files. An answer that quotes them twice stays under what the SDK accepts.
MAX_READ_BYTES = 6 * 2**20


async def merge(
    caller: Caller, request: pb.PreviewMergeRequest, *, shown: bool = True
) -> tuple[pb.Merge, Mapping[str, bytes]]:
    """The merge, and the files that it read. Unless it is `shown`, the caller need not read it."""
    ask = partial(caller.store.work_out, preview_merge, caller.identify(), request, shown)
    merged, lacking = await ask({})
    if not lacking:
        return merged, {}
    sizes = await caller.store.query(
        partial(files.sizes, {key for each in lacking for key in each})
    )
    at_hand = await caller.store.aside.on_thread(partial(_read, caller, request, lacking, sizes))
    return (await ask(at_hand))[0], at_hand


def _read(
    caller: Caller, request: pb.PreviewMergeRequest, lacking: list[list[str]], sizes: dict[str, int]
) -> dict[str, bytes]:
    """Files that do not fit are left out, and so conflict as a whole."""
    unstored = {digest(data): data for data in request.files}
    sizes = sizes | {key: len(data) for key, data in unstored.items()}
    at_hand, room = {}, MAX_READ_BYTES
    for sides in lacking:
        needed = [sizes.get(key, MAX_READ_BYTES) for key in sides]
        if max(needed) <= MAX_MERGED_FILE_BYTES and sum(needed) <= room:
            room -= sum(needed)
            for key in sides:
                at_hand[key] = (
                    unstored[key] if key in unstored else read(caller.store.database, key)
                )
    return at_hand


def merges_files(state: State, request: object) -> bool:
    """Whether it is a rebase that may need files, as one of a playbook alone does not."""
    if not isinstance(request, pb.RebaseRequest):
        return False
    change = state.get(pb.Change, change_stream(request.change_id))
    return change is None or change.parts[0].scope != pb.SCOPE_PLAYBOOK


async def files_for_rebase(caller: Caller, request: pb.RebaseRequest) -> dict[str, bytes]:
    """The files that the rule needs, by digest: the sides, and the results, which are stored."""
    asked = pb.PreviewMergeRequest(change_id=request.change_id, resolutions=request.resolutions)
    try:
        merged, sides = await merge(caller, asked, shown=False)
    except PlaygateError as refusal:
        if refusal.reason in UNFINISHED:
            raise
        return {}  # The rule meets the same refusal, unless this is a retry of one that landed.
    if not merged.files or merged.unused:
        return dict(sides)
    await screen_request(caller, request, request.SerializeToString())  # No file can be erased.
    made, quota = list(map(bytearray, merged.files)), caller.store.daily_upload_bytes
    digests = await caller.store.query(partial(files.store, made, caller.account, quota))
    return {**sides, **dict(zip(digests, merged.files, strict=True))}
