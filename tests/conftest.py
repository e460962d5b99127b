import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
import structlog
from hypothesis import HealthCheck, settings

from playgate_server.embedded import embedded_postgres
from tests.support.issuer import Issuer
from tests.support.model_server import ModelServer
from tests.support.servers import Server, isolate

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
structlog.configure(
    wrapper_class=structlog.make_filtering_bound_logger("warning"),
    # Past `capsys`, or a server's warning would land in the output of a command under test.
    logger_factory=structlog.WriteLoggerFactory(sys.__stderr__),
)

isolate()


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
    def create():
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return psycopg.conninfo.make_conninfo(postgres, dbname=name)

    return create


@pytest.fixture(scope="session")
def _spare_databases():
    return []


@pytest.fixture
def empty_database(new_database, _spare_databases):
    """Gives URLs of empty databases. Emptying one for reuse is far quicker than creating one."""
    lent = []

    def lend():
        lent.append(url := _spare_databases.pop() if _spare_databases else new_database())
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA IF EXISTS playgate CASCADE")
        return url

    yield lend
    _spare_databases.extend(lent)


@pytest.fixture
def start_server(empty_database, tmp_path_factory):
    token_folders = {}
    with ExitStack() as stack:

        def start(demo=True, process=False, database_url=None, **settings):
            data, url = tmp_path_factory.mktemp("data"), database_url or empty_database()
            tokens = token_folders.setdefault(url, data)
            server = Server(
                data, url, demo=demo, process=process, token_folder=tokens, settings=settings
            )
            stack.callback(server.close)
            server.start()
            return server

        yield start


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
