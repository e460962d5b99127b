import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.routing import on_canary
from playgate_kernel.domain.kinds.policy_validation import policy_problems
from playgate_kernel.domain.messages import DAY, timestamp
from playgate_kernel.domain.policy import cedar
from playgate_kernel.domain.policy.tool_calls import check_action
from playgate_server.demo_company import POLICIES
from tests.kernel.domain.world import World, agent, refused, skill
from tests.support.kinds import module, persona, policy

ADMIN = [pb.ROLE_ADMIN]
EVERYTHING = "forbid (principal, action, resource);"
TWO_APPROVERS = POLICIES["two-approvers"].rules
LARGE_REFUNDS = POLICIES["large-refunds"].rules


def on(action, condition="true"):
    return f'forbid (principal, action == Action::"{action}", resource) when {{ {condition} }};'


def enact(world, rules, name="rule"):
    world.install(f"policy/{name}", policy(rules))


def repeal(world, name="rule"):
    change_id = world.propose("ada", f"policy/{name}", retire=True)
    world.approve("ada", change_id)
    world.promote("ada", change_id)


def check(world, arguments, who="runtime", tool="refund", **fields):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    request = pb.CheckActionRequest(tool=tool, arguments=text, **fields)
    return check_action(world.state, world.state.principal(who), world.now, request)


@pytest.fixture
def risky(world):
    world.install("skill/tickets", skill(risk=pb.RISK_HIGH))
    enact(world, TWO_APPROVERS)
    return world


@pytest.mark.parametrize(
    ("rules", "saying"),
    [
        ("", "at least one"),
        ("permit (principal, action, resource);", "only tighten"),
        ("forbid (principal", "cannot read"),
        ("forbid (principal == ?principal, action, resource);", "template"),
        (on("aprove"), "aprove"),
        (on("approve", "context.aprovers < 2"), "aprovers"),
        (on("approve", 'resource.risk == Risk::"hihg"'), "hihg"),
        (on("approve", 'resource in Kind::"policy"'), "policy"),
        (on("approve", 'resource in Team::"Sales"'), "lower case"),
        (on("approve", 'resource == Resource::"tickets"'), "KIND/NAME"),
        (on("approve", "(" * 5000 + "true" + ")" * 5000), "split it"),
        (on("approve", "if true then true else " * 2000 + "true"), "split it"),
        (on("approve", "// \r" + "[" * 5000 + "]" * 5000), "split it"),
        (on("approve", " && ".join(["context.is_new"] * 90)), "simplify"),
        ("(;" * 5000, "split it"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_rule_that_would_loosen_idle_or_overwhelm_the_parser_is_refused(world, rules, saying):
    with refused("INVALID_ARGUMENT", saying) as caught:
        world.propose("tom", "policy/rule", content=policy(rules))
    assert caught.value.problems[0].field == "draft.content.policy.rules"


def test_brackets_in_text_and_comments_do_not_count_against_a_rule(world):
    enact(world, f"// {'(' * 500}\n" + on("propose", f'resource.name == "{"[" * 500}"'))

    assert world.propose("maya")


def test_the_first_of_two_approvals_is_kept_and_the_change_waits_for_the_others(risky):
    change_id = risky.passed()

    assert risky.approve("maya", change_id).state == pb.CHANGE_STATE_PROPOSED
    assert (risky.inbox("maya"), risky.inbox("ada")) == ([], [change_id])
    assert "rule wants another approver" in risky.card("ada", change_id).notes[-1]
    with refused("NEEDS_ANOTHER_APPROVER"):
        risky.approve("maya", change_id)
    with refused("WRONG_STATE"):
        risky.promote("maya", change_id)

    assert risky.approve("ada", change_id).state == pb.CHANGE_STATE_REVIEWED
    risky.promote("maya", change_id)
    assert [approval.by for approval in risky.live().approvals] == ["maya", "ada"]


def test_when_one_of_two_approvals_lapses_the_other_does_not_carry_the_change(risky):
    change_id = risky.reviewed(approver="maya")
    risky.approve("ada", change_id)
    risky.set_access("maya")

    for release in (risky.canary, risky.promote):
        with refused("APPROVAL_LAPSED", "wants another approver"):
            release("ada", change_id)
    risky.set_access("pat", leads=["support"])
    risky.approve("pat", change_id)
    risky.promote("ada", change_id)


def test_once_the_policy_is_gone_the_one_approver_can_move_the_change_on(risky):
    change_id = risky.reviewed(approver="maya")
    repeal(risky)

    assert risky.inbox("maya") == [change_id]
    assert risky.approve("maya", change_id).state == pb.CHANGE_STATE_REVIEWED


def test_lowering_the_risk_or_raising_it_needs_both_approvers(risky):
    for name, risk in (("tickets", pb.RISK_LOW), ("spare", pb.RISK_HIGH)):
        change_id = risky.passed(f"skill/{name}", by="ada", content=skill(risk=risk))

        assert risky.approve("ada", change_id).state == pb.CHANGE_STATE_PROPOSED


@pytest.mark.parametrize(
    "rules", [on("approve"), on("auto_approve"), on("approve", "context.approvers < 2")]
)
def test_a_policy_stops_an_automatic_approval(world, rules):
    assert world.change(world.evaluate(world.propose("maya"))).state == pb.CHANGE_STATE_REVIEWED
    enact(world, rules)

    assert not world.change(world.evaluate(world.propose("maya"))).approvals


def test_a_policy_can_forbid_waivers_alone(world):
    enact(world, on("waive"))
    change_id = world.propose("ada", "skill/notes", content=skill("New.", cases=()))

    with refused("FORBIDDEN_BY_POLICY", "rule forbids waive on skill/notes"):
        world.waive("ada", change_id)
    assert world.ship()


def test_a_freeze_holds_promotions_for_its_window_and_no_longer(world):
    change_id, end = world.reviewed(), timestamp(world.now + DAY).ToJsonString()
    enact(world, '@id("winter")' + on("promote", f'context.now < datetime("{end}")'), "freeze")

    with refused("FORBIDDEN_BY_POLICY", "freeze/winter"):
        world.promote("ada", change_id)
    world.now += DAY
    world.promote("ada", change_id)


def test_a_new_policy_is_applied_to_approvals_already_given(world):
    change_id = world.reviewed(approver="maya")
    enact(world, on("approve", '!(principal in Role::"admin")'))

    with refused("APPROVAL_LAPSED"):
        world.promote("ada", change_id)
    world.approve("ada", change_id)
    world.promote("ada", change_id)


def test_approvers_wanted_only_for_promotion_can_come_during_the_canary(world):
    enact(world, on("promote", 'context.canary != Canary::"safe" && context.approvers < 2'))
    change_id = world.reviewed(approver="maya")
    world.canary("maya", change_id)

    with refused("NEEDS_ANOTHER_APPROVER"):
        world.promote("maya", change_id)
    with refused("WRONG_STATE"):
        world.approve("maya", change_id)
    world.approve("ada", change_id)
    world.promote("maya", change_id)


def test_a_safe_canary_can_be_demanded_before_promotion(world):
    enact(world, on("promote", 'context.canary != Canary::"safe"'))
    change_id = world.reviewed()
    world.canary("ada", change_id)
    with refused("FORBIDDEN_BY_POLICY"):
        world.promote("ada", change_id)

    passed = {"status": pb.RUN_STATUS_COMPLETED, "verdict": pb.VERDICT_PASS}
    under = {"skill": "tickets", "canary_id": change_id, "canary_percent": 10, **passed}
    world.report(
        *(
            pb.Run(id=task, task_id=task, version=1 + on_canary(change_id, task, 10), **under)
            for task in map(str, range(1000))
        )
    )
    world.promote("ada", change_id)


def test_a_rule_can_pick_out_a_teams_resources(world):
    enact(world, on("propose", 'resource in Team::"sales"'))

    assert world.propose("ada", "skill/tickets")
    for resource, edit in [
        ("skill/lookup", {}),
        ("agent/helper", {"content": agent("sales", ["tickets"])}),
        ("agent/seller", {"content": agent("support", ["lookup"])}),
    ]:
        with refused("FORBIDDEN_BY_POLICY"):
            world.propose("ada", resource, **edit)


def test_no_policy_locks_out_policy_changes_rejections_or_activation(world):
    world.ship()
    waiting = world.reviewed()
    enact(world, EVERYTHING)

    with refused("FORBIDDEN_BY_POLICY"):
        world.propose("ada")
    with refused("FORBIDDEN_BY_POLICY"):
        world.amend("ada", waiting)
    world.reject("ada", waiting)
    world.activate("otto", 1)
    enact(world, EVERYTHING, "another")
    repeal(world), repeal(world, "another")
    assert world.ship()


def test_a_policy_in_a_module_exempts_no_other_part(world):
    enact(world, on("promote", 'resource in Kind::"persona"'))
    both = module(rule=policy(on("canary")), warm=persona())
    change_id = world.reviewed("module/both", by="ada", content=both)

    with refused("FORBIDDEN_BY_POLICY", "persona/warm"):
        world.promote("ada", change_id)


def test_a_rule_that_fails_forbids(world):
    enact(world, on("propose", "context.hour + 9223372036854775807 + 1 < 0"))

    with refused("FORBIDDEN_BY_POLICY", "could not be evaluated.*overflow"):
        world.propose("ada")


@pytest.mark.parametrize("inside_a_module", [False, True])
def test_nobody_approves_their_own_policy_while_another_admin_exists(world, inside_a_module):
    world.hire("bea", roles=ADMIN)
    content = module(rule=policy(EVERYTHING)) if inside_a_module else policy(EVERYTHING)
    resource = "module/rule" if inside_a_module else "policy/rule"
    own = world.propose("ada", resource, content=content)
    ghosted = world.propose("maya", resource, pb.Origin(written_by="ADA"), content=content)

    for change_id in (own, ghosted):
        for approve in (world.approve, world.waive):
            with refused("NOT_ALLOWED", "not among its authors"):
                approve("ada", change_id)
        with refused("NOT_ALLOWED"):
            world.approve("maya", change_id)
        world.approve("bea", change_id)


def test_an_admin_who_amends_a_policy_becomes_its_author(world):
    world.hire("bea", roles=ADMIN)
    change_id = world.propose("tom", "policy/rule", content=policy(EVERYTHING))
    world.amend("ada", change_id, content=policy(on("canary")))

    with refused("NOT_ALLOWED"):
        world.approve("ada", change_id)


def test_retiring_a_policy_needs_another_admin_too(world):
    enact(world, EVERYTHING)
    world.hire("bea", roles=ADMIN)

    with refused("NOT_ALLOWED"):
        repeal(world)


@pytest.mark.parametrize("removed", [False, True])
def test_getting_rid_of_the_other_admin_helps_only_a_week_before_proposing(world, removed):
    world.hire("bea", roles=ADMIN)
    world.do("ada", pb.RemovePrincipalRequest(name="bea")) if removed else world.set_access("bea")
    world.now += 6 * DAY
    early = world.propose("ada", "policy/rule", content=policy(EVERYTHING))
    world.now += 2 * DAY

    with refused("NOT_ALLOWED"):
        world.approve("ada", early)
    world.approve("ada", world.propose("ada", "policy/rule", content=policy(EVERYTHING)))


def test_a_sole_admins_approval_lapses_when_another_admin_arrives(world):
    change_id = world.reviewed("policy/rule", by="ada", content=policy(EVERYTHING))
    world.hire("bea", roles=ADMIN)

    with refused("APPROVAL_LAPSED"):
        world.promote("ada", change_id)


@pytest.fixture(scope="module")
def refunds():
    enact(world := World(), LARGE_REFUNDS, "refunds")
    return world


@pytest.mark.parametrize(
    ("arguments", "ruling"),
    [
        ('{"amount": 500}', pb.RULING_ALLOW),
        ('{"amount": "19.99", "lines": [1, 2], "note": null}', pb.RULING_ALLOW),
        ('{"amount": 500.01}', pb.RULING_NEEDS_APPROVAL),
        ('{"amount": "900"}', pb.RULING_NEEDS_APPROVAL),
        ('{"amount": 5e3}', pb.RULING_NEEDS_APPROVAL),
        ("", pb.RULING_NEEDS_APPROVAL),
        ('{"amount": 500.000000000000000000000000000000001}', pb.RULING_DENY),
        ('{"amount": 1e999999999999999999999}', pb.RULING_DENY),
        ('{"amount": 922337203685478}', pb.RULING_DENY),
        ('{"amount": NaN}', pb.RULING_DENY),
        ('{"amount": "$900"}', pb.RULING_DENY),
        ('{"amount": [900]}', pb.RULING_DENY),
        ('{"amount": {"__extn": {"fn": "decimal", "arg": "1.0"}}}', pb.RULING_DENY),
        ('{"amount": 900, "note": "\\ud800"}', pb.RULING_DENY),
    ],
)
def test_a_refund_is_allowed_only_if_it_is_plainly_within_the_limit(refunds, arguments, ruling):
    answer = check(refunds, arguments, tool="Refund")

    assert (answer.ruling, answer.rule) == (ruling, "" if ruling == pb.RULING_ALLOW else "refunds")
    assert answer.SerializeToString()


@settings(derandomize=True)
@given(st.decimals("499.9999", "500.0001", places=9) | st.decimals(allow_nan=False))
def test_no_amount_over_the_limit_is_ever_allowed(refunds, amount):
    allowed = check(refunds, {"amount": str(amount)}).ruling == pb.RULING_ALLOW

    assert not allowed or amount <= Decimal(500)


@pytest.mark.parametrize(
    "arguments",
    ['{"amount": 900, "amount": 1}', '{"a.b": 1, "a": {"b": 2}}', "[]", "{", "[" * 100_000],
    ids=lambda text: text[:20],
)
def test_arguments_that_are_unreadable_or_ambiguous_are_refused(refunds, arguments):
    with refused("INVALID_ARGUMENT", "arguments"):
        check(refunds, arguments)


def test_a_rule_can_look_at_the_agent_its_team_the_skill_and_nested_text(world):
    outside = 'context.texts.hasTag("to.host") && context.texts.getTag("to.host") != "example.com"'
    enact(world, on("call_tool", f'principal in Team::"sales" && {outside}'), "sales")
    enact(world, on("call_tool", 'context.skill == Resource::"skill/notes"'), "notes")
    enact(world, on("call_tool", 'resource.name like "drop*" && context.approvers < 2'), "drop")
    away = {"to": {"host": "example.org"}}

    assert (
        check(world, away, agent="Seller").rule == check(world, away, who="seller").rule == "sales"
    )
    assert check(world, away, agent="helper", skill="tickets").ruling == pb.RULING_ALLOW
    assert check(world, {}, skill="Notes").rule == "notes"
    assert check(world, {}, tool="drop_table").ruling == pb.RULING_DENY


def test_nobody_escapes_a_rule_by_asking_under_another_name(refunds):
    for who, fields, reason in [
        ("seller", {"agent": "helper"}, "NOT_ALLOWED"),
        ("seller", {"skill": "tickets"}, "NOT_ALLOWED"),
        ("ci", {}, "NOT_ALLOWED"),
        ("runtime", {"agent": "seler"}, "NOT_FOUND"),
        ("runtime", {"skill": "tikets"}, "NOT_FOUND"),
    ]:
        with refused(reason):
            check(refunds, {}, who, **fields)


def test_rules_are_parsed_once_for_each_set_of_live_policies(risky):
    risky.ship("skill/lookup")
    parses = cedar.rulebook.cache_info().misses

    risky.ship("skill/lookup")

    assert cedar.rulebook.cache_info().misses == parses


def test_the_rules_in_the_manual_are_valid():
    page = (Path(__file__).parents[3] / "docs/policies.md").read_text()
    examples = re.findall(r"```cedar\n(.*?)```", page, re.DOTALL)

    assert examples
    assert not list(policy_problems(pb.Policy(rules="".join(examples))))
