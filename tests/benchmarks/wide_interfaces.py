"""The ways to call Playgate, each of which notes how long its calls take."""

import copy
import os
import select
import subprocess
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

import grpc
from google.protobuf import json_format, message_factory

from playgate_cli import frame
from playgate_cli.main import COMMANDS
from tests.benchmarks.rig import PLAYGATE
from tests.support import http_calls
from tests.support.rpcs import RPCS, request_type

TOOLS = 'def read() -> str:\n    """Reads."""\n    return "Read."\nTOOLS = [read]\n'
EDITOR = 'sh -c \'printf "measures: [It is short.]\\n" >> "$0"\''


def rpc_name(method):
    return method.title().replace("_", "")


def command_names():
    for name, found in frame.build(COMMANDS).commands.items():
        yield from [f"{name} {word}" for word in getattr(found, "commands", ())] or [name]


class Stopwatch:
    def __init__(self):
        self.times = defaultdict(list)

    @contextmanager
    def timing(self, name):
        began = time.perf_counter()
        yield
        self.times[name].append(time.perf_counter() - began)


class Rpcs(Stopwatch):
    """Has the SDK's methods, but a stream is given as a list.

    A subclass's `prepare` gives a function that makes the call and yields its answers, and `decode`
    turns one into a message. Only the SDK's encoding is timed, since any other is the user's own.
    """

    def __init__(self, company, who="admin"):
        super().__init__()
        self.server, self.token = company.server, company.server.token(who)
        self.connect(company.rig)
        self.get_principal()  # So that connecting is not timed.
        self.times.clear()

    def acting_as(self, token):
        other = copy.copy(self)
        other.token = token
        return other

    def __getattr__(self, method):
        if (rpc := RPCS.get(rpc_name(method))) is None:
            raise AttributeError(method)

        def call(**fields):
            send = self.prepare(method, rpc, fields)
            with self.timing(rpc.name):
                answers = list(send())
            messages = [self.decode(rpc, answer) for answer in answers]
            return messages if rpc.server_streaming else messages[0]

        return call

    @contextmanager
    def opened(self, method, field, **fields):
        """Holds a stream open. It is timed until a message has that field."""
        rpc = RPCS[rpc_name(method)]
        with closing(self.prepare(method, rpc, fields)()) as answers:
            with self.timing(rpc.name):
                for answer in answers:
                    if any(f.name == field for f, _ in self.decode(rpc, answer).ListFields()):
                        break
                else:
                    raise AssertionError(f"{rpc.name} ended with no {field}.")
            yield

    def encode(self, rpc, fields):
        return request_type(rpc.name)(**fields).SerializeToString()

    def decode(self, rpc, answer):
        return _response_type(rpc).FromString(answer)


def _response_type(rpc):
    return message_factory.GetMessageClass(rpc.output_type)


def _path(rpc):
    return f"/{rpc.containing_service.full_name}/{rpc.name}"


class Sdk(Rpcs):
    def connect(self, rig):
        self._client = self.server.client("admin")

    def prepare(self, method, rpc, fields):
        client = self._client.acting_as(self.token)
        if method == "upload_files":
            return lambda: [client.upload_missing(fields["chunks"])]
        call = partial(getattr(client, method), **fields)
        return call if rpc.server_streaming else lambda: [call()]

    def decode(self, rpc, answer):
        return answer


class Grpc(Rpcs):
    def connect(self, rig):
        unlimited = [("grpc.max_receive_message_length", -1)]
        self._channel = rig.enter_context(grpc.insecure_channel(self.server.address, unlimited))

    def prepare(self, method, rpc, fields):
        shape = self._channel.unary_stream if rpc.server_streaming else self._channel.unary_unary
        bearer = [("authorization", f"Bearer {self.token}")] if self.token else []
        call = partial(shape(_path(rpc)), self.encode(rpc, fields), metadata=bearer)

        def stream():
            answers = call()
            try:
                yield from answers
            finally:
                answers.cancel()

        return stream if rpc.server_streaming else lambda: [call()]


class Http(Rpcs):
    ENCODING = "proto"

    def connect(self, rig):
        self._connection = rig.enter_context(closing(HTTPConnection(self.server.http)))

    def prepare(self, method, rpc, fields):
        body = self.encode(rpc, fields)
        if rpc.server_streaming:  # It may stay open, so it gets a connection of its own.
            (connection := HTTPConnection(self.server.http)).connect()
            return partial(self._stream, connection, rpc, body)
        connection = self._connection
        if not connection.sock or select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # The server has closed it for being idle.
            connection.connect()
        return lambda: [self._post(connection, rpc, body, self.ENCODING).read()]

    def _stream(self, connection, rpc, body):
        with closing(connection):
            body = http_calls.frame(body)
            with self._post(connection, rpc, body, f"connect+{self.ENCODING}") as response:
                is_end, data = http_calls.next_frame(response)
                while not is_end:
                    yield data
                    is_end, data = http_calls.next_frame(response)
        assert b'"error"' not in data, data

    def _post(self, connection, rpc, body, subtype):
        bearer = {"authorization": f"Bearer {self.token}"} if self.token else {}
        headers = {"content-type": f"application/{subtype}", **bearer}
        connection.request("POST", _path(rpc), body, headers)
        response = connection.getresponse()
        assert response.status == 200, (rpc.name, response.read())
        return response


class Json(Http):
    ENCODING = "json"

    def encode(self, rpc, fields):
        return json_format.MessageToJson(request_type(rpc.name)(**fields), indent=None).encode()

    def decode(self, rpc, answer):
        return json_format.Parse(answer, _response_type(rpc)())


class Cli(Stopwatch):
    """Calling it runs a command as a process, and gives what that printed."""

    def __init__(self, company):
        super().__init__()
        (folder := company.folder()).joinpath("tools.py").write_text(TOOLS)
        self.environment = os.environ | {
            "PLAYGATE_DATA": str(company.server.data),
            "XDG_CONFIG_HOME": str(folder),
            "ANTHROPIC_API_KEY": "not-a-key",
            "ANTHROPIC_BASE_URL": company.model.url,
            "SHOP_TOKEN": "not-a-token",
            "VISUAL": EDITOR,
        }
        self._folder = folder

    def start(self, *words):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [PLAYGATE, *map(str, words)]
        return subprocess.Popen(words, env=self.environment, cwd=self._folder, text=True, **pipes)

    def __call__(self, name, *arguments, status=0):
        with self.timing(name), self.start(*name.split(), *arguments) as process:
            printed, errors = process.communicate()
        assert process.returncode == status, (name, process.returncode, printed, errors)
        return printed
