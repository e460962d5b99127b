import gc
import shutil
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from playgate_server.embedded import embedded_postgres
from tests.support.issuer import Issuer
from tests.support.model_server import ModelServer
from tests.support.servers import Server, isolate
from tests.support.store import sql
from tests.support.views import view_rows

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
structlog.configure(
    processors=[
        *structlog.get_config()["processors"][:-1],
        # The default draws each traceback with its locals, which takes a second or so.
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
    ],
    wrapper_class=structlog.make_filtering_bound_logger("warning"),
    # Past `capsys`, or a server's warning would land in the output of a command under test.
    logger_factory=structlog.WriteLoggerFactory(sys.__stderr__),
)

isolate()
gc.set_threshold(20_000)  # As a server's own process does.


@pytest.fixture(autouse=True)
def _logs_stay_as_they_are(monkeypatch):
    """A command run in this process would point every later log at its own captured output."""
    for module in ("logs", "maintenance"):
        monkeypatch.setattr(f"playgate_server.{module}.configure_logs", lambda _: None)


@pytest.fixture(scope="session")
def postgres():
    """The URL of a real Postgres. Under root it runs as `nobody`, who cannot enter `tmp_path`."""
    with tempfile.TemporaryDirectory() as folder, embedded_postgres(Path(folder)) as url:
        yield url


@pytest.fixture(scope="session")
def new_database(postgres):
    def create(template="template1"):
        name = f"test_{uuid.uuid4().hex}"
        sql(postgres, f"CREATE DATABASE {name} TEMPLATE {template}")
        return make_conninfo(postgres, dbname=name)

    return create


@pytest.fixture(scope="session")
def _demo(new_database, tmp_path_factory):
    """A stopped server of the demo company. Copying its store is far quicker than founding one."""
    data, url = tmp_path_factory.mktemp("demo"), new_database()
    with closing(Server(data, url, demo=True, process=False, token_folder=data, settings={})) as it:
        it.start()
    view_rows(url)
    return it


@pytest.fixture
def empty_database(postgres, new_database):
    """Gives URLs of databases that last as long as the test."""
    with ExitStack() as stack:

        def create(**options):
            url = new_database(**options)
            stack.callback(sql, postgres, f"DROP DATABASE IF EXISTS {_name(url)} (FORCE)")
            return url

        yield create


def _name(url):
    return conninfo_to_dict(url)["dbname"]


@pytest.fixture
def start_server(_demo, empty_database, tmp_path_factory):
    """A demo is a copy, with the same tokens as the others, unless it is given a database."""
    token_folders = {}
    with ExitStack() as stack:

        def start(demo=True, process=False, database_url=None, **settings):
            data = tmp_path_factory.mktemp("data")
            if demo and not database_url:
                database_url = empty_database(template=_name(_demo.database_url))
                shutil.copytree(_demo.data / "tokens", data / "tokens")
            url = database_url or empty_database()
            tokens = token_folders.setdefault(url, data)
            server = Server(
                data, url, demo=demo, process=process, token_folder=tokens, settings=settings
            )
            stack.callback(server.close)
            server.start()
            return server

        yield start


@pytest.fixture
def no_retries(monkeypatch):
    """A client raises the first refusal. With a short time-out, a slow machine would miss it."""
    monkeypatch.setattr("playgate_client.session.RETRYABLE", ())


@pytest.fixture
def company(start_server):
    return start_server()


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running
