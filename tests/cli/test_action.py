"""The GitHub Action's own step, on a real server and repository, with a stand-in for GitHub."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from tests.authoring.formats.samples import replace, save
from tests.cli.test_git import POST
from tests.support.git import git

ACTION = Path(__file__).parents[2] / "deploy/action"
DEFINITION = yaml.safe_load((ACTION / "action.yml").read_text())
PULL = {"pull_request": {"number": 7, "head": {"repo": {"full_name": "acme/skills"}}}}


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        commit = re.fullmatch(r"/repos/acme/skills/commits/(\w+)/pulls\?.*", self.path)
        self.answer(self.server.pulls.get(commit[1], []) if commit else self.server.comments)

    def do_POST(self):
        assert self.path == "/repos/acme/skills/issues/7/comments"
        comment = {"id": len(self.server.comments), "user": {"type": "Bot"}} | self.body()
        self.server.comments.append(comment)
        self.answer(comment)

    def do_PATCH(self):
        comment = self.server.comments[int(self.path.split("/issues/comments/")[1])]
        comment.update(self.body())
        self.answer(comment)

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, value):
        self.send_response(200 if self.headers["Authorization"] == "Bearer job" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@pytest.fixture
def github():
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.pulls, server.comments = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def repository(playgate, tmp_path):
    folder = save(tmp_path / "repository/my skills/post", POST).parents[1]
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    source = f"https://github.example/acme/skills/commit/{git(folder, 'rev-parse', 'HEAD')}"
    playgate("import", folder / "my skills", "--install", "--reason", "First", "--source", source)
    return folder


@pytest.fixture
def action(company, github, repository, tmp_path):
    python = save(tmp_path / "playgate/bin", {"python": f'#!/bin/sh\nexec "{sys.executable}" "$@"'})
    (python / "python").chmod(0o755)

    def run(event_name, event, status, **given):
        inputs = {name: each.get("default") for name, each in DEFINITION["inputs"].items()}
        inputs |= {"server": company.address, "token": company.token("ci"), "paths": "my skills\n"}
        inputs |= {"github-token": "job"} | given
        step = DEFINITION["runs"]["steps"][-1]
        variables = {
            name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) }}", value)[1]]
            for name, value in step["env"].items()
            if name != "PYTHON"
        } | {
            "PATH": os.environ["PATH"],
            "PLAYGATE_DATA": str(tmp_path / "no-server"),
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_ACTION_PATH": str(ACTION),
            "GITHUB_ACTOR": "pusher",
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": str(save(tmp_path, {"event": json.dumps(event)}) / "event"),
            "GITHUB_REPOSITORY": "acme/skills",
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        ended = subprocess.run(
            command, cwd=repository, env=variables, capture_output=True, text=True
        )
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended.stdout

    return run


def test_no_expression_is_put_into_a_script():
    assert not any("${{" in step.get("run", "") for step in DEFINITION["runs"]["steps"])


@pytest.mark.parametrize("step", DEFINITION["runs"]["steps"][1:], ids=lambda step: step["name"])
def test_python_finds_its_library_wherever_the_runner_keeps_its_tools(step, tmp_path):
    programs = ["tools/bin/python", "playgate/bin/python", "playgate/bin/pip"]
    save(tmp_path, dict.fromkeys(programs, '#!/bin/sh\necho "$LD_LIBRARY_PATH"'))
    for program in programs:
        (tmp_path / program).chmod(0o755)
    assert step["env"]["PYTHON"] == "${{ steps.python.outputs.python-path }}"
    variables = {"PYTHON": str(tmp_path / programs[0]), "RUNNER_TEMP": str(tmp_path)}
    variables |= {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": "/own"}
    printed = subprocess.check_output(["bash", "-ec", step["run"]], env=variables, text=True)
    assert set(printed.splitlines()) == {f"{tmp_path}/tools/lib:/own"}


def test_a_pull_request_keeps_one_comment_and_a_fork_is_told_why_not(action, github, repository):
    replace(repository / "my skills/post/SKILL.md", "Read it", "Read it twice")
    action("pull_request", PULL, 0)
    replace(repository / "my skills/post/evals/playgate.yaml", "[read]", "[shred]")
    action("pull_request", PULL, 1)

    (comment,) = github.comments
    assert "Read it twice" in comment["body"] and "failed: reads" in comment["body"]
    fork = {"pull_request": {"number": 8, "head": {"repo": {"full_name": "else/skills"}}}}
    assert "::warning::" in action("pull_request", fork, 0, token="")
    assert "::error::`token` is empty" in action("pull_request", PULL, 1, token="")


def test_a_merge_records_every_author_since_the_last_import(action, github, repository, company):
    def merged(number, login, path):
        git(save(repository, {path: login}), "add", ".")
        git(repository, "commit", "-m", "Edit", "--author", "Somebody Else <else@example.com>")
        head = git(repository, "rev-parse", "HEAD")
        pull = {"number": number, "merged_at": "2027-01-04T09:00:00Z", "user": {"login": login}}
        github.pulls[head] = [pull, {"number": 99, "merged_at": None, "user": {"login": "open"}}]
        return head

    ada = company.client("ada")
    merged(1, "Maya-L", "my skills/post/a.md")
    assert "`Maya-L=NAME`" in action("push", {}, 1, people="tom-k=tom")
    assert len(list(ada.list_changes.all(resource="skill/post"))) == 1

    merged(2, "stranger", "README.md")
    head = merged(3, "tom-k", "my skills/post/b.md")
    action("push", {}, 0, people="maya-l = maya\r\ntom-k=tom\nbot=")

    change = ada.list_changes(resource="skill/post").changes[0]
    assert (change.authors, change.reason) == (["ci", "maya", "tom"], "Merged #1, #3")
    assert change.origin.source == f"https://github.example/acme/skills/commit/{head}"
    assert "differs" in action("schedule", {}, 1, evals="true")
