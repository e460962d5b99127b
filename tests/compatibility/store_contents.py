"""What is done in the demo company to fill a release's fixture, one subject to a function."""

import time
from contextlib import closing, suppress
from http import HTTPStatus

from playgate import v1 as pb
from playgate_client import Client, PlaygateError
from playgate_kernel.domain.messages import SECOND, timestamp
from tests.client.steps import tasks
from tests.support import changes, runs
from tests.support.receiver import Receiver
from tests.support.sign_on import SAM
from tests.support.waiting import until

WHY = "For the record."
FILE = b"\x00\xff not text"
RETRIED = {"name": "retried", "request_id": "retried"}
AGENT = "support-agent"
THUMBS = {"name": "thumbs"}
HOUR = 3600 * SECOND


def approved(ada, resource, **edit):
    change_id = ada.propose(draft=pb.Draft(resource=resource, **edit), reason=WHY).change_id
    if ada.wait_for_evals(change_id).state == pb.CHANGE_STATE_PROPOSED:
        ada.approve_without_evals(change_id=change_id, reason=WHY)
    return change_id


def install(ada, resource, **edit):
    change_id = approved(ada, resource, **edit)
    if ada.get_change(change_id=change_id).state != pb.CHANGE_STATE_PROMOTED:
        ada.promote(change_id=change_id)


def wait_for(ada, event_type):
    until(lambda: changes.events(ada, types=[event_type]))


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
    ada.disable(resource="skill/gated", reason=WHY)
    ada.enable(resource="skill/gated", reason=WHY)
    ada.disable(resource="persona/curator", reason=WHY)


def use_owners_and_checks(company):
    ada = company.client("ada")
    ada.create_principal(
        name="nia", kind=pb.PRINCIPAL_KIND_PERSON, access={"admin_of": ["support"]}
    )
    tester = ada.create_principal(
        name="tester", kind=pb.PRINCIPAL_KIND_SERVICE, access={"checks": ["pytest"]}
    )
    skill = pb.Skill(playbook={"goal": "Be checked."}, checks=["pytest"], signals=[THUMBS])
    install(ada, "skill/checked", content={"skill": skill, "owners": ["support"]})
    change_id = changes.proposed(ada, skill="checked")
    with Client(company.address, tester.token) as service:
        for outcome in (pb.OUTCOME_FAILED, pb.OUTCOME_PASSED):
            service.report_check(change_id=change_id, attempt=1, name="pytest", outcome=outcome)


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


def use_a_canary(company):
    """It is found safe, is held once people fail its runs, and is left running."""
    ada, runtime = company.client("ada"), company.client("runtime")
    change_id = runs.start_canary(
        ada, alpha=0.2, tolerance=0.5, signals=[THUMBS | {"settle_seconds": 0}]
    )
    tried, live = (tasks(change_id, 50, on_canary=arm, count=12) for arm in (True, False))
    reports = [runs.ended(runs.routed(runtime, task, cost_usd=0.25)) for task in tried + live]
    runtime.report_runs(reports=reports)
    scores = [
        pb.Score(skill=runs.SKILL, task_id=task, name="thumbs", verdict=pb.VERDICT_PASS)
        for task in (*tried, *live, "never-run")
    ]
    runtime.report_scores(scores=scores)
    for run_id in tried[:8]:
        ada.label_run(run_id=run_id, verdict=pb.VERDICT_FAIL)
    wait_for(ada, "canary_held")
    ada.erase_run(run_id=live[0])
    runtime.report_runs(reports=[{"run": runs.routed(runtime, "never-ends")}])
    cited = pb.Origin(evidence=tried[:2])
    ada.propose(draft=changes.draft(ada, skill=runs.SKILL), origin=cited, reason=WHY)


def use_an_agents_canary(company):
    ada = company.client("ada")
    content = ada.get_revision(resource=f"agent/{AGENT}").content
    content.agent.prompt += " Be brief."
    change_id = approved(ada, f"agent/{AGENT}", content=content)
    ada.start_canary(change_id=change_id, ramp=[10, 50])
    ada.cancel_order(change_id=change_id)
    runtime = company.client("runtime")
    canary = runtime.resolve_agent(agent=AGENT, task_id="agents-task").canary
    skill = runtime.resolve(skill=changes.SKILL, task_id="agents-task")
    run = runs.started(skill, "agents-task", agent=AGENT, canaries=[canary])
    assert not runtime.report_runs(reports=[runs.ended(run)]).refused_runs


def use_orders(company, clock):
    """Two promotions of one resource are scheduled. The first makes the second stale."""
    ada = company.client("ada")
    for hours, voice in enumerate(("Warm.", "Dry."), start=1):
        change_id = approved(ada, "persona/host", content={"persona": {"voice": voice}})
        ada.promote(change_id=change_id, promote_time=timestamp(time.time_ns() + hours * HOUR))
    for event_type in ("order_carried_out", "order_refused"):
        clock.offset += HOUR
        wait_for(ada, event_type)


def use_sign_on(company, issuer):
    ada = company.client("ada")
    for group in ("staff", "auditors"):
        ada.map_group(mapping={"group": group, "access": {"member_of": ["support"]}})
    for name in ("kept", "removed"):
        trust = {"issuer": issuer.url, "audience": "playgate", "service": "ci"}
        ada.add_trust(trust={"name": name, "claims": [{"name": "sub", "value": name}], **trust})
    with Client(company.address, "") as stranger:
        stranger.exchange_token(subject_token=issuer.sign(sub="kept"))
        begun = stranger.begin_sign_in()
        back = issuer.authorize(begun.url, email=SAM, groups=["staff", "auditors"])
        session = stranger.finish_sign_in(flow=begun.flow, **back).token
        ada.confirm_person(name=SAM)
        login = stranger.begin_login()
        with Client(company.address, session) as sam:
            sam.confirm_login(user_code=login.user_code)
        stranger.collect_login(device_code=login.device_code)
    ada.map_group(mapping={"group": "auditors", "access": {"roles": [pb.ROLE_AUDITOR]}})
    ada.unmap_group(group="auditors")
    ada.remove_trust(name="removed")
    ada.link_person(name="tom", issuer=issuer.url, subject="s-2", reason=WHY)


def use_webhooks(company):
    """The one that stays has been told that its endpoint is gone, so it never sends again."""
    ada, receiver = company.client("ada"), Receiver()
    receiver.status = HTTPStatus.GONE
    receiver.subscribe(ada, "removed", teams=["support"], format=pb.WEBHOOK_FORMAT_SLACK)
    ada.remove_webhook(name="removed")
    receiver.subscribe(ada, "stopped")
    ada.disable(resource="toolkit/basics", reason=WHY)
    until(lambda: ada.list_webhooks().webhooks[0].delivery.stopped)
    receiver.stop()
