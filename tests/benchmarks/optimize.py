"""`optimize` against listing the same runs: python -m tests.benchmarks.optimize [RUNS]"""

import io
import os
import random
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import structlog

from playgate import v1 as pb
from playgate_cli.main import main as playgate
from playgate_client import Client
from playgate_client.local import token_file
from playgate_server.background import in_background
from playgate_server.demo_runs import REPORTS
from playgate_server.settings import Settings
from tests.benchmarks import timing

SKILL = "kb-writing"


def report(client, runs):
    """Copies of the demo's runs, which show five of the six patterns."""
    choose = random.Random(0).choice
    for start in range(0, runs, 1000):
        batch = [pb.RunReport(run=choose(REPORTS).run) for _ in range(min(1000, runs - start))]
        for number, each in enumerate(batch, start):
            each.run.id = f"run-{number}"
        assert not client.report_runs(reports=batch).refused_runs


def command(*words, saying):
    with redirect_stdout(io.StringIO()) as output:
        assert playgate(list(map(str, words))) == 0
    assert saying in output.getvalue()


def main(runs=10_000):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            data=Path(folder),
            listen="127.0.0.1:0",
            http="off",
            database_url=None,
            anthropic_api_key=None,
        )
        with in_background(settings, demo=True) as server:
            token = token_file(Path(folder), "ada").read_text().strip()
            os.environ.update(PLAYGATE_SERVER=server.address, PLAYGATE_TOKEN=token)
            with Client(server.address, token) as client:
                report(client, runs)
                compare(client, runs)


def compare(client, runs):
    def through_the_sdk():
        assert len(list(client.list_runs.all(skill=SKILL, page_size=1000))) == runs + len(REPORTS)

    optimize = "optimize", SKILL, "--last", runs, "--no-model"
    listing = "runs", "list", "--skill", SKILL, "--limit", runs + len(REPORTS)
    jobs = {
        "playgate optimize": partial(command, *optimize, saying=f"in {runs:,} runs"),
        "playgate runs list": partial(command, *listing, saying="run-0 "),
        "the SDK's list_runs.all": through_the_sdk,
    }
    found = timing.alternate({name: partial(timing.seconds, job) for name, job in jobs.items()})
    ours = found.pop("playgate optimize")
    timing.header_of_ratios()
    for name, theirs in found.items():
        timing.compare(f"`optimize` over {runs:,} runs", ours, {name: theirs}, timing.duration)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
