"""What sign-ins, groups, logins and trusts give, and when it ends."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import digest
from playgate_client.sentences import deed
from playgate_kernel.audit.report import report
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.domain.directory.lapses import RecordLapses
from playgate_kernel.domain.directory.logins import CollectLogin
from playgate_kernel.domain.directory.restores import FinishRestore, RecordRestore
from playgate_kernel.domain.directory.tokens import RecoverAdmin
from playgate_kernel.domain.messages import DAY, SECOND, nanoseconds, timestamp
from tests.kernel.domain.canaries import wait
from tests.kernel.domain.world import AGENT, SERVICE, World, refused
from tests.support.sign_on import (
    CODE,
    ISSUER,
    SAM,
    TRUST,
    confirmed,
    exchange,
    log_in,
    map_group,
    sign_in,
)

LEAD, ADMIN = {"leads": ["support"]}, {"roles": [pb.ROLE_ADMIN]}


def access(world, name=SAM):
    return world.state.principal(name).access


def test_a_new_account_approves_nothing_until_it_is_confirmed(world):
    map_group(world, "staff", **LEAD, **ADMIN)
    sign_in(world, "staff", "unmapped")
    sign_in(world, "staff")
    assert access(world) == pb.Access(member_of=["support"])
    with refused("NOT_ALLOWED"):
        world.approve(SAM, change_id := world.passed())
    with refused("NOT_ALLOWED"):
        world.do(SAM, pb.ConfirmPersonRequest(name=SAM))
    world.do("ada", pb.ConfirmPersonRequest(name=SAM))
    world.approve(SAM, change_id)


def test_a_new_account_proposes_nothing_until_it_is_confirmed(world):
    map_group(world, "staff", **LEAD)
    sign_in(world, "staff")
    with refused("NOT_ALLOWED", "sign-on confirm"):
        world.propose(SAM)
    with refused("NOT_ALLOWED", "sign-on confirm"):
        world.propose(SAM, "persona/calm", content=pb.Content(persona={"voice": "Calm."}))
    world.do("ada", pb.ConfirmPersonRequest(name=SAM))
    assert world.change(world.propose(SAM)).proposer == SAM


def test_once_everybody_is_linked_nobody_needs_confirming(world):
    map_group(world, "staff", **LEAD)
    for name in ("ada", "maya", "pat", "tom", "audrey", "otto"):
        sign_in(world, "staff", name=name, linking=name)
    sign_in(world, "staff")
    assert access(world) == pb.Access(**LEAD)


def test_a_person_is_their_subject_and_never_their_name(world):
    confirmed(world, **LEAD)
    for name in (SAM.upper(), "ada", "ci"):
        with refused("ALREADY_EXISTS", "link it"):
            sign_in(world, "staff", name=name, subject="somebody else")
    sign_in(world, "staff", name="renamed@example.com", subject=SAM)
    assert world.events[-1].signed_in.name == SAM
    with refused("ALREADY_EXISTS", SAM):
        sign_in(world, "staff", linking="maya")
    world.do("ada", pb.RemovePrincipalRequest(name=SAM))
    with refused("NOT_ALLOWED", "removed"):
        sign_in(world, "staff", name="renamed@example.com", subject=SAM)


@pytest.mark.parametrize(("name", "kind"), [("a@b.c", SERVICE), ("a@b.c", AGENT), ("a@b/../c", 1)])
def test_only_a_person_is_named_by_an_address(world, name, kind):
    with refused("INVALID_ARGUMENT"):
        world.hire(name, kind)
    world.hire("o'neil+x@example.com")


def test_leaving_a_group_ends_its_access_at_the_next_sign_in(world):
    confirmed(world, **LEAD)
    change_id = world.reviewed(approver=SAM)
    assert not sign_in(world).token_id
    assert not world.state.principal(SAM).tokens
    with refused("APPROVAL_LAPSED"):
        world.promote("ada", change_id)
    with refused("NOT_ALLOWED", "no group"):
        sign_in(world)


@pytest.mark.parametrize("days", [7, -1], ids=["time passes", "the clock was ahead"])
def test_an_approval_lapses_with_no_sign_in_before_any_chore_has_run(world, days):
    confirmed(world, **LEAD)
    change_id = world.reviewed(approver=SAM)
    world.now += days * DAY
    with refused("APPROVAL_LAPSED"):
        world.promote("ada", change_id)
    assert world.recorded == ["access_lapsed"]
    sign_in(world, "staff")
    world.promote("ada", change_id)


@pytest.mark.parametrize(("days", "outcome"), [(6, "revision_promoted"), (8, "order_refused")])
def test_a_standing_order_outlasts_its_givers_session_but_not_their_access(world, days, outcome):
    confirmed(world, **LEAD)
    world.promote(SAM, world.reviewed(), promote_time=timestamp(world.now + days * DAY))
    world.do(SAM, pb.RevokeTokenRequest(token_id=world.credentials[SAM][:12]))
    assert wait(world, days * DAY // SECOND)[-1] == outcome


def test_a_changed_mapping_applies_at_once_and_leaves_what_was_given_by_name(world):
    confirmed(world, **LEAD)
    world.set_access(SAM, roles=[pb.ROLE_AUDITOR])
    map_group(world, "staff", member_of=["sales"])
    assert access(world) == pb.Access(roles=[pb.ROLE_AUDITOR], member_of=["sales"])
    world.do("ada", pb.UnmapGroupRequest(group="staff"))
    assert access(world) == pb.Access(roles=[pb.ROLE_AUDITOR])


def test_a_team_that_a_group_is_mapped_to_stays(world):
    world.do("ada", pb.CreateTeamRequest(name="new"))
    map_group(world, "staff", admin_of=["NEW"])
    with refused("IN_USE", "staff"):
        world.do("ada", pb.RemoveTeamRequest(name="new"))


def test_a_linked_persons_tokens_end_with_their_sign_in_but_an_admins_go_on(world):
    map_group(world, "staff")
    sign_in(world, "staff", name="maya", linking="maya")
    sign_in(world, "staff", name="ada", linking="ada")
    assert nanoseconds(world.do("maya", pb.IssueTokenRequest()).token_expire_time) > world.now
    world.now += 7 * DAY
    with refused("UNAUTHENTICATED"):
        world.propose("maya")
    with refused("WRONG_STATE", "until they sign in"):
        world.do("ada", pb.ResetTokensRequest(name="maya", reason="Lost."))


def test_an_admin_who_may_lapse_does_not_let_the_last_one_go(world):
    confirmed(world, **ADMIN)
    with refused("LAST_ADMIN"):
        world.set_access("ada", by=SAM)
    world.do(None, RecoverAdmin("", "Lost."))
    assert world.events[-1].stream == "principal/ada"
    world.now += 7 * DAY
    world.do(None, RecordLapses())
    assert [each.name for each in world.state.former_admins()] == [SAM]


def test_lapses_wait_for_the_end_of_a_hold(world):
    confirmed(world, **LEAD)
    world.do(None, RecordRestore(hold=True))
    world.now += 7 * DAY
    world.do(None, FinishRestore())
    world.do(None, RecordLapses())
    assert world.recorded == ["access_lapsed"]


def test_an_admins_link_is_a_reset_and_the_report_shows_every_change(world):
    confirmed(world, **LEAD)
    world.do("ada", pb.LinkPersonRequest(name="maya", issuer=ISSUER, subject="m", reason="Lost."))
    with refused("UNAUTHENTICATED"):
        world.propose("maya")
    assert world.state.principal("maya").last_reset.by == "ada"
    sign_in(world, "staff")
    world.now += 7 * DAY
    world.do(None, RecordLapses())
    assert [(e.topic, e.detail) for e in report(world.stored, 0, None).entries[-5:]] == [
        (pb.AUDIT_TOPIC_SIGN_ON, "The group staff gives: leads support"),
        (pb.AUDIT_TOPIC_PRINCIPAL_ADDED, f"A person, {SAM} at {ISSUER}: member of support"),
        (
            pb.AUDIT_TOPIC_ACCESS_CHANGED,
            "Confirmed to have no other account, and now has leads support",
        ),
        (pb.AUDIT_TOPIC_TOKEN_RESET, f"Linked to m at {ISSUER}: Lost."),
        (
            pb.AUDIT_TOPIC_ACCESS_CHANGED,
            "From leads support to no role, because they had not signed in",
        ),
    ]
    assert all(map(deed, world.events))


def test_a_login_is_collected_once_and_cannot_renew_itself(world):
    confirmed(world, **ADMIN)
    with refused("INVALID_ARGUMENT", "check each letter"):
        world.do(SAM, pb.ConfirmLoginRequest(user_code=CODE[1] + CODE[0] + CODE[2:]))
    first = log_in(world, SAM)
    with refused("UNAUTHENTICATED"):
        world.do(None, CollectLogin(digest(CODE.encode())))
    assert log_in(world, "terminal").token_expire_time == first.token_expire_time
    for who in (SAM, "terminal"):
        with refused("NOT_ALLOWED", "session"):
            world.do(who, pb.IssueTokenRequest())
    with refused("NOT_ALLOWED", "session"):
        world.do(SAM, pb.IssueTokenRequest(name="ci"))
    assert world.do("terminal", pb.IssueTokenRequest(name="ci")).token_id


def test_a_login_ends_with_the_token_that_confirmed_it(world):
    log_in(world, "maya")
    world.do("maya", pb.RevokeTokenRequest(token_id=world.credentials["maya"][:12]))
    with refused("UNAUTHENTICATED"):
        world.propose("terminal")


def test_a_trusted_job_is_its_service_for_minutes(world):
    world.do("ada", pb.AddTrustRequest(trust=TRUST))
    for wrong in ({"repository": "acme/skills-fork"}, {"service": "cd"}):
        with refused("UNAUTHENTICATED"):
            exchange(world, **wrong)
    exchange(world)
    assert world.change(world.propose("job")).proposer == "ci"
    world.now += 15 * 60 * SECOND
    with refused("UNAUTHENTICATED"):
        world.propose("job")
    world.do("ada", pb.RemoveTrustRequest(name="repo"))
    with refused("UNAUTHENTICATED"):
        exchange(world)


@pytest.mark.parametrize(
    "wrong",
    [
        {"service": "ada"},
        {"issuer": "http://id.example"},
        {"issuer": "http://127.0.0.1.example"},
        {"issuer": "http://localhost:1@id.example"},
        {"claims": [{"name": "ref", "value": "refs/heads/main"}]},
        {"minutes": 61},
    ],
)
def test_a_trust_that_is_too_wide_is_refused(world, wrong):
    with refused("INVALID_ARGUMENT", next(iter(wrong))):
        world.do("ada", pb.AddTrustRequest(trust=TRUST | wrong))


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 4), st.integers(-1, 3)), min_size=10)
)
def test_nobody_keeps_a_group_past_their_time(steps):
    world = World()
    map_group(world, "staff", **LEAD)
    for name, lasts, passing in steps:
        try:
            sign_in(world, *(["staff"] if lasts else []), name=name, days=lasts or 1)
        except PlaygateError as refusal:
            assert "no group" in refusal.message
        world.now += passing * DAY
        world.do(None, RecordLapses())
        for person in world.state.people_in_groups():
            identity = person.identity
            assert nanoseconds(identity.sign_in_time) < world.now < nanoseconds(identity.lapse_time)
    Verifier().verify(world.stored)
