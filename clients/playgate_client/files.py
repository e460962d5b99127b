"""Replaces files so that no reader, and no crash, finds one half written."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path


def replace_files(
    files: Mapping[Path, bytes], check: Callable[[], None] = lambda: None, *, private: bool = False
) -> None:
    """Writes them all aside, checks at the last moment, and renames each into place.

    A private file is for its owner alone. Any other keeps the mode that it has.
    """
    opener = partial(os.open, mode=0o600 if private else 0o666)
    with ExitStack() as cleanup:
        drafts = {path: path.with_name(f".playgate-{os.urandom(16).hex()}") for path in files}
        for path, draft in drafts.items():
            path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
            cleanup.callback(draft.unlink, missing_ok=True)
            with open(draft, "xb", opener=opener) as file:
                if not private and path.exists():
                    draft.chmod(path.stat().st_mode)
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        check()
        for path, draft in drafts.items():
            draft.replace(path)
