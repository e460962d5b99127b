"""The runtime, as `Client.runtime()` and `AsyncClient.runtime()` give it."""

import asyncio
import atexit
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

from mmh3 import mmh3_32_uintdigest

from playgate import names, routing
from playgate import v1 as pb
from playgate.agents import resolve_agent
from playgate.errors import PlaygateError, Reason
from playgate_client.conveniences import download
from playgate_client.runtime.agent import Agent
from playgate_client.runtime.cache import Cache
from playgate_client.runtime.reporter import ReportCounts, Reporter
from playgate_client.runtime.run import Run, storable
from playgate_client.runtime.skill import Route, Skill
from playgate_client.runtime.snapshot import Snapshot
from playgate_client.runtime.watcher import Watcher
from playgate_client.session import Session, new_id
from playgate_client.wire import BlockingWire, finish

_FLUSH_SECONDS = 10.0


class BaseRuntime:
    """What never waits is public here. The two subclasses differ only in how they wait."""

    def __init__(
        self,
        session: Session,
        resources: Sequence[str],
        *,
        agent: str = "",
        cache: str | Path | None = None,
        max_reports: int = 100_000,
        max_report_bytes: int = 64 << 20,
    ) -> None:
        folder = cache or os.environ.get("PLAYGATE_CACHE")
        endpoint = session.wire.endpoint
        identity = [endpoint.address, session.token, *sorted(map(names.fold, resources))]
        self._cache = Cache(Path(folder).expanduser().absolute() if folder else None, identity)
        self._agent = agent
        self._client_wire = session.wire
        self._watcher = Watcher(session, resources, self._cache)
        try:
            self._watcher.start()
        except BaseException:
            self._watcher.close()
            raise
        self._session = Session(BlockingWire(endpoint), session.token, session.timeout)
        self._reporter = Reporter(self._session, max_reports, max_report_bytes)
        session.wire.runtimes.add(self)
        atexit.register(self._close)

    def resolve(self, skill: str, task_id: str = "") -> Skill:
        """The revision that a task should use. With no task id, the live one."""
        try:
            live, canary, prefix, threshold = self._watcher.snapshot.routes[skill]
        except KeyError:
            live, canary, prefix, threshold = self._route(skill)
        if threshold and task_id:
            key = f"{prefix}{task_id}"
            if "\0" in key or not key.isascii():
                key = storable(key)  # Routed as it will be reported.
            if mmh3_32_uintdigest(key.encode()) < threshold:
                return canary
        return live

    def resolve_agent(self, agent: str = "", task_id: str = "", *, persona: str = "") -> Agent:
        """An agent with all that it refers to, as of one position. By default, the runtime's."""
        snapshot = self._watcher.snapshot
        request = pb.ResolveAgentRequest(
            agent=agent or self._agent, persona=persona, task_id=storable(task_id or "")
        )
        return Agent.of(resolve_agent(partial(self._served, snapshot), snapshot.position, request))

    def served(self, resource: str) -> pb.Served:
        """A copy of what is served for a KIND/NAME. All kinds but skills have `content`."""
        return self._served(self._watcher.snapshot, resource)

    def _served(self, snapshot: Snapshot, resource: str) -> pb.Served:
        if entry := snapshot.entries.get(names.fold(resource)):
            return pb.Served.FromString(entry.encoded)
        raise self._missing(resource)

    @property
    def resources(self) -> list[str]:
        """What is served, as KIND/NAME in folded case."""
        return sorted(self._watcher.snapshot.entries)

    @property
    def position(self) -> int:
        return self._watcher.snapshot.position

    @property
    def stale(self) -> bool:
        return self.stale_for > 0

    @property
    def stale_for(self) -> float:
        """Seconds since it was last known to be current, or 0 while it is."""
        return self._watcher.stale_for

    @property
    def error(self) -> PlaygateError | None:
        """Why it is stale."""
        return self._watcher.error

    @property
    def restores(self) -> int:
        """How often it has found the server's log restored or replaced."""
        return self._watcher.restores

    @property
    def reports(self) -> ReportCounts:
        return self._reporter.counts

    def run(
        self,
        skill: Skill,
        task_id: str = "",
        *,
        agent: Agent | str = "",
        timeout: float = 0,
        run_id: str = "",
    ) -> Run:
        """A context manager that reports one use of a resolved skill."""
        task_id, agent = storable(task_id or ""), agent or self._agent
        run = pb.Run(
            id=run_id or new_id(),
            agent=agent if isinstance(agent, str) else agent.name,
            task_id=task_id,
            skill=skill.name,
            version=skill.version,
            timeout_seconds=timeout,
        )
        # A run whose arm was not drawn by its task id would bias the comparison.
        if skill.canary_id and task_id:
            drawn = routing.on_canary(skill.canary_id, task_id, skill.canary_percent)
            if drawn == skill.on_canary:
                run.canary_id, run.canary_percent = skill.canary_id, skill.canary_percent
        uses = self._watcher.snapshot.uses(agent) if isinstance(agent, str) else agent.uses
        for resource, version in uses.items():
            if resource != f"skill/{skill.name}":
                run.uses.add(resource=resource, version=version)
        return Run(skill, run, self._reporter.add)

    def _route(self, skill: str) -> Route:
        if route := self._watcher.snapshot.routes.get(names.fold(skill)):
            return route
        raise self._missing(f"skill/{skill}") from None

    def _missing(self, resource: str) -> PlaygateError:
        if error := self._watcher.shut_out:
            return PlaygateError(error.reason, error.message)
        return PlaygateError(
            Reason.NOT_FOUND,
            f"This runtime is not served {resource!r}. Check the name, that it is live, and that "
            "the runtime's token and its list of resources cover it.",
        )

    def _file(self, skill: Skill, path: str) -> bytes:
        if self._watcher.shut_out:
            raise self._missing(f"skill/{skill.name}")
        digest = next((file.digest for file in skill.files if file.path == path), None)
        if digest is None:
            message = f"{skill.name} v{skill.version} has no file {path!r}. See its `files`."
            raise PlaygateError(Reason.NOT_FOUND, message)
        return self._cache.file(digest, lambda: finish(download(self._session, skill.name, digest)))

    def _wait_for(self, position: int, timeout: float) -> None:
        if not self._watcher.wait_for(position, timeout):
            why = self.error.message if self.error else "Is the position from this server?"
            message = f"The runtime is at position {self.position}, short of {position}. {why}"
            raise PlaygateError(Reason.DEADLINE_EXCEEDED, message)

    def _close(self, timeout: float = _FLUSH_SECONDS) -> None:
        if self in self._client_wire.runtimes:
            self._client_wire.runtimes.discard(self)
            atexit.unregister(self._close)
            self._watcher.close()
            self._reporter.close(timeout)
            self._session.wire.channel.close()
            self._cache.close()


class Runtime(BaseRuntime):
    """Serves skills from memory and reports runs. Threads may share it."""

    def file(self, skill: Skill, path: str) -> bytes:
        """One of the skill's bundled files: fetched once, and checked against its digest."""
        return self._file(skill, path)

    def wait_for(self, position: int, timeout: float = 30) -> None:
        """Returns once what is served is at least as new as this position in the log."""
        self._wait_for(position, timeout)

    def flush(self, timeout: float = _FLUSH_SECONDS) -> bool:
        """Whether the server decided on all reports so far within the time."""
        return self._reporter.flush(timeout)

    def close(self, timeout: float = _FLUSH_SECONDS) -> None:
        """Stops watching, and gives waiting reports this long to get out."""
        self._close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncRuntime(BaseRuntime):
    """A `Runtime` whose calls that may wait are awaited."""

    async def file(self, skill: Skill, path: str) -> bytes:
        return await asyncio.to_thread(self._file, skill, path)

    async def wait_for(self, position: int, timeout: float = 30) -> None:
        await asyncio.to_thread(self._wait_for, position, timeout)

    async def flush(self, timeout: float = _FLUSH_SECONDS) -> bool:
        return await asyncio.to_thread(self._reporter.flush, timeout)

    async def close(self, timeout: float = _FLUSH_SECONDS) -> None:
        await asyncio.to_thread(self._close, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
