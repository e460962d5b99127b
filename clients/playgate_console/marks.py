"""A diff as rows of old and new text, with the words that differ marked."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby, takewhile

from markupsafe import Markup

from playgate.quoting import visible
from playgate_client.diff import Line, Section, Span, changed_words, gap, stretches

# Matching words costs far more than matching lines. Past this many characters in one diff, a line
# gets a single mark, from its first changed word to its last.
_WORD_BUDGET = 12_000


def side_by_side(sections: Sequence[Section]) -> Iterator[tuple[str, Markup]]:
    """Kept lines that are far from any difference are folded."""
    drawing = Drawing()
    for name, lines in sections:
        parts = [
            f'<details class="gap"><summary>{gap(run).text}</summary>{drawing.rows(run)}</details>'
            if far
            else drawing.rows(run)
            for far, run in stretches(lines)
        ]
        yield name, Markup("".join(parts))


class Drawing:
    """Draws the rows of one diff, within one budget for matching words."""

    def __init__(self) -> None:
        self._budget = _WORD_BUDGET

    def rows(self, lines: list[Line], whole: str = "") -> Markup:
        """`whole` is the address of a page that has the lines which a gap stands for."""
        return Markup("".join(self._row(old, new, whole) for old, new in _pairs(lines)))

    def _row(self, old: Line | None, new: Line | None, whole: str) -> str:
        if old and old.mark == "…":
            link = f' href="{escape(whole)}" target="_blank"' if whole else ""
            return f'<a class="gap"{link}>{_text(old.text)}</a>'
        if old and old.mark == " ":
            return f'<div class="kept">{f"<span>{_text(old.text)}</span>" * 2}</div>'
        before, after = ([line.stress] if line else [] for line in (old, new))
        if old and new and (size := len(old.text) + len(new.text)) <= self._budget:
            self._budget -= size
            before, after = changed_words(old.text, new.text)
        return f"<div>{_cell('del', old, before)}{_cell('ins', new, after)}</div>"


def _pairs(lines: list[Line]) -> Iterator[tuple[Line | None, Line | None]]:
    """Replaced lines face each other one by one while they match up, and the rest as blocks."""
    for changed, run in groupby(lines, lambda line: line.mark in "-+"):
        block = list(run)
        if not changed:
            yield from zip(block, block, strict=True)
            continue
        old, new = ([line for line in block if line.mark == mark] for mark in "-+")
        paired = list(zip(old, new, strict=False))
        if len(old) != len(new):
            paired = list(takewhile(lambda pair: pair[0].text[:12] == pair[1].text[:12], paired))
        yield from paired
        if len(old) != len(new):
            yield _joined(old[len(paired) :]), _joined(new[len(paired) :])


def _joined(lines: list[Line]) -> Line | None:
    return Line(lines[0].mark, "\n".join(line.text for line in lines)) if lines else None


def _cell(tag: str, line: Line | None, spans: list[Span]) -> str:
    if line is None:
        return "<i></i>"
    html, done = "", 0
    for start, end in spans:
        if start < end:
            html += f"{_text(line.text[done:start])}<mark>{_text(line.text[start:end])}</mark>"
            done = end
    return f"<{tag}>{html}{_text(line.text[done:])}</{tag}>"


def _text(text: str) -> str:
    return escape(visible(text), quote=False)
