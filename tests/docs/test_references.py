"""What the manual points at exists: pages, headings, files, commands, options and make targets."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from playgate_cli import frame
from playgate_cli.main import COMMANDS
from tests.docs.pages import PAGES, ROOT, anchors, blocks, commands, inline, links

TREE = frame.build(COMMANDS)
TARGETS = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def leads_somewhere(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or url.fragment in anchors(target))


def unknown_in(text):
    """The words of a `playgate` or `make` command that neither of them has."""
    text = text.partition(" #")[0]
    if text.startswith("make "):
        return [word for word in text.split()[1:] if word.islower() and word not in TARGETS]
    found = re.search(r"(?:^|(?:-- |exec playgate ))playgate (.*)", text)
    if not found:
        return []
    command, words = TREE, found[1].split()
    while words and words[0] != "--help" and hasattr(command, "commands"):
        if (name := words.pop(0)) not in command.commands:
            return [name]
        command = command.commands[name]
    options = {"--help", *(option for parameter in command.params for option in parameter.opts)}
    return [word for word in re.findall(r"(?<![\w-])--[a-z-]+", found[1]) if word not in options]


def quoted_commands(page):
    for block in blocks(page):
        if block.language == "sh":
            yield from commands(block.code)
    for span in inline(page, "code_inline"):
        first, _, rest = span.content.partition(" ")
        yield f"playgate {span.content}" if first in COMMANDS and rest else span.content


@each_page
def test_every_link_resolves(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


@each_page
def test_every_command_and_option_exists(page):
    assert {text: bad for text in quoted_commands(page) if (bad := unknown_in(text))} == {}


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_these_checks_notice_a_mistake():
    assert not leads_somewhere(ROOT / "README.md", "docs/pipeline.md#no-such-heading")
    assert not leads_somewhere(ROOT / "README.md", "docs/no-such-page.md")
    assert unknown_in("playgate changes approve 3fa9") == ["approve"]
    assert unknown_in("kubectl exec pod -- playgate backup FILE [--zip]") == ["--zip"]
    assert unknown_in("make test tests") == ["tests"]
