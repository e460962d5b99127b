"""The short-lived tokens that signing in gives."""

import pytest

from playgate import v1 as pb
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.domain.directory.tokens import MAX_SESSIONS, MAX_TOKENS, SESSION_LIFETIME
from playgate_kernel.domain.messages import DAY, SECOND, timestamp
from tests.kernel.domain.world import PERSON, refused


def sign_in(world, who, session="session", **fields):
    return world.do(who, pb.IssueTokenRequest(session=True, **fields), token_for=session).token_id


def works(world, session="session"):
    """Gets past authentication, and is then refused for a reason that records nothing."""
    with refused("NOT_FOUND"):
        world.do(session, pb.RevokeTokenRequest(token_id="none"))
    return True


def has_ended(world, session="session"):
    with refused("UNAUTHENTICATED"):
        world.do(session, pb.RevokeTokenRequest(token_id="none"))
    return True


@pytest.mark.parametrize("who", ["tom", "ci", "helper"])
def test_any_principal_can_sign_in_and_out_and_keeps_its_own_token(world, who):
    session_id = sign_in(world, who)
    assert works(world)

    world.do("session", pb.RevokeTokenRequest(token_id=session_id))

    assert has_ended(world) and works(world, who)
    Verifier().verify(world.stored)


def test_nobody_signs_in_for_another(world):
    for name in ("maya", "ci"):
        with refused("NOT_ALLOWED", f"{name} alone"):
            sign_in(world, "ada", name=name)


def test_revoking_a_token_ends_its_sessions_and_no_others(world):
    laptop = world.do("maya", pb.IssueTokenRequest(), token_for="laptop").token_id
    sign_in(world, "laptop")
    sign_in(world, "maya", "other")

    world.do("maya", pb.RevokeTokenRequest(token_id=laptop))

    assert has_ended(world) and works(world, "other")
    world.do("ada", pb.ResetTokensRequest(name="maya", reason="Lost."))
    assert has_ended(world, "other")


@pytest.mark.parametrize(
    ("parent_lasts", "asked", "lasts"),
    [
        (9 * DAY, 9 * DAY, SESSION_LIFETIME),
        (60 * SECOND, DAY, 60 * SECOND),
        (DAY, DAY // 24, DAY // 24),
    ],
)
def test_a_session_ends_at_the_earliest_of_its_limits(world, parent_lasts, asked, lasts):
    began = world.now
    parent = pb.IssueTokenRequest(expire_time=timestamp(began + parent_lasts))
    world.do("maya", parent, token_for="maya")
    sign_in(world, "maya", expire_time=timestamp(began + asked))

    world.now = began + lasts - 2 * SECOND
    assert works(world)
    world.now += 2 * SECOND
    assert has_ended(world)


@pytest.mark.parametrize(
    "command",
    [
        pb.IssueTokenRequest(),
        pb.IssueTokenRequest(session=True),
        pb.IssueTokenRequest(name="ci"),
        pb.ResetTokensRequest(name="ada", reason="To stay."),
        pb.CreatePrincipalRequest(name="eve", kind=PERSON),
    ],
)
def test_even_an_admins_session_obtains_no_token(world, command):
    sign_in(world, "ada")
    with refused("NOT_ALLOWED", "A session cannot"):
        world.do("session", command)


def test_sessions_and_tokens_have_limits_of_their_own(world):
    sign_in(world, "tom", "oldest")
    for _ in range(MAX_TOKENS - 1):
        world.do("tom", pb.IssueTokenRequest())
    with refused("LIMIT_REACHED", "100 tokens"):
        world.do("tom", pb.IssueTokenRequest())
    for _ in range(MAX_SESSIONS - 1):
        sign_in(world, "tom")
    assert works(world, "oldest")

    sign_in(world, "tom")

    assert has_ended(world, "oldest") and works(world)
    assert len(world.state.principal("tom").tokens) == MAX_TOKENS + MAX_SESSIONS
    Verifier().verify(world.stored)


def test_expired_sessions_do_not_pile_up(world):
    for _ in range(5):
        sign_in(world, "tom")
        world.now += SESSION_LIFETIME
    assert len(world.state.principal("tom").tokens) == 2
