"""The card that a proposal would get, and the outcome of a merge, with nothing filed."""

from collections.abc import Mapping

from playgate import v1 as pb
from playgate.errors import bad_field, refuse_any
from playgate.merge import Merger
from playgate.names import kind_of
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.changes import proposals, rebasing
from playgate_kernel.domain.changes.cards import with_card
from playgate_kernel.domain.changes.drafts import MAX_CONTENT_BYTES, draft_problems
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.state import State

PREVIEW_ID = "0" * 32


def preview(state: State, proposal: Command, now: int) -> pb.Change:
    decision = decide(state, proposal, now)
    if decision.refusal:
        raise decision.refusal
    change = find_change(decision.state, PREVIEW_ID)
    shown = with_card(decision.state, decision.actor, decision.now, change)
    for unfiled in ("id", "reason", "position"):
        shown.ClearField(unfiled)
    del shown.card.options[:]
    return shown


def preview_merge(
    state: State,
    who: pb.Principal,
    request: pb.PreviewMergeRequest,
    shown: bool,
    files: Mapping[str, bytes],
) -> tuple[pb.Merge, list[list[str]]]:
    """Also gives the digests that `files` lacked, for each file that both sides altered."""
    spend(len(request.resolutions))
    at_hand = rebasing.FilesAtHand(files)
    merger = Merger(request.resolutions, at_hand, spend)
    if request.HasField("draft"):
        _require_mergeable(request.draft)
        reading.require_browser(who, [kind_of(request.draft.resource)])
        draft = rebasing.merged_draft(state, merger, request.draft)
    else:
        change = proposals.rebasable(state, who, request.change_id)
        if shown:
            reading.require_browser(who, [kind_of(part.resource) for part in change.parts])
        draft = rebasing.merged_change(state, merger, change.parts)
    merge = pb.Merge(conflicts=merger.conflicts, unused=merger.unused)
    if not merger.unsettled:
        draft.base = state.resource(draft.resource).live.version
        merge.draft.CopyFrom(draft)
        merge.files.extend(merger.files.values())
    # Only those who may read skills may download any file that they know the digest of.
    may_read = not shown or "skill" in reading.browsable_kinds(who)
    return merge, at_hand.lacking if may_read else []


def _require_mergeable(draft: pb.Draft) -> None:
    refuse_any(draft_problems(draft))
    if draft.WhichOneof("edit") not in ("content", "playbook") or draft.update_mask.paths:
        raise bad_field("draft", "only a whole `content` or a `playbook` can be merged")
    if not draft.HasField("base"):
        raise bad_field("draft.base", "give the revision that the draft was written against")
    if draft.ByteSize() > 2 * MAX_CONTENT_BYTES:
        raise bad_field("draft", "is far over the 2 MiB that a revision may hold")
