"""Compares a folder of skills with what is live. It files nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.merge import sections
from playgate_authoring.bulk import Progress, for_each, no_progress
from playgate_authoring.formats.skills import skill_files
from playgate_authoring.importing import SkillImport, read_skills
from playgate_authoring.importing.departures import departed
from playgate_authoring.revisions import live_revision, require_full_content
from playgate_client import Client

# Of a skill's sections, those that its files decide. Its risk, for one, is set in Playgate.
_IN_FILES = ("playbook.", "tools", "files", "front_matter")


@dataclass
class Drift:
    name: str
    path: Path
    state: str = "same"  # Or differs, missing (not live), left (only live), disabled or unreadable.
    detail: str = ""
    version: int = 0  # Of the live revision.
    results: list[pb.EvalResult] = field(default_factory=list)


def find_drift(
    client: Client,
    paths: Iterable[str | Path],
    *,
    evals: bool = False,
    notes: list[str] | None = None,
    progress: Progress = no_progress,
) -> list[Drift]:
    """How each skill stands. With `evals`, each live revision's cases are run too."""
    paths = list(paths)
    found = read_skills(paths, notes, progress)
    compare = partial(_compare, client, evals)
    drifts = [
        Drift(each.name, each.path, "unreadable", str(result))
        if isinstance(result, PlaygateError)
        else result
        for each, result in zip(
            found, for_each("Comparing", found, compare, progress, 8), strict=True
        )
    ]
    for gone, _ in departed(client, client.get_principal().name, paths, found):
        if not gone.location and notes is not None:
            notes.append(f"{gone.resource}: {gone.detail}")
        elif gone.location and (live := live_revision(client, gone.resource)):
            detail = "it is live, and no longer in the folder"
            drifts.append(Drift(gone.name, gone.path, "left", detail, live.revision.version))
    return drifts


def _compare(client: Client, evals: bool, files: SkillImport) -> Drift:
    if files.error:
        raise files.error
    if not (live := live_revision(client, files.resource)):
        return Drift(files.name, files.path, "missing", "it is in the folder, and not live")
    require_full_content(live)
    drift = Drift(files.name, files.path, version=live.revision.version)
    differing = _differences(client, files, live.content.skill)
    if files.owners and files.owners != list(live.content.owners):
        differing.append("owners")
    if differing:
        drift.state, drift.detail = "differs", f"v{drift.version} differs in {', '.join(differing)}"
    elif live.HasField("disabled"):
        drift.state, drift.detail = "disabled", "it is in the folder, and served to nobody"
    if evals and live.content.skill.evals:
        trial = client.try_evals(draft=pb.Draft(resource=files.resource))
        drift.results = sorted((ended.result for ended in trial), key=lambda r: r.case.name)
    return drift


def _differences(client: Client, files: SkillImport, live: pb.Skill) -> list[str]:
    ours, theirs = (sections(pb.Content(skill=skill)) for skill in (files.skill, live))
    differing = [name for name in ours if name.startswith(_IN_FILES) and ours[name] != theirs[name]]
    # Files that bring no cases leave them to Playgate.
    if files.skill.evals and _cases(files.skill) != _cases(live):
        differing.append("evals")
    if not differing and live.playbook_sources != files.skill.playbook_sources:
        exported, _ = skill_files(
            files.name, live, partial(client.download, files.name), files.owners
        )
        differing = [file.path for file in files.skill.playbook_sources if file not in exported]
    return differing


def _cases(skill: pb.Skill) -> dict[str, pb.Case]:
    return {case.name: case for case in skill.evals}
