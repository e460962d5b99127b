"""Connections to Postgres, made from one URL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from eventsourcing import persistence
from eventsourcing.postgres import PostgresDatastore
from psycopg import Connection, Cursor
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row, tuple_row

from playgate.errors import PlaygateError, Reason
from playgate_kernel.log.schema import migrate

THREADS = 8

# What it means when the database is out of reach, as psycopg and eventsourcing say it.
OUTAGE = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
    persistence.OperationalError,
    persistence.InterfaceError,
)

# So that a dead peer is noticed in seconds. Options in the URL win.
_DEFAULTS = {
    "application_name": "playgate",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}

# The time-outs keep a frozen replica from holding the log's lock.
_SESSION = """
    SET search_path = playgate;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '15s';
    SET idle_in_transaction_session_timeout = '10s';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


def unavailable() -> PlaygateError:
    return PlaygateError(Reason.UNAVAILABLE, "The server cannot reach its database. Try again.")


class Database(PostgresDatastore):
    def __init__(self, url: str) -> None:
        super().__init__(
            *[""] * 5,
            schema="playgate",
            originator_id_type="text",
            pool_size=2,
            max_overflow=THREADS,
            connect_timeout=2,
        )
        try:
            self._conninfo = make_conninfo("", **{**_DEFAULTS, **conninfo_to_dict(url)})
        except psycopg.ProgrammingError:
            # libpq's message quotes the URL, password and all.
            raise PlaygateError(
                Reason.INVALID_ARGUMENT,
                "The database URL is not valid. Write it as postgresql://USER:PASSWORD@HOST/NAME.",
            ) from None
        self.pool.conninfo, self.pool.kwargs = self._conninfo, {"row_factory": dict_row}
        # The pool would hide the cause of a failure behind a time-out.
        try:
            with self.connect() as connection:
                _require_utf8(connection)
                migrate(connection)
        except psycopg.Error as error:
            raise PlaygateError(Reason.UNAVAILABLE, f"Cannot use the database: {error}") from None

    def after_connect_func(self) -> Callable[[Connection[Any]], None]:
        return _configure

    def connect(self) -> Connection[Any]:
        """A connection outside the pool, for work that holds a lock or takes long."""
        connection = psycopg.connect(self._conninfo)
        _configure(connection)
        return connection

    @contextmanager
    def rows(self) -> Iterator[Cursor[Any]]:
        """A cursor from the pool that gives plain tuples."""
        try:
            with self.get_connection() as connection:
                yield connection.cursor(row_factory=tuple_row, binary=True)
        except OUTAGE:
            # After a restart of Postgres, every other connection in the pool is dead too.
            self.pool.check()
            raise


def _configure(connection: Connection[Any]) -> None:
    connection.autocommit = True
    connection.execute(_SESSION)


def _require_utf8(connection: Connection[Any]) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise PlaygateError(
            Reason.INVALID_ARGUMENT, f"The database's encoding is {encoding}. Create it as UTF8."
        )
