"""What a runtime keeps on disk: its last snapshot, and bundled files."""

import hashlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from playgate import names
from playgate_client.files import replace_files
from playgate_client.runtime.snapshot import Snapshot

log = logging.getLogger("playgate")


class Cache:
    """With no folder it keeps no snapshot, and keeps files only until it is closed."""

    def __init__(self, folder: Path | None, identity: Iterable[str]) -> None:
        self._folder = folder
        self._key = names.digest(json.dumps(list(identity)).encode())

    def load(self) -> tuple[Snapshot, float] | None:
        """The saved snapshot and its age in seconds."""
        if not (path := self._snapshot_path):
            return None
        try:
            stored, age = path.read_bytes(), time.time() - path.stat().st_mtime
        except FileNotFoundError:
            return None
        except OSError as error:
            log.warning("Ignoring the saved snapshot: %s", error)
            return None
        if stored[:32] != self._checksum(stored[32:]):
            log.warning("Ignoring the saved snapshot %s, which is damaged.", path)
            return None
        return Snapshot.decode(stored[32:]), max(age, 0)

    def save(self, snapshot: Snapshot) -> None:
        if path := self._snapshot_path:
            encoded = snapshot.encode()
            if not _write(path, self._checksum(encoded) + encoded):
                self.forget()  # An older one could bring back a revision that was rolled back.

    def forget(self) -> None:
        if path := self._snapshot_path:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                log.warning("Cannot delete the saved snapshot: %s", error)

    def file(self, digest: str, fetch: Callable[[], bytes]) -> bytes:
        # The digest comes from the server, so it does not get to choose a path.
        path = (self._folder or Path(self._scratch.name)) / "files" / Path(digest).name
        if os.access(path, os.R_OK) and names.digest(data := path.read_bytes()) == digest:
            return data
        data = fetch()
        _write(path, data)
        return data

    def close(self) -> None:
        if "_scratch" in vars(self):
            self._scratch.cleanup()

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="playgate-")

    @property
    def _snapshot_path(self) -> Path | None:
        return self._folder and self._folder / f"{self._key}.snapshot"

    def _checksum(self, encoded: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + encoded).digest()


def _write(path: Path, data: bytes) -> bool:
    """Whether it was written. A failure must not stop the serving."""
    try:
        replace_files({path: data}, private=True)
    except OSError as error:
        log.warning("Cannot write to the cache: %s", error)
        return False
    return True
