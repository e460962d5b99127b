"""Writes a small store, through the ordinary commands, for every later version to open.

`make fixture` runs this file. It adds a folder for this version, and leaves the others alone.
"""

import gzip
import json
import subprocess
import tempfile
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from playgate import v1 as pb
from playgate_client import PlaygateError
from playgate_server import maintenance
from playgate_server.embedded import binaries, embedded_postgres
from playgate_server.settings import Settings
from tests.client.steps import tasks
from tests.support import changes
from tests.support.model_server import ModelServer
from tests.support.servers import Server, isolate
from tests.support.views import view_rows

STORES = Path(__file__).with_name("stores")
WHY = "For the record."
FILE = b"\x00\xff not text"
RETRIED = {"name": "retried", "request_id": "retried"}


def install(ada, resource, **edit):
    change_id = ada.propose(draft=pb.Draft(resource=resource, **edit), reason=WHY).change_id
    if (change := ada.wait_for_evals(change_id)).state == pb.CHANGE_STATE_PROPOSED:
        ada.approve_without_evals(change_id=change_id, reason=WHY)
    if change.state != pb.CHANGE_STATE_PROMOTED:
        ada.promote(change_id=change_id)


def use_the_directory(company):
    ada = company.client("ada")
    ada.create_team(**RETRIED)
    ada.create_team(name="客服")
    ada.remove_team(name="客服")
    ada.create_principal(name="léa", kind=pb.PRINCIPAL_KIND_PERSON)
    ada.set_access(name="léa", access=pb.Access(roles=[pb.ROLE_AUDITOR]))
    ada.reset_tokens(name="léa", reason=WHY)
    ada.remove_principal(name="léa")
    ada.revoke_token(name="ci", token_id=ada.issue_token(name="ci").token_id)


def use_the_pipeline(company):
    ada, maya = company.client("ada"), company.client("maya")
    first, stale = changes.proposed(maya), changes.proposed(maya, guardrails=['Keep {{x}} & "é".'])
    maya.amend(change_id=first, draft=changes.draft(maya), reason=WHY)
    maya.wait_for_evals(first)
    maya.rerun_evals(change_id=first)
    maya.wait_for_evals(first)
    maya.add_comment(change_id=first, text="Fine by me.")
    with suppress(PlaygateError):
        company.client("tom").approve(change_id=first)
    maya.approve(change_id=first)
    maya.promote(change_id=first)
    maya.rebase(change_id=stale)
    maya.wait_for_evals(stale)
    maya.approve(change_id=stale)
    maya.start_canary(change_id=stale, percent=10)
    maya.reject(change_id=stale, reason=WHY)
    ada.activate(resource=f"skill/{changes.SKILL}", version=1, reason=WHY)


def use_every_kind(company):
    ada = company.client("ada")
    file = pb.File(path="data.bin", digest=ada.upload(FILE), size=len(FILE))
    steps = [pb.Step(name="Do it", do="Do it.", gate=pb.GATE_CONFIRM)]
    agent = pb.Agent(team="support", prompt="You help.")
    for resource, content in {
        "skill/gated": pb.Skill(playbook=pb.Playbook(goal="Do it.", steps=steps), files=[file]),
        "tool/lookup": pb.Tool(description="Looks up.", input_schema='{"type": "object"}'),
        "toolkit/basics": pb.Toolkit(description="The basics.", tools=["lookup"]),
        "provider/search": pb.Provider(service="tickets", secrets=["TICKETS_KEY"]),
        "persona/curator": pb.Persona(voice="Brief."),
        "knowledge_base/faq": pb.KnowledgeBase(team="support"),
        "knowledge_item/faq/hours": pb.KnowledgeItem(title="Hours", text="Nine to five."),
        "blueprint/helper": pb.Blueprint(description="A helper.", agent=agent),
        "module/kit": pb.Module(parts=[pb.Manifest(name="helper", content={"agent": agent})]),
    }.items():
        install(ada, resource, content={resource.partition("/")[0]: content})
    install(ada, "provider/search", retire=True)


def use_runs(company):
    maya, runtime = company.client("maya"), company.client("runtime")
    change_id = changes.reviewed(maya)
    maya.start_canary(change_id=change_id, percent=50, alpha=0.2, tolerance=0.5)

    def run(task, **fields):
        skill = runtime.resolve(skill=changes.SKILL, task_id=task)
        canary = {"canary_id": change_id, "canary_percent": 50}
        return pb.Run(
            id=task, task_id=task, skill=skill.name, version=skill.version, **canary, **fields
        )

    chosen = sorted(
        t for arm in (True, False) for t in tasks(change_id, 50, on_canary=arm, count=20)
    )
    runtime.report_runs(reports=[{"run": run(chosen[0], status=pb.RUN_STATUS_RUNNING)}])
    passed = {"status": pb.RUN_STATUS_COMPLETED, "verdict": pb.VERDICT_PASS, "cost_usd": 0.25}
    runtime.report_runs(
        reports=[{"run": run(t, **passed), "payload": {"summary": t}} for t in chosen]
    )
    maya.label_run(run_id=chosen[0], verdict=pb.VERDICT_FAIL)
    company.client("ada").erase_run(run_id=chosen[1])


def use_executions(company):
    ada = company.client("ada")
    for ending in ("record_step", "fail_step", "stop_execution"):
        execution_id = ada.start_execution(skill="gated", task_id=ending).execution_id
        with closing(ada.hold_execution(execution_id=execution_id)) as held:
            epoch = next(news.execution.epoch for news in held if news.HasField("execution"))
            step = {"execution_id": execution_id, "epoch": epoch}
            gate_id = ada.open_gate(**step, payload={"summary": "May I?"}).gate_id
            if ending == "stop_execution":
                ada.stop_execution(execution_id=execution_id)
                ada.erase_run(run_id=execution_id)
                continue
            ada.answer_gate(gate_id=gate_id, answer=pb.GATE_STATE_APPROVED)
            version = ada.get_execution(execution_id=execution_id).stream_version
            next(news for news in held if news.execution.stream_version >= version)
            getattr(ada, ending)(
                **step, payload={"output": "Done."} if ending == "record_step" else {}
            )


def answers(ada):
    """What the store's queries say, as pairs of a call and its response."""
    lists = ["principals", "teams", "changes", "resources", "runs", "executions", "gates"]
    asked = [(f"list_{name}", {"page_size": 1000}) for name in lists]
    asked += [("list_scorecards", {"skill": changes.SKILL}), ("resolve", {"skill": changes.SKILL})]
    asked += [("get_change", {"change_id": change.id}) for change in ada.list_changes.all()]
    asked += [("get_revision", {"resource": each.name}) for each in ada.list_resources.all()]
    asked += [("get_run", {"run_id": record.run.id}) for record in ada.list_runs.all()]
    return [[call, fields, answer(ada, call, fields)] for call, fields in asked]


def answer(client, call, fields):
    return MessageToDict(getattr(client, call)(**fields), preserving_proto_field_name=True)


def write(folder):
    with tempfile.TemporaryDirectory() as scratch, embedded_postgres(data := Path(scratch)) as url:

        def server(**settings):
            return Server(data, url, demo=True, process=False, token_folder=data, settings=settings)

        with closing(server(snapshot_events=1)) as company:
            company.start()
            for use in (use_the_directory, use_the_pipeline, use_every_kind, use_executions):
                use(company)
            use_runs(company)
        # Only a model's results earn an automatic approval. These events follow the snapshot.
        with (
            ModelServer() as model,
            closing(server(anthropic_api_key="key", anthropic_base_url=model.url)) as company,
        ):
            company.start()
            maya = company.client("maya")
            maya.wait_for_evals(changes.proposed(maya))
            ada = company.client("ada")
            used = {event.WhichOneof("payload") for event in changes.events(ada)}
            expected = {"token": company.token("ada"), "answers": answers(ada)}
            view_rows(url)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
        (folder / "backup.zip").unlink(missing_ok=True)
        maintenance.back_up(Settings(database_url=url), folder / "backup.zip")
        dump = [binaries() / "pg_dump", "--format=custom", "--no-owner", "--schema=playgate"]
        subprocess.run([*dump, f"--file={folder / 'store.dump'}", url], check=True)
    types = {field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["payload"].fields}
    print(
        f"Wrote {folder}. Event types that it lacks: {', '.join(sorted(types - used)) or 'none'}."
    )


if __name__ == "__main__":
    isolate()
    write(STORES / version("playgate"))
