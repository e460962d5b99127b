"""The list of views, and what operators can do with them."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.log.committer import Committer
from playgate_kernel.services.gateway import Caller
from playgate_projections import runner
from playgate_projections.catalog import HISTORY, LIVE
from playgate_projections.changes import CHANGES, REVIEW_QUEUE
from playgate_projections.executions import EXECUTIONS
from playgate_projections.knowledge import KNOWLEDGE
from playgate_projections.runs import RUNS

VIEWS = [LIVE, REVIEW_QUEUE, CHANGES, HISTORY, RUNS, EXECUTIONS, KNOWLEDGE]
_TURN_SECONDS = 1
_NEARLY_CURRENT = 10_000  # Events that a query can fold in a moment.


class Follower:
    """Moves the views on in the background, so that a query seldom finds much left to do."""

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


class Projections:
    async def get_projection_status(
        self, caller: Caller, request: pb.GetProjectionStatusRequest
    ) -> pb.GetProjectionStatusResponse:
        require_role(caller.identify(), "look at the views", pb.ROLE_OPERATOR)
        found = await caller.committer.query(
            lambda cursor: [runner.status(cursor, v) for v in VIEWS]
        )
        return pb.GetProjectionStatusResponse(views=[view for view, _ in found], head=found[-1][1])

    async def rebuild_projections(
        self, caller: Caller, request: pb.RebuildProjectionsRequest
    ) -> AsyncIterator[pb.RebuildProjectionsResponse]:
        require_role(caller.identify(), "rebuild views", pb.ROLE_OPERATOR)
        chosen = [view for view in VIEWS if request.name in ("", view.name)]
        if not chosen:
            raise bad_field("name", f"must be one of {', '.join(view.name for view in VIEWS)}")
        for view in chosen:
            steps, thread = (
                runner.rebuild(caller.committer.log.database, view),
                ThreadPoolExecutor(1),
            )
            try:
                while progress := await asyncio.wrap_future(thread.submit(next, steps, None)):
                    yield progress
            finally:
                # On the same thread, so that it follows any step that is still under way.
                thread.submit(steps.close)
                thread.shutdown(wait=False)
