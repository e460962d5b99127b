"""What the server accepts from an issuer, over real gRPC and Postgres."""

import os
import subprocess
import sys
import time
from base64 import urlsafe_b64encode
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey

from playgate import v1 as pb
from playgate_server import maintenance
from playgate_server.settings import Settings, read_settings
from tests.kernel.domain.world import refused
from tests.support.issuer import Issuer, new_key
from tests.support.waiting import until

SECRET = "the-client-secret"
PERSON = {"email": "sam@example.com", "groups": ["staff"]}


@pytest.fixture
def start(start_server, issuer):
    def started(**more):
        oidc = {"oidc_client_id": "playgate", "oidc_client_secret": SECRET}
        server = start_server(demo=False, oidc_issuer=issuer.url, **oidc, **more)
        server.admin = server.client("admin")
        server.stranger = server.admin.acting_as("")
        server.admin.map_group(mapping=pb.GroupMapping(group="staff"))
        access = pb.Access(proposes=["skill"])
        server.admin.create_principal(name="ci", kind=pb.PRINCIPAL_KIND_SERVICE, access=access)
        claims = [pb.ExactClaim(name="sub", value="s-1")]
        trust = pb.Trust(
            name="t", service="ci", issuer=issuer.url, audience="playgate", claims=claims
        )
        server.admin.add_trust(trust=trust)
        return server

    return started


def sign_in(server, issuer, **claims):
    begun = server.stranger.begin_sign_in()
    back = issuer.authorize(begun.url, **PERSON | claims)
    return server.stranger.finish_sign_in(flow=begun.flow, **back)


def stored(server):
    with psycopg.connect(server.database_url) as connection:
        return [row[0] for row in connection.execute("SELECT state FROM playgate.events")]


def unsigned(token):
    header = urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    return f"{header}.{token.split('.')[1]}."


def with_a_shared_secret(token):
    header = jwt.encode({"alg": "HS256"}, {}, OctKey.import_key(SECRET)).split(".")
    return f"{header[0]}.{token.split('.')[1]}.{header[2]}"


FAULTS = {
    "issuer": lambda issuer: ({"iss": f"{issuer.url}/other"}, "`iss`"),
    "audience": lambda _: ({"aud": "another-app"}, "aud"),
    "signature": lambda issuer: ({"key": new_key(issuer.key.kid)}, "signature"),
    "alg none": lambda _: ({"spoil": unsigned}, "algorithm"),
    "alg HS256": lambda _: ({"spoil": with_a_shared_secret}, "algorithm"),
    "expired": lambda _: ({"exp": int(time.time()) - 120}, "expired"),
    "no expiry": lambda _: ({"exp": None}, "`exp`"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_identity_token_is_refused_for_people_and_jobs(start, issuer, fault):
    server, (wrong, saying) = start(), FAULTS[fault](issuer)
    before = stored(server)
    with refused("UNAUTHENTICATED", saying):
        sign_in(server, issuer, **wrong)
    spoil = wrong.pop("spoil", str)
    with refused("UNAUTHENTICATED", saying):
        server.stranger.exchange_token(subject_token=spoil(issuer.sign(**wrong)))
    assert stored(server) == before


def test_a_wrong_nonce_is_refused(start, issuer):
    server = start()
    for nonce in ("another", None):
        with refused("UNAUTHENTICATED", "`nonce`"):
            sign_in(server, issuer, nonce=nonce)


def test_a_wrong_state_is_refused_and_so_is_another_browsers_code(start, issuer):
    stranger = start().stranger
    mine, theirs = stranger.begin_sign_in(), stranger.begin_sign_in()
    back = issuer.authorize(theirs.url, **PERSON)
    with refused("UNAUTHENTICATED", "`state`"):
        stranger.finish_sign_in(flow=mine.flow, **back)
    with refused("UNAUTHENTICATED", "invalid_grant"):
        stranger.finish_sign_in(
            flow=mine.flow, **issuer.authorize(mine.url) | {"code": back["code"]}
        )
    with refused("UNAUTHENTICATED", "not started on this server"):
        stranger.finish_sign_in(flow=stranger.begin_login().device_code, **back)


def test_a_replayed_token_is_refused_on_every_replica(start, start_server, issuer):
    server = start()
    oidc = {"oidc_issuer": issuer.url, "oidc_client_id": "playgate"}
    other = start_server(demo=False, database_url=server.database_url, **oidc)
    there = other.client("admin").acting_as("")
    begun, job = server.stranger.begin_sign_in(), issuer.sign()
    back = issuer.authorize(begun.url, **PERSON)
    assert there.finish_sign_in(flow=begun.flow, **back).token
    got = there.exchange_token(subject_token=job)
    assert server.admin.acting_as(got.token).get_principal().name == "ci"
    assert got.token_expire_time.seconds <= time.time() + 15 * 60
    with refused("UNAUTHENTICATED", "used already"):
        server.stranger.finish_sign_in(flow=begun.flow, **back)
    with refused("UNAUTHENTICATED", "used already"):
        server.stranger.exchange_token(subject_token=job)


def test_a_rotated_key_is_fetched_and_the_old_one_stops_working(start, issuer):
    server, old = start(), issuer.key
    assert sign_in(server, issuer).token
    issuer.key = new_key()
    assert sign_in(server, issuer).token
    with refused("UNAUTHENTICATED", "signature"):
        sign_in(server, issuer, key=old)


def test_strangers_store_nothing_and_cannot_aim_the_server(start, issuer):
    server = start()
    before = stored(server)
    begun = server.stranger.begin_login()
    assert not server.stranger.collect_login(device_code=begun.device_code).token
    with refused("NOT_ALLOWED", "no group"):
        sign_in(server, issuer, groups=["other"])
    with refused("UNAUTHENTICATED", "No trust admits"):
        server.stranger.exchange_token(subject_token=issuer.sign(sub="s-2"))
    with refused("UNAUTHENTICATED", "too old"):
        server.stranger.exchange_token(subject_token=issuer.sign(iat=int(time.time()) - 7200))
    for text in ("", "a.b.c", "x" * 40_000):
        with refused("UNAUTHENTICATED"):
            server.stranger.exchange_token(subject_token=text)
    with Issuer() as unnamed, refused("UNAUTHENTICATED", "`iss`"):
        server.stranger.exchange_token(subject_token=unnamed.sign())
    assert (unnamed.asked, stored(server)) == ([], before)


def test_groups_as_each_provider_sends_them(start, issuer):
    issuer.userinfo = {"sub": "s-1", "groups": ["staff"]}
    server = start()
    assert sign_in(server, issuer, groups="staff").token
    assert sign_in(server, issuer, groups=None).token
    with refused("NOT_ALLOWED", "too many groups"):
        sign_in(server, issuer, groups=None, _claim_names={"groups": "src1"})
    with refused("UNAUTHENTICATED", "somebody else's"):
        sign_in(server, issuer, groups=None, sub="s-2")
    unverified = sign_in(server, issuer, sub="s-3", email="ceo@example.com", email_verified=False)
    assert server.admin.acting_as(unverified.token).get_principal().name == "s-3"


def test_linking_takes_the_accounts_own_token_from_start_to_finish(start, issuer):
    server = start()
    session = server.admin.acting_as(server.admin.issue_token(session=True).token)
    with refused("NOT_ALLOWED", "your own token"):
        session.begin_sign_in(link=True)
    begun = server.admin.begin_sign_in(link=True)
    back = issuer.authorize(begun.url, **PERSON)
    with refused("UNAUTHENTICATED"):
        server.stranger.finish_sign_in(flow=begun.flow, **back)
    server.admin.finish_sign_in(flow=begun.flow, **back)
    assert server.admin.acting_as(sign_in(server, issuer).token).get_principal().name == "admin"


def test_tokens_outlast_the_provider_and_no_secret_is_logged(start, issuer):
    server = start(process=True, log_level="debug", max_token_lifetime="2h")
    session = sign_in(server, issuer)
    server.stranger.exchange_token(subject_token=(job := issuer.sign()))
    issuer.server_close()
    with refused("UNAVAILABLE", "cannot be reached"):
        sign_in(server, issuer)
    assert server.admin.acting_as(session.token).get_principal().name == "sam@example.com"
    for receipt in (session, server.admin.issue_token()):
        assert 0 < receipt.token_expire_time.seconds <= time.time() + 7200
    kept = b"".join([*stored(server), server.log_file.read_bytes()])
    secrets = [SECRET, job, *issuer.codes, *(token for _, token in issuer.codes.values())]
    assert b"issuer_failed" in kept
    assert [secret for secret in secrets if secret.split(".")[-1].encode() in kept] == []


def test_a_restarted_replica_records_a_lapse_by_itself(start, issuer, monkeypatch):
    monkeypatch.setattr("playgate_server.sign_on._DEFAULT_LAPSE", timedelta(seconds=2))
    server = start(snapshot_events=1)
    position = sign_in(server, issuer).position
    server.stop()
    server.start()
    until(lambda: len(stored(server)) > position)
    assert not server.client("admin").get_principal(name="sam@example.com").identity.groups


def test_nobody_gets_in_while_a_restore_is_held(start, issuer):
    server = start()
    maintenance.hold_restored(Settings(database_url=server.database_url))
    for call in (
        "begin_sign_in",
        "finish_sign_in",
        "begin_login",
        "collect_login",
        "exchange_token",
    ):
        with refused("UNAVAILABLE", "held"):
            getattr(server.stranger, call)()


def test_the_action_exchanges_the_jobs_token(start, issuer, tmp_path):
    server = start()
    (tmp_path / "event.json").write_text("{}")
    (folder := tmp_path / "skills/notes").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: notes\ndescription: Takes notes.\n---\nWrite.\n")
    environment = {
        "GITHUB_EVENT_PATH": "event.json",
        "GITHUB_EVENT_NAME": "schedule",
        "INPUT_PATHS": "skills",
        "PLAYGATE_SERVER": server.address,
        "PLAYGATE_TOKEN": "",
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{issuer.url}/job?api-version=2.0",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "runner",
    }
    script = Path(__file__).parents[2] / "deploy/action/run.py"
    options = {"env": os.environ | environment, "cwd": tmp_path, "text": True}
    said = subprocess.run([sys.executable, script], capture_output=True, **options).stdout
    assert "::add-mask::pg_" in said
    assert "notes" in said
    assert any(pb.Event.FromString(each).HasField("token_exchanged") for each in stored(server))


def test_settings_that_cannot_work_stop_the_server():
    for name, given in {
        "ISSUER": {"oidc_issuer": "http://id.example", "oidc_client_id": "x"},
        "CLIENT_ID": {"oidc_issuer": "https://id.example"},
        "LAPSE": {"oidc_lapse": "91d"},
    }.items():
        with refused("INVALID_ARGUMENT", f"PLAYGATE_OIDC_{name}"):
            read_settings(**given)


WITH_NO_PROVIDER = """
import sys, urllib.request
from playgate.errors import PlaygateError
from playgate_client import Client
from playgate_server.background import in_background
from playgate_server.settings import Settings

ports = {"listen": "127.0.0.1:0", "http": "127.0.0.1:0"}
settings = Settings(data=sys.argv[1], database_url=sys.argv[2], **ports)
with in_background(settings, demo=False) as replica:
    assert b"single sign-on" not in urllib.request.urlopen(replica.console).read()
    for call in ("begin_sign_in", "begin_login", "exchange_token"):
        try:
            getattr(Client(replica.address, ""), call)()
        except PlaygateError as error:
            print(error.reason.name, file=sys.stderr)
assert not {"authlib", "joserfc", "playgate_server.issuers"} & set(sys.modules)
"""


def test_with_no_provider_nothing_is_open_and_nothing_is_loaded(empty_database, tmp_path):
    command = [sys.executable, "-c", WITH_NO_PROVIDER, tmp_path, empty_database()]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("UNAUTHENTICATED")) == (0, 3), ended.stderr
