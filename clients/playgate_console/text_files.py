"""Editing the text of a draft's files. Each keeps its encoding and its line ends."""

import codecs
from collections.abc import Iterator, Mapping

from playgate import v1 as pb
from playgate.diffs import text_of
from playgate.errors import bad_field
from playgate.names import digest, name_of
from playgate_client import AsyncClient
from playgate_console import forms
from playgate_console.drafts import Draft

MAX_OPEN_BYTES = 2**20  # They travel in the form, and a browser keeps only a few megabytes.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


def text(data: bytes) -> str:
    mark = _mark(data)
    return data.removeprefix(mark).decode(_MARKS[mark])


def _mark(data: bytes) -> bytes:
    return next(mark for mark in _MARKS if data.startswith(mark))


def is_editable(data: bytes) -> bool:
    try:
        text(data)
    except UnicodeDecodeError:
        return False
    return text_of(data) is not None


def _listed(draft: Draft) -> Iterator[tuple[str, pb.File]]:
    for control in forms.walk(forms.sections(draft.content)):
        if control.holds_files and control.place is not None:
            yield control.path, control.value


def paths(draft: Draft) -> dict[str, str]:
    return {file.digest: file.path for _, file in _listed(draft)}


def fill(draft: Draft, form: Mapping[str, str]) -> None:
    """Writes the form's texts into the open files, and opens one that has just been added."""
    opened, draft.files = draft.files, {}
    for path, file in _listed(draft):
        data = opened.get(file.digest) if file.digest else b""
        if data is None:
            continue
        if is_editable(data):
            mark = _mark(data)
            data = mark + forms.edited(text(data), form.get(f".{path}.text")).encode(_MARKS[mark])
        file.digest, file.size = digest(data), len(data)
        draft.files[file.digest] = data


async def open_file(client: AsyncClient, draft: Draft, path: str) -> None:
    """Does nothing unless the path is that of a file."""
    if (file := dict(_listed(draft)).get(path)) is None:
        return
    if file.size + sum(map(len, draft.files.values())) > MAX_OPEN_BYTES:
        cure = "propose this draft first" if file.size <= MAX_OPEN_BYTES else "import a new one"
        raise bad_field(path, f"a draft can have 1 MiB of files open, and this is too much; {cure}")
    data = await client.download(name_of(draft.resource), file.digest)
    if not is_editable(data):
        raise bad_field(path, "this is not text in UTF-8 or UTF-16; import a new one to replace it")
    draft.files[file.digest] = data
