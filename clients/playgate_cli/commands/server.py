"""Starting a server, and looking after its store."""

from pathlib import Path
from typing import Annotated

from typer import Option

from playgate_cli.options import Why, argument, flag
from playgate_cli.terminal import bold, dim, note, say
from playgate_client.describe import count
from playgate_client.local import data_folder, save_token, token_file

Data = Annotated[Path | None, Option(help="The data folder. Also PLAYGATE_DATA.", metavar="DIR")]
Listen = Annotated[str | None, Option(help="Where to serve gRPC.", metavar="HOST:PORT")]
Http = Annotated[
    str | None, Option(help="Where to serve the console, or `off`.", metavar="HOST:PORT")
]
DatabaseUrl = Annotated[
    str | None, Option(help="Use this Postgres in place of an embedded one.", metavar="URL")
]


def serve(
    data: Data = None, listen: Listen = None, database_url: DatabaseUrl = None, http: Http = None
) -> None:
    """Run the server. A new store prints its first admin's token, once."""
    from playgate_server import process, settings

    process.serve(
        settings.read_settings(data=data, listen=listen, database_url=database_url, http=http)
    )


def demo(
    serve: Annotated[
        bool, Option("--serve", help="Keep the untouched demo company running.")
    ] = False,
    data: Data = None,
    listen: Listen = None,
    database_url: DatabaseUrl = None,
    http: Http = None,
) -> None:
    """Play one change through a throw-away demo company, step by step."""
    from playgate_cli import tour
    from playgate_server import process, settings

    if serve:
        data = data or data_folder(demo=True)
        chosen = settings.read_settings(
            data=data, listen=listen, database_url=database_url, http=http
        )
        process.serve(chosen, demo=True)
    else:
        tour.play(data=data, listen=listen, database_url=database_url)


def backup(
    file: Annotated[Path, argument("FILE", "A new file, such as playgate.zip.")],
    without_payloads: Annotated[
        bool, flag("--without-payloads", "Leave out what runs recorded, which may be erased later.")
    ] = False,
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Copy the store to one file. A server may be running, and goes on."""
    from playgate_server import maintenance, settings

    chosen = settings.read_settings(data=data, database_url=database_url)
    events = maintenance.back_up(chosen, file, payloads=not without_payloads)
    say(f"Backed up {count(events, 'event')} to ", bold(str(file)), ".")


def restore(
    file: Annotated[Path, argument("FILE", "A file that `playgate backup` made.")],
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Load a backup into a new data folder or an empty database."""
    from playgate_server import maintenance, settings

    events = maintenance.restore(settings.read_settings(data=data, database_url=database_url), file)
    say(f"Restored {count(events, 'event')}. Start `playgate serve` with the same options.")
    note("Tokens revoked and payloads erased since the backup are back. Revoke and erase again.")
    note("A backup lacks tokens/ and checkpoint.key. Copy them from the old data folder first.")


def recover_admin(
    reason: Why,
    name: Annotated[str, argument("NAME", "The admin. Needed if there are several.")] = "",
    data: Data = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Replace an admin's lost tokens with one, through the database. The log records it."""
    from playgate_server import maintenance, settings

    chosen = settings.read_settings(data=data, database_url=database_url)
    name, token = maintenance.recover_admin(chosen, name, reason)
    say(f"The new and only token of {name}, shown only this once:")
    say("  export PLAYGATE_TOKEN=", bold(token))
    # Beside a URL, the default folder may be another store's, whose token must be kept.
    if (data or not chosen.database_url) and chosen.data.is_dir():
        save_token(chosen.data, name, token)
        note(dim(f"Saved as {token_file(chosen.data, name)}."))
