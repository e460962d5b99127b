"""A server behind the real nginx, and one in front of the real PgBouncer."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from playgate_client import Client, Reason, Tls
from tests.client.steps import refusal
from tests.console.visitor import Visitor
from tests.support.changes import SKILL, promoted
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "deploy/nginx.conf"
NGINX = """
    daemon off; master_process off; pid nginx.pid; events {{}}
    http {{
        access_log off; client_body_temp_path .; proxy_temp_path .;
        fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
        {}
    }}
"""
PGBOUNCER = """
[databases]
{dbname} = host={host} port={port} user={user} password={password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
default_pool_size = 40
min_pool_size = {spare}
server_round_robin = {spare}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def launch():
    with ExitStack() as stack:

        def run(port, name, *arguments):
            program = shutil.which(name) or shutil.which(name, path="/usr/sbin")
            if not program:
                (pytest.fail if os.environ.get("REQUIRE_PROXIES") else pytest.skip)(f"no {name}")
            process = stack.enter_context(subprocess.Popen([program, *arguments]))
            stack.callback(process.kill)

            def is_listening():
                assert process.poll() is None
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            until(is_listening)

        yield run


@pytest.fixture
def nginx(launch, tmp_path):
    def start(servers):
        address = f"127.0.0.1:{(port := free_port())}"
        (file := tmp_path / "nginx.conf").write_text(NGINX.format(servers.replace("HERE", address)))
        launch(port, "nginx", "-p", tmp_path, "-c", file, "-e", "stderr")
        return address

    return start


@pytest.fixture
def behind_defaults(nginx, company):
    servers = f"server {{ listen HERE http2; location / {{ grpc_pass {company.address}; }} }}"
    with Client(nginx(servers), company.token("ada"), timeout=20) as client:
        yield client


def test_a_long_refusal_fits_the_headers_of_a_default_nginx(behind_defaults):
    def refuse(count, name):
        steps = [{"name": f"s{n}", "do": "Do it.", "requires": [name]} for n in range(count)]
        draft = {"resource": f"skill/{SKILL}", "playbook": {"goal": "Help.", "steps": steps}}
        error = refusal(behind_defaults.propose, draft=draft, reason="To test.")
        assert error.reason is Reason.INVALID_ARGUMENT
        return error

    twenty = refuse(20, "missing")
    assert len(twenty.problems) == 20 and "steps[19]" in twenty.message
    for name in ("missing", "道具" * 100, "%" * 300):
        assert "more problems" in refuse(90, name).problems[-1].text
    assert (
        refusal(behind_defaults.get_change, change_id="道" * 900).reason is not Reason.UNAVAILABLE
    )


@pytest.mark.parametrize("size", [1_500_000, 6_000_000])
def test_an_upload_that_a_default_nginx_refuses_names_the_setting(behind_defaults, size):
    error = refusal(behind_defaults.upload, b"\0" * size)
    assert error.reason is Reason.INVALID_ARGUMENT and "client_max_body_size" in error.message


def example_for(servers, cert, key):
    """The example in deploy/, in front of these replicas."""
    consoles = [server.replica.console.partition("://")[2] for server in servers]
    example = EXAMPLE.read_text()
    for theirs, ours in {
        "127.0.0.1:50551": "; server ".join(server.address for server in servers),
        "127.0.0.1:8551": "; server ".join(consoles),
        "listen 443": "listen HERE",
        "/etc/playgate/tls.crt": cert,
        "/etc/playgate/tls.key": key,
    }.items():
        example = example.replace(theirs, str(ours))
    return example


def test_the_example_carries_uploads_watches_the_http_api_and_the_console(
    nginx, start_server, certify
):
    server, (cert, key) = start_server(http="127.0.0.1:0", behind_tls_proxy=True), certify("proxy")
    address = nginx(example_for([server], cert, key))

    with Client(address, server.token("ada"), tls=Tls(cert)) as ada:
        assert ada.upload(b"\0" * 6_000_000)
        with ada.runtime() as runtime:
            promoted(ada)
            until(lambda: runtime.resolve(SKILL).version == 2)
    trusting = ssl.create_default_context(cafile=cert)
    with Visitor(base_url=f"https://{address}", verify=trusting) as maya:
        bearer = {"authorization": f"Bearer {server.token('maya')}"}
        path = "/playgate.v1.ServingService/Resolve"
        assert maya.post(path, json={"skill": SKILL}, headers=bearer).json()["version"] == 2
        maya.headers["origin"] = f"https://{address}"
        assert maya.submit("/sign-in", token=server.token("maya")).status_code == 303
        assert SKILL in maya.get("/catalog").text


@pytest.fixture
def pooled(launch, empty_database, reachable_folder):
    def start(mode, spare=0):
        url, port, file = empty_database(), free_port(), reachable_folder / "pgbouncer.ini"
        file.write_text(
            PGBOUNCER.format(**conninfo_to_dict(url), listen=port, mode=mode, spare=spare)
        )
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        launch(port, "pgbouncer", "--quiet", *user, file)
        return make_conninfo(url, port=port)

    return start


@pytest.mark.parametrize(
    ("mode", "spare"), [("transaction", 0), ("transaction", 2), ("statement", 0)]
)
def test_a_pooler_that_shares_sessions_is_named_at_the_start(pooled, start_server, mode, spare):
    error = refusal(start_server, database_url=pooled(mode, spare))
    assert "PgBouncer in transaction mode" in error.message


def test_a_pooler_in_session_mode_works(pooled, start_server):
    server = start_server(database_url=pooled("session"))
    promoted(ada := server.client("ada"))
    assert ada.resolve(skill=SKILL).version == 2
    server.close()
