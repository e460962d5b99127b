"""What syncing needs of a file system. Nothing here follows a link."""

import ctypes
import errno
import hashlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from playgate import v1 as pb
from playgate.names import digest, normal

# Running a skill's scripts, or looking at its folder, leaves these. They do not count as edits.
_IGNORED = frozenset({"__pycache__", ".DS_Store"})
_SWAP, _AT_FDCWD = 2, -100  # RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS are both 2.

Facts = tuple[str, str, bool]  # A file's path, its digest, and whether it is executable.


def fingerprint_of(files: Iterable[pb.File]) -> str:
    """What `fingerprint` gives for a folder of just these files."""
    kept = (file for file in files if _IGNORED.isdisjoint(file.path.split("/")))
    return _combined((file.path, file.digest, file.executable) for file in kept)


def fingerprint(folder: str | Path) -> str | None:
    """It covers each file's path, bytes and execute bit. `None` if nothing is there."""
    try:
        is_folder = stat.S_ISDIR(os.lstat(folder).st_mode)
    except FileNotFoundError:
        return None
    try:
        return _combined(_walk(folder, "")) if is_folder else "not a folder"
    except (FileNotFoundError, PermissionError):
        return "unreadable"  # Somebody is changing it, or has.


def _walk(folder: str | Path, prefix: str) -> Iterator[Facts]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name not in _IGNORED]
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            hashed = hashlib.sha256()
            with open(entry.path, "rb", buffering=0) as file:
                while chunk := file.read(2**16):
                    hashed.update(chunk)
                executable = bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)
            yield prefix + entry.name, hashed.hexdigest(), executable
        else:
            yield prefix + entry.name, "not a file", False


def _combined(files: Iterable[Facts]) -> str:
    has_modes = os.name != "nt"
    facts = sorted((normal(path), key, has_modes and executable) for path, key, executable in files)
    return digest(ascii(facts).encode())


def exchange(first: Path, second: Path) -> None:
    """Swaps two folders, in one step where the system can, so that a reader always finds one."""
    if os.name == "nt" or not _exchanged_at_once(first, second):
        second.rename(parked := first.with_name(f"{first.name}.old"))
        first.rename(second)
        parked.rename(first)


def _exchanged_at_once(first: Path, second: Path) -> bool:
    """The `os` module has no such call, and network file systems refuse it."""
    libc, (one, other) = ctypes.CDLL(None, use_errno=True), map(os.fsencode, (first, second))
    if sys.platform == "darwin":
        failed = libc.renamex_np(one, other, _SWAP)
    else:
        failed = libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _SWAP)
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(second))
    return not failed
