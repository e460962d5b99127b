import pytest

from playgate import v1 as pb
from tests.kernel.domain.world import NOT_RUN, agent, refused, skill


def test_a_step_out_of_order_is_refused(world):
    proposed, reviewed = world.passed(), world.reviewed()
    promoted = world.ship("skill/lookup")

    for step, change_id in [
        (world.promote, proposed),
        (world.canary, proposed),
        (world.approve, reviewed),
        (world.approve, promoted),
        (world.promote, promoted),
        (world.reject, promoted),
    ]:
        with refused("WRONG_STATE"):
            step("ada", change_id)


def test_a_revision_is_numbered_when_first_served_and_numbers_are_never_reused(world):
    never_served, tried, kept = world.reviewed(), world.reviewed(), world.reviewed()
    world.reject("ada", never_served)

    assert world.canary("ada", tried).version == 2
    world.reject("ada", tried)
    assert world.canary("ada", kept).version == 3
    assert world.canary("ada", kept, 25).version == 3
    assert world.promote("ada", kept).version == 3


def test_a_revision_names_its_real_proposer_reason_and_approver(world):
    world.promote("cd", world.reviewed(approver="maya", reason="Shorter replies."))

    live = world.live()
    assert (live.proposer, live.reason, live.approvals[0].by) == ("ci", "Shorter replies.", "maya")


def test_rejecting_needs_a_reason_and_ends_the_canary_at_once(world):
    world.canary("ada", change_id := world.reviewed())

    with refused("INVALID_ARGUMENT"):
        world.reject("ada", change_id, "")
    world.reject("ada", change_id)

    assert not world.state.resource("skill/tickets").HasField("canary")


def test_while_a_canary_runs_no_other_change_of_that_resource_is_served(world):
    first, second = world.reviewed(), world.reviewed()
    world.canary("ada", first)

    for step in (world.canary, world.promote):
        with refused("CANARY_RUNNING", first):
            step("ada", second)


@pytest.mark.parametrize("percent", [0, 51])
def test_a_canary_takes_from_one_to_fifty_percent(world, percent):
    with refused("INVALID_ARGUMENT", "percent"):
        world.canary("ada", world.reviewed(), percent)


def test_a_canarys_thresholds_cannot_be_moved_while_it_runs(world):
    world.canary("ada", change_id := world.reviewed())

    with refused("INVALID_ARGUMENT", "tolerance"):
        world.canary("ada", change_id, 20, tolerance=0.5)


def test_only_a_change_to_a_live_skill_or_agent_has_a_canary(world):
    for name, content in [("skill/new", skill()), ("agent/new", agent(prompt="Hi."))]:
        with refused("WRONG_STATE", "live skill"):
            world.canary("ada", world.reviewed(name, by="ada", content=content))
    with refused("WRONG_STATE", "live skill"):
        world.canary("ada", world.reviewed("skill/spare", by="ada", retire=True))


@pytest.mark.parametrize(("before", "after"), [([], []), (["tickets"], []), ([], ["tickets"])])
def test_an_agent_with_no_skill_has_no_runs_to_compare_and_so_no_canary(world, before, after):
    world.install("agent/plain", agent(skills=before, prompt="Hi."))
    content = agent(skills=after, prompt="Hello.")
    change_id = world.reviewed("agent/plain", by="ada", content=content)
    with refused("WRONG_STATE", "must hold a skill"):
        world.canary("ada", change_id)
    world.promote("ada", change_id)


def _given(world):
    change_id = world.reviewed(approver="maya")
    world.set_access("maya")
    return change_id


def _automatic(world):
    change_id = world.evaluate(world.propose("maya"))
    world.install("agent/seller", agent("sales", ["tickets"]))
    return change_id


def _a_waiver_by_an_admin_who_is_now_only_the_owner(world):
    world.hire("abe", roles=[pb.ROLE_ADMIN])
    world.waive("abe", change_id := world.evaluate(world.propose("ci"), NOT_RUN))
    world.set_access("abe", leads=["support"])
    return change_id


@pytest.mark.parametrize(
    "lapsed", [_given, _automatic, _a_waiver_by_an_admin_who_is_now_only_the_owner]
)
def test_an_approval_lapses_with_its_givers_standing_and_can_be_given_again(world, lapsed):
    change_id = lapsed(world)

    for step in (world.canary, world.promote):
        with refused("APPROVAL_LAPSED"):
            step("ada", change_id)
    assert world.change(change_id).state == pb.CHANGE_STATE_REVIEWED
    assert change_id in world.inbox("ada")
    world.waive("ada", change_id)
    world.promote("ada", change_id)
    assert [approval.by for approval in world.live().approvals] == ["ada"]


def test_activation_restores_a_revision_byte_for_byte_and_rejects_the_canary(world):
    first = world.live()
    world.ship()
    world.canary("ada", change_id := world.reviewed())

    world.activate("otto", 1)

    assert world.recorded == ["change_rejected", "revision_withdrawn", "revision_activated"]
    assert (world.live().version, world.live().content) == (1, first.content)
    assert world.change(change_id).state == pb.CHANGE_STATE_REJECTED
    assert world.promote("ada", world.reviewed()).version == 4


def test_only_a_revision_that_was_live_can_be_activated(world):
    world.canary("ada", change_id := world.reviewed())
    world.reject("ada", change_id)

    for version, reason in [
        (2, "WRONG_STATE"),
        (3, "NOT_FOUND"),
        (0, "NOT_FOUND"),
        (1, "NO_CHANGE"),
    ]:
        with refused(reason):
            world.activate("ada", version)


def test_activation_is_for_a_human_admin_or_operator_with_a_reason(world):
    world.ship()
    world.hire("robot", pb.PRINCIPAL_KIND_SERVICE, roles=[pb.ROLE_OPERATOR])

    for who in ("maya", "cd", "robot"):
        with refused("NOT_ALLOWED"):
            world.activate(who, 1)
    with refused("INVALID_ARGUMENT"):
        world.activate("ada", 1, reason="")


def test_a_revision_that_refers_to_something_gone_cannot_be_activated(world):
    world.install("agent/helper", agent(skills=["spare"]))
    world.ship("skill/tickets", by="ada", retire=True)

    with refused("BAD_REFERENCE", "skill/tickets"):
        world.activate("ada", 1, "agent/helper")
