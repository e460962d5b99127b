"""Backups and recovery. These commands use the database directly, and need no running server."""

from pathlib import Path
from typing import Annotated

from playgate.errors import invalid
from playgate_cli.commands.server import Data, DatabaseUrl
from playgate_cli.options import Why, argument, flag
from playgate_cli.terminal import bold, dim, note, say
from playgate_client.describe import count
from playgate_client.local import save_token, token_file


def backup(
    file: Annotated[Path, argument("FILE", "A new file, such as playgate.zip.")],
    without_payloads: Annotated[
        bool, flag("--without-payloads", "Leave out runs' inputs and outputs, and webhooks' URLs.")
    ] = False,
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Back up the database to one file.

    It is safe to do this while the server is running.
    """
    from playgate_server import maintenance, settings

    chosen = settings.read_settings(data=data, database_url=database_url)
    events = maintenance.back_up(chosen, file, payloads=not without_payloads)
    say(f"Backed up {count(events, 'event')} to ", bold(str(file)), ".")


def restore(
    file: Annotated[Path | None, argument("FILE", "A file that `playgate backup` made.")] = None,
    open_at_once: Annotated[
        bool, flag("--open", "Skip the hold, as when moving servers or testing a backup.")
    ] = False,
    hold: Annotated[
        bool,
        flag("--hold", "With no FILE: hold a database that you restored with Postgres's tools."),
    ] = False,
    finish: Annotated[bool, flag("--finish", "With no FILE: end the hold.")] = False,
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Restore a backup into a new data folder or empty database.

    The restored server is held: only a temporary admin can use it until you run `restore --finish`.
    Use that time to repeat any revocations and rollbacks made since the backup.
    """
    from playgate_server import maintenance, settings

    if [bool(file), hold, finish].count(True) != 1 or (open_at_once and not file):
        raise invalid("Give exactly one of: FILE, FILE --open, --hold or --finish.")
    chosen = settings.read_settings(data=data, database_url=database_url)
    if finish:
        admin = maintenance.finish_restore(chosen)
        say(f"The store is open. The temporary admin {admin} has been removed.")
        return
    if file:
        restored = maintenance.restore(chosen, file, hold=not open_at_once)
    else:
        restored = maintenance.hold_restored(chosen)
    say(
        f"Restored {count(restored.events, 'event')}. Start `playgate serve` with the same options."
    )
    if restored.admin:
        say(f"The store is held. Only this token of {restored.admin} works, for a day:")
        say("  export PLAYGATE_TOKEN=", bold(restored.token))
        say("Redo any revocations and rollbacks since the backup. Then: playgate restore --finish")
    note("Removals, revocations, rollbacks and erasures since the backup are undone.")
    note("A backup lacks tokens/ and checkpoint.key. Copy them from the old data folder first.")


def recover_admin(
    reason: Why,
    name: Annotated[str, argument("NAME", "The admin. Needed if there are several.")] = "",
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Issue a new token to an admin who is locked out.

    It needs access to the database. The admin's old tokens are revoked, and the log records it.
    """
    from playgate_server import maintenance, settings

    chosen = settings.read_settings(data=data, database_url=database_url)
    name, token = maintenance.recover_admin(chosen, name, reason)
    say(f"The new and only token of {name}, shown only this once:")
    say("  export PLAYGATE_TOKEN=", bold(token))
    # With --database-url, the default folder may belong to another store. Leave its token alone.
    if (data or not chosen.database_url) and chosen.data.is_dir():
        save_token(chosen.data, name, token)
        note(dim(f"Saved as {token_file(chosen.data, name)}."))
