"""What operators can do with the views."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.log.events import head
from playgate_kernel.services.gateway import Caller
from playgate_projections.follower import Follower
from playgate_projections.rebuilding import rebuild


class Projections:
    def __init__(self, follower: Follower) -> None:
        self._views, self._tracker = follower.views, follower.tracker

    async def get_projection_status(
        self, caller: Caller, request: pb.GetProjectionStatusRequest
    ) -> pb.GetProjectionStatusResponse:
        require_role(caller.identify(), "look at the views", pb.ROLE_OPERATOR)
        return await caller.store.query(
            lambda cursor: pb.GetProjectionStatusResponse(
                views=[self._tracker.status(cursor, view) for view in self._views],
                head=head(cursor),
            )
        )

    async def rebuild_projections(
        self, caller: Caller, request: pb.RebuildProjectionsRequest
    ) -> AsyncIterator[pb.RebuildProjectionsResponse]:
        require_role(caller.identify(), "rebuild views", pb.ROLE_OPERATOR)
        chosen = [view for view in self._views if request.name in ("", view.name)]
        if not chosen:
            raise bad_field(
                "name", f"must be one of {', '.join(view.name for view in self._views)}"
            )
        steps = rebuild(caller.store.database, self._tracker, chosen)
        loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "rebuild")
        try:
            while step := await loop.run_in_executor(thread, next, steps, None):
                yield step
        finally:
            thread.submit(steps.close)
            thread.shutdown(wait=False)
