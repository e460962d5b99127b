"""Things that happen in the demo company while somebody has the console open."""

from contextlib import closing
from itertools import count

from playgate import routing
from playgate import v1 as pb
from tests.support.changes import SKILL

RESOURCE = f"skill/{SKILL}"
PAGE = f"/catalog/{RESOURCE}"
_tasks = count()


def install(admin, resource, **content):
    draft = pb.Draft(resource=resource, content=pb.Content(**content))
    change_id = admin.propose(draft=draft, reason="To test.").change_id
    admin.wait_for_evals(change_id)
    admin.approve_without_evals(change_id=change_id, reason="To test.")
    admin.promote(change_id=change_id)
    return change_id


def live_skill(client):
    return client.get_revision(resource=RESOURCE).content.skill


def report(runtime, change_id, percent, runs, fails=lambda number, on_canary: False):
    """Ends runs under the canary of the skill's second revision."""
    reports = []
    for number in range(runs):
        task = f"t-{next(_tasks)}"
        on_canary = routing.on_canary(change_id, task, percent)
        run = pb.Run(
            id=f"run-{task}",
            task_id=task,
            skill=SKILL,
            version=1 + on_canary,
            canary_id=change_id,
            canary_percent=percent,
            status=pb.RUN_STATUS_COMPLETED,
            verdict=pb.VERDICT_FAIL if fails(number, on_canary) else pb.VERDICT_PASS,
        )
        reports.append(pb.RunReport(run=run))
    assert not runtime.report_runs(reports=reports).refused_runs


def open_gate(company, level, text, **inputs):
    """Runs a one-step skill, as maya, up to its gate."""
    playbook = pb.Playbook(goal="Reply.", steps=[pb.Step(name="Reply", do="Reply.", gate=level)])
    playbook.inputs.add(name="ticket")
    playbook.inputs.add(name="environment", default="production")
    install(company.client("ada"), f"skill/gated-{level}", skill={"playbook": playbook})
    return run_to_gate(company, level, text, **inputs)


def run_to_gate(company, level, text, **inputs):
    """One more run of the skill that `open_gate` made."""
    given = {"inputs": [{"name": name, "text": value} for name, value in inputs.items()]}
    maya = company.client("maya")
    execution = maya.start_execution(skill=f"gated-{level}", payload=given).execution_id
    with closing(maya.hold_execution(execution_id=execution)) as held:
        epoch = next(news.execution.epoch for news in held if news.HasField("execution"))
        step = {"execution_id": execution, "epoch": epoch}
        if level == pb.GATE_REVIEW:
            maya.record_step(**step, payload=pb.ExecutionPayload(output=text))
        else:
            maya.open_gate(**step, payload=pb.ExecutionPayload(summary=text))
    return maya.get_execution(execution_id=execution).gate.id
