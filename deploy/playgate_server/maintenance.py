"""What someone with access to the database can do, whether or not a server is running."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.access.directory import RecoverAdmin
from playgate_kernel.domain.decision import Command
from playgate_kernel.log import backups
from playgate_kernel.log.batch import Submission
from playgate_kernel.log.committer import Committer
from playgate_kernel.log.database import OUTAGE, Database, unavailable
from playgate_kernel.log.schema import migrate
from playgate_kernel.log.store import Log
from playgate_kernel.services.commands import new_token
from playgate_server.embedded import embedded_postgres, has_cluster, running_url
from playgate_server.logs import configure_logs
from playgate_server.settings import Settings


def back_up(settings: Settings, path: Path, *, payloads: bool = True) -> int:
    """The file appears only once it is whole, and only its owner can read it."""
    if os.path.lexists(path):
        raise PlaygateError(Reason.ALREADY_EXISTS, f"{path} exists already. Give a new name.")
    if not path.parent.is_dir():
        raise PlaygateError(Reason.NOT_FOUND, f"There is no folder {path.parent}. Create it.")
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as folder:
        unfinished = Path(folder) / path.name
        unfinished.touch(mode=0o600)
        with _database(settings) as db, db.direct() as connection, unfinished.open("wb") as file:
            position = backups.write(connection, file, payloads=payloads)
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(path)
    return position


def restore(settings: Settings, path: Path) -> int:
    with path.open("rb") as file, _database(settings, create=True) as db, db.direct() as connection:
        return backups.restore(connection, file)


def recover_admin(settings: Settings, name: str, reason: str) -> tuple[str, str]:
    """Replaces an admin's tokens with one, and gives their name and its secret."""
    with _database(settings) as database:
        with database.direct() as connection:
            backups.require_store(connection)
            migrate(connection)
        configure_logs("error")  # The default would show local variables, the token among them.
        try:
            return asyncio.run(_recover(Committer(Log(database), 1), RecoverAdmin(name, reason)))
        except OUTAGE:
            raise unavailable() from None


async def _recover(committer: Committer, request: RecoverAdmin) -> tuple[str, str]:
    token, stored = new_token()
    key = secrets.token_bytes(20)  # For when the batch has to be run again.
    await committer.load()
    committing = asyncio.create_task(committer.run())
    try:
        await committer.submit(
            Submission(Command(request, fresh=stored), request_key=key, request_digest=key)
        )
    finally:
        committing.cancel()
    [stream] = committer.state.labelled(f"token/{stored}")
    return committer.state.own(pb.Principal)[stream].name, token


@contextmanager
def _database(settings: Settings, *, create: bool = False) -> Iterator[Database]:
    with ExitStack() as stack:
        if settings.database_url:
            url = settings.database_url.get_secret_value()
        elif create or has_cluster(settings.data):
            url = running_url(settings.data) or stack.enter_context(
                embedded_postgres(settings.data)
            )
        else:
            raise PlaygateError(
                Reason.NOT_FOUND,
                f"There is no store in {settings.data}. Give its --data or its --database-url.",
            )
        yield stack.enter_context(closing(Database(url)))
