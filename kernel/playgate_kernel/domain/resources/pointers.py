"""How a resource's live and canary pointers follow its changes."""

from hashlib import sha256

from playgate import v1 as pb
from playgate_kernel.domain.declarations import after_each, folds, remembers
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.resources.acts import act_of
from playgate_kernel.domain.resources.previous import outline_of
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import OnceLive, Step, invariant, require
from playgate_kernel.domain.streams import event_key


@folds(pb.Resource, "revision_canaried")
def _canaried(resource: pb.Resource, fact: pb.RevisionCanaried, event: pb.Event) -> None:
    resource.canary.CopyFrom(fact.revision)
    resource.canary_percent = fact.percent
    _note_revision(resource, fact.revision.version, event)


@folds(pb.Resource, "revision_withdrawn")
def _withdrawn(resource: pb.Resource, fact: pb.RevisionWithdrawn, event: pb.Event) -> None:
    _end_canary(resource)


@folds(pb.Resource, "revision_promoted")
def _went_live(resource: pb.Resource, fact: pb.RevisionPromoted, event: pb.Event) -> None:
    _end_canary(resource)
    if resource.live.version:
        resource.earlier_versions.append(resource.live.version)
    resource.live.CopyFrom(fact.revision)
    resource.went_live.CopyFrom(act_of(event))
    resource.ClearField("retirement")
    _note_revision(resource, fact.revision.version, event)


@folds(pb.Resource, "resource_retired")
def _retired(resource: pb.Resource, fact: pb.ResourceRetired, event: pb.Event) -> None:
    _end_canary(resource)
    resource.retired_version = resource.live.version
    resource.retirement.CopyFrom(act_of(event))
    resource.retirement.version = resource.live.version
    resource.ClearField("live")
    resource.ClearField("went_live")
    del resource.earlier_versions[:]


@after_each(pb.Resource)
def _touch_resource(resource: pb.Resource, event: pb.Event) -> None:
    resource.name, resource.position = event.resources[0], event.position


def _end_canary(resource: pb.Resource) -> None:
    resource.ClearField("canary")
    resource.canary_percent = 0


def _note_revision(resource: pb.Resource, version: int, event: pb.Event) -> None:
    resource.revision_events[version - 1 : version] = [event.stream_version]


@remembers("revision_canaried", "revision_promoted")
def _keep_event(state: State, event: pb.Event) -> None:
    """A later command of the same batch may ask for it before it can be loaded."""
    state.put(event_key(event.stream, event.stream_version), event)


@invariant(1, "revision_canaried", "revision_withdrawn", "revision_promoted", "resource_retired")
def pointer_moves_by_a_change(step: Step) -> None:
    require(step.owed, "It does not follow from a canary, promotion or rejection just before it.")
    if step.happened == "revision_promoted":
        revision = step.fact.revision
        remembered = OnceLive(
            revision_fingerprint(revision), tuple(revision.known_failures), outline_of(revision)
        )
        step.memory.once_live[event_key(step.event.stream, revision.version)] = remembered


def revision_fingerprint(revision: pb.Revision) -> bytes:
    """Leaves out the content, which has a digest, and the known failures and owners, which move."""
    revision = copy(revision)
    revision.ClearField("content")
    del revision.known_failures[:], revision.owners[:]
    return sha256(revision.SerializeToString()).digest()
