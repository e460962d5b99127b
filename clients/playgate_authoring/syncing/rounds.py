"""Compares a folder with what is served, and puts it right."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import fold
from playgate_authoring.skill_folders.audience import agent_meant, lacks_agent, runtime_for
from playgate_authoring.skill_folders.naming import by_folder_name
from playgate_authoring.syncing import disk
from playgate_authoring.syncing.target import Target, Written
from playgate_client import Client
from playgate_client.failures import ACCESS_DENIED, RETRYABLE
from playgate_client.runtime import Runtime

_POLL_SECONDS = 0.05  # How often to check the runtime for changes.
_RECHECK_SECONDS = 5  # How often to check the folder for local edits.
_OUTAGE = (*RETRYABLE, Reason.DEADLINE_EXCEEDED)


@dataclass(frozen=True)
class Difference:
    """What was done to one folder or, in a check, what would be."""

    action: Literal["added", "updated", "restored", "removed"]
    folder: str
    skill: str
    version: int
    edit_kept_in: Path | None = None
    notes: tuple[str, ...] = ()


@dataclass
class Report:
    skills: int = 0  # How many are served.
    differences: list[Difference] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # Each leaves something out of date.


def sync(client: Client, folder: str | Path, *, agent: str = "", check: bool = False) -> Report:
    """Makes the folder hold the live skills, or only an agent's. With `check`, writes nothing."""
    target, agent = Target(Path(folder)), agent_meant(client, agent)
    with runtime_for(client, agent) as runtime:
        if check:
            target.load()
            return _Round(client, target, check=True).run(runtime, agent)
        with target.changing():
            return _Round(client, target).run(runtime, agent)


def keep_in_sync(client: Client, folder: str | Path, *, agent: str = "") -> Iterator[Report]:
    """Syncs at every change and every few seconds, for ever. In an outage the folder stays."""
    target, agent = Target(Path(folder)), agent_meant(client, agent)
    with runtime_for(client, agent) as runtime, target.watching():
        while True:
            seen, due = _state_of(runtime), time.monotonic() + _RECHECK_SECONDS
            try:
                with target.changing():
                    report = _Round(client, target).run(runtime, agent)
            except PlaygateError as error:
                if error.reason not in _OUTAGE:
                    raise
                report = Report(problems=[f"{error.message} The folder stays as it is."])
                due = time.monotonic() + 1
            yield report
            while _state_of(runtime) == seen and time.monotonic() < due:
                time.sleep(_POLL_SECONDS)


def _state_of(runtime: Runtime) -> tuple[int, Reason | None]:
    error = runtime.error
    return runtime.position, error.reason if error else None


@dataclass
class _Round:
    client: Client
    target: Target
    check: bool = False
    report: Report = field(default_factory=Report)

    def run(self, runtime: Runtime, agent: str) -> Report:
        wanted = by_folder_name(self._served(runtime, agent))
        self.report.skills = len(wanted)
        # First, since taking a skill away must not wait for any download.
        for name in sorted(self.target.written.keys() - wanted.keys()):
            self._remove(name)
        if outdated := dict(self._outdated(wanted)):
            # If the threads were first to import it, one could find a module only half loaded.
            import playgate_authoring.skill_folders.layout  # noqa: F401
        with ThreadPoolExecutor(8) as pool:
            prepared = pool.map(lambda n: self._prepare(n, wanted[n], outdated[n]), outdated)
            ready = list(filter(None, prepared))
        staged = {difference.folder: written for difference, written in ready}
        kept = self.target.install(staged) if staged and not self.check else {}
        self.report.differences += [replace(d, edit_kept_in=kept.get(d.folder)) for d, _ in ready]
        return self.report

    def _served(self, runtime: Runtime, agent: str) -> list[pb.Served]:
        entries = runtime.entries()
        # Asked second, since a runtime that has just been shut out has no entries.
        if error := runtime.error:
            reason = error.reason if error.reason in ACCESS_DENIED else Reason.UNAVAILABLE
            raise PlaygateError(reason, error.message)
        if lacks_agent(entries, agent):
            # A misspelt name must not empty the folder. An agent that has gone does.
            if fold(self.target.agent) != fold(agent):
                runtime.served(f"agent/{agent}")
            self.report.problems.append(f"The agent {agent} is not served, so it has no skills.")
            entries = []
        self.target.agent = agent
        return entries

    def _remove(self, name: str) -> None:
        was = self.target.written[name]
        kept = None if self.check else self.target.remove(name)
        self.report.differences.append(Difference("removed", name, was.skill, was.version, kept))

    def _outdated(self, wanted: dict[str, pb.Served]) -> Iterator[tuple[str, str | None]]:
        """The folders that may need writing, each with the fingerprint that it has."""
        folder = self.target.folder
        present = {fold(name): name for name in os.listdir(folder)} if folder.exists() else {}
        for name, entry in wanted.items():
            was, live = self.target.written.get(name), entry.live
            found = disk.fingerprint(os.path.join(folder, name)) if was else None
            if found is None and (other := present.get(fold(name))):
                self.report.problems.append(
                    f"{live.name} was not written: {folder / other} is in the way, and sync did "
                    "not put it there. Move it elsewhere."
                )
            elif was != (live.name, live.version, live.digest, found):
                yield name, found

    def _prepare(
        self, name: str, entry: pb.Served, found: str | None
    ) -> tuple[Difference, Written] | None:
        """Writes the folder aside if it differs. One skill's trouble does not hold up the rest."""
        # Imported here, since most syncs write nothing and these take a third as long again.
        from playgate_authoring.formats.folders import write_files
        from playgate_authoring.skill_folders.layout import lay_out

        live, was, download = entry.live, self.target.written.get(name), self.client.download
        try:
            layout = lay_out(entry, name, download)
            now = Written(live.name, live.version, live.digest, disk.fingerprint_of(layout.files))
            if now.fingerprint == found:
                self.target.written[name] = now
                return None
            if not self.check:
                data = {file.digest: layout.read(file, download) for file in layout.files}
                write_files(self.target.staging / name, layout.files, data, False)
        except (PlaygateError, OSError) as error:
            if isinstance(error, PlaygateError) and error.reason in _OUTAGE:
                raise
            self.report.problems.append(f"{live.name} v{live.version} was not written: {error}")
            return None
        action: Literal["added", "updated", "restored"] = "added"
        if was:
            action = "restored" if was.fingerprint == now.fingerprint else "updated"
        return Difference(action, name, live.name, live.version, notes=tuple(layout.notes)), now
