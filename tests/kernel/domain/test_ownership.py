"""Members, teams' admins and declared owners, and every route to more than was granted."""

import pytest

from playgate import v1 as pb
from playgate.names import fold
from playgate_kernel.domain.access.roles import owned_by, owning_teams
from playgate_kernel.domain.executions.gates import permission
from playgate_kernel.domain.messages import DAY, timestamp
from playgate_kernel.domain.orders.carrying_out import FollowOrder
from tests.kernel.domain.teams import owned, shared, staff, toolkit
from tests.kernel.domain.world import NOT_RUN, PENDING, agent, case, refused, skill
from tests.support.kinds import base, item, module, persona, policy, samples, tool

LOOKUP, TICKETS = "skill/lookup", "skill/tickets"


def proposed(world, resource, content=None, by="ada", **edit):
    edit |= {"content": content} if content else {}
    return world.evaluate(world.propose(by, resource, **edit))


def shipped(world, who, resource, content=None, **edit):
    if not is_reviewed(world, change_id := proposed(world, resource, content, who, **edit)):
        world.waive(who, change_id)
    world.promote(who, change_id)
    return change_id


def is_reviewed(world, change_id):
    return world.change(change_id).state == pb.CHANGE_STATE_REVIEWED


def test_a_member_proposes_on_what_their_team_owns_and_decides_nothing(world):
    change_id = staff(world).evaluate(world.propose("mel"))
    assert not world.change(change_id).approvals
    for step in (world.approve, world.waive):
        with refused("NOT_ALLOWED", "Ask .*sue, ada"):
            step("mel", change_id)
    assert world.card("mel", change_id).approvers == ["maya", "sue", "ada"]
    world.approve("maya", change_id)
    with refused("NOT_ALLOWED"):
        world.promote("mel", change_id)
    with refused("NOT_ALLOWED"):
        world.disable("mel")
    world.propose("mel", LOOKUP, content=skill("Other."))
    world.propose("mel", "skill/new", content=owned(skill(), "support"))
    for resource, content in [
        ("skill/spare", owned(skill(), "support")),
        ("skill/newer", skill()),
        ("skill/newer", owned(skill(), "sales")),
        ("agent/seller", agent("support")),
    ]:
        with refused("NOT_ALLOWED"):
            world.propose("mel", resource, content=content)


def test_the_card_of_a_move_names_people_of_the_team_that_it_goes_to(world):
    staff(world).install("agent/bare", owned(agent("support"), "support"))
    change_id = proposed(world, "agent/bare", owned(agent("sales"), "support"))
    assert world.card("ada", change_id).approvers == ["sal", "sue", "ada"]


def test_a_lead_gains_nothing_by_declaring_owners(world):
    with refused("NOT_ALLOWED", "a lead must also be a member"):
        world.propose("maya", "skill/new", content=owned(skill(), "support"))
    world.install("knowledge_base/faq", base())
    for resource, content in [
        (TICKETS, skill()),
        ("agent/helper", agent(skills=["tickets"])),
        ("knowledge_item/faq/one", item()),
    ]:
        change_id = proposed(world, resource, owned(content, "support"), "maya")
        with refused("NOT_ALLOWED"):
            world.approve("maya", change_id)


def test_a_teams_admin_takes_their_own_resources_from_birth_to_retirement(world):
    staff(world)
    members = {
        "fresh": owned(skill(), "Support"),
        "orders": owned(tool(), "support"),
        "kit": owned(toolkit("orders"), "support"),
        "faq": base(),
        "newcomer": agent(skills=["fresh", "lookup"], toolkits=["kit"], knowledge=["faq"]),
    }
    shipped(world, "sue", "module/all", owned(module(**members), "support"))
    assert world.live("skill/fresh").owners == ["support"]
    shipped(world, "sue", "skill/fresh", skill(tools=["read", "orders"]))
    world.previous("sue", "skill/fresh")
    world.activate("sue", 2, "skill/fresh")
    for step in (world.disable, world.enable):
        step("sue", "module/all")
    shipped(world, "sue", "agent/newcomer", retire=True)


def test_without_declared_owners_a_shared_skill_takes_somebody_with_a_say_in_both_teams(world):
    change_id = proposed(staff(world), LOOKUP, skill("Other."))
    for who in ("sue", "sal", "maya"):
        with refused("NOT_ALLOWED"):
            world.approve(who, change_id)
    world.set_access("sue", admin_of=["support", "sales"])
    world.approve("sue", change_id)
    world.promote("sue", change_id)


def test_a_lead_of_each_team_approves_a_playbook_and_the_card_says_who_is_wanted(world):
    change_id = shared(world).evaluate(world.propose("maya", LOOKUP))
    assert not world.change(change_id).approvals
    assert world.card("tom", change_id).awaited_teams == ["sales", "support"]
    world.approve("maya", change_id)
    world.approve("sue", change_id)
    card = world.card("tom", change_id)
    assert (card.awaited_teams, card.approvers) == (["sales"], ["pat", "sal", "ada"])
    assert "It still needs the approval of a lead of sales: pat, sal." in card.notes
    assert (world.inbox("maya"), world.inbox("pat")) == ([], [change_id])
    with refused("NEEDS_ANOTHER_APPROVER", "a lead of sales"):
        world.approve("maya", change_id)
    with refused("WRONG_STATE"):
        world.canary("maya", change_id)
    world.approve("pat", change_id)
    world.promote("maya", change_id)
    assert world.live(LOOKUP).owners == ["sales", "support"]


def test_leads_add_cases_together_but_not_the_first_outside_check(world):
    change_id = proposed(shared(world), LOOKUP, add_case=case("another"))
    for who in ("maya", "pat"):
        world.approve(who, change_id)
    assert is_reviewed(world, change_id)
    world.install("skill/notes", owned(skill(cases=()), "support", "sales"))
    with refused("NOT_ALLOWED"):
        world.approve("maya", proposed(world, "skill/notes", skill(cases=(), checks=["suite"])))


def test_an_admin_of_each_team_approves_a_whole_skill_or_a_waiver(world):
    whole = proposed(shared(world), LOOKUP, skill(tools=["read", "write"]), "mel")
    unrun = world.evaluate(world.propose("mel", LOOKUP), NOT_RUN)
    # A lead of both teams can approve alone, but their waiver speaks only where they are an admin.
    world.set_access("sue", admin_of=["support"], leads=["sales"])
    for change_id, step in [(whole, world.approve), (unrun, world.waive)]:
        with refused("NOT_ALLOWED"):
            step("pat", change_id)
        step("sue", change_id)
        assert not is_reviewed(world, change_id)
        step("sal", change_id)
        assert is_reviewed(world, change_id)


def test_one_owner_cannot_waive_a_check_that_the_other_saw_pass(world):
    shared(world).hire("tester", pb.PRINCIPAL_KIND_SERVICE, checks=["suite"])
    world.install(LOOKUP, skill(checks=["suite"]))
    world.check(change_id := world.evaluate(world.propose("mel", LOOKUP)))
    world.approve("sal", change_id)
    world.check(change_id, PENDING)
    world.waive("sue", change_id)
    with refused("APPROVAL_LAPSED"):
        world.promote("sue", change_id)
    world.waive("sal", change_id)
    world.promote("sue", change_id)


def test_approvals_lapse_when_a_person_leaves_or_another_team_is_served(world):
    change_id = shared(world).evaluate(world.propose("mel", LOOKUP))
    for who in ("maya", "pat"):
        world.approve(who, change_id)
    world.set_access("pat", member_of=["sales"])
    with refused("APPROVAL_LAPSED", "a lead of sales: sal"):
        world.promote("maya", change_id)
    world.approve("sal", change_id)
    world.do("ada", pb.CreateTeamRequest(name="legal"))
    world.install("agent/counsel", agent("legal", ["lookup"]))
    with refused("APPROVAL_LAPSED", "legal: it has none"):
        world.promote("maya", change_id)


def test_changing_owners_is_a_finding_and_takes_the_admins_of_both_sides(world):
    shipped(staff(world), "sue", "skill/new", owned(skill(), "support"))
    change_id = proposed(world, "skill/new", owned(skill(), "sales"), "sue")
    assert [each.field for each in world.change(change_id).parts[0].findings] == ["owners"]
    world.approve("sal", change_id)
    assert not is_reviewed(world, change_id)
    world.approve("sue", change_id)
    world.promote("sal", change_id)
    with refused("NOT_ALLOWED"):
        world.propose("sue", "skill/new")
    with refused("BAD_REFERENCE", "team/nobody"):
        world.propose("sal", "skill/new", content=owned(skill(), "nobody"))
    shipped(world, "sal", "skill/new", skill(), clear_owners=True)
    assert not owning_teams(world.state, "skill/new")


def blueprint(**fields):
    return pb.Content(blueprint=pb.Blueprint(agent=agent(**fields).agent))


def code_task(*repositories, editor="helper"):
    task = {"editor": editor, "reviewer": "helper", "review_skill": "tickets", "max_rounds": 1}
    graph = {"kind": pb.GRAPH_KIND_CODE_TASK, "code_task": {"repositories": repositories, **task}}
    return agent(graph=graph)


BEYOND_SUPPORT = {
    "declaring an unowned skill": ("skill/spare", owned(skill(), "support")),
    "reviving a retired skill": ("skill/gone", owned(skill(), "support")),
    "a new skill for another team": ("skill/new", owned(skill(), "sales")),
    "holding an unowned skill": ("agent/helper", agent(skills=["tickets", "spare"])),
    "a new agent that holds it": ("agent/new", agent(skills=["spare"])),
    "holding a foreign skill": ("agent/helper", agent(skills=["theirs"])),
    "holding what calls an unowned skill": ("agent/helper", agent(skills=["caller"])),
    "calling an unowned skill": (TICKETS, skill(calls=["spare"])),
    "calling a foreign skill": (TICKETS, skill(calls=["theirs"])),
    "listing a foreign tool": (TICKETS, skill(tools=["read", "till"])),
    "a foreign tool in a toolkit": ("toolkit/kit", toolkit("orders", "till")),
    "a tool that a foreign agent uses": ("tool/common", tool("Other.")),
    "a foreign base": ("agent/helper", agent(knowledge=["prices"])),
    "an item in a foreign base": ("knowledge_item/prices/one", owned(item(), "support")),
    "taking a base": ("knowledge_base/prices", base("support")),
    "taking an agent": ("agent/seller", agent("support")),
    "giving an agent away": ("agent/helper", agent("sales", ["tickets"])),
    "a capability flag": ("agent/helper", agent(skills=["tickets"], capabilities=["web"])),
    "a repository": ("agent/new", code_task("org/app")),
    "a blueprint": ("blueprint/new", owned(blueprint(skills=["spare"]), "support")),
    "a module": ("module/new", owned(module(spare=skill("Mine.")), "support")),
    "a persona": ("persona/new", owned(persona(), "support")),
    "a provider": ("provider/search", owned(samples("x")["provider/search"], "support")),
    "a policy": ("policy/new", owned(samples("x")["policy/sample"], "support")),
}


def stocked(world):
    for resource, content in {
        "provider/search": samples("any")["provider/search"],
        "skill/gone": owned(skill(), "support"),
        "skill/theirs": owned(skill(), "sales"),
        "skill/caller": owned(skill(calls=["spare"]), "support"),
        "tool/orders": owned(tool(), "support"),
        "tool/common": owned(tool(), "support"),
        "tool/till": tool(),
        "toolkit/kit": owned(toolkit("orders"), "support"),
        "knowledge_base/prices": base("sales"),
        "agent/seller": agent("sales", ["lookup"], tools=["till", "common"]),
    }.items():
        world.install(resource, content)
    shipped(world, "ada", "skill/gone", retire=True)
    return staff(world)


def test_a_teams_admin_reaches_nothing_that_their_teams_do_not_own(world):
    stocked(world)
    for route, (resource, content) in BEYOND_SUPPORT.items():
        change_id = proposed(world, resource, content)
        if route in ("a tool that a foreign agent uses", "an item in a foreign base"):
            world.waive("sue", change_id)  # These declare her team, so she has a share.
        else:
            for step in (world.approve, world.waive):
                with refused("NOT_ALLOWED"):
                    step("sue", change_id)
        assert not is_reviewed(world, change_id), route


def test_what_a_team_owns_is_the_same_seen_from_either_end(world):
    names = [fold(each.name) for each in stocked(world).state.own(pb.Resource).values()]
    for team in ("support", "sales"):
        expected = {name for name in names if team in owning_teams(world.state, name)}
        assert owned_by(world.state, team) == expected


def test_a_module_cannot_pass_on_what_its_own_parts_newly_call(world):
    staff(world).do("ada", pb.CreateTeamRequest(name="legal"))
    world.install("skill/spare", owned(skill(), "support", "legal"))
    world.set_access("sue", admin_of=["support", "sales"])
    both = module(tickets=skill(calls=["spare"]), seller=agent("sales", ["lookup", "tickets"]))
    with refused("NOT_ALLOWED"):
        world.approve("sue", proposed(world, "module/both", owned(both, "support")))


def test_no_way_of_going_back_changes_owners(world):
    shared(world).install(LOOKUP, skill("Third."))
    world.install(LOOKUP, owned(skill("Fourth."), "sales"))
    for step in (
        lambda: world.previous("pager", LOOKUP),
        lambda: world.activate("otto", 1, LOOKUP),
        lambda: shipped(world, "ada", LOOKUP, restore=3),
        lambda: shipped(world, "ada", LOOKUP, rollback_to=2),
    ):
        step()
        assert world.content(LOOKUP).owners == ["sales"]
    for text, team in [("One.", "support"), ("Two.", "sales")]:
        world.install("module/m", module(orders=owned(tool(text), team)))
    shipped(world, "ada", "module/m", rollback_to=1)
    assert world.content("tool/orders") == owned(tool("One."), "sales")


def test_a_change_whose_base_came_back_under_other_owners_needs_a_rebase(world):
    change_id = shared(world).reviewed(LOOKUP)
    world.install(LOOKUP, owned(skill(), "sales"))
    world.activate("otto", 2, LOOKUP)
    with refused("STALE_BASE", "changed owners"):
        world.promote("ada", change_id)
    world.rebase("ada", change_id)
    assert world.change(change_id).parts[0].owners == ["sales"]


def test_a_rebase_keeps_each_sides_change_to_the_owners(world):
    dropping = proposed(shared(world), LOOKUP, skill(), clear_owners=True)
    whole = proposed(world, LOOKUP, skill(tools=["read", "write"]))
    world.ship(LOOKUP)
    world.rebase("ada", dropping)
    assert not world.change(dropping).parts[0].owners
    world.install(LOOKUP, owned(world.content(LOOKUP), "sales"))
    world.rebase("ada", whole)
    assert world.change(whole).parts[0].owners == ["sales"]
    with refused("MERGE_CONFLICT", "owners"):
        world.rebase("ada", dropping)


def test_a_teams_admin_responds_to_incidents_only_within_their_teams(world):
    shared(world).install("agent/helper", agent(skills=["tickets", "spare"]))
    world.install("agent/helper", agent(skills=["tickets"], prompt="Third."))
    world.install("module/m", owned(module(tickets=skill("B."), lookup=skill("B.")), "support"))
    world.install("persona/warm", owned(persona(), "support"))
    for step in (world.previous, world.disable):
        for resource in (LOOKUP, "module/m", "skill/spare", "persona/warm"):
            with refused("NOT_ALLOWED"):
                step("sue", resource)
    with refused("NOT_ALLOWED", "reaches beyond"):
        world.previous("sue", "agent/helper")
    world.disable("otto", "module/m")
    with refused("NOT_ALLOWED"):
        world.enable("sue", "module/m")


def test_a_teams_admin_ends_a_canary_that_they_could_not_have_approved(world):
    world.approve("ada", change_id := proposed(staff(world), TICKETS, skill(calls=["spare"])))
    with refused("NOT_ALLOWED"):
        world.canary("sue", change_id)
    world.canary("ada", change_id)
    world.disable("sue")
    assert world.change(change_id).state == pb.CHANGE_STATE_REJECTED


def test_a_standing_order_is_held_to_the_owners_of_its_day(world):
    change_id = shared(world).reviewed(LOOKUP, "maya")
    world.approve("pat", change_id)
    order = pb.PromoteRequest(change_id=change_id, promote_time=timestamp(world.now + DAY))
    with refused("NOT_ALLOWED"):
        world.do("mel", order)
    world.do("maya", order)
    world.set_access("pat", member_of=["sales"])
    world.now += DAY
    world.do(None, FollowOrder(change_id))
    assert world.change(change_id).order.refusal and world.live(LOOKUP).version == 2


def test_leads_of_a_declared_owner_answer_gates_and_members_do_not(world):
    staff(world).install("skill/spare", owned(skill(), "support"))
    gate = pb.GateRecord(skill="spare", level=pb.GATE_APPROVE)
    people = map(world.state.principal, ["maya", "sue", "mel", "pat"])
    assert [who.name for who in people if permission(world.state, who, gate)] == ["maya", "sue"]


def test_a_team_with_people_or_resources_cannot_be_removed(world):
    world.do("ada", pb.CreateTeamRequest(name="legal"))
    world.hire("lee", admin_of=["legal"])
    world.install("skill/spare", owned(skill(), "legal"))
    with refused("NOT_ALLOWED"):
        world.set_access("tom", "lee", member_of=["legal"])
    with refused("IN_USE", "skill/spare"):
        world.do("ada", pb.RemoveTeamRequest(name="legal"))
    shipped(world, "lee", "skill/spare", retire=True)
    with refused("IN_USE", "lee"):
        world.do("ada", pb.RemoveTeamRequest(name="legal"))


@pytest.mark.parametrize(
    ("condition", "forbidden", "allowed"),
    [
        ('principal.admin_of.contains("support")', "sue", "mel"),
        ("!principal.leads.containsAny(resource.owners)", "mel", "maya"),
        ('principal.member_of.contains("sales")', "pat", "mel"),
        ("context.changes_owners && !principal.member_of.isEmpty()", "sue", "ada"),
    ],
)
def test_policies_can_refer_to_members_and_owners(world, condition, forbidden, allowed):
    rule = f'forbid (principal, action == Action::"propose", resource) when {{ {condition} }};'
    shared(world).install("policy/p", policy(rule))
    with refused("FORBIDDEN_BY_POLICY"):
        world.propose(forbidden, LOOKUP, content=owned(skill(), "sales"))
    world.propose(allowed, LOOKUP, content=owned(skill(), "sales"))
