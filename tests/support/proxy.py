"""A loopback TCP proxy that can fail the way networks do: without a word."""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass


@dataclass
class _Link:
    client: socket.socket
    server: socket.socket
    requests_pass: bool
    answers_pass: bool
    armed_for: threading.Event | None = None

    def __del__(self):
        # Only once no thread uses them: one might otherwise read from whatever gets their number.
        self.client.close()
        self.server.close()


class Proxy:
    """Forwards `address` to `target`, which may be changed for later connections."""

    def __init__(self, target):
        self.target = target
        self.connections = 0
        self._cut = False
        self._refusing = False
        self._trap = None
        self._links = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Connections stay open, and nothing gets through, on new ones either."""
        self._cut = True
        for link in self._links:
            link.requests_pass = link.answers_pass = False

    def mend(self):
        """New connections work again. Those that were cut stay dead."""
        self._cut = False

    @contextmanager
    def refusing(self):
        """Hangs up on every connection, as a target that is down would."""
        self._refusing = True
        self.hang_up()
        try:
            yield
        finally:
            self._refusing = False

    def lose_answers(self):
        """On the present connections, requests arrive and their answers do not."""
        for link in self._links:
            link.answers_pass = False

    def trap(self, after, at, *, delivered):
        """Silences the next connection that sends `after` and then `at`, which either still
        arrives or does not. Gives an event that is set when that has happened."""
        self._trap = after, at, delivered, (sprung := threading.Event())
        return sprung

    def _request_passes(self, link, data):
        if trap := self._trap:
            after, at, delivered, sprung = trap
            if after in data:
                link.armed_for = sprung
            if link.armed_for is sprung and at in data:
                self._trap, link.requests_pass, link.answers_pass = None, False, False
                if delivered:
                    link.server.sendall(data)
                sprung.set()
        return link.requests_pass

    def hang_up(self):
        links, self._links = self._links, []
        for link in links:
            _shut(link.client, link.server)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self.hang_up()

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                self._link(self._listener.accept()[0])

    def _link(self, client):
        host, port = self.target.rsplit(":", 1)
        try:
            server = socket.create_connection((host, int(port)))
        except OSError:
            client.close()
            return
        link = _Link(client, server, not self._cut, not self._cut)
        self._links.append(link)
        self.connections += 1
        if self._refusing:
            self.hang_up()
        for ends in (
            (client, server, lambda data: self._request_passes(link, data)),
            (server, client, lambda data: link.answers_pass),
        ):
            threading.Thread(target=_forward, args=ends, daemon=True).start()


def _forward(source, sink, passes):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            if passes(data):
                sink.sendall(data)
    if passes(b""):
        _shut(source, sink)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)  # Wakes a thread that is waiting on it.
