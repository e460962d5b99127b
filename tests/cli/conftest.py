import json
from typing import NamedTuple

import pytest

from playgate_cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, with no server set up, and checks its exit status.

    `refused="REASON"` expects that refusal; `status=None` accepts any status.
    """
    monkeypatch.setenv("PLAYGATE_DATA", str(tmp_path / "no-server"))
    monkeypatch.setenv("PLAYGATE_TRACEBACK", "1")

    def run(*arguments, status=0, refused=None):
        capsys.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        if refused:
            assert f"error: {refused}: " in outcome.err, outcome
        assert status is None or outcome.status == (1 if refused else status), outcome
        return outcome

    return run


@pytest.fixture
def playgate(cli, company, monkeypatch):
    """`cli` against the demo company, as its admin unless given `--as`."""
    monkeypatch.setenv("PLAYGATE_DATA", str(company.data))
    return cli


@pytest.fixture
def edited(playgate, tmp_path):
    """Exports the playbook of ticket-support, replaces some text, and gives the file."""

    def edit(old="Draft the reply.", new="Draft a kind reply."):
        text = playgate("playbook", "export", "ticket-support").out
        assert old in text
        path = tmp_path / "playbook.yaml"
        path.write_text(text.replace(old, new), encoding="utf-8")
        return path

    return edit


@pytest.fixture
def proposed(playgate, edited):
    """Has `ci` propose such an edit, and gives the change's id once its evals have ended."""

    def propose(*edit, reason="Be kinder"):
        arguments = "ticket-support", edited(*edit), "--reason", reason, "--as", "ci", "--json"
        return playgate("playbook", "propose", *arguments).json["id"]

    return propose
