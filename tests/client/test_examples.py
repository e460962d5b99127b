import os
import subprocess
import sys
from pathlib import Path

from playgate import v1 as pb

EXAMPLES = Path(__file__).parents[2] / "examples"


def launch(example, company, name):
    settings = {"PLAYGATE_SERVER": company.address, "PLAYGATE_TOKEN": company.token(name)}
    command = [sys.executable, EXAMPLES / example]
    return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True)


def test_the_agent_runtime_resolves_works_and_reports(company):
    with launch("agent_runtime.py", company, "support-agent") as example:
        assert "t-1001: answered with ticket-support v1" in example.communicate()[0]
    assert example.returncode == 0
    runs = [record.run for record in company.client("maya").list_runs.all(agent="support-agent")]
    assert [run.task_id for run in runs] == ["t-1002", "t-1001"]
    assert {run.verdict for run in runs} == {pb.VERDICT_PASS}


def test_the_backend_service_proposes_and_follows_its_change_to_the_end(company):
    maya = company.client("maya")
    with launch("backend_service.py", company, "ci") as example:
        try:
            change_id = example.stdout.readline().split()[0]
            maya.wait_for_evals(change_id)
            maya.approve(change_id=change_id)
            maya.promote(change_id=change_id)
            assert f"{change_id} promoted" in example.stdout.readlines()[-1]
            assert example.wait() == 0
        finally:
            example.kill()
