"""Keeps the views up with the log, on threads of its own. Queries only wait for it."""

import asyncio
from collections.abc import Sequence
from functools import partial

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.log.pool import Pool
from playgate_kernel.store import Store
from playgate_projections.folding import move_on, require_running
from playgate_projections.stretches import Recent
from playgate_projections.tracking import Tracker
from playgate_projections.view import View

THREADS = 3  # Views take turns on them, a page at a time.
_NEARLY_CURRENT = 10_000  # Events that can be folded in a moment.


class Follower:
    def __init__(self, store: Store, views: Sequence[View]) -> None:
        self.views = views
        self.tracker = Tracker(store.database)
        self.statuses = {view.name: pb.ViewStatus(name=view.name) for view in views}
        # Views that are new to the store, or in a new version, until they have first caught up.
        self.building = set(self.statuses)
        self._store = store
        self._pool = Pool(store.database, "views", THREADS, 2 * len(views))
        self._turns: dict[str, asyncio.Task[None]] = {}
        self._read_at: dict[str, int] = {}  # The writer's `interruptions` when each was last read.
        self._recent = Recent()
        store.cache.listeners.append(self._recent)

    async def look(self) -> None:
        """Finds out where the views stand, without waiting for any."""
        for view in self.views:
            self._note(await self._pool.run(partial(self.tracker.status, view=view)))

    async def follow(self, view: View) -> None:
        """Moves a view on in the background, so that a query seldom has long to wait."""
        position = self._store.state.position
        while not self._has_reached(view, position):
            await self._turn(view)
            if self.statuses[view.name].failure:
                return

    async def wait_for(self, view: View, seconds: float) -> None:
        """Returns once the view holds all that this replica's state does now."""
        position = self._store.state.position
        if self._has_reached(view, position):
            return
        try:
            async with asyncio.timeout(seconds):
                if self.statuses[view.name].failure and view.name in self._turns:
                    await self._turn(view)  # It began before a rebuild that may have just ended.
                await self.follow(view)
        except TimeoutError:
            raise PlaygateError(
                Reason.DEADLINE_EXCEEDED,
                f"The view {view.name} is at event {self.statuses[view.name].position:,} of "
                f"{position:,}. Try again, or allow stale data.",
            ) from None
        require_running(self.statuses[view.name])

    def _has_reached(self, view: View, position: int) -> bool:
        status = self.statuses[view.name]
        # Views commit without waiting for the disk, so a crash of Postgres can set one back.
        is_known = self._read_at.get(view.name) == self._store.writer.interruptions
        position = min(position, self._store.state.position)  # A restore can set the log back.
        return is_known and status.position >= position and not status.failure

    async def _turn(self, view: View) -> None:
        """All who wait for a view share one turn, so it never takes more than one thread."""
        if (turn := self._turns.get(view.name)) is None:
            turn = self._turns[view.name] = asyncio.create_task(self._move_on(view))
            turn.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(turn)

    async def _move_on(self, view: View) -> None:
        interruptions = self._store.writer.interruptions
        try:
            turn = partial(move_on, self.tracker, view, recent=self._recent.stretch())
            self._note(await self._pool.run(turn))
            self._read_at[view.name] = interruptions
        finally:
            del self._turns[view.name]

    def _note(self, status: pb.ViewStatus) -> None:
        self.statuses[status.name] = status
        self._recent.forget_until(min(each.position for each in self.statuses.values()))
        if status.failure or self._store.state.position - status.position < _NEARLY_CURRENT:
            self.building.discard(status.name)
