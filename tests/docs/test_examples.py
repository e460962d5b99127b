"""Follows each page of the manual as its reader would, against a real server."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from playgate_cli.main import main
from tests.docs.pages import PAGES, ROOT, blocks, commands, words
from tests.support.executions import KEY, install

SERVERS = {("playgate", "serve"): False, ("playgate", "demo", "--serve"): True}  # Is it the demo?
HARMLESS = {"bash", "cat", "mkdir", "python", "sed"}


def runnable(page):
    return [
        block
        for block in blocks(page)
        if "file" in block.marks or (block.language in ("sh", "python") and not block.marks)
    ]


class Reader:
    """Types commands into one shell, and Python into one interpreter."""

    def __init__(self, start_server, monkeypatch, capsys):
        self._start_server, self._capsys = start_server, capsys
        self.export = monkeypatch.setenv
        self.server = None
        self._namespace = {}
        self._printed = ""

    def start(self, **options):
        self.server = self._start_server(**options)
        self.export("PLAYGATE_SERVER", self.server.address)
        self.export("PLAYGATE_DATA", str(self.server.data))

    def follow(self, page):
        for block in runnable(page):
            if "file" in block.marks:
                path = Path(block.marks["file"])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block.code, "utf-8")
            elif block.language == "python":
                exec(compile("\n" * (block.line - 1) + block.code, page, "exec"), self._namespace)
            else:
                for command in commands(block.code):
                    self._type(command)
        for block in blocks(page):
            if "printed" in block.marks:
                assert block.code in self._printed

    def _type(self, command):
        typed = tuple(words(command))
        if typed in SERVERS:
            self.start(demo=SERVERS[typed], process=True)
        elif typed[0] == "playgate":
            assert not {"--server", "serve"} & set(typed), f"Mark it `not run`: {command}"
            self._playgate(command, [os.path.expandvars(word) for word in typed[1:]])
        else:
            assert typed[0] in HARMLESS, f"Mark it `not run`: {command}"
            subprocess.run(["bash", "-ec", command], check=True)

    def _playgate(self, command, arguments):
        """In this process, which is many times quicker than in a shell."""
        arguments, file = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, "")
        self._capsys.readouterr()
        status = main(arguments)
        out, err = self._capsys.readouterr()
        self._printed += out
        if refused := re.search(r"# refused: (\w+)", command):
            assert f"error: {refused[1]}: " in err, command
        else:
            exits = re.search(r"# exits (\d)", command)
            assert status == (int(exits[1]) if exits else 0), f"{command}\n{out}{err}"
        if file:
            Path(file).write_text(out, "utf-8")
        if filed := re.search(r"(?:Filed change|To review: playgate changes show) (\w+)", out):
            self.export("CHANGE", filed[1])
        if "# paste" in command:
            self.export(*re.search(r"export (\w+)=(\S+)", out).groups())


@pytest.fixture
def reader(start_server, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PLAYGATE_DATA", str(tmp_path / "no-server"))
    return Reader(start_server, monkeypatch, capsys)


def provide(page, reader, model, empty_database):
    """What a page takes its reader to have already."""
    if any(tuple(words(block.code)) in SERVERS for block in runnable(page) if not block.marks):
        return
    reader.start()
    server = reader.server
    reader.export("PLAYGATE_TOKEN", server.token("ada"))
    reader.export("ANTHROPIC_API_KEY", KEY)
    reader.export("ANTHROPIC_BASE_URL", model.url)
    match page.stem:
        case "audit":
            shutil.copy(server.data / "checkpoint.pub", ".")
        case "backups":
            reader.export("PLAYGATE_DATABASE_URL", server.database_url)
            reader.export("EMPTY_DATABASE", empty_database())
        case "executor":
            shutil.copytree(ROOT / "examples", "examples")
            ada = server.client("ada")
            install(ada, name="order-status", tools=["look_up"], inputs=[{"name": "order"}])
        case "importing":
            reader.export("COMMIT_URL", "https://example.com/commit/1")
        case "improving":
            model.answer = lambda request: {"cases": [], "edits": []}


@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=lambda page: page.stem)
def test_a_page_works_from_top_to_bottom(page, reader, model, empty_database):
    provide(page, reader, model, empty_database)
    reader.follow(page)


@pytest.mark.parametrize(
    "block",
    [
        "```sh\nplaygate history no-such-skill\n```",
        "```sh\nplaygate whoami  # refused: NOT_ALLOWED\n```",
        "```python\nassert False\n```",
        "<!-- printed: never -->\n```text\nHello\n```",
    ],
)
def test_a_wrong_example_fails(block, reader, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# A page\n\n{block}\n")
    reader.start(demo=False)
    with pytest.raises(AssertionError):
        reader.follow(page)
