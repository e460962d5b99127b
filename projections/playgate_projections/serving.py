"""Resolve and Watch, which answer from memory."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import partial
from itertools import count

from playgate import v1 as pb
from playgate.agents import resolve_agent
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.names import kind_of
from playgate.routing import on_canary
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.lookup import find_live, resource_problems
from playgate_kernel.domain.state import State, resource_stream
from playgate_kernel.log.store import hash_at
from playgate_kernel.services.gateway import Caller
from playgate_projections.feed import Feed, Update
from playgate_projections.served import ServedCache, etag

_MESSAGE_BYTES = 2**20


class Serving:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._cache = ServedCache()

    async def resolve(self, caller: Caller, request: pb.ResolveRequest) -> pb.ResolvedSkill:
        state, name = caller.committer.state, f"skill/{request.skill}"
        if request.min_position > state.position:
            state = await caller.committer.sync()
        reading.require_served(state, caller.identify(), name)
        resource = find_live(state, name)
        served, percent = self._cache.get(resource), resource.canary_percent
        routed = percent and on_canary(resource.canary.change_id, request.task_id, percent)
        return served.canary if routed else served.live

    async def resolve_agent(
        self, caller: Caller, request: pb.ResolveAgentRequest
    ) -> pb.ResolvedAgent:
        state = caller.committer.state
        if request.min_position > state.position:
            state = await caller.committer.sync()
        who = caller.identify()
        kinds, held = reading.served_kinds(who), reading.held_by(state, who)

        def served(name: str) -> pb.Served:
            if kind_of(name) not in kinds and name not in held:
                reading.require_served(state, who, name)
            return self._cache.get(find_live(state, name))

        return resolve_agent(served, state.position, request)

    async def watch(
        self, caller: Caller, request: pb.WatchRequest
    ) -> AsyncIterator[pb.WatchResponse]:
        refuse_any(
            problem
            for index, name in enumerate(request.resources)
            for problem in resource_problems(f"resources[{index}]", name)
        )
        committer, sequence = caller.committer, count(1)
        restored = False
        if request.position and request.head_hash:
            position = min(request.position, 2**62)
            restored = request.head_hash != await committer.query(
                partial(hash_at, position=position)
            )
        await committer.sync()
        with self._feed.watcher() as watcher:
            state, etags = committer.state, set(request.etags)
            scope = _Scope(caller.identify(), request.resources)
            update = Update(state.position, state.head_hash, {})
            everything = scope.snapshot(state)
            changed = [
                resource for resource in everything if not etags or etag(resource) not in etags
            ]
            rest = pb.WatchResponse(snapshot=True, restored=restored)
            rest.unchanged.extend(r.name for r in everything if etags and etag(r) in etags)
            del everything
            while True:
                for response in self._responses(update, changed, rest):
                    response.sequence = next(sequence)
                    yield response
                update = await watcher.receive()
                changed, removed = scope.follow(committer.state, caller.identify(), update)
                rest = pb.WatchResponse(removed=removed)

    def _responses(
        self, update: Update, changed: Iterable[pb.Resource], last: pb.WatchResponse
    ) -> Iterator[pb.WatchResponse]:
        last.position, last.head_hash = update.position, update.head_hash
        last.heartbeat_seconds = self._feed.heartbeat_seconds
        size = 0
        for resource in changed:
            served = self._cache.get(resource)
            if size and size + served.ByteSize() > _MESSAGE_BYTES:
                yield pb.WatchResponse(
                    position=last.position,
                    head_hash=last.head_hash,
                    heartbeat_seconds=last.heartbeat_seconds,
                    snapshot=last.snapshot,
                    more=True,
                    entries=last.entries,
                )
                del last.entries[:]
                size = 0
            last.entries.append(served)
            size += served.ByteSize()
        yield last


class _Scope:
    """Which resources one watcher gets. For an agent, that moves with what it holds."""

    def __init__(self, who: pb.Principal, only: Sequence[str]) -> None:
        self._who, self._only = who, only
        self._kinds = reading.served_kinds(who)
        self._is_agent = who.kind == pb.PRINCIPAL_KIND_AGENT
        self._sent: dict[str, pb.Resource] = {}
        if not (self._kinds or self._is_agent):
            raise not_allowed(
                who, "watch", "a runtime; an agent; a person; a service that proposes"
            )

    def snapshot(self, state: State) -> list[pb.Resource]:
        if self._is_agent or self._only:
            self._sent = self._reachable(state)
            return list(self._sent.values())
        return [r for r in state.own(pb.Resource).values() if self._wants(r) and r.HasField("live")]

    def follow(
        self, state: State, who: pb.Principal, update: Update
    ) -> tuple[list[pb.Resource], list[str]]:
        """What to send, and the names of what to remove."""
        if who is not self._who and reading.served_kinds(who) != self._kinds:
            raise PlaygateError(Reason.UNAVAILABLE, "Your access has changed. Watch again.")
        if not (self._is_agent or self._only):
            wanted = list(filter(self._wants, update.resources.values()))
            return [r for r in wanted if r.live.version], [
                r.name for r in wanted if not r.live.version
            ]
        if not update.resources:
            return [], []
        # The state may be ahead of this update, so look at the catalog as the watcher has it.
        then = state.branch()
        for stream, resource in [*self._sent.items(), *update.resources.items()]:
            if resource.position >= self._sent.get(stream, resource).position:
                then.put(stream, resource)
        sent, self._sent = self._sent, self._reachable(then)
        changed = [
            r for s, r in self._sent.items() if s not in sent or r.position > sent[s].position
        ]
        return changed, [r.name for stream, r in sent.items() if stream not in self._sent]

    def _wants(self, resource: pb.Resource) -> bool:
        return kind_of(resource.name) in self._kinds

    def _reachable(self, state: State) -> dict[str, pb.Resource]:
        held = reading.held_by(state, self._who)
        names = reading.closure(state, self._only) if self._only else held
        allowed = (name for name in sorted(names) if name in held or kind_of(name) in self._kinds)
        return {
            resource_stream(r.name): r for r in map(state.resource, allowed) if r.HasField("live")
        }
