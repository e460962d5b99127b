"""Writes resources out: a skill as its files, or manifests that another deployment can take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from pathlib import Path

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import PlaygateError, Reason, invalid
from playgate.names import digest, fold, kind_of, name_of
from playgate.quoting import some
from playgate_authoring.formats import documents, folders, write_skill
from playgate_authoring.revisions import live_revision, require_full_content
from playgate_client import Client

FILES = "files"  # The folder beside a manifest that holds its skills' files, named by digest.
_PREVIEW_BYTES = 12 * 2**20  # With the draft, under the 16 MiB that a server accepts.
_OF_THE_DEPLOYMENT = ("team", "provider")


def export_skill(
    client: Client,
    name: str,
    skill: pb.Skill,
    folder: str | Path,
    *,
    overwrite: bool = False,
    owners: Sequence[str] | None = None,
) -> list[str]:
    """Writes a skill that the server holds as a folder, and gives the files' paths."""
    blobs = _download(client, [pb.Manifest(name=name, content=pb.Content(skill=skill))])
    former = partial(_paths_ever_held, client, name)
    return write_skill(
        folder, name, skill, blobs, overwrite=overwrite, former=former, owners=owners
    )


def _paths_ever_held(client: Client, name: str) -> set[str]:
    """Only these can be an earlier export's. Anything else in the folder is somebody's own."""
    resource = f"skill/{name}"
    paths: set[str] = set()
    for change in client.list_changes.all(resource=resource):
        if change.parts[0].scope not in (pb.SCOPE_PLAYBOOK, pb.SCOPE_RETIRE):
            pairs = client.get_change(change_id=change.id).card.comparisons
            ours = (pair for pair in pairs if fold(pair.resource) == fold(resource))
            paths.update(file.path for pair in ours for file in pair.files)
    return paths


def export_manifests(
    client: Client, manifests: list[pb.Manifest], folder: str | Path, *, overwrite: bool = False
) -> list[str]:
    """Writes one YAML file, named for the first, with its skills' files beside it."""
    data, blobs = documents.write_manifests(manifests).encode(), _download(client, manifests)
    files = [pb.File(path=f"{manifests[0].name.replace('/', '.')}.yaml", digest=digest(data))]
    files += [pb.File(path=f"{FILES}/{each}", digest=each) for each in sorted(blobs)]
    folders.write_files(Path(folder), files, {digest(data): data, **blobs}, overwrite)
    return [file.path for file in files]


def _download(client: Client, manifests: list[pb.Manifest]) -> dict[str, bytes]:
    skills_by_digest = {file.digest: skill for skill, file in files_in(manifests)}
    with ThreadPoolExecutor(8) as pool:
        fetched = pool.map(client.download, skills_by_digest.values(), skills_by_digest)
        return dict(zip(skills_by_digest, fetched, strict=True))


def with_references(client: Client, root: pb.GetRevisionResponse) -> list[pb.Manifest]:
    """A revision and all that it refers to, in the same order from every server."""
    first = manifest(root)
    members = [f"{m.content.WhichOneof('kind')}/{m.name}" for m in root.content.module.parts]
    waiting = [*map(fold, members), *_referred(root)]
    found = {fold(root.revision.resource): first}
    for name in waiting:
        if name in found:
            continue
        # A module's member may have been retired since.
        if live := live_revision(client, name) if members else client.get_revision(resource=name):
            found[name] = manifest(live)
            waiting += _referred(live)
    others = [found[name] for name in sorted(found) if found[name] is not first]
    if not members:
        return [first, *others]
    del first.content.module.parts[:]
    first.content.module.parts.extend(others)
    return [first]


def _referred(found: pb.GetRevisionResponse) -> list[str]:
    return [name for name in found.revision.refers_to if kind_of(name) not in _OF_THE_DEPLOYMENT]


def manifest(found: pb.GetRevisionResponse) -> pb.Manifest:
    require_full_content(found)
    return pb.Manifest(name=name_of(found.revision.resource), content=found.content)


def proposed(change: pb.Change, resource: str) -> pb.Manifest:
    """What a change proposes for one of its resources, which may be a member of its module."""
    if not change.HasField("card"):
        message = "You may not read this change. Who may: a person; a service that may propose it."
        raise PlaygateError(Reason.NOT_ALLOWED, message)
    pairs = change.card.comparisons
    members = {
        f"{m.content.WhichOneof('kind')}/{m.name}": m.content for m in pairs[0].after.module.parts
    }
    contents = {pair.resource: pair.after for pair in pairs} | members
    for name, content in contents.items():
        if fold(name) == fold(resource):
            if not content.WhichOneof("kind"):
                raise invalid(f"That change retires {name}, so it proposes nothing to write.")
            return pb.Manifest(name=name_of(name), content=content)
    raise invalid(f"That change is of {some(list(contents))}, not {resource}.")


def files_in(manifests: Iterable[pb.Manifest]) -> Iterator[tuple[str, pb.File]]:
    """Each file, after the name of the skill that has it."""
    for each in manifests:
        skill = as_skill(each.content)
        for file in (*skill.files, *skill.playbook_sources, *skill.case_sources):
            yield each.name, file
        yield from files_in(each.content.module.parts)


def files_beside(draft: pb.Draft, manifest_file: Path) -> dict[str, bytes]:
    """Those of the draft's files that an export left beside its manifest, by digest."""
    wanted = {file.digest for _, file in files_in([pb.Manifest(content=draft.content)])}
    beside = (manifest_file.parent / FILES).glob("*") if wanted else ()
    return {path.name: _unaltered(path) for path in beside if path.name in wanted}


def upload_files(
    client: Client, draft: pb.Draft, blobs: Mapping[str, bytes], vouched: Sequence[str] = ()
) -> None:
    """Sends those that the server lacks. It names any that are still missing at the proposal."""
    named = list(files_in([pb.Manifest(name=name_of(draft.resource), content=draft.content)]))
    client.upload_missing(
        blobs.values(),
        paths={file.digest: file.path for _, file in named},
        skills=sorted({skill for skill, _ in named}),
        vouched=vouched,
    )


def _unaltered(path: Path) -> bytes:
    if digest(data := path.read_bytes()) != path.name:
        raise invalid(f"{path} was altered since it was exported. Export it again.")
    return data


def for_preview(files: Iterable[bytes]) -> list[bytes]:
    """As many of the files as a preview's request has room for, smallest first."""
    by_size = sorted(files, key=len)
    totals = accumulate(map(len, by_size))
    return [data for data, total in zip(by_size, totals, strict=True) if total <= _PREVIEW_BYTES]
