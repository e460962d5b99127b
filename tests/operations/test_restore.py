"""The hold that follows a restore."""

import time

import pytest

from playgate import v1 as pb
from playgate.names import KERNEL
from playgate_client import Client, Reason
from playgate_kernel.audit.report import report
from playgate_kernel.domain.directory.restores import FinishRestore, RecordRestore
from playgate_kernel.domain.messages import DAY
from tests.client.steps import refusal
from tests.console.visitor import Visitor
from tests.faults.checks import the_log_verifies
from tests.kernel.domain.test_policies import enact, on
from tests.kernel.domain.world import World, refused
from tests.support.changes import SKILL, promoted
from tests.support.operations import token_in
from tests.support.store import stored_events
from tests.support.waiting import until

ROLLBACK = {"resource": f"skill/{SKILL}", "version": 1, "reason": "It was harmful."}


def test_a_removal_and_a_rollback_are_repeated_before_anybody_is_served(
    company, playgate, empty_database, tmp_path
):
    ada, tom, target = company.client("ada"), company.client("tom"), empty_database()
    ada.set_access(name="tom", access=pb.Access(roles=[pb.ROLE_ADMIN]))
    promoted(ada)
    playgate("backup", tmp_path / "b", "--database-url", company.database_url)
    ada.remove_principal(name="tom")
    ada.activate(**ROLLBACK)
    runtime = company.client("support-agent").runtime()

    token = token_in(playgate("restore", tmp_path / "b", "--database-url", target))
    company.stop()
    company.database_url = target
    company.start()

    for outsider in (tom, tom.acting_as("pg_issued-since"), tom.acting_as("")):
        error = refusal(outsider.resolve, skill=SKILL)
        assert error.reason is Reason.UNAVAILABLE and "restore --finish" in error.message
        assert error.retry_seconds > 30  # Or the SDK would keep a person waiting for that long.
    assert runtime.resolve(SKILL).version == 1
    with Client(company.address, token) as operator:
        assert operator.resolve(skill=SKILL).version == 2
        operator.remove_principal(name="tom")
        operator.activate(**ROLLBACK)
        assert "is open" in playgate("restore", "--finish", "--database-url", target)
        assert refusal(operator.get_principal).reason is Reason.UNAUTHENTICATED

    assert refusal(tom.get_principal).reason is Reason.UNAUTHENTICATED
    assert runtime.resolve(SKILL).version == 1
    promoted(ada)
    until(lambda: runtime.resolve(SKILL).version == 3)
    assert "not held" in playgate("restore", "--finish", "--database-url", target, status=1)
    entries = report(stored_events(target), 0, None).entries
    assert [e.actor for e in entries if e.topic == pb.AUDIT_TOPIC_RECOVERY] == [KERNEL, KERNEL]


def test_no_model_is_called_during_the_hold(start_server, model, playgate):
    server = start_server(anthropic_api_key="a-test-key", anthropic_base_url=model.url)
    where = "--database-url", server.database_url
    operator = server.client("ada").acting_as(token_in(playgate("restore", "--hold", *where)))
    draft = {"resource": f"skill/{SKILL}", "playbook": {"goal": "Help."}}
    change_id = operator.propose(draft=draft, reason="To test.").change_id
    time.sleep(0.2)  # The worker would have claimed it ten times over.
    assert not model.requests and operator.get_change(change_id=change_id).pending_cases
    playgate("restore", "--finish", *where)
    server.client("ada").wait_for_evals(change_id)
    assert model.requests


def test_the_console_and_the_http_api_say_why_and_sign_nobody_out(start_server, playgate):
    server = start_server(http="127.0.0.1:0")
    where, url = ("--database-url", server.database_url), server.replica.console
    with Visitor(base_url=url) as maya, Visitor(base_url=url) as operator:
        maya.submit("/sign-in", token=server.token("maya"))
        token = token_in(playgate("restore", "--hold", *where))
        assert operator.submit("/sign-in", token=token).status_code == 303
        assert operator.get("/catalog").status_code == 200
        page = maya.get("/catalog")
        assert page.status_code == 503 and "restore --finish" in page.text
        bearer = {"authorization": f"Bearer {server.token('runtime')}"}
        answer = maya.post("/playgate.v1.ServingService/Resolve", json={}, headers=bearer)
        assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")
        playgate("restore", "--finish", *where)
        until(lambda: maya.get("/catalog").status_code == 200)


def test_a_lost_token_is_replaced_and_a_held_store_can_be_backed_up_and_restored(
    company, playgate, empty_database, tmp_path
):
    where, target = ("--database-url", company.database_url), empty_database()
    playgate("restore", "--hold", *where)
    token = token_in(playgate("recover-admin", "--reason", "Lost.", *where))
    assert company.client("ada").acting_as(token).get_principal().name.startswith("restore-")
    playgate("backup", tmp_path / "b", *where)
    assert token_in(playgate("restore", tmp_path / "b", "--database-url", target))
    playgate("restore", "--finish", "--database-url", target)
    the_log_verifies(target)


@pytest.mark.parametrize(
    "words", ["", "file --finish", "--open", "--hold --finish", "--hold --open"]
)
def test_options_that_contradict_are_refused(playgate, words):
    assert "Give exactly one of" in playgate("restore", *words.split(), status=1)


@pytest.fixture
def world():
    return World()


def test_the_kernel_decides_nothing_by_itself(world):
    change_id = world.propose("maya")
    world.do(None, RecordRestore(hold=True))
    with refused("UNAVAILABLE"):
        world.evaluate(change_id)


def test_the_token_expires_and_even_then_is_not_called_unauthenticated(world):
    world.do(None, RecordRestore(hold=True), token_for="operator")
    world.now += DAY
    with refused("UNAVAILABLE"):
        world.do("operator", pb.CreateTeamRequest(name="late"))


def test_the_temporary_admin_counts_neither_as_the_last_nor_as_a_former_one(world):
    world.do(None, RecordRestore(hold=True), token_for="operator")
    with refused("LAST_ADMIN"):
        world.do("operator", pb.RemovePrincipalRequest(name="ada"))
    world.do(None, FinishRestore())
    enact(world, on("canary"))
