import json
from contextlib import closing

import pytest

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.routing import on_canary
from tests.kernel.domain.world import refused
from tests.support import changes
from tests.support.kinds import base, install, item, module, persona, samples, tool

FAQ = "knowledge_item/faq/"


def grant(ada, agent="support-agent", **fields):
    content = ada.get_revision(resource=f"agent/{agent}").content
    content.agent.MergeFrom(pb.Agent(**fields))
    install(ada, f"agent/{agent}", content)


def retire(ada, resource):
    change_id = ada.propose(draft=pb.Draft(resource=resource, retire=True), reason="Old.").change_id
    ada.approve(change_id=change_id)
    ada.promote(change_id=change_id)


def found(client, query="", **fields):
    hits = client.search_knowledge.all(query=query, **fields)
    return [hit.resource.partition("/")[2] for hit in hits]


@pytest.fixture
def ada(company):
    """With a base `faq` that support-agent is granted, and one that no agent is."""
    ada = company.client("ada")
    items = {
        "faq/times": item("A refund takes five days.", links=[{"type": "see", "item": "secret"}]),
        "faq/rules": item("Ask a lead about large ones.", title="Refunds"),
        "pay/bands": item("Refunding salaries."),
    }
    install(ada, "module/notes", module(faq=base(), pay=base("sales"), **items))
    grant(ada, knowledge=["faq"])
    return ada


def test_search_stems_ranks_pages_and_keeps_to_the_bases_granted(company, ada):
    agent, runtime = company.client("support-agent"), company.client("runtime")

    assert found(agent, "refunded", page_size=1) == ["faq/rules", "faq/times"]
    assert found(agent, 'refund -"five days"') == ["faq/rules"]
    assert found(agent, "'); & !(") == []
    assert found(runtime) == found(ada, agent="support-agent") == ["faq/rules", "faq/times"]
    assert found(runtime, agent="triage") == found(company.client("triage")) == []
    assert found(ada, "refund", bases=["PAY"]) == ["pay/bands"]
    for client, fields in [
        (agent, {"bases": ["pay"]}),
        (runtime, {"bases": ["pay"]}),
        (company.client("triage"), {"agent": "support-agent"}),
        (company.client("ci"), {}),
    ]:
        with refused("NOT_ALLOWED"):
            found(client, **fields)
    for client in (agent, runtime):
        with refused("NOT_ALLOWED"):
            client.get_revision(resource="knowledge_item/pay/bands")


@pytest.mark.parametrize("reader", ["support-agent", "runtime"])
def test_a_pending_item_is_invisible_to_agents_and_runtimes(company, ada, reader):
    client, writer = company.client(reader), company.client("support-agent")
    with closing(client.watch()) as watch:
        seen = [next(watch)]
        ids = []
        for name in ("secret", "times"):
            draft = pb.Draft(resource=FAQ + name, content=item("A secret refund."))
            ids.append(writer.propose(draft=draft, reason="A secret.").change_id)
            ada.approve(change_id=ids[-1])
        grant(ada, prompt="The last update.")
        while "The last update." not in str(seen[-1]):
            seen.append(next(watch))

    def answer(read, **fields):
        try:
            return str(read(**fields))
        except PlaygateError as error:
            return str(error)

    for change_id in ids:
        for call in (client.get_change, client.approve, client.promote, client.rebase):
            seen.append(answer(call, change_id=change_id))
    for call in (client.list_changes, client.list_inbox, client.list_resources):
        seen.append(answer(call))
    seen += [
        answer(client.search_knowledge, query="refund or secret"),
        answer(client.get_revision, resource=FAQ + "times"),
        answer(client.get_revision, resource=FAQ + "times", version=2),
        answer(client.resolve_agent, agent="support-agent"),
    ]
    assert "five days" in str(seen) and "secret" not in str(seen).lower()
    for call in (client.get_revision, client.list_revisions):
        pending, absent = (answer(call, resource=FAQ + name) for name in ("secret", "absent"))
        assert pending.replace("secret", "absent") == absent

    ada.promote(change_id=ids[0])
    assert found(client, "secret") == ["faq/secret"]
    assert client.get_revision(resource=FAQ + "times").content.knowledge_item.links


def test_search_follows_promotion_activation_and_retirement(ada):
    install(ada, FAQ + "times", item("It takes a week."))
    assert (found(ada, "days"), found(ada, "week")) == ([], ["faq/times"])

    ada.activate(resource=FAQ + "times", version=1, reason="Wrong.")
    assert (found(ada, "days"), found(ada, "week")) == (["faq/times"], [])

    retire(ada, FAQ + "times")
    retire(ada, "knowledge_base/pay")
    assert found(ada) == ["faq/rules"]
    assert [r.name for r in ada.list_resources.all(kind="knowledge_item")] == [FAQ + "rules"]


def test_a_search_on_another_replica_sees_a_promotion_and_a_revoked_grant_at_once(
    company, start_server, ada
):
    other = start_server(database_url=company.database_url)
    with type(ada)(other.address, company.token("support-agent")) as agent:
        install(ada, FAQ + "new", item("Parcels."))
        assert found(agent, "parcel") == ["faq/new"]

        install(ada, "agent/support-agent", pb.Content(agent=pb.Agent(team="support")))
        assert found(agent, "parcel") == []


def test_an_item_of_the_largest_size_can_be_indexed(ada):
    words = "-".join(chr(0x20000 + number) for number in range(25_000))
    install(ada, FAQ + "long", item(words))

    assert found(ada, chr(0x20007)) == ["faq/long"]


def test_the_server_and_a_runtime_resolve_an_agent_alike_and_a_run_records_it(company, ada):
    kit = samples("a")["toolkit/sample"]
    install(ada, "module/more", module(orders=tool(), desk=kit, warm=persona("Be warm.")))
    grant(ada, toolkits=["desk"])
    ada.start_canary(change_id=(canary := changes.reviewed(ada)), percent=50)
    task = next(task for task in map(str, range(99)) if on_canary(canary, task, 50))
    client = company.client("support-agent")
    runtime = client.runtime()

    remote = client.resolve_agent(agent="Support-Agent", persona="warm", task_id=task)
    agent = runtime.resolve_agent("support-agent", task, persona="warm")

    assert agent == type(agent).of(remote)
    assert agent.uses == {
        "agent/support-agent": 3,
        "persona/warm": 1,
        "knowledge_base/faq": 1,
        "skill/ticket-support": 2,
        "toolkit/desk": 1,
        "tool/orders": 1,
    }
    plain = runtime.resolve_agent("support-agent", task)
    assert agent.prompt.startswith(plain.prompt) and agent.prompt.endswith("Be warm.")
    assert (agent.definition, agent.skills) == (plain.definition, plain.skills)

    for given, left_out in ((agent, set()), ("support-agent", {"persona/warm"})):
        with runtime.run(agent.skills["ticket-support"], task, agent=given) as run:
            pass
        assert runtime.flush()
        recorded = ada.get_run(run_id=run.id).record.run
        others = agent.uses.keys() - {"skill/ticket-support", *left_out}
        assert {u.resource: u.version for u in recorded.uses} == {n: agent.uses[n] for n in others}
    with refused("NOT_ALLOWED"):
        client.resolve_agent(agent="triage")


def test_capabilities_say_what_they_grant_and_whether_their_provider_is_there(company):
    ada = company.client("ada")
    install(ada, "provider/search", samples("a")["provider/search"])

    flags = {each.flag: each for each in ada.list_capabilities().capabilities}

    assert [flag for flag, each in flags.items() if each.available] == ["web", "self_scheduling"]
    assert (flags["code"].requires, flags["code"].grants) == ("sandbox", ["run_code"])


def test_the_demo_wants_approval_for_a_large_refund_and_two_approvers_for_high_risk(company):
    agent, ada = company.client("support-agent"), company.client("ada")

    small, large = (
        agent.check_action(
            skill="ticket-support", tool="refund", arguments=json.dumps({"amount": n})
        )
        for n in (500, 500.01)
    )
    content = ada.get_revision(resource="skill/ticket-support").content
    content.skill.risk = pb.RISK_HIGH

    assert small.ruling == pb.RULING_ALLOW
    assert (large.ruling, large.rule) == (pb.RULING_NEEDS_APPROVAL, "large-refunds")
    with refused("WRONG_STATE"):
        install(ada, "skill/ticket-support", content)
    [waiting] = ada.list_changes.all(states=[pb.CHANGE_STATE_PROPOSED])
    assert "two-approvers" in str(ada.get_change(change_id=waiting.id).card.notes)
