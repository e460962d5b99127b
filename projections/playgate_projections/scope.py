"""Which resources one watcher gets. For an agent, that moves with what it holds."""

from collections.abc import Iterable, Sequence

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import fold, kind_of
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.access.holding import closure, references
from playgate_kernel.domain.access.roles import is_agent
from playgate_kernel.domain.lookup import is_served
from playgate_kernel.domain.resources.disabled import marked
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import resource_stream
from playgate_projections.feed import Update


class Scope:
    def __init__(self, who: pb.Principal, only: Sequence[str]) -> None:
        self._who, self._only = who, only
        self._kinds = reading.served_kinds(who)
        self._is_narrow = is_agent(who) or bool(only)
        self._reach: dict[str, pb.Resource] = {}  # Of a narrow scope, by stream, live or not.
        self._own = resource_stream(f"agent/{who.name}") if is_agent(who) else ""
        self._is_off = False  # An agent that is itself disabled is served nothing.
        self.disabled: set[str] = set()  # As far as the watcher has been told, in folded case.
        if not (self._kinds or is_agent(who)):
            raise not_allowed(
                who, "watch", "a runtime; an agent; a person; a service that proposes"
            )

    def snapshot(self, state: State) -> list[pb.Resource]:
        own = state.get(pb.Resource, self._own)
        self._is_off = own is not None and own.HasField("disabled")
        if self._is_narrow:
            self._reach = self._reachable(state)
            within = list(self._reach.values())
        else:
            within = list(filter(self._wants, state.own(pb.Resource).values()))
        self.disabled = set(self._disabled_among(within))
        return self._served(within)

    def follow(
        self, state: State, who: pb.Principal, update: Update
    ) -> tuple[list[pb.Resource], pb.WatchResponse]:
        """What to send, and a response that names what to remove."""
        if who is not self._who and reading.served_kinds(who) != self._kinds:
            raise PlaygateError(Reason.UNAVAILABLE, "Your access has changed. Watch again.")
        if self._is_narrow:
            moved, lost = self._follow_reach(state, update)
            own = update.resources.get(self._own)
            if own and own.HasField("disabled") != self._is_off:
                self._is_off = not self._is_off
                moved = [resource for resource in self._reach.values() if resource.revision_events]
        else:
            moved, lost = list(filter(self._wants, update.resources.values())), []
        gone = pb.WatchResponse(removed=[r.name for r in moved if not self._is_served(r)] + lost)
        if gone.removed:
            gone.disabled.extend(self._disabled_among(moved))
        if gone.disabled or (self.disabled and (moved or lost)):
            touched = {*(resource.name for resource in moved), *lost}
            moved += self._note_disabled(update, touched, gone.disabled)
        return self._served(moved), gone

    def _note_disabled(
        self, update: Update, touched: set[str], disabled: Iterable[str]
    ) -> list[pb.Resource]:
        """Gives what must be sent again, because something that it refers to went or came back."""
        before = self.disabled
        self.disabled = before.difference(map(fold, touched)).union(disabled)
        if not (switched := before ^ self.disabled):
            return []
        others = self._reach.values() if self._is_narrow else filter(self._wants, update.referrers)
        return [r for r in others if r.name not in touched and switched & references(r)]

    def _served(self, resources: Iterable[pb.Resource]) -> list[pb.Resource]:
        return [marked(each, self.disabled) for each in resources if self._is_served(each)]

    def _disabled_among(self, resources: Iterable[pb.Resource]) -> list[str]:
        return [fold(r.name) for r in resources if r.HasField("live") and not self._is_served(r)]

    def _is_served(self, resource: pb.Resource) -> bool:
        return is_served(resource) and not self._is_off

    def _follow_reach(self, state: State, update: Update) -> tuple[list[pb.Resource], list[str]]:
        before = self._reach
        moved = {
            stream: resource
            for stream, resource in update.resources.items()
            if stream in before and resource.position > before[stream].position
        }
        if all(
            _targets(resource) == _targets(before[stream]) for stream, resource in moved.items()
        ):
            before.update(moved)
            return list(moved.values()), []
        # The state may be ahead of this update, so look at the catalog as the watcher has it.
        then = state.branch()
        for stream, resource in (update.resources | before | moved).items():
            then.put(stream, resource)
        self._reach = after = self._reachable(then)
        gained = [r for stream, r in after.items() if stream not in before and r.live.version]
        lost = [r.name for stream, r in before.items() if stream not in after and r.live.version]
        return [r for stream, r in moved.items() if stream in after] + gained, lost

    def _wants(self, resource: pb.Resource) -> bool:
        return kind_of(resource.name) in self._kinds

    def _reachable(self, state: State) -> dict[str, pb.Resource]:
        held = reading.held_by(state, self._who)
        names = closure(state, self._only) if self._only else held
        allowed = (name for name in sorted(names) if name in held or kind_of(name) in self._kinds)
        return {resource_stream(name): state.resource(name) for name in allowed}


def _targets(resource: pb.Resource) -> object:
    return resource.live.refers_to[:], resource.canary.refers_to[:]
