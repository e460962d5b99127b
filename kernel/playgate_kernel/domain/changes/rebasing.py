"""Merging a change or a draft onto what has gone live since it was written."""

from collections.abc import Mapping, Sequence

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.merge import Merger
from playgate.names import fold
from playgate_kernel.domain.changes.drafts import members_of
from playgate_kernel.domain.changes.integrity import is_stale
from playgate_kernel.domain.effort import BYTES_PER_UNIT, spend
from playgate_kernel.domain.lookup import base_content, content_of, find_revision
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State


class FilesAtHand:
    """The bytes that a merge is given, by digest. Notes the files that it wanted and lacked."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = {"": b"", **files}
        self.lacking: list[list[str]] = []

    def __call__(self, sides: Sequence[pb.File]) -> list[bytes] | None:
        if lacking := [file.digest for file in sides if file.digest not in self._files]:
            self.lacking.append(lacking)
            return None
        return [self._files[file.digest] for file in sides]


def rebased_draft(
    state: State,
    parts: Sequence[pb.Part],
    resolutions: Sequence[pb.Resolution],
    files: Mapping[str, bytes],
) -> pb.Draft:
    """`files` has the sides of the files that are merged by line, and the results as stored."""
    merger = Merger(resolutions, FilesAtHand(files), spend)
    draft = merged_change(state, merger, parts)
    merger.require_settled()
    if merger.unused or not merger.files.keys() <= files.keys():
        raise PlaygateError(
            Reason.CONTENT_CHANGED,
            "The change or the live revision is no longer what these resolutions were made for. "
            "Read the conflicts again.",
        )
    return draft


def merged_change(state: State, merger: Merger, parts: Sequence[pb.Part]) -> pb.Draft:
    first = parts[0]
    if first.scope == pb.SCOPE_RETIRE:
        return pb.Draft(resource=first.resource, retire=True)
    merged = {fold(part.resource): _merged_part(state, merger, part, parts) for part in parts}
    content = merged[fold(first.resource)]
    if first.scope == pb.SCOPE_PLAYBOOK:
        return pb.Draft(resource=first.resource, playbook=content.skill.playbook)
    for index, (name, member) in reversed(list(enumerate(members_of(content)))):
        # A member that the module left as it was must not drag its resource back now.
        member.CopyFrom(merged.get(fold(name)) or content_of(state.resource(name).live))
        if not member.WhichOneof("kind"):
            del content.module.parts[index]
    return pb.Draft(resource=first.resource, content=content, clear_owners=True)


def _merged_part(
    state: State, merger: Merger, part: pb.Part, parts: Sequence[pb.Part]
) -> pb.Content:
    live = state.resource(part.resource).live
    spend(1 + (len(part.content) + len(live.content)) / BYTES_PER_UNIT)
    if not is_stale(part, live):
        return content_of(part)
    _require_unretired(part.resource, live)
    base, mine, theirs = base_content(state, part), content_of(part), content_of(live)
    if mine.HasField("module"):
        _set_members_aside(base, mine, theirs, {fold(each.resource) for each in parts})
    return merger.merge(base, mine, theirs, part.resource)


def _set_members_aside(
    base: pb.Content, mine: pb.Content, theirs: pb.Content, edited: set[str]
) -> None:
    """Each member merges as a part of its own, so the module only has to say which it lists.

    An edited member still differs from the base's, so that it conflicts with being taken off.
    """
    listed = {fold(name): member for side in (mine, base) for name, member in members_of(side)}
    for side in theirs, mine:
        for name, member in members_of(side):
            if fold(name) in listed and not (side is mine and fold(name) in edited):
                member.CopyFrom(listed[fold(name)])


def merged_draft(state: State, merger: Merger, draft: pb.Draft) -> pb.Draft:
    live = state.resource(draft.resource).live
    base, theirs = pb.Content(), content_of(live)
    if draft.base:
        base = content_of(find_revision(state, draft.resource, draft.base))
        _require_unretired(draft.resource, live)
    mine = draft.content
    if draft.HasField("playbook"):
        mine = copy(base)
        mine.skill.playbook.CopyFrom(draft.playbook)
    spend(sum(side.ByteSize() for side in (base, mine, theirs)) / BYTES_PER_UNIT)
    content = merger.merge(base, mine, theirs, draft.resource)
    if draft.HasField("playbook"):
        return pb.Draft(resource=draft.resource, playbook=content.skill.playbook)
    return pb.Draft(resource=draft.resource, content=content, clear_owners=True)


def _require_unretired(resource: str, live: pb.Revision) -> None:
    if not live.version:
        raise PlaygateError(
            Reason.MERGE_CONFLICT, f"{resource} has been retired. Propose it again."
        )
