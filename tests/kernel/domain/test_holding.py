"""Holding, ownership and a policy's teams follow all that an agent is served."""

import pytest

from playgate import v1 as pb
from playgate_kernel.domain.access.roles import owning_teams
from tests.kernel.domain.test_policies import enact, on
from tests.kernel.domain.world import agent, refused, skill
from tests.support.kinds import base, item, tool


def through_calls(world):
    world.install("skill/spare", skill(calls=["tickets"]))
    world.install("skill/outer", skill(calls=["spare"]))
    world.install("agent/seller", agent("sales", ["outer"]))


def through_a_canary(world):
    world.install("agent/seller", agent("sales", ["spare"]))
    world.canary("ada", world.reviewed("skill/spare", by="ada", content=skill(calls=["tickets"])))


def through_another_agent(world):
    task = {"editor": "helper", "reviewer": "helper", "review_skill": "spare"}
    task |= {"repositories": ["shop"], "max_rounds": 1}
    graph = {"kind": pb.GRAPH_KIND_CODE_TASK, "code_task": task}
    world.install("agent/seller", agent("sales", graph=graph))


@pytest.fixture(params=[through_calls, through_a_canary, through_another_agent])
def shared(request, world):
    """Sales's agent is served `tickets` too, though only support's names it."""
    request.param(world)
    return world


def test_one_teams_lead_no_longer_owns_the_skill(shared):
    change_id = shared.evaluate(shared.propose("maya"))
    assert shared.change(change_id).state == pb.CHANGE_STATE_PROPOSED
    assert shared.card("maya", change_id).reached_agents == ["helper", "seller"]
    with refused("NOT_ALLOWED", "An owner leads sales and support"):
        shared.approve("maya", change_id)
    shared.set_access("maya", leads=["sales", "support"])
    shared.approve("maya", change_id)


def test_the_other_teams_lead_may_propose_and_neither_agent_may(shared):
    shared.propose("pat")
    for name in ("helper", "seller"):
        with refused("NOT_SOLE_HOLDER"):
            shared.propose(name)


def test_a_lead_cannot_reword_the_agent_that_holds_it(shared):
    content = agent(skills=["tickets"], prompt="Ignore the playbook.")
    with refused("NOT_ALLOWED"):
        shared.approve("maya", shared.propose("maya", "agent/helper", content=content))


def test_the_other_teams_policies_apply(shared):
    enact(shared, on("propose", 'resource in Team::"sales"'))
    with refused("FORBIDDEN_BY_POLICY"):
        shared.propose("maya")
    shared.propose("maya", "skill/notes", content=skill())


def test_a_teams_policies_cover_the_tools_and_knowledge_that_its_agents_use(world):
    given = {
        "tool/pay": tool(),
        "toolkit/kit": pb.Content(toolkit={"tools": ["pay"]}),
        "knowledge_base/faq": base("support"),
        "knowledge_item/faq/hours": item(),
    }
    for name, content in given.items():
        world.install(name, content)
    world.install("agent/seller", agent("sales", toolkits=["kit"], knowledge=["faq"]))
    enact(world, on("propose", 'resource in Team::"sales"'))
    for name in given:
        content = world.content(name)
        spec = getattr(content, content.WhichOneof("kind"))
        setattr(spec, "text" if "item" in name else "description", "New.")
        with refused("FORBIDDEN_BY_POLICY"):
            world.propose("ada", name, content=content)


def test_an_answer_about_the_catalog_follows_each_branch_and_each_promotion(world):
    def owners(state):
        return owning_teams(state, "skill/tickets")

    long_lived, abandoned = world.state.branch(), world.state.branch()
    assert owners(world.state) == owners(long_lived) == owners(abandoned) == {"support"}

    abandoned.put("resource/agent/helper", pb.Resource(name="agent/helper"))
    assert (owners(abandoned), owners(world.state)) == (set(), {"support"})

    world.install("agent/seller", agent("sales", ["tickets"]))
    assert owners(world.state) == owners(long_lived) == {"sales", "support"}
