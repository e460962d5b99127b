"""A replica guesses that it writes alone, and nothing that it decided on a wrong guess stands."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from playgate import v1 as pb
from playgate_kernel.domain.secret_shapes import suspects_in
from playgate_kernel.log import schema, writer
from tests.kernel.domain.test_secret_shapes import TOKENS
from tests.kernel.domain.world import refused
from tests.support.changes import SKILL, TICKET, draft
from tests.support.operations import holding, report, waiting_for_locks
from tests.support.store import connect, sql, stored_events, tamper
from tests.support.waiting import until

COLUMNS = "notification_id, originator_id, originator_version, topic, state"


@pytest.fixture(autouse=True)
def _no_polling(monkeypatch):
    """So a replica learns of another's writes only when it is asked something."""
    monkeypatch.setattr(writer, "POLL_SECONDS", 3600)


@pytest.fixture
def behind(company, start_server):
    """A second replica, which misses whatever `company` writes from now on."""
    return start_server(database_url=company.database_url)


def with_payloads(server):
    return {stream for (stream,) in sql(server.database_url, "SELECT stream FROM payloads")}


def in_one_batch(server, *calls):
    """Queues the calls, in order, behind a command that waits for the lock."""
    url, queued = server.database_url, []
    with ThreadPoolExecutor(len(calls) + 1) as pool, holding(url):
        pool.submit(server.client("ada").create_team, name="first")
        until(lambda: waiting_for_locks(url))
        for call in calls:
            queued.append(pool.submit(call))
            until(lambda: len(server.replica.store.writer.queue) == len(queued))
    return [call.result() for call in queued]


def test_a_refusal_on_a_stale_state_does_not_stand(company, behind):
    position = company.client("ada").create_team(name="new").position
    assert behind.replica.store.state.position < position

    assert behind.client("ada").remove_team(name="new").position == position + 1


def test_a_success_on_a_stale_state_does_not_stand_even_if_it_adds_no_event(company, start_server):
    position = report(company.client("runtime"), "a").position
    behind = start_server(database_url=company.database_url)
    runtime = behind.client("runtime")
    assert report(runtime, "a").position == position
    company.client("ada").remove_principal(name="runtime")
    assert behind.replica.store.state.position == position

    with refused("UNAUTHENTICATED"):
        report(runtime, "a")


def test_a_report_on_a_stale_state_leaves_neither_event_nor_payload(company, behind):
    position = company.client("ada").remove_principal(name="runtime").position
    assert behind.replica.store.state.position < position

    with refused("UNAUTHENTICATED"):
        report(behind.client("runtime"), "a")

    assert len(stored_events(company.database_url)) == position
    assert "run/a" not in with_payloads(company)


def test_an_erasure_on_a_stale_state_erases_nothing(company, start_server):
    report(ada := company.client("ada"), "a")
    issued = ada.issue_token()
    behind = start_server(database_url=company.database_url)
    position = ada.revoke_token(name="ada", token_id=issued.token_id).position
    assert behind.replica.store.state.position < position

    with refused("UNAUTHENTICATED"):
        behind.client("ada").acting_as(issued.token).erase_run(run_id="a")

    assert "run/a" in with_payloads(company)


def start(client):
    return client.start_execution(skill=SKILL, payload=TICKET)


def test_nothing_is_written_while_another_holds_the_lock(company):
    url, ada = company.database_url, company.client("ada")
    before, others = stored_events(url), with_payloads(company)

    with ThreadPoolExecutor() as pool, holding(url):
        starting = pool.submit(start, ada)
        until(lambda: starting.done() or waiting_for_locks(url))
        assert stored_events(url) == before and with_payloads(company) == others

    assert starting.result().position == len(before) + 2
    assert ada.get_run(run_id=starting.result().execution_id).payload.inputs


def test_a_payload_that_is_written_and_erased_in_one_batch_is_gone(company):
    ada, others = company.client("ada"), with_payloads(company)
    report(ada, "earlier")
    erased, kept = start(ada).execution_id, start(ada).execution_id

    in_one_batch(
        company,
        partial(ada.stop_execution, execution_id=erased, payload={"note": "Private."}),
        partial(ada.erase_run, run_id=erased),
        partial(ada.erase_run, run_id="earlier"),
    )

    assert with_payloads(company) - others == {f"execution/{kept}"}
    assert ada.get_run(run_id=erased).record.erased


def test_a_retry_gets_its_first_receipt_and_the_rest_of_its_batch_lands_once(company):
    ada = company.client("ada")
    once = partial(ada.create_team, request_id="once", name="once")
    first = once()

    again, other = in_one_batch(company, once, partial(ada.create_team, name="other"))

    assert again == first
    assert other.position == len(stored_events(company.database_url)) == first.position + 2


def test_a_commit_that_the_statement_could_not_see_clashes_and_is_caught_up_with(company, behind):
    url, position = company.database_url, company.client("ada").create_team(name="new").position
    company.stop()
    [theirs] = sql(url, f"SELECT {COLUMNS} FROM events WHERE notification_id = %s", position)
    tamper(url, "DELETE FROM events WHERE notification_id = %s", position)

    # Put back without the lock, it is what a commit between snapshot and lock looks like.
    with ThreadPoolExecutor() as pool, connect(url) as other, other.transaction():
        other.execute(f"INSERT INTO events ({COLUMNS}) VALUES (%s, %s, %s, %s, %s)", theirs)
        starting = pool.submit(start, behind.client("ada"))
        until(lambda: waiting_for_locks(url))

    assert starting.result().position == len(stored_events(url)) == position + 2
    assert behind.client("ada").get_run(run_id=starting.result().execution_id).payload.inputs


def test_a_replica_that_has_not_yet_seen_a_newer_format_writes_nothing(company):
    url = company.database_url
    before = stored_events(url)
    sql(url, "INSERT INTO migrations VALUES (%s)", len(schema.MIGRATIONS) + 1)

    with refused("SERVER_OUTDATED"):
        company.client("ada").create_team(name="late")
    with refused("SERVER_OUTDATED"):
        report(company.client("ada"), "late")

    assert stored_events(url) == before


def test_no_payload_reaches_the_log_of_a_postgres_that_logs_every_statement(
    start_server, new_database
):
    url = make_conninfo(new_database(), options="-c log_min_duration_statement=0")

    report(start_server(database_url=url).client("ada"), "logged-run", "card 4111-1111")

    [(cluster,)] = sql(url, "SHOW data_directory")
    logged = (Path(cluster).parent / "log").read_text(errors="replace")
    assert "logged-run" in logged
    assert "4111-1111" not in logged and b"4111-1111".hex() not in logged


def test_a_small_proposal_is_not_preceded_by_a_read_of_the_log(company, monkeypatch):
    ada = company.client("ada")
    small = draft(ada, measures=["The task-list is empty."])  # `sk-` also begins a key.
    monkeypatch.setattr(company.replica.store.writer, "sync", None)
    assert ada.propose(draft=small, reason="Small.").change_id


@pytest.mark.parametrize("measures", [[TOKENS["GitHub"]], [f"{n} {'.' * 900}" for n in range(40)]])
def test_a_proposal_that_is_screened_meets_the_latest_access(company, behind, measures):
    ada, origin = company.client("ada"), pb.Origin()
    origin.vouched.extend(secret.fingerprint for secret in suspects_in(measures[0]))
    screened = draft(ada, measures=measures)
    ada.set_access(name="tom", access={"leads": ["support"]})
    assert behind.client("tom").propose(draft=screened, reason="Why.", origin=origin).change_id
