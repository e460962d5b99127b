"""The log as one file: a first line, each event after its length, and a closing record."""

import os
import struct
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

from playgate.errors import PlaygateError, Reason
from playgate_kernel.audit.checkpoints import Checkpoint
from playgate_kernel.audit.violations import Violation

FIRST_LINE = b"playgate log export v1\n"
MAX_EVENT_BYTES = 2**28
_END = b"\xff" * 4  # In place of a length.
_CLOSING = struct.Struct(">Q32s")  # The number of events, and the hash of the last.


def write(path: Path, log: Iterable[bytes]) -> Checkpoint:
    """The file appears only once it is whole and on disk, readable by its owner alone."""
    # A link such as /dev/stdout must not be replaced, and nor must the file behind it.
    if not path.parent.is_dir() or path.is_symlink() or (path.exists() and not path.is_file()):
        raise PlaygateError(
            Reason.INVALID_ARGUMENT,
            f"Cannot export to {path}. Name a plain file, in a folder that exists.",
        )
    with NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as file:
        try:
            file.write(FIRST_LINE)
            count, stored = 0, b""
            for stored in log:
                count += 1
                file.write(len(stored).to_bytes(4) + stored)
            head = Checkpoint(count, sha256(stored).digest())
            file.write(_END + _CLOSING.pack(*head))
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        finally:
            Path(file.name).unlink(missing_ok=True)
    return head


def promised(file: BinaryIO) -> int:
    """How many events a file says that it holds, for showing progress; 0 if it does not say."""
    if not file.seekable():
        return 0
    file.seek(max(file.seek(0, os.SEEK_END) - len(_END) - _CLOSING.size, 0))
    tail = file.read()
    file.seek(0)
    return int.from_bytes(tail[4:12]) if tail.startswith(_END) else 0


def read(file: BinaryIO) -> Iterator[bytes]:
    if file.read(len(FIRST_LINE)) != FIRST_LINE:
        raise PlaygateError(
            Reason.INVALID_ARGUMENT, "That is not a file that `playgate audit export` wrote."
        )
    count, stored = 0, b""
    while (prefix := file.read(4)) != _END:
        size = int.from_bytes(prefix)
        if len(prefix) < 4 or size > MAX_EVENT_BYTES or len(stored := file.read(size)) < size:
            raise Violation(count + 1, "complete", "The file is cut short or damaged here.")
        count += 1
        yield stored
    closing = file.read(_CLOSING.size + 1)
    if len(closing) != _CLOSING.size:
        raise Violation(count + 1, "complete", "The file's closing record is damaged.")
    exported, last_hash = _CLOSING.unpack(closing)
    if exported != count:
        why = f"The file was closed with {exported} events, and holds {count}."
        raise Violation(min(exported, count) + 1, "complete", why)
    if last_hash != sha256(stored).digest():
        raise Violation(count, "chain", "Its hash is not the one that the file was closed with.")
