"""Starting a server."""

from pathlib import Path
from typing import Annotated

from typer import Option

from playgate_client.local import data_folder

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
