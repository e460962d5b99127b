"""What someone with access to the database can do, whether or not a server is running."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from psycopg import Connection

from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.directory.restores import FinishRestore, RecordRestore
from playgate_kernel.domain.directory.tokens import RecoverAdmin
from playgate_kernel.domain.state import State
from playgate_kernel.evidence.following import Evidence
from playgate_kernel.log import backups, snapshots
from playgate_kernel.log.batch import Batch, Submission
from playgate_kernel.log.database import Database
from playgate_kernel.log.events import Log
from playgate_kernel.log.failures import unavailable
from playgate_kernel.log.recorder import LOG_LOCK
from playgate_kernel.services.commands import new_token
from playgate_kernel.store import upgrade
from playgate_server.logs import configure_logs
from playgate_server.settings import Settings
from playgate_server.storage import for_maintenance


def back_up(settings: Settings, path: Path, *, payloads: bool = True) -> int:
    """The file appears only once it is whole, and only its owner can read it."""
    if os.path.lexists(path):
        raise PlaygateError(Reason.ALREADY_EXISTS, f"{path} exists already. Give a new name.")
    if not path.parent.is_dir():
        raise PlaygateError(Reason.NOT_FOUND, f"There is no folder {path.parent}. Create it.")
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as folder:
        unfinished = Path(folder) / path.name
        unfinished.touch(mode=0o600)
        with (
            for_maintenance(settings) as db,
            db.direct() as connection,
            unfinished.open("wb") as file,
        ):
            position = backups.write(connection, file, payloads=payloads)
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(path)
    return position


class Restored(NamedTuple):
    events: int
    admin: str  # The temporary admin for whom the store is held. Empty if it is open.
    token: str


def restore(settings: Settings, path: Path, *, hold: bool = True) -> Restored:
    """One transaction, so that no crash leaves a restored store that is not held."""
    with (
        path.open("rb") as file,
        _transaction(settings, create=True) as (database, connection),
    ):
        backups.restore(connection, file)
        return _record_restore(database, connection, hold)


def hold_restored(settings: Settings) -> Restored:
    """For a store that Postgres's own tools have restored."""
    with _transaction(settings) as (database, connection):
        return _record_restore(database, connection, hold=True)


def finish_restore(settings: Settings) -> str:
    """Gives the name of the temporary admin, who has been removed."""
    with _transaction(settings) as (database, connection):
        before, _ = _decide(database, connection, Command(FinishRestore()))
    return before.held_for


def recover_admin(settings: Settings, name: str, reason: str) -> tuple[str, str]:
    """Replaces an admin's tokens with one, and gives their name and its secret."""
    token, stored = new_token()
    with _transaction(settings) as (database, connection):
        _, after = _decide(database, connection, Command(RecoverAdmin(name, reason), fresh=stored))
    admin = after.token_holder(stored)
    assert admin is not None
    return admin.name, token


def _record_restore(database: Database, connection: Connection[Any], hold: bool) -> Restored:
    token, stored = new_token()
    before, after = _decide(database, connection, Command(RecordRestore(hold), fresh=stored))
    return Restored(before.position, after.held_for, token if hold else "")


@contextmanager
def _transaction(
    settings: Settings, *, create: bool = False
) -> Iterator[tuple[Database, Connection[Any]]]:
    configure_logs("error")  # The default would show local variables, the token among them.
    with (
        for_maintenance(settings, create=create) as database,
        database.direct() as connection,
        connection.transaction(),
    ):
        backups.lift_timeouts(connection)
        yield database, connection


def _decide(
    database: Database, connection: Connection[Any], command: Command
) -> tuple[State, State]:
    """Decides one of the kernel's commands, and gives the state before and after it."""
    backups.require_store(connection)
    upgrade(connection)
    cursor = connection.cursor(binary=True)
    state, _ = snapshots.restore(cursor)
    if not state.position:
        raise PlaygateError(Reason.NOT_FOUND, "That store is empty: no server has run on it.")
    connection.execute(f"SELECT pg_advisory_xact_lock({LOG_LOCK})")
    batch = Batch(Log(database, Evidence()), state, [Submission(command)])
    batch.catch_up(cursor)
    if not batch.decide_and_append(cursor):
        raise unavailable()
    if isinstance(refusal := batch.outcomes[0], PlaygateError):
        raise refusal
    return state, batch.state
