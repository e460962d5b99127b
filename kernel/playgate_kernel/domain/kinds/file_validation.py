"""Whether a skill's files can be written safely into a folder on any machine."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from playgate import v1 as pb
from playgate.errors import Problem
from playgate.names import fold
from playgate.quoting import quote

FILE_FIELDS = ("files", "playbook_sources", "case_sources")
MAX_FILES = 2_000
MAX_FILE_BYTES = 64 * 2**20
_DIGEST = re.compile("[0-9a-f]{64}")
_UNSAFE = re.compile(r"[\\\x00-\x1f\x7f-\x9f]|(?:^|/)[A-Za-z]:")


def file_problems(skill: pb.Skill) -> Iterator[Problem]:
    lists = {name: files for name in FILE_FIELDS if (files := getattr(skill, name))}
    count = sum(map(len, lists.values()))
    if count > MAX_FILES:
        yield Problem("files", f"{count:,} files are over the limit of {MAX_FILES:,}; remove some")
        return
    size = sum(file.size for files in lists.values() for file in files)
    if size > MAX_FILE_BYTES:
        yield Problem("files", f"{size:,} bytes of files are over the limit of 64 MiB; remove some")
    for field, files in lists.items():
        for index, file in enumerate(files):
            if fault := path_fault(file.path):
                yield Problem(f"{field}[{index}].path", fault)
            if not _DIGEST.fullmatch(file.digest):
                advice = "give the file's SHA-256 as 64 lower-case hex digits"
                yield Problem(f"{field}[{index}].digest", advice)
        yield from _clashes(field, files)


def path_fault(path: str) -> str | None:
    parts = path.split("/")
    if len(path) > 1024 or any(len(part.encode()) > 255 for part in parts):
        return f"{quote(path)} is too long; keep to 1,024 characters, and 255 bytes for each name"
    # Windows drops the dots and spaces that end a name, so ".. " climbs like "..".
    if _UNSAFE.search(path) or not all(part.strip(". ") for part in parts):
        return (
            f"{quote(path)} is not a plain relative path; write one such as scripts/check.sh, "
            "with forward slashes and no '.' or '..'"
        )
    if any(part.rstrip(". ").lower() == ".git" for part in parts):
        return f"{quote(path)} would be read by Git as its own settings; leave .git out"
    return None


def _clashes(field: str, files: Sequence[pb.File]) -> Iterator[Problem]:
    # Sorted by parts, a path comes straight before its twin or the first path beneath it.
    paths = sorted((fold(file.path).split("/"), index) for index, file in enumerate(files))
    for (first, other), (second, index) in pairwise(paths):
        if second[: len(first)] == first:
            how = "is listed already" if first == second else "is both a file and a folder"
            text = f"{quote(files[other].path)} {how}, ignoring letter case; rename one of them"
            yield Problem(f"{field}[{index}].path", text)
