"""All that the command prints. Every piece of text is escaped here, and none is read as markup.

Rich measures, pads and wraps. Its console is slow to load, so only a long line or a bar does that.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from json import dumps
from typing import Any, NamedTuple, TextIO

from google.protobuf.message import Message
from rich.cells import cell_len, set_cell_size

from playgate.quoting import visible


class Styled(NamedTuple):
    text: str
    code: str = ""


Text = str | Styled
bold = partial(Styled, code="1")
dim = partial(Styled, code="2")
red = partial(Styled, code="31")
green = partial(Styled, code="32")
yellow = partial(Styled, code="33")
cyan = partial(Styled, code="36")
quoted = shlex.quote
escape = visible


def say(*parts: Text, file: TextIO | None = None) -> None:
    file = file or sys.stdout
    colour = file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    pieces = (
        f"\x1b[{code}m{escape(text)}\x1b[0m" if colour and code and text else escape(text)
        for text, code in map(_styled, parts)
    )
    print("".join(pieces), file=file, flush=True)


def note(*parts: Text) -> None:
    """A remark beside the answer, kept out of pipes."""
    say(*parts, file=sys.stderr)


def error(reason: str, message: str) -> None:
    note(red(f"error: {reason}:"), " ", message.replace("\n", "\n  "))
    if reason == "SECRET_FOUND" and "vouch for it" in message:
        note(dim("  If it is not a secret, add --vouch FINGERPRINT. Reviewers will see that."))


def heading(title: str, remark: str = "") -> None:
    say()
    say(bold(title), dim(remark and f"  {remark}"))


def hang(label: Text, body: Text, *, repeat: bool = False) -> None:
    """Text beside a label. Its later lines are indented, so they cannot pose as our own."""
    lead, (text, code) = _styled(label), _styled(body)
    indent = cell_len(lead.text)
    room = _room(indent)
    for line in escape(text).split("\n"):
        for piece in _wrapped(line, room):
            say(lead, Styled(piece, code))
            if not repeat:
                lead = Styled(" " * indent)


def excerpt(text: Text) -> None:
    """Somebody's own words, behind a bar on every line."""
    hang(dim("  │ "), text, repeat=True)


def fields(rows: Iterable[tuple[str, Text]], indent: int = 2) -> None:
    """Labelled values, leaving out the empty ones."""
    filled = [(label, value) for label, value in rows if _styled(value).text]
    width = max((len(label) for label, _ in filled), default=0)
    for label, value in filled:
        hang(dim(f"{'':{indent}}{label:{width}}  "), value)


def table(header: Sequence[str], rows: Iterable[Sequence[Text]], empty: str) -> None:
    """One line for each row. In a terminal, the last column is cut to fit."""
    cells = [[Styled(one_line(text), code) for text, code in map(_styled, row)] for row in rows]
    if not cells:
        say(empty)
        return
    cells.insert(0, [dim(title.upper()) for title in header])
    widths = [max(cell_len(row[i].text) for row in cells) + 2 for i in range(len(header) - 1)]
    room = _room(sum(widths))
    for *first, (last, code) in cells:
        padded = (
            Styled(set_cell_size(cell.text, width), cell.code)
            for cell, width in zip(first, widths, strict=True)
        )
        if room and cell_len(last) > room:
            last = set_cell_size(last, room - 1) + "…"
        say(*padded, Styled(last, code))


def document(text: str) -> None:
    """A file's text: exact when it is redirected, and escaped on a screen."""
    if sys.stdout.isatty():
        say(text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def plain(message: Message, *, defaults: bool = True) -> dict[str, Any]:
    """A message as protobuf JSON, with the proto's field names."""
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=defaults
    )


def json(value: Message | dict[str, Any] | list[Any], *, one_line: bool = False) -> None:
    """It comes out as printable ASCII, so it needs no further escaping."""
    data = plain(value) if isinstance(value, Message) else value
    print(dumps(data, indent=None if one_line else 2), flush=True)


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a screen. Call what it yields with (done, total)."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each stage of a job, gone once it is full, so that lines can be printed between."""
    bars: dict[str, Callable[[int, int], None]] = {}
    with ExitStack() as drawn:

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in bars or done == total:
                drawn.close()
                bars.clear()
            if done < total:
                if stage not in bars:
                    bars[stage] = drawn.enter_context(progress(stage))
                bars[stage](done, total)

        yield advance


def one_line(text: str) -> str:
    return " ".join(escape(text).split())


def _styled(text: Text) -> Styled:
    return Styled(text) if isinstance(text, str) else text


def _wrapped(line: str, room: int | None) -> list[str]:
    if room is None or cell_len(line.expandtabs()) <= room:
        return [line]
    from rich import console, text

    return [piece.plain.rstrip() for piece in text.Text(line).wrap(console.Console(), room)]


def _room(taken: int) -> int | None:
    """The columns left on a screen. A pipe has no edge."""
    return max(shutil.get_terminal_size().columns - taken, 24) if sys.stdout.isatty() else None
