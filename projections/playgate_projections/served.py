"""A resource in the form that runtimes get, built once for each state that it is in."""

from functools import cached_property

from playgate import v1 as pb
from playgate.names import digest, kind_of, name_of
from playgate.prompt import render
from playgate_kernel.domain.access.reading import drop_cases
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.sized_cache import SizedCache

_CACHE_BYTES = 16 * 2**20  # Of resources. Each form of a skill is about twice its size.


class Encoded:
    """One state of a resource in each form that is sent. Each is made at its first use."""

    def __init__(self, resource: pb.Resource) -> None:
        self.resource = resource

    @cached_property
    def entry(self) -> pb.Served:
        return served(self.resource)

    @cached_property
    def live_and_canary(self) -> tuple[bytes, bytes]:
        entry = served(self.resource)
        return entry.live.SerializeToString(), entry.canary.SerializeToString()

    @cached_property
    def watch_entry(self) -> bytes:
        """Encoded messages merge when they are joined, so this can end any `WatchResponse`."""
        return pb.WatchResponse(entries=[served(self.resource)]).SerializeToString()


class ServedCache:
    def __init__(self) -> None:
        self._by_name: SizedCache[Encoded] = SizedCache(_CACHE_BYTES)

    def get(self, resource: pb.Resource) -> Encoded:
        known = self._by_name.get(resource.name)
        if known and known.resource is resource:
            return known
        return self._by_name.put(resource.name, Encoded(resource), resource.ByteSize())


def etag(resource: pb.Resource) -> str:
    """Made from what is served, not from positions, so that it holds across a restore."""
    live, canary = resource.live, resource.canary
    facts = (resource.name, live.version, live.digest, canary.change_id, resource.canary_percent)
    return digest(repr((*facts, *resource.disabled_references)).encode())[:20]


def served(resource: pb.Resource) -> pb.Served:
    entry = pb.Served(resource=resource.name, etag=etag(resource), version=resource.live.version)
    entry.disabled.extend(resource.disabled_references)

    def targets(*revisions: pb.Revision) -> list[str]:
        names = {name for each in revisions for name in each.refers_to}.difference(entry.disabled)
        return sorted(name for name in names if kind_of(name) != "team")

    content, tried = content_of(resource.live), resource.canary
    if not content.HasField("skill"):
        drop_cases(content.agent)
        entry.content.CopyFrom(content)
        # A runtime that knows no agents' canaries must find just the live revision here.
        entry.refers_to.extend(targets(resource.live))
        if resource.HasField("canary"):
            canary = entry.content_canary
            canary.change_id, canary.percent = tried.change_id, resource.canary_percent
            canary.version = tried.version
            canary.content.CopyFrom(content_of(tried))
            drop_cases(canary.content.agent)
            canary.refers_to.extend(targets(tried))
        return entry
    entry.refers_to.extend(targets(resource.live, tried))
    entry.live.CopyFrom(_resolved(resource, resource.live))
    entry.sources.extend(content.skill.playbook_sources)
    if resource.HasField("canary"):
        entry.canary.CopyFrom(_resolved(resource, resource.canary))
    return entry


def _resolved(resource: pb.Resource, revision: pb.Revision) -> pb.ResolvedSkill:
    skill = content_of(revision).skill
    return pb.ResolvedSkill(
        name=name_of(resource.name),
        version=revision.version,
        digest=revision.digest,
        prompt=render(skill, rules=revision.rules_version),
        playbook=skill.playbook,
        tools=skill.tools,
        calls=skill.calls,
        permissions=skill.permissions,
        risk=skill.risk,
        files=skill.files,
        front_matter=skill.front_matter,
        canary_id=resource.canary.change_id,
        canary_percent=resource.canary_percent,
        on_canary=revision.version == resource.canary.version,
    )
