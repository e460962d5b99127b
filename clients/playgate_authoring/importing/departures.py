"""The skills that were imported from a folder, and are in it no longer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from playgate import v1 as pb
from playgate.names import fold, kind_of, name_of
from playgate_authoring.formats.folders import MAIN_FILES
from playgate_authoring.importing.history import History
from playgate_authoring.importing.locations import location_of
from playgate_authoring.importing.one_skill import Request, SkillImport
from playgate_authoring.revisions import live_revision
from playgate_client import Client
from playgate_client.describe import short

_LOCATION_UNKNOWN = (
    "it was imported with these skills and is not here. Its import recorded no folder, so if it "
    "has left, use `playgate retire`"
)


def departed(
    client: Client, importer: str, paths: Iterable[str | Path], found: Sequence[SkillImport]
) -> Iterator[tuple[SkillImport, History]]:
    """Each skill that is live or that this importer has proposed, and whose files have gone."""
    folders = [path for path in map(Path, paths) if _holds_skills(path)]
    if not folders:
        return
    roots = {location_of(folder).rstrip("/") + "/": folder for folder in folders}
    names = {fold(each.resource) for each in found}
    renamed = {each.location for each in found if not each.error}
    unread = tuple(f"{each.location}/" for each in found if each.error)
    by_skill = _changes_by_skill(client)
    jobs_here = {job for name in names for job in _jobs(by_skill.get(name, ()))}
    for resource, changes in by_skill.items():
        history = History(resource, changes, importer)
        if resource in names or not (last := history.own_proposal or history.latest_import):
            continue
        location, path = last.origin.location, Path()
        if root := next(filter(location.startswith, roots), None):
            path = roots[root] / location.removeprefix(root)
            if (path.exists() and location not in renamed) or f"{location}/".startswith(unread):
                continue
        elif location or jobs_here.isdisjoint(_jobs(changes)):
            continue
        if history.own_proposal or live_revision(client, resource):
            name = name_of(last.parts[0].resource)
            gone = SkillImport(path, name, location=location, outcome="left")
            gone.last_source = history.last_source
            gone.detail = "it is no longer in the folder" if location else _LOCATION_UNKNOWN
            yield gone, history


def _jobs(changes: Iterable[pb.Change]) -> set[tuple[str, str, str]]:
    """What the changes of one run of `import` share. 0.1.0 recorded no other sign of a folder."""
    return {(c.proposer, c.reason, c.origin.source) for c in changes if c.origin.import_digest}


def _holds_skills(path: Path) -> bool:
    return path.is_dir() and not any((path / name).exists() for name in MAIN_FILES[:2])


def _changes_by_skill(client: Client) -> dict[str, list[pb.Change]]:
    by_skill = defaultdict(list)
    for change in client.list_changes.all(kind="skill", page_size=1000):
        for part in change.parts:
            if kind_of(part.resource) == "skill":
                by_skill[fold(part.resource)].append(change)
    return by_skill


def propose_retirement(request: Request, gone: SkillImport, history: History) -> None:
    """Also withdraws the importer's open proposal for the skill."""
    if not gone.location:
        return
    gone.withdraw(request, history.own_proposal, gone.detail)
    if change := history.retirement:
        said = "rejected" if change.state == pb.CHANGE_STATE_REJECTED else "proposed"
        gone.detail += f", and its retirement was {said} as change {short(change.id)}"
    elif live_revision(request.client, gone.resource):
        draft = pb.Draft(resource=gone.resource, retire=True)
        origin = request.origin(location=gone.location)
        if request.dry_run:
            gone.change = request.client.preview_change(draft=draft, origin=origin)
        else:
            receipt = request.client.propose(draft=draft, reason=request.reason, origin=origin)
            gone.change = pb.Change(id=receipt.change_id, state=receipt.state)
        gone.outcome, gone.detail = "proposed", "its retirement, since it has left the folder"
