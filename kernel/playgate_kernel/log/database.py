"""Connections to Postgres, made from one URL."""

import math
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from eventsourcing.postgres import PostgresDatastore
from psycopg import Connection, Cursor
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row, tuple_row
from psycopg.types.string import BytesBinaryDumper
from psycopg_pool import PoolClosed

from playgate.errors import PlaygateError, Reason
from playgate_kernel.log.failures import stopping

OLDEST_POSTGRES = 15
PATIENCE_SECONDS = 45  # Longer than any wait for a lock or a view.

# So that a dead peer is noticed in seconds. Options in the URL win.
_DEFAULTS = {
    "application_name": "playgate",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}

# The time-outs keep a frozen or vanished replica from holding a lock. The URL's `options` win
# over them, but not over what the log's correctness rests on.
_SESSION = """
    SET search_path = playgate;
    SET playgate.keeps_spans = on;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config(name, ours, false) FROM pg_settings JOIN (VALUES
        ('lock_timeout', '15s'), ('idle_in_transaction_session_timeout', '10s'), ('jit', 'off'),
        ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '2')
    ) AS defaults (name, ours) USING (name) WHERE source <> 'client'
"""

# No time-out of Postgres covers a client that stops in the middle of a COPY or of a result.
_EVICT = """
    WITH ours AS (
        SELECT * FROM pg_stat_activity WHERE datname = current_database()
        AND usename = session_user AND application_name = current_setting('application_name')
    )
    SELECT pg_terminate_backend(pid) FROM ours
    WHERE state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
    AND query_start < now() - make_interval(secs => %s)
    AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM ours WHERE wait_event_type = 'Lock')
"""

# libpq would take part of such a password for the host or port, and quote it in its errors.
_UNESCAPED_PASSWORD = re.compile(r"\w+://[^@/]*[@/][^?]*@")


def options_in(url: str) -> dict[str, Any]:
    with suppress(psycopg.ProgrammingError, UnicodeError):  # Their messages quote the password.
        if not _UNESCAPED_PASSWORD.match(url):
            return conninfo_to_dict(url)
    raise PlaygateError(
        Reason.INVALID_ARGUMENT,
        "The database URL is not valid. Write it as postgresql://USER:PASSWORD@HOST/NAME, "
        "with %40 for any other @, %2F for / and %25 for %.",
    )


class Database(PostgresDatastore):
    def __init__(self, url: str) -> None:
        super().__init__(
            *[""] * 5,
            schema="playgate",
            originator_id_type="text",
            pool_size=1,
            max_overflow=0,
            connect_timeout=2,
        )
        self._lent = threading.local()
        self._deadlines: dict[int, float] = {}
        self._watching = threading.Lock()
        self._closed = False
        options = {**_DEFAULTS, **options_in(url), "client_encoding": "UTF8"}
        self._conninfo = make_conninfo("", **options)
        self.pool.conninfo, self.pool.kwargs = self._conninfo, {"row_factory": dict_row}
        # Or its pauses double, and after a long outage it stays empty for minutes.
        self.pool.reconnect_timeout = 0.2

    def make_room(self, connections: int) -> None:
        """Lets the pool open more connections, as they are needed."""
        self.pool.resize(self.pool.min_size, self.pool.max_size + connections)

    @contextmanager
    def direct(self) -> Iterator[Connection[Any]]:
        """For start-up and tools: a failure gives its cause, which the pool would hide."""
        try:
            with self.connect() as connection, self.watched(connection, math.inf):
                _require_suitable(connection)
                self._require_own_session(connection)
                yield connection
        except psycopg.Error as error:
            cause = error.diag.message_primary or error
            raise PlaygateError(Reason.UNAVAILABLE, f"Cannot use the database: {cause}") from None

    def _require_own_session(self, connection: Connection[Any]) -> None:
        """Locks, settings and prepared statements all belong to a session."""
        if _backend(connection) == connection.info.backend_pid:
            return  # A pooler would have made up the number that it gave.
        with psycopg.connect(self._conninfo, autocommit=True) as other:
            ours, again, theirs = _backend(connection), _backend(connection), _backend(other)
        if ours != again or ours == theirs:
            raise PlaygateError(
                Reason.INVALID_ARGUMENT,
                "The database URL leads to a pooler that shares sessions, such as PgBouncer in "
                "transaction mode. Playgate's locks belong to sessions: connect to Postgres "
                "itself, or set `pool_mode = session` for this database.",
            )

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
        with self.get_connection() as connection:
            yield connection.cursor(row_factory=tuple_row, binary=True)

    @contextmanager
    def get_connection(self) -> Iterator[Connection[Any]]:
        """Unlike the library's, it leaves errors as they are, so its readers do not retry them."""
        if lent := getattr(self._lent, "connection", None):
            yield lent
            return
        if self._closed:
            raise stopping()
        try:
            self.pool.open()
            with self.pool.connection() as connection, self.watched(connection, PATIENCE_SECONDS):
                try:
                    yield connection
                finally:
                    if connection.broken:
                        self.pool.drain()  # After a restart of Postgres, the others are dead too.
        except PoolClosed:
            raise stopping() from None

    @contextmanager
    def lending(self, connection: Connection[Any]) -> Iterator[None]:
        """Lets the library read on a connection that this thread has. Threads that each held one
        while they waited for a second would starve one another, and the writer with them."""
        factory, connection.row_factory = connection.row_factory, dict_row
        self._lent.connection = connection
        try:
            yield
        finally:
            self._lent.connection, connection.row_factory = None, factory

    @contextmanager
    def watched(self, connection: Connection[Any], seconds: float) -> Iterator[None]:
        """Work that `cut_overdue` may end. TCP sees nothing wrong with a proxy that has hung."""
        line = os.dup(connection.fileno())  # Its own number, which no other file can be given.
        try:
            with self._watching:
                if self._closed:
                    raise stopping()
                self._deadlines[line] = time.monotonic() + seconds
            yield
        except psycopg.OperationalError:
            if self._closed:  # We cut the line ourselves, so the database is not at fault.
                raise stopping() from None
            raise
        finally:
            with self._watching:
                self._deadlines.pop(line, None)
            os.close(line)

    def cut_overdue(self, now: float) -> None:
        with self._watching:
            for line, deadline in self._deadlines.items():
                if deadline <= now:
                    with suppress(OSError), socket.socket(fileno=os.dup(line)) as same:
                        same.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Also ends the work that is under way, so that no thread outlives the replica."""
        self._closed = True
        self.cut_overdue(math.inf)
        super().close()

    def __del__(self) -> None:
        """The library closes here, which waits for threads, on whichever thread collects it."""


def evict_frozen(cursor: Cursor[Any], seconds: float = 10) -> int:
    """Ends the sessions of replicas that have stalled while others wait for their locks."""
    return cursor.execute(_EVICT, [seconds]).rowcount


def _configure(connection: Connection[Any]) -> None:
    connection.autocommit = True
    # Or COPY writes bytea with a dumper that has no C version.
    connection.adapters.register_dumper(bytes, BytesBinaryDumper)
    connection.execute(_SESSION)


def _backend(connection: Connection[Any]) -> int:
    [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False)
    return int(pid)


def _require_suitable(connection: Connection[Any]) -> None:
    if (version := connection.info.server_version // 10_000) < OLDEST_POSTGRES:
        raise PlaygateError(
            Reason.INVALID_ARGUMENT, f"That is Postgres {version}. Use {OLDEST_POSTGRES} or newer."
        )
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise PlaygateError(
            Reason.INVALID_ARGUMENT, f"The database's encoding is {encoding}. Create it as UTF8."
        )
