"""A failure of the database is named to the caller, and leaves a line in the log."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import make_conninfo

from playgate_client import Reason
from playgate_kernel.log.database import Database
from playgate_kernel.log.pool import with_cursor
from tests.client.steps import refusal
from tests.support.operations import holding, report, waiting_for_locks
from tests.support.store import sql
from tests.support.waiting import until

RAISE = """
    CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE EXCEPTION 'as arranged' USING ERRCODE = '{}'; END $$;
    CREATE TRIGGER fail BEFORE INSERT ON runs EXECUTE FUNCTION fail();
    CREATE TRIGGER fail BEFORE INSERT ON events EXECUTE FUNCTION fail()"""


def logged_states(server):
    lines = (json.loads(line) for line in server.log_file.open() if line.startswith("{"))
    return {line["sqlstate"] for line in lines if line["event"] == "database_failed"}


@pytest.mark.parametrize(("state", "saying"), [("53100", "disk is full"), ("55000", "55000")])
def test_a_refused_write_is_not_passed_off_as_an_outage(state, saying, start_server, no_retries):
    server = start_server(process=True)
    sql(server.database_url, RAISE.format(state))
    ada = server.client("ada")

    for error in refusal(report, ada, "a"), refusal(ada.create_team, name="new"):
        assert error.reason is Reason.UNAVAILABLE and saying in error.message
    assert state in logged_states(server)


def test_nor_is_a_statement_that_timed_out(start_server, empty_database):
    url = empty_database()
    start_server(database_url=url).stop()
    impatient = make_conninfo(url, options="-c statement_timeout=300")
    server = start_server(process=True, database_url=impatient)

    with holding(url, "LOCK runs"):
        until(lambda: "57014" in logged_states(server))
        until(lambda: "statement_timeout" in server.log_file.read_text())


def test_work_that_a_shutdown_cuts_short_is_no_failure_of_the_database(start_server):
    server = start_server(process=True)

    with holding(server.database_url, "LOCK runs"):
        until(lambda: waiting_for_locks(server.database_url))
        server.stop()

    assert not logged_states(server)


def test_nor_is_work_that_still_waits_for_a_connection(empty_database):
    database = Database(empty_database())
    database.pool.timeout = 30

    with ThreadPoolExecutor() as thread, database.get_connection():
        waiting = thread.submit(with_cursor, database, print)
        until(lambda: database.pool.get_stats()["requests_waiting"])
        database.close()

    assert "replica is stopping" in waiting.exception().message
