"""What can be known of the SDK without a server."""

import re
import subprocess
import sys

import pytest

from playgate import v1 as pb
from playgate_client import AsyncClient, Client, Reason, Tls
from playgate_client.calls import Paged
from playgate_client.endpoint import Endpoint
from playgate_client.wire import method_of
from tests.client.steps import dead_address, refusal

FILES = {each.DESCRIPTOR.file for each in vars(pb).values() if isinstance(each, type)}
METHODS = [m for file in FILES for s in file.services_by_name.values() for m in s.methods]


def test_every_rpc_is_a_method_of_both_clients_with_the_right_messages():
    assert METHODS
    for method in METHODS:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
        if name == "upload_files":  # It streams its requests, and `upload` does that.
            continue
        declared = getattr(Client, name, None)
        assert declared, f"Add {name} to playgate_client/api.py."
        assert declared is getattr(AsyncClient, name)
        assert method_of(declared.request) is method
        assert declared.response.DESCRIPTOR is method.output_type
        assert isinstance(declared, Paged) == ("page_token" in method.input_type.fields_by_name)


def test_importing_the_sdk_loads_neither_its_runtime_half_nor_the_server():
    script = "import sys, playgate_client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "playgate_client.client" in loaded
    heavy = ("playgate_client.runtime", "playgate_kernel", "google.rpc", "mmh3", "structlog")
    assert [name for name in loaded if name.startswith(heavy)] == []


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.0.1", "localhost", "LocalHost", "[::1]"])
def test_loopback_is_plaintext_and_skips_any_http_proxy(host):
    endpoint = Endpoint(f"{host}:1", None)
    assert endpoint.credentials is None
    assert ("grpc.enable_http_proxy", 0) in endpoint.options


@pytest.mark.parametrize("host", ["192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_any_other_host_gets_tls_unless_plaintext_is_asked_for(host, monkeypatch):
    assert Endpoint(f"{host}:1", None).credentials
    assert Endpoint(f"{host}:1", False).credentials is None
    monkeypatch.setenv("PLAYGATE_PLAINTEXT", "false")
    assert Endpoint(f"{host}:1", None).credentials
    monkeypatch.setenv("PLAYGATE_PLAINTEXT", "1")
    assert Endpoint(f"{host}:1", None).credentials is None


@pytest.mark.parametrize("address", ["localhost", "http://localhost:1", "localhost:99999", "[::1"])
def test_a_malformed_address_is_refused_with_an_example(address):
    assert "HOST:PORT" in refusal(Client, address).message


def test_a_missing_tls_file_is_named(tmp_path):
    assert "ca.pem" in refusal(Client, tls=Tls(ca=tmp_path / "ca.pem")).message


@pytest.mark.parametrize("token", ["sec\nret", "sec ret", "secrét"])
def test_a_token_that_cannot_be_a_header_is_refused_without_showing_it(token):
    error = refusal(Client, token=token)
    assert error.reason is Reason.UNAUTHENTICATED
    assert "sec" not in error.message


def test_a_server_that_was_never_there_is_not_waited_for():
    with dead_address() as address, Client(address, "token", timeout=3600) as client:
        error = refusal(client.get_principal)
    assert error.reason is Reason.UNAVAILABLE
    assert address in error.message


def test_an_oversized_or_unencodable_request_is_refused_before_it_is_sent():
    with dead_address() as address, Client(address, "token") as client:
        assert "16 MiB" in refusal(client.propose, reason="x" * (17 << 20)).message
        assert refusal(client.propose, reason="\ud800").reason is Reason.INVALID_ARGUMENT
