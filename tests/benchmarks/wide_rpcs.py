"""Makes every RPC. `timed` is a client that notes how long each of its calls takes."""

from playgate import v1 as pb
from playgate.names import digest
from tests.benchmarks.wide_inputs import RARE_NEWS, Size, Subject, fresh, reports
from tests.support import kinds

FILES_AT_ONCE = 50
WHY = {"reason": "To measure."}


def everything(company, timed):
    """On small inputs, and but for those of `whole_store`."""
    life_of_a_skill(company, Subject(Size()), timed)
    _an_outside_check(company, timed)
    _administration(timed)
    _sign_on(company, timed)
    _a_webhook(company, timed)


def life_of_a_skill(company, subject, timed):
    admin, name, resource = company.admin, subject.name, subject.resource
    timed.find_missing_files(digests=[digest(data) for data in subject.files.values()])
    files = list(subject.files.values())
    for start in range(0, len(files), FILES_AT_ONCE):
        timed.upload_files(chunks=files[start : start + FILES_AT_ONCE])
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
    timed.start_canary(**change, ramp=[10, 50], signals=[{"name": "thumbs"}])
    timed.cancel_order(**change)
    timed.get_canary_history(**change)
    rival = {"change_id": admin.propose(draft=subject.edit(), **WHY).change_id}
    admin.wait_for_evals(**rival)
    timed.promote(**change)
    conflicts = timed.preview_merge(**rival).conflicts
    assert conflicts
    mine = [pb.Resolution(conflict_id=each.id, take=pb.SIDE_MINE) for each in conflicts]
    timed.rebase(**rival, resolutions=mine)
    timed.reject(**rival, **WHY)
    timed.activate(resource=resource, version=1, **WHY)
    timed.disable(resource=resource, **WHY)
    timed.enable(resource=resource, **WHY)
    timed.stream_events(**change)
    timed.list_events(**change)

    timed.list_resources(search=name)
    timed.list_revisions(resource=resource)
    timed.list_options(resource=resource, versions=[1, 2])
    timed.get_revision(resource=resource, version=2)
    timed.resolve(skill=name)
    timed.resolve_agent(agent=name)
    timed.check_action(agent=name, skill=name, tool="read", arguments="{}")
    with timed.opened("watch", "entries", resources=[resource]):
        pass
    for file in subject.skill.files[:3]:
        timed.download_file(skill=name, digest=file.digest)
    _runs(name, 1, timed)
    _an_execution(admin, subject, timed)


def _runs(skill, number, timed):
    batch = reports(skill, number)
    runs = [report.run for report in batch]
    assert not timed.report_runs(reports=batch).refused_runs
    scores = [pb.Score(run_id=run.id, name="thumbs", verdict=pb.VERDICT_PASS) for run in runs]
    assert not timed.report_scores(scores=scores).refused_runs
    timed.get_run(run_id=runs[0].id)
    timed.label_run(run_id=runs[0].id, verdict=pb.VERDICT_PASS)
    assert len(timed.list_runs(skill=skill, page_size=number, with_totals=True).runs) == number
    timed.list_scorecards(skill=skill)
    timed.erase_run(run_id=runs[0].id)


def _an_execution(admin, subject, timed):
    execution = {"execution_id": timed.start_execution(skill=subject.name).execution_id}
    held = {**execution, "epoch": 1}
    with timed.opened("hold_execution", "execution", **execution):
        gate_id = timed.open_gate(**held, tool="read", payload={"summary": "May I?"}).gate_id
        timed.list_gates(**execution)
        timed.get_gate(gate_id=gate_id)
        timed.answer_gate(gate_id=gate_id, answer=pb.GATE_STATE_APPROVED)
        timed.record_step(**held, step=0, payload={"output": "Done."})
        timed.get_execution(**execution)
        timed.list_executions(skill=subject.name)
        timed.fail_step(**held, step=1)
    timed.stop_execution(execution_id=admin.start_execution(skill=subject.name).execution_id)


def _an_outside_check(company, timed):
    name, checker = company.checked_skill()
    draft = pb.Draft(resource=f"skill/{name}", playbook={"goal": "Be checked again."})
    change = {"change_id": company.admin.propose(draft=draft, **WHY).change_id}
    result = {"attempt": 1, "name": name, "outcome": pb.OUTCOME_PASSED}
    timed.acting_as(company.server.token(checker)).report_check(**change, **result)
    company.admin.reject(**change, **WHY)


def _sign_on(company, timed):
    issuer, name = company.issuer, fresh("someone")
    timed.map_group(mapping={"group": name, "access": {"roles": [pb.ROLE_AUDITOR]}})
    begun = timed.acting_as("").begin_sign_in()
    person = {"sub": name, "email": f"{name}@example.com", "groups": [name, *company.groups]}
    back = issuer.authorize(begun.url, **person)
    session = timed.acting_as("").finish_sign_in(flow=begun.flow, **back).token
    timed.get_sign_on()
    timed.confirm_person(name=person["email"])
    login = timed.acting_as("").begin_login()
    timed.acting_as(session).confirm_login(user_code=login.user_code)
    assert timed.acting_as("").collect_login(device_code=login.device_code).token
    timed.unmap_group(group=name)
    company.admin.create_principal(name=name, kind=pb.PRINCIPAL_KIND_PERSON)
    timed.link_person(name=name, issuer=issuer.url, subject=fresh("subject"), **WHY)

    job = company.service(proposes=["skill"])
    trust = {
        "issuer": issuer.url,
        "audience": "playgate",
        "claims": [{"name": "sub", "value": job}],
    }
    timed.add_trust(trust={"name": job, "service": job, **trust})
    assert timed.acting_as("").exchange_token(subject_token=issuer.sign(sub=job)).token
    timed.remove_trust(name=job)


def _a_webhook(company, timed):
    name, receiver = fresh("hook"), company.receiver
    receiver.secret = timed.add_webhook(name=name, url=receiver.url, types=RARE_NEWS).secret
    assert timed.test_webhook(name=name).accepted
    timed.list_webhooks()
    timed.remove_webhook(name=name)


def _administration(timed):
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
    timed.list_capabilities()
    assert timed.search_knowledge(query="refunds").hits
    timed.get_checkpoint()
    timed.get_projection_status()


def crowd(company, number, timed):
    """In a company that is `crowded`."""
    _runs("crowd-0", number, timed)
    assert len(timed.resolve_agent(agent="crowd").skills) == number // 2
    with timed.opened("watch", "entries", resources=["agent/crowd"]):
        pass
    timed.list_resources(page_size=number)
    timed.list_changes(page_size=number)
    timed.list_events(page_size=number)
    _sign_on(company, timed)
    _a_webhook(company, timed)


def whole_store(timed):
    timed.stream_events()
    timed.rebuild_projections(name="review_queue")


def queue(at_least, timed):
    assert len(timed.list_inbox().changes) >= at_least
    newest, *_ = timed.list_changes(states=[pb.CHANGE_STATE_PROPOSED]).changes
    timed.get_change(change_id=newest.id[:12])
    timed.list_resources()
    timed.list_options(kind="skill")
