"""A Postgres with `fsync` on, and the server and driver processes that are measured on it."""

import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil
from psycopg.conninfo import conninfo_to_dict

from playgate_client import Client
from playgate_client.local import save_token
from playgate_server.embedded import embedded_postgres
from tests.support.servers import Server, isolate
from tests.support.store import sql
from tests.support.waiting import until

PLAYGATE = str(Path(sys.executable).with_name("playgate"))
_GENERATE = """
import sys
from tests.benchmarks.store import generate
print(generate(sys.argv[1], int(sys.argv[2])))
"""


class Tree(NamedTuple):
    """A checkout of Playgate, and the Python in which it is installed."""

    name: str
    folder: Path
    python: str


THIS_TREE = Tree("current", Path(__file__).parents[2], sys.executable)


class Rig(ExitStack):
    """Large stores take minutes to build, so with `stores` they are kept in that folder."""

    def __init__(self, stores=None):
        super().__init__()
        self._stores = stores

    def __enter__(self):
        isolate()
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every start would compile anew.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._stores = self._stores or self.folder
        self.postgres = self.enter_context(embedded_postgres(self._stores))
        self._drop_databases()  # Those of a run that was killed.
        self.callback(self._drop_databases)
        return self

    def _drop_databases(self):
        ours = "SELECT datname FROM pg_database WHERE starts_with(datname, 'bench_')"
        for (name,) in sql(self.postgres, ours):
            sql(self.postgres, f"DROP DATABASE {name} WITH (FORCE)")

    def database(self, template="template1"):
        name = f"bench_{uuid.uuid4().hex}"
        # This way of copying ends in a checkpoint, so no measure pays for writing the copy out.
        sql(self.postgres, f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        return re.sub(r"/\w+($|(?=\?))", f"/{name}", self.postgres)

    def build(self, size, tree=THIS_TREE):
        """The database that holds the tree's own store of that size, and its admin's token."""
        name = f"store_{size}_{tree.name}"
        if not (token_file := self._stores / f"{name}.token").exists():
            arguments = tree.python, "-c", _GENERATE, (url := self.database()), str(size)
            token = subprocess.check_output(arguments, cwd=tree.folder, text=True).strip()
            self.start(self.unstarted(url, token, tree)).close()  # It makes the views.
            sql(url, "VACUUM ANALYZE")
            sql(self.postgres, f"DROP DATABASE IF EXISTS {name}")
            sql(self.postgres, f"ALTER DATABASE {conninfo_to_dict(url)['dbname']} RENAME TO {name}")
            token_file.write_text(token)
        return name, token_file.read_text()

    def copy(self, size, tree=THIS_TREE):
        """The URL and the admin's token of a copy of that store."""
        name, token = self.build(size, tree)
        return self.database(name), token

    def server(self, size=0, like=None, tree=THIS_TREE, **settings):
        """A real `playgate serve`: on a new store of that size, or as another replica."""
        if like:
            url, token = like.database_url, like.token("admin")
        else:
            url, token = self.copy(size, tree) if size else (self.database(), "")
        return self.start(self.unstarted(url, token, tree, **settings))

    def unstarted(self, url, token, tree=THIS_TREE, **settings):
        data = Path(tempfile.mkdtemp(dir=self.folder))
        if token:
            save_token(data, "admin", token)
        settings = {"http": "127.0.0.1:0", **settings}  # It is on by default, but not in tests.
        server = Server(data, url, demo=False, process=True, token_folder=data, settings=settings)
        server.python = tree.python
        self.callback(server.close)
        return server

    def start(self, server):
        server.start()
        self.settle(server)
        return server

    def settle(self, server):
        """Waits until the log is quiet and the views current, so that no measure pays for those."""
        with Client(server.address, server.token("admin")) as client:

            def is_quiet():
                head = client.get_projection_status().head
                time.sleep(0.05)
                status = client.get_projection_status()
                return {status.head, *(view.position for view in status.views)} == {head}

            until(is_quiet, 1800)

    def spawn(self, *command, **options):
        process = self.enter_context(subprocess.Popen(command, text=True, **options))
        self.callback(process.terminate)
        return process

    def bare_server(self):
        process = self.spawn(sys.executable, "-m", "tests.benchmarks.bare", stdout=subprocess.PIPE)
        return process.stdout.readline().split()[-1]

    def our_driver(self, name, server):
        return self.driver("our_drivers", name, server.address, server.token("admin"), server.http)

    def driver(self, module, name, *arguments, python=sys.executable):
        """Gives a function that has the driver take one measure."""
        log = self.folder / f"{name}.log"
        pipes = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": self.enter_context(log.open("w")),
        }
        process = self.spawn(python, "-m", f"tests.benchmarks.{module}", name, *arguments, **pipes)

        def measure(what, number):
            print(what, number, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, log.read_text()
            return float(answer)

        measure("load", 4)
        return measure


def command(server, *words, **options):
    environment = os.environ | {"PLAYGATE_DATA": str(server.data)}
    done = subprocess.run(
        [Path(server.python).with_name("playgate"), *map(str, words)],
        env=environment,
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def memory(pid):
    """The resident MiB of a process and its children."""
    process = psutil.Process(pid)
    return (
        sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 2**20
    )


def restart_seconds(server, end):
    """From starting the process to the first answer. `end` is its `stop` or its `kill`."""
    end()
    began = time.perf_counter()
    server.start()
    with Client(server.address, server.token("admin")) as client:
        assert client.resolve(skill="skill-0").version
        return time.perf_counter() - began
