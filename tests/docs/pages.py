"""The manual's pages, as blocks of code, links and headings."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    language: str
    code: str
    line: int
    marks: dict[str, str]  # From a comment just above it, as in `<!-- not run: why -->`.


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    found = tokens(page)
    return [
        Block(token.info, token.content, token.map[0] + 2, _marks(before.content))
        for before, token in pairwise(found)
        if token.type == "fence"
    ]


def _marks(comment):
    return dict(re.findall(r"\A\s*<!-- (file|not run|printed): (.+) -->", comment))


def inline(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def links(page):
    return [token.attrs["href"] for token in inline(page, "link_open")] + [
        token.attrs["src"] for token in inline(page, "image")
    ]


def anchors(page):
    """As GitHub makes them."""
    headings = (text for tag, text in pairwise(tokens(page)) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", text.content.lower()).replace(" ", "-") for text in headings}


def commands(script):
    """A script's commands, each with its continuation lines or its here-document."""
    pattern = r"^.*<<'END'\n(?s:.*?)\nEND$|^.+"
    return re.findall(pattern, script.replace("\\\n", " "), re.MULTILINE)


def words(command):
    return shlex.split(command.partition("\n")[0], comments=True)
