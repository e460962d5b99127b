"""Whether a replica is alive, ready and fully healthy, worked out on each request."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from playgate_kernel.log.cache import StateCache
from playgate_projections.follower import Follower

LIVENESS, READINESS, EVERYTHING = "liveness", "readiness", ""
_SILENCE_SECONDS = 20  # Longer than a commit may wait for the log's lock.
_WATCH_SECONDS = 0.5


class Health(health_pb2_grpc.HealthServicer):  # type: ignore[misc, unused-ignore]
    """A stopped view leaves a replica ready: all replicas share it, and one must rebuild it."""

    def __init__(self) -> None:
        self.broken = asyncio.Event()  # Only a restart will help.
        self.cause = ""
        self.stopping = False
        self.ending_watches = False
        self._parts: tuple[StateCache, Follower] | None = None
        self._services: Sequence[str] = ()

    def started(self, cache: StateCache, follower: Follower, services: Sequence[str]) -> None:
        self._parts, self._services = (cache, follower), services

    def fail(self, cause: str) -> None:
        self.cause = self.cause or cause
        self.broken.set()

    def faults(self, name: str) -> list[str] | None:
        """What is wrong, or None for a name that means nothing."""
        if name not in (LIVENESS, READINESS, EVERYTHING, *self._services):
            return None
        if self.broken.is_set():
            return [self.cause]
        if name == LIVENESS:
            return []
        if self._parts is None or self.stopping:
            return [f"The replica is {'stopping' if self.stopping else 'starting'}."]
        cache, follower = self._parts
        if cache.failure:
            return [cache.failure.message]
        if time.monotonic() - cache.confirmed > _SILENCE_SECONDS:
            return ["The database does not answer."]
        faults = [f"The view {view} is being built." for view in sorted(follower.building)]
        if name == EVERYTHING:
            stopped = (view.name for view in follower.statuses.values() if view.failure)
            faults += [f"The view {view} has stopped." for view in stopped]
        return faults

    def _status(self, name: str) -> HealthCheckResponse:
        if (faults := self.faults(name)) is None:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        return HealthCheckResponse(status="NOT_SERVING" if faults else "SERVING")

    async def Check(self, request: HealthCheckRequest, context: Any) -> HealthCheckResponse:
        if self.faults(request.service) is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "Ask for liveness, readiness or ''.")
        return self._status(request.service)

    async def Watch(self, request: HealthCheckRequest, context: Any) -> None:
        """Unlike the stock one, it ends at shutdown, which it would otherwise hold up."""
        told = None
        while True:
            if (status := self._status(request.service)) != told:
                await context.write(told := status)
            elif self.ending_watches:
                return
            else:
                await asyncio.sleep(_WATCH_SECONDS)
