"""Resolve and Watch, which answer from memory."""

from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from itertools import count

from playgate import v1 as pb
from playgate.agents import resolve_agent
from playgate.errors import refuse_any
from playgate.names import kind_of
from playgate.routing import on_canary
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.lookup import find_live, resource_problems
from playgate_kernel.log.store import hash_at
from playgate_kernel.services.gateway import Caller
from playgate_projections.feed import Feed, Update
from playgate_projections.scope import Scope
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
            scope = Scope(caller.identify(), request.resources)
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
            needed = served.ByteSize()
            if size and size + needed > _MESSAGE_BYTES:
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
            size += needed
        yield last
