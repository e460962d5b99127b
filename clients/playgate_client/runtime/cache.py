"""What a runtime keeps on disk: its last snapshot, and bundled files."""

import hashlib
import json
import logging
import math
import os
import shutil
import struct
import tempfile
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from playgate import names
from playgate.errors import bad_field
from playgate_client.files import replace_files
from playgate_client.runtime.snapshot import Snapshot

log = logging.getLogger("playgate")

_DEFAULT_MAX_AGE = 7 * 24 * 3600
_CLOCK_SKEW_SECONDS = 300
_RESAVE_SECONDS = 600
_CHECKSUM_BYTES = 32
_TIME = struct.Struct(">d")
_DATED = b"dated"  # In the checksum of a file that holds its time. Those of 0.1.0 do not.


class Confirmed(NamedTuple):
    """A snapshot, and when the server last said that it was current."""

    snapshot: Snapshot
    at: float  # Seconds since the epoch.

    @property
    def age(self) -> float:
        return time.time() - self.at


class Cache:
    """With no folder it keeps no snapshot, and keeps files only until it is closed."""

    def __init__(
        self, folder: str | Path | None, max_age: float | None, identity: Iterable[str]
    ) -> None:
        folder = folder or os.environ.get("PLAYGATE_CACHE")
        self._folder = Path(folder).expanduser().absolute() if folder else None
        self._max_age = _max_age(max_age)
        self._key = names.digest(json.dumps(list(identity)).encode())
        self._scratch: dict[int, Path] = {}  # By process, since each deletes its own.

    def load(self) -> Confirmed | None:
        if not (path := self._snapshot_path):
            return None
        try:
            stored, written = path.read_bytes(), path.stat().st_mtime
        except FileNotFoundError:
            return None
        except OSError as error:
            log.warning("Ignoring the saved snapshot: %s", error)
            return None
        checksum, body = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == self._checksum(_DATED + body):
            return Confirmed(Snapshot.decode(body[_TIME.size :]), *_TIME.unpack_from(body))
        if checksum == self._checksum(body):
            return Confirmed(Snapshot.decode(body), written)
        log.warning("Ignoring the saved snapshot %s, which is damaged.", path)
        return None

    def why_unusable(self, saved: Confirmed) -> str:
        """Empty if a runtime may start from this snapshot."""
        if saved.age > self._max_age:
            return (
                f"The saved snapshot is too old to start from: the server last confirmed it "
                f"{_span(saved.age)} ago, and the limit is {_span(self._max_age)}. To allow more, "
                "set `max_cache_age` or PLAYGATE_MAX_CACHE_AGE, in seconds."
            )
        if saved.age < -_CLOCK_SKEW_SECONDS and math.isfinite(self._max_age):
            return (
                f"The saved snapshot is dated {_span(-saved.age)} ahead of this machine's clock, "
                "so its age is unknown. Check the clock."
            )
        return ""

    def is_behind(self, saved: Confirmed | None, latest: Confirmed) -> bool:
        """Whether to save again. A quiet catalog is saved now and then, so as not to age out."""
        if saved is None or saved.snapshot.entries is not latest.snapshot.entries:
            return True
        # An earlier time counts too: the clock has been put back.
        return not 0 <= latest.at - saved.at <= min(_RESAVE_SECONDS, self._max_age / 10)

    def save(self, latest: Confirmed) -> None:
        if path := self._snapshot_path:
            # The time is in the file because copying a file changes its date.
            body = _TIME.pack(latest.at) + latest.snapshot.encode()
            if not _write(path, self._checksum(_DATED + body) + body):
                self.forget()  # An older one could bring back a revision that was rolled back.

    def forget(self) -> None:
        if path := self._snapshot_path:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                log.warning("Cannot delete the saved snapshot: %s", error)

    def file(self, digest: str, fetch: Callable[[], bytes]) -> bytes:
        path = self._file_path(digest)
        if os.access(path, os.R_OK) and names.digest(data := path.read_bytes()) == digest:
            return data
        data = fetch()
        _write(path, data)
        return data

    def drop_files(self, digests: Iterable[str]) -> None:
        """Another skill that bundles the same bytes fetches them again."""
        for digest in digests:
            try:
                self._file_path(digest).unlink(missing_ok=True)
            except OSError as error:
                log.warning("Cannot delete a fetched file: %s", error)

    def _file_path(self, digest: str) -> Path:
        # The digest comes from the server, so it does not get to choose a path.
        return (self._folder or self._scratch_folder()) / "files" / Path(digest).name

    def close(self) -> None:
        if folder := self._scratch.pop(os.getpid(), None):
            try:
                shutil.rmtree(folder)
            except OSError as error:
                log.warning("Cannot delete the fetched files: %s", error)

    def _scratch_folder(self) -> Path:
        if os.getpid() not in self._scratch:
            made = Path(tempfile.mkdtemp(prefix="playgate-"))
            if self._scratch.setdefault(os.getpid(), made) != made:  # Another thread was first.
                made.rmdir()
        return self._scratch[os.getpid()]

    @property
    def _snapshot_path(self) -> Path | None:
        return self._folder and self._folder / f"{self._key}.snapshot"

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + body).digest()


def _max_age(argument: float | None) -> float:
    name = "PLAYGATE_MAX_CACHE_AGE" if argument is None else "max_cache_age"
    given = (os.environ.get(name) or _DEFAULT_MAX_AGE) if argument is None else argument
    problem = bad_field(name, f"Give 0 or more seconds, such as 86400 for a day, not {given!r}.")
    try:
        seconds = float(given)
    except (TypeError, ValueError):
        raise problem from None
    if math.isnan(seconds) or seconds < 0:
        raise problem
    return seconds


def _span(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removesuffix(", 0:00:00")


def _write(path: Path, data: bytes) -> bool:
    """Whether it was written. A failure must not stop the serving."""
    try:
        replace_files({path: data}, private=True)
    except OSError as error:
        log.warning("Cannot write to the cache: %s", error)
        return False
    return True
