"""Moves the views on in the background, so that a query seldom finds much left to do."""

import time
from functools import partial

from playgate import v1 as pb
from playgate_kernel.log.committer import Committer
from playgate_projections import runner
from playgate_projections.registry import VIEWS

_TURN_SECONDS = 1
_NEARLY_CURRENT = 10_000  # Events that a query can fold in a moment.


class Follower:
    def __init__(self, committer: Committer) -> None:
        self._committer = committer
        self.statuses = {view.name: pb.ViewStatus(name=view.name) for view in VIEWS}
        # Views that are new to the store, or in a new version, until they have first caught up.
        self.building = set(self.statuses)

    async def follow(self, seconds: float = _TURN_SECONDS) -> None:
        for view in VIEWS:
            known, head = self.statuses[view.name], self._committer.state.position
            if known.failure or known.position != head:
                turn = partial(runner.move_on, view=view, deadline=time.monotonic() + seconds)
                known, head = await self._committer.query(turn)
                self.statuses[view.name] = known
            if known.failure or head - known.position < _NEARLY_CURRENT:
                self.building.discard(view.name)
