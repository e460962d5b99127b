"""Hands a file to the user's editor."""

import os
import subprocess
from pathlib import Path

from playgate_cli.options import invalid
from playgate_cli.terminal import quoted


def run_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # As git does, so that the setting may hold options and quotes.
    if status := subprocess.call(f"{editor} {quoted(str(path))}", shell=True):
        raise invalid(f"The editor '{editor}' exited with status {status}. Check $EDITOR.")
