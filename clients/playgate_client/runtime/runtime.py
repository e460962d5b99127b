"""The runtime, as `Client.runtime()` and `AsyncClient.runtime()` give it."""

import asyncio
import atexit
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

from mmh3 import mmh3_32_uintdigest

from playgate import names, routing
from playgate import v1 as pb
from playgate.agents import resolve_agent
from playgate.errors import PlaygateError, Reason, bad_field, disabled
from playgate_client.conveniences import download
from playgate_client.forks import process
from playgate_client.runtime.agent import Agent
from playgate_client.runtime.arguments import require_bool, require_name, require_skill
from playgate_client.runtime.cache import Cache, Confirmed
from playgate_client.runtime.reporter import FLUSH_SECONDS, ReportCounts, Reporter
from playgate_client.runtime.run import Run, in_event_loop, storable
from playgate_client.runtime.skill import Route, Skill
from playgate_client.runtime.snapshot import Snapshot
from playgate_client.runtime.watcher import Watcher
from playgate_client.session import Session, new_id
from playgate_client.wire import BlockingWire, RuntimeHandle, finish


class BaseRuntime:
    """The calls that never block. The subclasses add the rest, as plain or awaitable methods."""

    def __init__(
        self,
        session: Session,
        resources: Sequence[str],
        *,
        agent: str = "",
        cache: str | Path | None = None,
        max_cache_age: float | None = None,
        max_reports: int = 100_000,
        max_report_bytes: int = 64 << 20,
    ) -> None:
        for resource in resources:
            require_name("resources", resource)
        require_name("agent", agent)
        endpoint = session.wire.endpoint
        identity = [endpoint.address, session.token, *sorted(map(names.fold, resources))]
        self._cache = Cache(cache, max_cache_age, identity)
        self._agent = agent
        self._client_wire = session.wire
        self._downloads = Session(BlockingWire(endpoint), session.token, session.timeout)
        self._new_watcher = partial(Watcher, session, resources, self._cache)
        self._new_reporter = partial(Reporter, session, max_reports, max_report_bytes)
        self._handle = RuntimeHandle(self._wait_for, self._close)
        self._inherited: Confirmed | None = None
        self._starting = threading.Lock()
        self._is_started = self._is_closed = False
        self._start()
        process.inherited.add(self)
        session.wire.runtimes.add(self._handle)
        atexit.register(self._close)

    def _start(self) -> None:
        """Starts this process's threads, unless it has them. A forked child does at first use."""
        with self._starting:
            if self._is_started:
                return
            if self._is_closed:
                raise PlaygateError(Reason.WRONG_STATE, "The runtime is closed. Make a new one.")
            watcher = self._new_watcher()
            watcher.start(self._inherited)
            self._reporter = self._new_reporter()
            self._watcher, self._inherited, self._is_started = watcher, None, True

    def after_fork(self) -> None:
        self._inherited = self._inherited or self._watcher.confirmed
        # Its snapshot is empty, so `resolve` takes its slow path and needs no check of its own.
        self._watcher = self._new_watcher()
        self._starting, self._is_started = threading.Lock(), False

    def _started_watcher(self) -> Watcher:
        process.notice_fork()
        if not self._is_started:
            self._start()
        return self._watcher

    def _started_reporter(self) -> Reporter:
        self._started_watcher()
        return self._reporter

    def __reduce__(self) -> NoReturn:
        self._client_wire.__reduce__()

    def resolve(self, skill: str, task_id: str = "") -> Skill:
        """The revision that a task should use. With no task id, the live one."""
        try:
            live, canary, prefix, threshold = self._watcher.snapshot.routes[skill]
        except (KeyError, TypeError):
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
        require_name("agent", agent)
        require_name("persona", persona)
        if not (agent or self._agent):
            raise bad_field("agent", "Name the agent, here or in `runtime(agent=…)`.")
        snapshot = self._started_watcher().snapshot
        request = pb.ResolveAgentRequest(
            agent=agent or self._agent, persona=persona, task_id=storable(task_id or "")
        )
        return Agent.of(resolve_agent(partial(self._served, snapshot), snapshot.position, request))

    def served(self, resource: str) -> pb.Served:
        """A copy of what is served for a KIND/NAME. All kinds but skills have `content`."""
        require_name("resource", resource)
        return self._served(self._started_watcher().snapshot, resource)

    def entries(self) -> list[pb.Served]:
        """Copies of all that is served, as of one position."""
        entries = self._started_watcher().snapshot.entries.values()
        return [pb.Served.FromString(entry.encoded) for entry in entries]

    def _served(self, snapshot: Snapshot, resource: str) -> pb.Served:
        if entry := snapshot.entries.get(names.fold(resource)):
            return pb.Served.FromString(entry.encoded)
        raise self._missing(resource)

    @property
    def resources(self) -> list[str]:
        """What is served, as KIND/NAME in folded case."""
        return sorted(self._started_watcher().snapshot.entries)

    @property
    def disabled(self) -> list[str]:
        """What would be served were it not disabled, as KIND/NAME in folded case."""
        return sorted(self._started_watcher().snapshot.disabled)

    @property
    def position(self) -> int:
        return self._started_watcher().snapshot.position

    @property
    def stale(self) -> bool:
        return self.stale_for > 0

    @property
    def stale_for(self) -> float:
        """Seconds since it was last known to be current, or 0 while it is."""
        return self._started_watcher().stale_for

    @property
    def error(self) -> PlaygateError | None:
        """Why it is stale."""
        return self._started_watcher().error

    @property
    def restores(self) -> int:
        """How often it has found the server's log restored or replaced."""
        return self._started_watcher().restores

    @property
    def reports(self) -> ReportCounts:
        return self._started_reporter().counts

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
        require_skill(skill)
        if isinstance(task_id, Agent):
            raise bad_field("task_id", "This is an agent. Pass it as `agent=`.")
        if not isinstance(agent, Agent):
            require_name("agent", agent or "")
        task_id, agent = storable(task_id or ""), _agent_of(skill, agent) or self._agent
        run = pb.Run(
            id=run_id or new_id(),
            agent=agent if isinstance(agent, str) else agent.name,
            task_id=task_id,
            skill=skill.name,
            version=skill.version,
            timeout_seconds=timeout,
        )
        self._require_enabled(skill, run.agent)
        if skill.canary_id and _was_routed_by_task(skill, task_id):
            run.canary_id, run.canary_percent = skill.canary_id, skill.canary_percent
        if isinstance(agent, Agent) and agent.canary_id and _was_routed_by_task(agent, task_id):
            run.canaries.add(
                resource=f"agent/{agent.name}",
                change_id=agent.canary_id,
                percent=agent.canary_percent,
                version=agent.version,
            )
        uses = (
            self._started_watcher().snapshot.uses(agent) if isinstance(agent, str) else agent.uses
        )
        for resource, version in uses.items():
            if resource != f"skill/{skill.name}":
                run.uses.add(resource=resource, version=version)
        return Run(skill, run, self._started_reporter)

    def score(self, skill: Skill | str, task_id: str, name: str, passed: bool) -> None:
        """Reports how a task turned out, whenever that is known. Like a run, it never waits."""
        if isinstance(skill, Skill | pb.ResolvedSkill):
            skill = skill.name
        require_name("skill", skill)
        require_name("name", name)
        if not task_id:
            raise bad_field("task_id", "Give the id of the task that the skill was resolved for.")
        require_bool("passed", passed)
        verdict = pb.VERDICT_PASS if passed else pb.VERDICT_FAIL
        reporter = self._started_reporter()
        skill, task_id, name = map(storable, (skill, task_id, name))
        reporter.add(pb.Score(skill=skill, task_id=task_id, name=name, verdict=verdict))
        if reporter.needs_confirming and not in_event_loop():
            reporter.confirm()

    def _route(self, skill: str) -> Route:
        require_name("skill", skill)
        if route := self._started_watcher().snapshot.routes.get(names.fold(skill)):
            return route
        raise self._missing(f"skill/{skill}") from None

    def _require_enabled(self, skill: Skill, agent: str = "") -> None:
        """For what was resolved before it was disabled."""
        if off := self._started_watcher().snapshot.disabled:
            for resource in (f"agent/{agent}", f"skill/{skill.name}"):
                if names.fold(resource) in off:
                    raise disabled(resource)

    def _missing(self, resource: str) -> PlaygateError:
        if error := self._started_watcher().access_error:
            return PlaygateError(error.reason, error.message)
        if names.fold(resource) in self.disabled:
            return disabled(resource)
        message = f"This runtime is not served {resource!r}. "
        name = names.fold(resource).rpartition("/")[2]
        if others := [each for each in self.resources if names.name_of(each) == name]:
            message += f"It is served {others[0]}: use `{_call_for(others[0])}`."
        else:
            message += (
                "Check the name, that it is live, and that the runtime's token and its list of "
                "resources cover it."
            )
        return PlaygateError(Reason.NOT_FOUND, message)

    def _file(self, skill: Skill, path: str) -> bytes:
        require_skill(skill)
        self._require_enabled(skill)
        if self._started_watcher().access_error:
            raise self._missing(f"skill/{skill.name}")
        digest = next((file.digest for file in skill.files if file.path == path), None)
        if digest is None:
            message = f"{skill.name} v{skill.version} has no file {path!r}. See its `files`."
            raise PlaygateError(Reason.NOT_FOUND, message)
        return self._cache.file(
            digest, lambda: finish(download(self._downloads, skill.name, digest))
        )

    def _wait_for(self, position: int, timeout: float) -> None:
        if not self._started_watcher().wait_for(position, timeout):
            why = self.error.message if self.error else "Is the position from this server?"
            message = f"The runtime is at position {self.position}, not yet at {position}. {why}"
            raise PlaygateError(Reason.DEADLINE_EXCEEDED, message)

    def _close(self, timeout: float = FLUSH_SECONDS) -> None:
        process.notice_fork()
        with self._starting:
            if self._is_closed:
                return
            self._is_closed = True
        self._client_wire.runtimes.discard(self._handle)
        atexit.unregister(self._close)
        if self._is_started:
            self._watcher.close()
            self._reporter.close(timeout)
        finish(self._downloads.wire.close())
        self._cache.close()

    def _flush(self, timeout: float) -> bool:
        return not self._is_started or self._reporter.flush(timeout)


class Runtime(BaseRuntime):
    """Serves skills from memory and reports runs. Threads may share it."""

    def file(self, skill: Skill, path: str) -> bytes:
        """One of the skill's bundled files: fetched once, and checked against its digest."""
        return self._file(skill, path)

    def wait_for(self, position: int, timeout: float = 30) -> None:
        """Returns once what is served is at least as new as this position in the log."""
        self._wait_for(position, timeout)

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Whether the server decided on all reports so far within the time."""
        return self._flush(timeout)

    def close(self, timeout: float = FLUSH_SECONDS) -> None:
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

    async def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        return await asyncio.to_thread(self._flush, timeout)

    async def close(self, timeout: float = FLUSH_SECONDS) -> None:
        await asyncio.to_thread(self._close, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _agent_of(skill: Skill, named: Agent | str) -> Agent | str:
    """The agent that a skill was resolved with, unless the caller names another."""
    own: Agent | None = skill.agent if isinstance(skill, Skill) else None
    if own is None or isinstance(named, Agent):
        return named
    return own if names.fold(named or own.name) == names.fold(own.name) else named


def _was_routed_by_task(served: Skill | Agent, task_id: str) -> bool:
    """A run counts for a canary only if its task id chose the arm. Others would bias it."""
    drawn = routing.on_canary(served.canary_id, task_id, served.canary_percent)
    return bool(task_id) and drawn == served.on_canary


def _call_for(resource: str) -> str:
    method = {"skill": "resolve", "agent": "resolve_agent"}.get(names.kind_of(resource))
    return f"{method}({names.name_of(resource)!r})" if method else f"served({resource!r})"
