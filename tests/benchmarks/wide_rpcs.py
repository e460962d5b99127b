"""Makes every RPC. `timed` is a client that notes how long each of its calls takes."""

from contextlib import closing

from playgate import v1 as pb
from playgate.names import digest
from tests.benchmarks import store
from tests.benchmarks.wide_inputs import fresh
from tests.support import kinds

WHY = {"reason": "To measure."}


def life_of_a_skill(company, subject, timed):
    admin, name, resource = company.admin, subject.name, subject.resource
    timed.find_missing_files(digests=[digest(data) for data in subject.files.values()])
    with timed.as_one("UploadFiles"):
        admin.upload_missing(subject.files.values())
    first = {"change_id": admin.propose(draft=subject.whole(), **WHY).change_id}
    admin.wait_for_evals(**first)
    timed.approve_without_evals(**first, **WHY)
    admin.promote(**first)
    kinds.install(admin, f"agent/{name}", subject.agent)

    timed.preview_change(draft=subject.edit())
    assert timed.try_evals(draft=subject.edit())[-1].result.outcome == pb.OUTCOME_PASSED
    change = {"change_id": timed.propose(draft=subject.edit(), **WHY).change_id}
    timed.amend(**change, draft=subject.edit(), **WHY)
    admin.wait_for_evals(**change)
    timed.rerun_evals(**change)
    admin.wait_for_evals(**change)
    timed.get_change(**change)
    timed.add_comment(**change, text="Looks right.")
    timed.list_inbox()
    timed.list_changes(resource=resource)
    timed.approve(**change)
    timed.start_canary(**change, percent=10)
    timed.get_canary_history(**change)
    rival = {"change_id": admin.propose(draft=_with_a_measure(subject), **WHY).change_id}
    admin.wait_for_evals(**rival)
    timed.promote(**change)
    timed.rebase(**rival)
    timed.reject(**rival, **WHY)
    timed.activate(resource=resource, version=1, **WHY)
    timed.stream_events(**change)

    timed.list_resources(search=name)
    timed.list_revisions(resource=resource)
    timed.get_revision(resource=resource, version=2)
    timed.resolve(skill=name)
    timed.resolve_agent(agent=name)
    timed.check_action(agent=name, skill=name, tool="read", arguments="{}")
    with timed.as_one("Watch"), closing(admin.watch(resources=[resource])) as news:
        assert next(news).entries
    with timed.as_one("DownloadFile"):
        for file in subject.skill.files:
            admin.download(name, file.digest)
    _runs(subject, timed)
    _an_execution(admin, subject, timed)


def _with_a_measure(subject):
    draft = pb.Draft(resource=subject.resource, playbook=subject.skill.playbook)
    draft.playbook.measures.append("It is quick.")
    return draft


def _runs(subject, timed):
    run = store.run(subject.name, 1)
    assert not timed.report_runs(reports=[{"run": run, "payload": {"summary": "."}}]).refused_runs
    timed.get_run(run_id=run.id)
    timed.label_run(run_id=run.id, verdict=pb.VERDICT_PASS)
    timed.list_runs(skill=subject.name)
    timed.list_scorecards(skill=subject.name)
    timed.erase_run(run_id=run.id)


def _an_execution(admin, subject, timed):
    execution = {"execution_id": timed.start_execution(skill=subject.name).execution_id}
    held = {**execution, "epoch": 1}
    with closing(admin.hold_execution(**execution)) as news:
        with timed.as_one("HoldExecution"):
            next(each for each in news if each.HasField("execution"))
        gate_id = timed.open_gate(**held, tool="read", payload={"summary": "May I?"}).gate_id
        timed.list_gates(**execution)
        timed.get_gate(gate_id=gate_id)
        timed.answer_gate(gate_id=gate_id, answer=pb.GATE_STATE_APPROVED)
        timed.record_step(**held, step=0, payload={"output": "Done."})
        timed.get_execution(**execution)
        timed.list_executions(skill=subject.name)
        timed.fail_step(**held, step=1)
    timed.stop_execution(execution_id=admin.start_execution(skill=subject.name).execution_id)


def administration(timed):
    name = fresh("someone")
    timed.create_team(name=name)
    timed.list_teams()
    timed.create_principal(name=name, kind=pb.PRINCIPAL_KIND_PERSON)
    timed.set_access(name=name, access={"roles": [pb.ROLE_AUDITOR]})
    timed.get_principal(name=name)
    timed.list_principals()
    timed.reset_tokens(name=name, **WHY)
    timed.revoke_token(name="admin", token_id=timed.issue_token(name="admin").token_id)
    timed.remove_principal(name=name)
    timed.remove_team(name=name)
    timed.list_options(kind="skill")
    timed.list_capabilities()
    assert timed.search_knowledge(query="refunds").hits
    whole_store(timed)


def whole_store(timed):
    timed.get_checkpoint()
    timed.get_projection_status()
    timed.rebuild_projections(name="review_queue")


def queue(timed, at_least):
    assert len(timed.list_inbox().changes) >= at_least
    newest, *_ = timed.list_changes(states=[pb.CHANGE_STATE_PROPOSED]).changes
    timed.get_change(change_id=newest.id[:12])
    timed.list_resources()
