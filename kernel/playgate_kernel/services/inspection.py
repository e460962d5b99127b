"""Reads stored files for the rules and for cards, away from the writer and the event loop."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import TypeVar

from playgate import v1 as pb
from playgate.diffs import diff_file, text_of
from playgate_kernel.aside import SCANNED_HERE_BYTES, in_child
from playgate_kernel.domain.changes.cards import MAX_CARD_BYTES
from playgate_kernel.domain.kinds.file_facts import facts_of
from playgate_kernel.log import files
from playgate_kernel.log.database import Database
from playgate_kernel.services.gateway import Caller

T = TypeVar("T")
_Pair = tuple[str, str, int]  # A file's digests before and after, and the size of both.

MAX_DIFFED_BYTES = 2 * 2**20  # Of one file, both sides together.
MAX_DIFFED_LINES = 100_000
_READ_BYTES_PER_CARD = 8 * 2**20
_DIFF_BYTES_PER_CARD = 2 * 2**20  # Leaves room under the 4 MiB that gRPC clients accept by default.
_OMITTED = pb.FileDiff(omitted=True, note="It is too large to show here. Download both sides.")
_NOT_STORED = pb.FileDiff(omitted=True, note="It has not been uploaded yet.")


def scan(size: int, function: Callable[..., T], *args: object) -> T:
    """For a thread of `store.aside`. A large text is scanned in a child process."""
    return function(*args) if size <= SCANNED_HERE_BYTES else in_child(function, *args)


def read(database: Database, digest: str) -> bytes:
    with database.rows() as cursor:
        return files.whole(digest, cursor)


async def file_facts(
    caller: Caller, digests: Iterable[str], unstored: Mapping[str, bytes]
) -> dict[str, pb.FileFacts]:
    """Of those files that are stored, or that came with a preview."""
    if not (wanted := set(digests)):
        return {}
    stored = await caller.store.query(partial(files.sizes, wanted))
    database = caller.store.database
    return await caller.store.aside.on_thread(
        lambda: (
            {digest: _facts(unstored[digest]) for digest in wanted & unstored.keys()}
            | {digest: _stored_facts(database, digest) for digest in stored}
        )
    )


@lru_cache(maxsize=8192)
def _stored_facts(database: Database, digest: str) -> pb.FileFacts:
    return _facts(read(database, digest))


def _facts(data: bytes) -> pb.FileFacts:
    return scan(len(data), facts_of, data)


async def add_diffs(
    caller: Caller, shown: pb.Change, unstored: Mapping[str, bytes] | None = None
) -> pb.Change:
    """Fills in the diffs of a card's files. A preview gives `unstored`, even if that is empty."""
    if not (changed := [file for each in shown.card.comparisons for file in each.files]):
        return shown
    # Edits before new files, and small before large, so that no flood pushes a short edit off.
    changed.sort(key=lambda file: (not (file.before.digest and file.after.digest), _pair(file)[2]))
    pairs, database = tuple(map(_pair, changed)), caller.store.database
    if unstored is None:
        diffs = await caller.store.aside.on_thread(partial(_stored_diffs, database, pairs))
    else:
        diffs = await caller.store.aside.on_thread(partial(_diffs, database, pairs, unstored))
    room = MAX_CARD_BYTES - shown.ByteSize()
    for file, diff in zip(changed, diffs, strict=True):
        room -= diff.ByteSize()
        file.diff.CopyFrom(diff if room > 0 else pb.FileDiff(omitted=True))
    return shown


def _pair(file: pb.FileChange) -> _Pair:
    return file.before.digest, file.after.digest, file.before.size + file.after.size


@lru_cache(maxsize=32)
def _stored_diffs(database: Database, pairs: tuple[_Pair, ...]) -> list[pb.FileDiff]:
    return _diffs(database, pairs, {})


def _diffs(
    database: Database, pairs: Iterable[_Pair], unstored: Mapping[str, bytes]
) -> list[pb.FileDiff]:
    diffs, to_read, to_show = [], _READ_BYTES_PER_CARD, _DIFF_BYTES_PER_CARD
    for before, after, size in pairs:
        diff = _OMITTED
        if before == after:
            diff = pb.FileDiff(note="Only its mode changed.")
        elif size <= min(MAX_DIFFED_BYTES, to_read) and to_show > 0:
            to_read -= size
            diff = _diff(database, before, after, unstored)
            to_show -= diff.ByteSize()
            diff = diff if to_show >= 0 else _OMITTED
        diffs.append(diff)
    return diffs


def _diff(
    database: Database, before: str, after: str, unstored: Mapping[str, bytes]
) -> pb.FileDiff:
    at_hand = {"": b"", **unstored}
    try:
        old, new = (at_hand[d] if d in at_hand else read(database, d) for d in (before, after))
    except LookupError:
        return _NOT_STORED
    return scan(len(old) + len(new), _diff_of, old, new)


def _diff_of(old: bytes, new: bytes) -> pb.FileDiff:
    too_long = sum((text_of(side) or "").count("\n") for side in (old, new)) > MAX_DIFFED_LINES
    return _OMITTED if too_long else diff_file(old, new)
