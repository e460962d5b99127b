"""Compares a folder of skills with what is live. It files nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import digest
from playgate.sections import sections
from playgate.states import OPEN
from playgate_authoring.bulk import Progress, for_each, no_progress
from playgate_authoring.formats.playbooks import write_playbook_sources
from playgate_authoring.formats.skills import skill_files
from playgate_authoring.formats.sources import Sources
from playgate_authoring.importing import SkillImport, read_skills
from playgate_authoring.importing.departures import departed
from playgate_authoring.revisions import live_revision, require_full_content
from playgate_authoring.syncing import disk
from playgate_authoring.syncing.target import OWN, Target, Written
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
    change_id: str = ""  # Of an import that is still open, if the files differ from what is live.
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
    compare = partial(_compare, client, evals, _synced_copies(found))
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


def _synced_copies(found: Iterable[SkillImport]) -> dict[Path, Written]:
    """What `sync` wrote, by the skill's folder, where nobody has edited it since."""
    copies = {}
    for folder in {each.path.absolute().parent.parent for each in found}:
        if (folder / OWN).is_dir():
            (target := Target(folder)).load()
            for name, written in target.written.items():
                if disk.fingerprint(folder / name) == written.fingerprint:
                    copies[folder / name] = written
    return copies


def _compare(client: Client, evals: bool, copies: dict[Path, Written], files: SkillImport) -> Drift:
    # `sync` may rename a skill or write it as a prompt, so its record is compared, not its files.
    copy = copies.get(files.path.absolute().parent)
    if files.error and not copy:
        raise files.error
    name = copy.skill if copy else files.name
    if not (live := live_revision(client, resource := f"skill/{name}")):
        return Drift(name, files.path, "missing", "it is in the folder, and not live")
    require_full_content(live)
    drift = Drift(name, files.path, version=live.revision.version)
    if copy and copy.digest != live.revision.digest:
        drift.state = "differs"
        drift.detail = f"v{drift.version} is live, and `sync` wrote v{copy.version}"
    elif not copy and (differing := _differences(client, files, live.content)):
        drift.state, drift.detail = "differs", f"v{drift.version} differs in {', '.join(differing)}"
        changes = client.list_changes.all(resource=resource, states=OPEN)
        drift.change_id = next((each.id for each in changes if each.origin.import_digest), "")
    elif live.HasField("disabled"):
        drift.state, drift.detail = "disabled", "it is in the folder, and served to nobody"
    if evals and live.content.skill.evals:
        trial = client.try_evals(draft=pb.Draft(resource=resource))
        drift.results = sorted((ended.result for ended in trial), key=lambda r: r.case.name)
    return drift


def _differences(client: Client, files: SkillImport, content: pb.Content) -> list[str]:
    live = content.skill
    ours, theirs = (sections(pb.Content(skill=skill)) for skill in (files.skill, live))
    differing = [name for name in ours if name.startswith(_IN_FILES) and ours[name] != theirs[name]]
    # Files that are silent on one of these leave it to Playgate.
    optional = {
        "evals": (_cases(files.skill), _cases(live)),
        "checks": (files.skill.checks, live.checks),
        "signals": (files.skill.signals, live.signals),
        "owners": (files.owners, list(content.owners)),
    }
    differing += [name for name, (stated, held) in optional.items() if stated and stated != held]
    if not differing and live.playbook_sources != files.skill.playbook_sources:
        differing = _other_sources(client, files, live)
    return differing


def _other_sources(client: Client, files: SkillImport, live: pb.Skill) -> list[str]:
    """The playbook's files that are not as `export` writes them.

    They may lack the checks and signals that were set in Playgate, which `export` would add.
    """
    fetch = cache(partial(client.download, files.name))
    exported, _ = skill_files(files.name, live, fetch, files.owners)
    known = {(file.path, file.digest) for file in exported}
    if originals := {file.path: fetch(file.digest) for file in live.playbook_sources}:
        edited = write_playbook_sources(Sources(Path(), next(iter(originals)), originals), live)
        known |= {(path, digest(data)) for path, data in edited.items()}
    return [f.path for f in files.skill.playbook_sources if (f.path, f.digest) not in known]


def _cases(skill: pb.Skill) -> dict[str, pb.Case]:
    return {case.name: case for case in skill.evals}
