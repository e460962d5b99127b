"""What operators can do with the views."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.services.gateway import Caller
from playgate_projections import runner
from playgate_projections.registry import VIEWS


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
            steps = runner.rebuild(caller.committer.log.database, view)
            thread = ThreadPoolExecutor(1)
            try:
                while progress := await asyncio.wrap_future(thread.submit(next, steps, None)):
                    yield progress
            finally:
                # On the same thread, so that it follows any step that is still under way.
                thread.submit(steps.close)
                thread.shutdown(wait=False)
