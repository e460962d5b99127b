"""Starting a server, or the demo."""

from pathlib import Path
from typing import Annotated

from typer import Option

from playgate_client.local import data_folder

Data = Annotated[Path | None, Option(help="The data folder. Also PLAYGATE_DATA.", metavar="DIR")]
Listen = Annotated[str | None, Option(help="Where to serve gRPC.", metavar="HOST:PORT")]
Http = Annotated[
    str | None,
    Option(help="Where to serve the console and the HTTP API, or `off`.", metavar="HOST:PORT"),
]
DatabaseUrl = Annotated[
    str | None, Option(help="Use this Postgres in place of an embedded one.", metavar="URL")
]


def serve(
    data: Data = None, listen: Listen = None, database_url: DatabaseUrl = None, http: Http = None
) -> None:
    """Run the server.

    The first start prints the first admin's token, once.
    """
    from playgate_server import process, settings

    process.serve(
        settings.read_settings(data=data, listen=listen, database_url=database_url, http=http)
    )


def demo(
    serve: Annotated[
        bool, Option("--serve", help="Skip the tour, and run the demo server for you to try.")
    ] = False,
    data: Data = None,
    listen: Listen = None,
    database_url: DatabaseUrl = None,
    http: Http = None,
) -> None:
    """Watch a change go live on a temporary demo server."""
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
