"""The server's problems with a draft, each at its field and in words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from playgate.errors import Problem
from playgate.names import KINDS
from playgate.quoting import quote
from playgate_console import forms, wording

_SKIPPED_LEVELS = re.compile(rf"^((draft|{'|'.join(KINDS)})\.)?(playbook\.)?")
_OUTSIDE_THE_CONTENT = {"draft.resource": "Name", "reason": "The reason"}
# The server's messages name these fields. What they quote is the person's own text.
_MENTIONS = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")|\b(should_trigger|returns_file|case_sources)\b"""
)


class Fault(NamedTuple):
    path: str  # Of the field to show it at.
    where: str
    text: str


def placed(sections: list[forms.Control], problems: Sequence[Problem]) -> list[Fault]:
    """Puts each problem at its field, or else at the nearest one around it."""
    every = list(forms.walk(sections)) if problems else []
    by_path = {control.path: control for control in every}
    # A secret in a file is reported under the file's own path.
    files = {quote(c.value.path, 120): c.path for c in every if c.holds_files and c.sort == "group"}
    found = []
    for field, text in problems:
        path = files.get(field) or _path_of(field)
        while path and path not in by_path:
            path = path.rpartition(".")[0]
        where = ", ".join(by_path[path].trail) if path else _OUTSIDE_THE_CONTENT.get(field)
        found.append(Fault(path or field, where or "The draft", _sentence(text)))
    return found


def _path_of(field: str) -> str:
    """`draft.content.skill.evals[1].expect` as `evals.1.expect`, in a module's parts too."""
    levels = re.sub(r"\[(\d+)\]", r".\1", field).split(".content.")
    return ".".join(_SKIPPED_LEVELS.sub("", level) for level in levels if level != "draft")


def _sentence(problem: str) -> str:
    text = _MENTIONS.sub(lambda found: wording.plainly(found[1]) if found[1] else found[0], problem)
    if text.startswith(("is ", "has ", "must ", "lists ", "makes ", "cannot ")):
        text = f"this {text}"
    return f"{text[:1].upper()}{text[1:]}."
