"""Which revision `previous` means."""

from collections.abc import Callable, Sequence
from hashlib import sha256

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import kind_of
from playgate_kernel.domain.changes.drafts import members_of
from playgate_kernel.domain.kinds.served import served_part
from playgate_kernel.domain.lookup import content_of, find_live, find_revision, load_revisions
from playgate_kernel.domain.state import State

LOOKBACK = 20  # Each revision that is looked at is read from the log, in the writer.

Outline = tuple[str, bytes]  # A revision's change, and a digest of what it serves.
Recall = Callable[[pb.Resource, Sequence[int]], list[Outline]]


def outline_of(revision: pb.Revision) -> Outline:
    served = served_part(content_of(revision))
    return revision.change_id, sha256(served.SerializeToString()).digest()


def from_the_log(state: State, resource: pb.Resource, versions: Sequence[int]) -> list[Outline]:
    return [outline_of(find_revision(state, resource.name, version)) for version in versions]


def load_lineages(state: State, name: str) -> None:
    named = find_live(state, name)
    resources = (named, *switchable_parts(state, named))
    load_revisions(state, ((each, version) for each in resources for version in _lineage(each)))


def switchable_parts(state: State, module: pb.Resource) -> list[pb.Resource]:
    """The live parts of a module, less its policies, which change only through review."""
    names = [name for name, _ in members_of(content_of(module.live)) if kind_of(name) != "policy"]
    return [part for part in map(state.resource, names) if part.HasField("live")]


def previous_versions(state: State, name: str, recall: Recall) -> dict[str, int]:
    """The revision that each resource goes back to. A module's parts come before the module."""
    resource = find_live(state, name)
    versions = _lineage(resource)
    own = _before(versions, recall(resource, versions))
    if kind_of(name) != "module":
        if not own:
            raise PlaygateError(
                Reason.WRONG_STATE,
                f"{resource.name} has no earlier revision that serves anything else and was not "
                "rolled back. Disable it, or name a revision from its history.",
            )
        return {resource.name: own}
    change_id = resource.live.change_id
    found = {
        part.name: version
        for part in switchable_parts(state, resource)
        if (version := _before_change(part, change_id, recall))
    }
    if not found:
        raise PlaygateError(
            Reason.WRONG_STATE,
            f"Each part that revision {resource.live.version} of {resource.name} changed is new, "
            "is a policy or has gone back already. Disable the module, or name a part.",
        )
    return found | {resource.name: own} if own else found


def _lineage(resource: pb.Resource) -> list[int]:
    return [*resource.earlier_versions[-LOOKBACK:], resource.live.version]


def _before(versions: Sequence[int], outlines: Sequence[Outline]) -> int:
    """The one before the first that served what the last serves, or 0.

    That passes over a revision which only added cases, and over what a reviewed rollback undid.
    """
    served = [digest for _, digest in outlines]
    first = served.index(served[-1])
    return versions[first - 1] if first else 0


def _before_change(part: pb.Resource, change_id: str, recall: Recall) -> int:
    """Later revisions of the part were built on that change, so they go with it."""
    versions = _lineage(part)
    outlines = recall(part, versions)
    for index, (brought_by, served) in enumerate(outlines):
        if brought_by == change_id and index and served != outlines[index - 1][1]:
            return _before(versions, outlines[: index + 1])
    return 0
