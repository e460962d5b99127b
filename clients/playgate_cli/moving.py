"""Takes a resource to another deployment, with all that it refers to and its bundled files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import digest, fold, kind_of, name_of
from playgate_client import Client

FILES = "files"  # The folder beside a manifest that holds its skills' files, named by digest.
_OF_THE_DEPLOYMENT = ("team", "provider")


def manifests(client: Client, root: pb.GetRevisionResponse) -> list[pb.Manifest]:
    """In an order that depends on content alone, so that every server gives the same text."""
    first = manifest(root)
    members = [f"{m.content.WhichOneof('kind')}/{m.name}" for m in root.content.module.parts]
    waiting = [*map(fold, members), *_referred(root)]
    found = {fold(root.revision.resource): first}
    for name in waiting:
        if name not in found and (live := _live(client, name, required=not members)):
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


def _live(client: Client, name: str, required: bool) -> pb.GetRevisionResponse | None:
    """A module's member may have been retired since."""
    try:
        return client.get_revision(resource=name)
    except PlaygateError as error:
        if required or error.reason is not Reason.NOT_FOUND:
            raise
        return None


def manifest(found: pb.GetRevisionResponse) -> pb.Manifest:
    if not found.revision.change_id:
        raise PlaygateError(
            Reason.NOT_ALLOWED,
            f"You are served {found.revision.resource}, but may not read it whole. "
            "Who may: a person; a service that may propose this kind.",
        )
    return pb.Manifest(name=name_of(found.revision.resource), content=found.content)


def files_in(manifests: Iterable[pb.Manifest]) -> Iterator[tuple[str, str]]:
    """The digest of each file, with the name of a skill that has it."""
    for each in manifests:
        skill = each.content.skill
        for file in (*skill.files, *skill.playbook_sources, *skill.case_sources):
            yield file.digest, each.name
        yield from files_in(each.content.module.parts)


def upload_files(client: Client, content: pb.Content, file: Path) -> None:
    """Sends those that the server lacks from beside the manifest. The server names any others."""
    if not (wanted := list(dict(files_in([pb.Manifest(content=content)])))):
        return
    folder = file.parent / FILES
    beside = {path.name: path for path in folder.glob("*")}
    client.upload_missing(_unaltered(beside[name]) for name in wanted if name in beside)


def _unaltered(path: Path) -> bytes:
    if digest(data := path.read_bytes()) != path.name:
        message = f"{path} was altered since it was exported. Export it again."
        raise PlaygateError(Reason.INVALID_ARGUMENT, message)
    return data
