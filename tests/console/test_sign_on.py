"""Single sign-on in a real browser, with an independent provider and two replicas."""

import itertools
import os
import re
import stat
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from playgate import v1 as pb
from playgate_cli.main import main
from playgate_client import Client
from playgate_client.logins import login_file
from tests.console.visitor import words
from tests.kernel.domain.world import refused
from tests.support import changes


class _Balancer(BaseHTTPRequestHandler):
    """Takes the replicas in turn, but never finishes a sign-in where it was begun."""

    def do_GET(self):
        fixed = {"/sign-in": 0, "/sign-in/callback": 1}.get(self.path.partition("?")[0])
        turn = next(self.server.turns) if fixed is None else fixed
        replica = HTTPConnection(self.server.replicas[turn].replica.console.removeprefix("http://"))
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        replica.request(self.command, self.path, body, dict(self.headers))
        answer = replica.getresponse()
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.read())
        replica.close()

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    """The URL of `oidc-provider-mock`. It needs an older authlib, so has its own environment."""
    if not (program := os.environ.get("OIDC_PROVIDER_MOCK")):
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        stop("Install oidc-provider-mock as .ci/run does, and put its path in OIDC_PROVIDER_MOCK.")
    command = [program, "--port", "0", "--require-nonce", "true"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as running:
        try:
            said = (
                re.search(r"running on http://127.0.0.1:(\d+)", line) for line in running.stdout
            )
            yield f"http://localhost:{next(filter(None, said))[1]}"
        finally:
            running.kill()


@pytest.fixture
def site(start_server, browser, provider):
    with ExitStack() as stack:
        site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Balancer))
        site.issuer = provider
        site.url, site.turns = f"http://127.0.0.1:{site.server_port}", itertools.cycle([0, 1])
        settings = {
            "http": "127.0.0.1:0",
            "public_url": site.url,
            "oidc_issuer": site.issuer,
            "oidc_client_id": "playgate",
            "oidc_client_secret": "the-client-secret",
        }
        first = start_server(**settings)
        site.replicas = [first, start_server(database_url=first.database_url, **settings)]
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(site.shutdown)

        def visit(path):
            context = stack.enter_context(browser.new_context(base_url=site.url))
            # The provider's page asks another site for its styles.
            context.route(re.compile("^https:"), lambda route: route.abort())
            page = context.new_page()
            page.goto(path)
            return page

        site.visit = visit
        yield site


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def at_the_provider(site, page, subject, groups, button="Sign in with single sign-on"):
    claims = {"email": f"{subject}@example.com", "groups": groups}
    httpx2.put(f"{site.issuer}/users/{subject}", json=claims, trust_env=False).raise_for_status()
    press(page, button)
    page.get_by_placeholder("sub").fill(subject)
    press(page, "Authorize")


def test_the_whole_flow(site, capsys, monkeypatch, tmp_path):
    from playwright.sync_api import expect

    first, second = site.replicas
    [team] = first.client("maya").get_principal().access.leads

    admin = site.visit("/sign-on")
    admin.get_by_label("Your token").fill(first.token("ada"))
    at_the_provider(site, admin, "a-1", [], "Link this account to single sign-on")
    expect(admin.locator(".me b")).to_have_text("ada")
    admin.get_by_label("Group", exact=True).fill("leads")
    admin.get_by_label("Leads of these teams").fill(team)
    press(admin, "Map")
    expect(admin.get_by_role("status")).to_have_text("The group is mapped.")

    outsider = site.visit("/")
    at_the_provider(site, outsider, "eve", ["others"])
    expect(outsider.get_by_role("alert")).to_contain_text("no group")

    ci = first.client("ci")
    change_id = ci.wait_for_evals(changes.proposed(ci)).id
    sam = site.visit(f"/changes/{change_id}")
    at_the_provider(site, sam, "sam", ["leads"])
    expect(sam.locator(".me b")).to_have_text("sam@example.com")
    expect(sam.locator(".me small")).to_have_text(f"member of {team}")
    admin.reload()
    press(admin, "Confirm")
    expect(admin.get_by_role("button", name="Confirm")).to_have_count(0)
    sam.reload()
    with sam.expect_navigation():
        press(sam, "Approve")
    assert [each.by for each in ci.get_change(change_id=change_id).approvals] == ["sam@example.com"]

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("PLAYGATE_SERVER", second.address)
    command = [sys.executable, "-m", "playgate_cli", "login"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ) as login:
        try:
            where, code = re.search(r"Open (\S+) .* code (\S+)", login.stderr.readline()).groups()
            sam.goto(where)
            sam.get_by_label("The code").fill(code)
            press(sam, "Confirm")
            assert login.wait(60) == 0
        finally:
            login.kill()
    kept = login_file(second.address)
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    with Client() as sdk, Client(first.address) as elsewhere:
        assert sdk.get_principal().name == "sam@example.com"
        with refused("UNAUTHENTICATED"):
            elsewhere.get_principal()
        assert (main(["whoami"]), main(["logout"]), kept.exists()) == (0, 0, False)
        assert f"sam at {site.issuer}, in leads" in capsys.readouterr().out
        with refused("UNAUTHENTICATED"):
            sdk.get_principal()

    later = site.visit("/")
    at_the_provider(site, later, "sam", [])
    expect(later.get_by_role("alert")).to_contain_text("no group")
    sam.goto("/")
    expect(sam.get_by_label("Your token")).to_be_visible()
    assert first.client("ada").get_principal(name="sam@example.com").access == pb.Access()
    monkeypatch.setenv("PLAYGATE_TOKEN", first.token("ada"))
    monkeypatch.setenv("PLAYGATE_DATABASE_URL", first.database_url)
    assert main(["audit", "verify"]) == 0


def test_an_admin_trusts_a_job_and_keeps_what_was_typed_on_a_refusal(visitor):
    ada = visitor("ada")
    typed = {"do": "trust", "trust": "repo", "service": "ci", "audience": "<b>playgate"}
    typed |= {"issuer": "https://ci.example", "claims": "ref=main"}
    refusal = ada.submit("/sign-on", typed)
    assert "identify the job" in words(refusal)
    assert ">ref=main</textarea>" in refusal.text
    assert ada.submit("/sign-on", typed, claims="sub=a=b\r\n\r\nref=main\r\n").status_code == 303
    assert "for <b>playgate with sub=a=b, ref=main, as ci" in ada.read("/sign-on")
    ada.submit("/sign-on", do="distrust", trust="repo")
    assert "No job is trusted" in ada.read("/sign-on")
    assert visitor("maya").get("/sign-on").status_code == 403


def test_a_group_can_be_given_each_of_a_persons_roles(visitor):
    ada = visitor("ada")
    assert "The role admin The role auditor The role operator" in ada.read("/sign-on")
    ada.submit("/sign-on", do="map", group="ops", operator="on")
    assert "ops operator Change Unmap" in ada.read("/sign-on")
