"""The options that all commands share: which server, as whom, and in what form to answer."""

import os
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer
from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import is_persons_name
from playgate_cli import terminal
from playgate_client import Client
from playgate_client.local import DEFAULT_ADDRESS, LocalServer, data_folder, token_file
from playgate_client.logins import saved_login


def _shared(flag: str, about: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=about, metavar=metavar, rich_help_panel="Shared options")


class Session(ExitStack):
    """What a command works with. It connects when `client` is first used."""

    def __init__(
        self,
        server: Annotated[
            str | None,
            _shared("--server", "The server's address. Also PLAYGATE_SERVER.", "HOST:PORT"),
        ] = None,
        identity: Annotated[
            str | None,
            _shared("--as", "Act as NAME, using the token saved in the data folder.", "NAME"),
        ] = None,
        data: Annotated[
            Path | None,
            _shared("--data", "The local server's data folder. Also PLAYGATE_DATA.", "DIR"),
        ] = None,
        json: Annotated[bool, _shared("--json", "Print the result as JSON.")] = False,
    ) -> None:
        super().__init__()
        self.json = json
        self._server, self._identity, self._data = server, identity, data

    @cached_property
    def local(self) -> LocalServer | None:
        return LocalServer.find(self._data)

    @property
    def folder(self) -> Path:
        """The data folder that `--as` reads."""
        return self.local.folder if self.local else self._data or data_folder()

    @property
    def _address(self) -> str:
        chosen = self._server or os.environ.get("PLAYGATE_SERVER")
        return chosen or (self.local.address if self.local else DEFAULT_ADDRESS)

    @cached_property
    def client(self) -> Client:
        return self.enter_context(Client(self._address, self._token(self._address)))

    @cached_property
    def anonymous(self) -> Client:
        """A client with no token, for the calls that obtain one."""
        return self.enter_context(Client(self._address, ""))

    def require_chosen_token(self) -> None:
        """For a command that must not act as the local admin merely because it can."""
        if self._identity is None and "PLAYGATE_TOKEN" not in os.environ:
            message = "This command never uses the saved admin token. Set PLAYGATE_TOKEN to an "
            raise PlaygateError(Reason.UNAUTHENTICATED, message + "agent's, or give --as NAME.")

    def _token(self, address: str) -> str:
        local, folder = self.local, self.folder
        if self._identity is not None:
            return _saved_token(folder, self._identity)
        # Even an empty one counts: a CI job that lost its secret must not become the admin.
        if (token := os.environ.get("PLAYGATE_TOKEN")) is not None:
            return _checked(token, "PLAYGATE_TOKEN")
        if token := saved_login(address.strip()):
            return token
        if local and address == local.address:
            return _saved_token(folder, local.admin)
        cause = (
            f"The local admin's token is only for {local.address}, not {address}"
            if local
            else f"No server has run from {folder}. Start one with `playgate serve`"
        )
        message = f"{cause}. To sign in elsewhere, set PLAYGATE_TOKEN or give --as NAME."
        message += " With single sign-on, run `playgate login`."
        raise PlaygateError(Reason.UNAUTHENTICATED, message)

    def printed_json(self, message: Message) -> bool:
        """Under --json, prints the message. Otherwise the command goes on to its own words."""
        if self.json:
            # One receipt serves every command, so most of its fields do not apply.
            terminal.json(terminal.plain(message, defaults=type(message) is not pb.Receipt))
        return self.json

    def command(self, words: str) -> str:
        """A command to paste, which reaches the same server as the same principal."""
        given = {"--as": self._identity, "--server": self._server, "--data": self._data}
        options = [f"{flag} {terminal.quoted(str(v))}" for flag, v in given.items() if v]
        return " ".join(["playgate", words, *options])

    def suggest(self, purpose: str, words: str) -> None:
        """Says what to do next."""
        terminal.say(terminal.dim(f"{purpose}: "), terminal.cyan(self.command(words)))


def _saved_token(folder: Path, name: str) -> str:
    path = token_file(folder, name)
    if not is_persons_name(name) or not path.is_file():
        message = f"There is no token for '{name}' in {folder / 'tokens'}. Set PLAYGATE_TOKEN."
        raise PlaygateError(Reason.UNAUTHENTICATED, message)
    return _checked(path.read_text("utf-8-sig", errors="replace"), str(path))


def _checked(token: str, source: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise PlaygateError(Reason.UNAUTHENTICATED, f"{source} is empty, or is not a valid token.")
    return token
