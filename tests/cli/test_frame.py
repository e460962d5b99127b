import json
import os
import pty
import re
import runpy
import signal
import subprocess
import sys
import tomllib
from itertools import takewhile
from pathlib import Path

import pytest

from playgate_cli.commands import principals
from playgate_cli.main import COMMANDS
from playgate_client.local import LocalServer

PLAYGATE = [sys.executable, "-m", "playgate_cli"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def test_the_reference_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_cli.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/generate_cli.py"


def test_the_bare_command_lists_every_command_under_its_job(cli):
    panels = re.findall(r"╭─ ([\w ]+) ─+╮\n(.*?)╰", cli().out, re.DOTALL)
    listed = {
        name: title for title, rows in panels for name in re.findall(r"(?m)^│ (\w[\w-]*)", rows)
    }
    assert listed == {name: section for name, (section, _) in COMMANDS.items()}
    assert listed["demo"] == "Get started"
    assert "rollback" in cli("playbook").out


@pytest.mark.parametrize(
    "usage",
    [
        "playgate [OPTIONS] COMMAND [ARGS]...",
        "playgate changes [OPTIONS] COMMAND [ARGS]...",
        "playgate changes canary [OPTIONS] ID",
        "playgate import [OPTIONS] PATH...",
        "playgate audit verify [OPTIONS] [FILE]",
    ],
)
def test_help_shows_what_to_type_and_no_python_types(cli, usage):
    shown = cli(*usage.partition(" [")[0].split()[1:], "--help").out
    assert f"Usage: {usage} " in shown
    assert not re.search(r"<(bool|str|path|list)|4294967295", shown)


def test_help_cuts_no_word_short_on_a_narrow_screen(cli):
    assert "unscored=pass" in cli("changes", "canary", "--help").out


def test_version_names_the_installed_release(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert cli("--version").out == f"playgate {project['project']['version']}\n"


def test_a_usage_error_ends_its_sentence_before_the_cure(cli):
    for arguments in (["inbox", "--frobnicate"], ["changes", "show"], ["chnges"]):
        assert re.search(r"[^.?][.?] See `playgate", cli(*arguments, status=1).err)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("chnges list", "changes"),
        ("changes show", "Missing argument"),
        ("inbox --frobnicate", "--frobnicate"),
        ("changes canary abc --percent 51", "--percent"),
        ("changes canary abc --percent 5 --alpha nan", "--alpha"),
        ("playbook show x --version 4294967296", "--version"),
        ("changes canary abc --percent 5 --tolerance 1", "--tolerance"),
        ("changes canary abc", "Give the share with --percent"),
        ("compare a b --min-gain much", "is not a number"),
        ("diff x 1 0", "'B'"),
        ("import --reason x", "Missing argument 'PATH...'"),
        ("inbox now", "extra argument"),
        ("playbook show x --version -1", "--version"),
        ("playbook show x --version ²", "--version"),
        ("playbook show x --at 99999999999999999999", "--at"),
        ("playbook show x --at yesterday", "2027-01-31"),
        ("playbook show x --at 99999999999d", "2027-01-31"),
        ("playbook show x --at 3 --version 1", "only one"),
        ("changes list --state open", "proposed, reviewed"),
        ("list gadgets", "skill, agent"),
        ("changes comment abc caf\udce9", "not UTF-8"),
        ("changes rerun abc --check --no-wait", "--no-wait"),
        ("propose nowhere.yaml --reason x", "nowhere.yaml"),
        ("principals set-access tom", "--none"),
        ("evals add x --ask why", "--expect"),
        ("sign-on trust t --service s --issuer i --audience a --claim ref", "NAME=VALUE"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, arguments, cause):
    outcome = cli(*arguments.split(), refused="INVALID_ARGUMENT")
    assert cause in outcome.err
    assert outcome.out == ""


@pytest.mark.parametrize(
    ("raised", "reason"), [(KeyboardInterrupt, "CANCELLED"), (KeyError, "INTERNAL")]
)
def test_an_interruption_or_a_fault_gives_no_traceback(cli, monkeypatch, raised, reason):
    def broken(*_):
        raise raised

    monkeypatch.delenv("PLAYGATE_TRACEBACK")
    monkeypatch.setattr(principals, "show", broken)
    assert len(cli("whoami", refused=reason).err.splitlines()) == 1


def test_with_no_server_it_says_how_to_start_one(cli):
    assert "playgate serve" in cli("inbox", refused="UNAUTHENTICATED").err


def test_identity_comes_from_as_then_the_environment_then_the_local_admin(
    playgate, company, monkeypatch
):
    assert playgate("whoami", "--json").json["name"] == "ada"
    monkeypatch.setenv("PLAYGATE_TOKEN", company.token("tom") + "\r\n")
    assert playgate("whoami", "--json").json["name"] == "tom"
    assert playgate("whoami", "--json", "--as", "maya").json["name"] == "maya"
    assert playgate("--as=pat", "--json", "principals", "whoami").json["name"] == "pat"
    playgate("whoami", "--as", "../tokens/ada", refused="UNAUTHENTICATED")
    monkeypatch.setenv("PLAYGATE_TOKEN", "")
    playgate("whoami", refused="UNAUTHENTICATED")


def test_the_local_admins_token_goes_to_no_other_address(cli, company, tmp_path, monkeypatch):
    # The token would be accepted there, so a refusal shows that it was never sent.
    (tmp_path / "tokens").symlink_to(company.data / "tokens")
    LocalServer(tmp_path, "elsewhere.invalid:1", "ada").announce()
    here = "whoami", "--data", tmp_path
    assert "only for" in cli(*here, "--server", company.address, refused="UNAUTHENTICATED").err
    monkeypatch.setenv("PLAYGATE_SERVER", company.address)
    assert "only for" in cli(*here, refused="UNAUTHENTICATED").err
    assert cli(*here, "--as", "ada", "--json").json["name"] == "ada"


def test_a_query_loads_nothing_heavy(playgate, company):
    script = (
        "import sys; from playgate_cli.main import main\n"
        "assert main(['playbook', 'show', 'ticket-support', '--version', '1']) == 0\n"
        "assert main(['changes', 'list', '--state', 'promoted', '--data', sys.argv[1]]) == 0\n"
        "assert main(['inbox', '--json']) == 0\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script, company.data], check=True, **PIPES)
    heavy = {"rich.console", "yaml", "pydantic", "psycopg", "playgate_kernel", "playgate_server"}
    assert heavy & set(done.stderr.split()) == set()


def test_grpc_is_loaded_without_its_fork_handlers(playgate, monkeypatch):
    monkeypatch.delenv("GRPC_ENABLE_FORK_SUPPORT")
    script = (
        "import os, sys; from playgate_cli.main import main\n"
        "assert 'grpc' not in sys.modules and main(['whoami']) == 0\n"
        "assert os.environ['GRPC_ENABLE_FORK_SUPPORT'] == '0'"
    )
    subprocess.run([sys.executable, "-c", script], check=True, **PIPES)


def test_progress_is_drawn_on_the_terminal_and_stays_out_of_the_json(playgate, edited):
    screen, terminal = pty.openpty()
    command = [*PLAYGATE, "playbook", "propose", "ticket-support", edited(), "--reason", "x"]
    environment = os.environ | {"TERM": "xterm"}
    with open(screen, "rb") as drawn, open(terminal, "wb") as stderr:
        answer = subprocess.check_output([*command, "--json"], stderr=stderr, env=environment)
        stderr.write(b"END\n")
        stderr.flush()
        assert b"Running evals" in b"".join(takewhile(lambda line: b"END" not in line, drawn))
    assert json.loads(answer)["pending_cases"] == []


def test_a_closed_pipe_ends_the_command_quietly(playgate):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PLAYGATE, "events"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_following_prints_new_events_until_it_is_interrupted(playgate):
    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*PLAYGATE, "events", "--follow", "--type", "team_created"]
    with subprocess.Popen(command, preexec_fn=interruptible, **PIPES) as process:
        try:
            assert "added the team" in process.stdout.readline()
            playgate("teams", "add", "legal")
            assert any("ada added the team legal" in line for line in process.stdout)
            process.send_signal(signal.SIGINT)
            assert process.stderr.read().startswith("error: CANCELLED: ")
            assert process.wait() == 1
        finally:
            process.kill()
