"""The SDK's side of mutual TLS, against a gRPC server that only says which token it got."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from playgate import v1 as pb
from playgate_client import Client, Reason, Tls
from tests.client.steps import refusal


@pytest.fixture
def files(tmp_path):
    """One self-signed certificate, which both ends show and trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    tls = Tls(tmp_path / "cert.pem", tmp_path / "cert.pem", tmp_path / "key.pem")
    tls.cert.write_bytes(certificate.public_bytes(pem.Encoding.PEM))
    tls.key.write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    )
    return tls


@pytest.fixture
def address(files):
    def echo(_, context):
        token = dict(context.invocation_metadata())["authorization"]
        return pb.Principal(name=token).SerializeToString()

    ca, cert, key = (file.read_bytes() for file in files)
    server = grpc.server(ThreadPoolExecutor(1))
    server.add_registered_method_handlers(
        "playgate.v1.DirectoryQueryService",
        {"GetPrincipal": grpc.unary_unary_rpc_method_handler(echo)},
    )
    credentials = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)
    port = server.add_secure_port("127.0.0.1:0", credentials)
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


def test_the_environments_files_give_mutual_tls(address, files, monkeypatch):
    for name, file in files._asdict().items():
        monkeypatch.setenv(f"PLAYGATE_TLS_{name.upper()}", str(file))
    with Client(address, "secret") as client:
        assert client.get_principal().name == "Bearer secret"


def test_a_server_that_is_not_trusted_is_not_called(address, files):
    with Client(address, "secret", tls=files._replace(ca=None)) as client:
        error = refusal(client.get_principal)
    assert error.reason is Reason.UNAVAILABLE
    assert "over TLS" in error.message
