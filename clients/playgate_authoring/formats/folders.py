"""Reads and writes skills' files without leaving their folders."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from playgate import v1 as pb
from playgate.quoting import some
from playgate_authoring.formats import syntax

MAIN_FILES = ("SKILL.md", "skill.md", "PLAYBOOK.md", "RUNBOOK.md")
MAX_FILES = 2000
MAX_BYTES = 64 * syntax.MIB
IGNORED_NAMES = {".git", ".hg", ".svn", ".venv", ".DS_Store", "__pycache__", "node_modules"}


def main_file(folder: Path, names: Iterable[str]) -> Path | None:
    present = set(names)
    return next((folder / name for name in MAIN_FILES if name in present), None)


def folder_files(folder: Path, also: Sequence[str], notes: list[str]) -> list[str]:
    """The paths that belong to a skill. Hidden ones do only if they are in `also`."""
    paths = {path for path in also if os.path.lexists(folder / path)}
    hidden = []
    for top, folders, files in os.walk(folder, onerror=unreadable):
        names = set(folders + files) - IGNORED_NAMES
        here = {name: (Path(top) / name).relative_to(folder).as_posix() for name in names}
        hidden += [here[name] for name in names if name.startswith(".") and name != ".omk"]
        shown = {name for name in names if not name.startswith(".")}
        folders[:] = [
            name for name in folders if name in shown and not Path(top, name).is_symlink()
        ]
        paths.update(here[name] for name in shown.difference(folders))
        if len(paths) > MAX_FILES:
            raise syntax.refusal(folder, f"is over the limit of {MAX_FILES:,} files; remove some")
    if hidden:
        notes.append(f"hidden files are left out: {', '.join(sorted(hidden))}")
    return sorted(paths)


def read_files(folder: Path, paths: Iterable[str], notes: list[str]) -> dict[str, bytes]:
    files, room = {}, MAX_BYTES
    for path in paths:
        file = folder / path
        if any("\ud800" <= character <= "\udfff" for character in path):
            raise syntax.refusal(ascii(str(file)), "its name is not UTF-8; rename it")
        if not _inside(file, folder) or not file.is_file() or _leads_to_hidden(file, folder):
            notes.append(f"{path} is left out: it is a link to elsewhere, or not a plain file")
        elif (room := room - file.stat().st_size) < 0:
            raise syntax.refusal(folder, "is over the limit of 64 MiB for a skill; remove files")
        else:
            files[path] = syntax.read_bytes(file.absolute(), MAX_BYTES)
    return files


def is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & stat.S_IXUSR)


def write_files(
    folder: Path,
    files: Sequence[pb.File],
    data: Mapping[str, bytes],
    overwrite: bool,
    former: Iterable[str] = (),
) -> None:
    """Writes every file, given its bytes by digest, or else refuses before writing any.

    The `former` paths that are not among them are removed.
    """
    dropped = {folder / path for path in set(former) - {file.path for file in files}}
    dropped = {path for path in dropped if path.is_file() and _inside(path.parent, folder)}
    differing = []
    for file in files:
        target = folder / file.path
        parents = (folder / parent for parent in Path(file.path).parents)
        if not _inside(target, folder) or target.is_symlink():
            raise syntax.refusal(target, f"is a link or leads out of {folder}; use another folder")
        obstacles = {p for p in parents if os.path.lexists(p) and not p.is_dir()}
        if target.is_dir():
            obstacles |= {p for p in target.rglob("*") if not p.is_dir()} or {target}
        if obstacles - dropped:
            raise syntax.refusal(target, "a file or folder is in the way; use another folder")
        if target.is_file() and target.read_bytes() != data[file.digest]:
            differing.append(file.path)
    if differing and not overwrite:
        cure = "use another folder, or give --force to replace them"
        raise syntax.refusal(folder, f"already holds a different {', '.join(differing)}; {cure}")
    if dropped and not overwrite:
        listed = some(sorted(path.relative_to(folder).as_posix() for path in dropped))
        cure = "use another folder, or give --force to remove them"
        raise syntax.refusal(folder, f"holds {listed}, which this revision does not have; {cure}")
    for path in dropped:
        path.unlink()
        while (path := path.parent) != folder and not (path.is_symlink() or any(path.iterdir())):
            path.rmdir()
    for file in files:
        target = folder / file.path
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.path in differing or not target.exists():
            target.write_bytes(data[file.digest])
        if file.executable != is_executable(target):
            mode = stat.S_IMODE(target.stat().st_mode)
            target.chmod(mode | (mode & 0o444) >> 2 if file.executable else mode & ~0o111)


def _inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _leads_to_hidden(file: Path, folder: Path) -> bool:
    parts = file.resolve().relative_to(folder.resolve()).parts
    return parts != file.relative_to(folder).parts and any(part[0] == "." for part in parts)


def unreadable(error: OSError) -> NoReturn:
    raise syntax.refusal(error.filename, f"cannot be read ({error.strerror}); check permissions")
