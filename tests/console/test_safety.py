"""Signing in, and what keeps other sites and other people's text from acting."""

import re
import socket
import ssl
import subprocess
import sys

import httpx2
import pytest

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_console.guard import local_path
from tests.client import test_tls
from tests.console.steps import PAGE, RESOURCE, install, live_skill, open_gate
from tests.console.visitor import Visitor, words
from tests.support import changes

files = test_tls.files


def test_signing_in_leads_back_to_the_page_and_leaves_the_token_nowhere(visitor, company):
    person, token = visitor(), company.token("maya")
    door = person.get("/changes?search=a+%26+b", follow_redirects=True)
    wrong = person.submit(door, token=token + "x")
    assert (wrong.status_code, token in wrong.text, dict(person.cookies)) == (401, False, {})

    right = person.submit(wrong, token=f" {token}\n")
    assert right.headers["location"] == "/changes?search=a+%26+b"
    assert {"HttpOnly", "SameSite=lax"} <= set(right.headers["set-cookie"].split("; "))
    page = person.get("/")
    assert "maya leads support" in words(page)
    assert token not in f"{right.headers} {page.text}"
    assert page.headers["content-security-policy"].startswith(
        "default-src 'none'; script-src 'self';"
    )
    assert page.headers["cache-control"] == "no-store"

    person.post("/sign-out")
    assert person.get("/").headers["location"] == "/sign-in"


@pytest.mark.parametrize(
    "target",
    ["//x.test", "/\\x.test", "https://x.test", "/\t/x.test", "/a\r\nb: c", "javascript:0"],
)
def test_signing_in_never_leads_to_another_site(target):
    assert local_path(target) == "/"


def test_a_sign_in_holds_on_another_replica_until_its_token_is_revoked(
    visitor, company, start_server
):
    second = start_server(database_url=company.database_url, http="127.0.0.1:0")
    [cookie] = visitor("maya").cookies.values()
    there = visitor(server=second)
    there.cookies.set(f"playgate-{there.base_url.port}", cookie)
    assert "maya" in there.read("/")
    company.client("ada").reset_tokens(name="maya", reason="Lost.")
    assert there.get("/").headers["location"] == "/sign-in"


def test_signing_out_ends_a_copy_of_the_session_on_every_replica(visitor, company, start_server):
    second = start_server(database_url=company.database_url, http="127.0.0.1:0")
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    ada, elsewhere, copy = visitor("ada"), visitor("ada"), visitor(server=second)
    copy.cookies.set(f"playgate-{copy.base_url.port}", *ada.cookies.values())
    card = copy.get(f"/changes/{change_id}")
    assert len(company.client("ada").get_principal().tokens) == 1

    ada.post("/sign-out")

    assert copy.submit(card, do="approve").headers["location"].startswith("/sign-in")
    assert not maya.get_change(change_id=change_id).approvals
    assert "ada admin" in elsewhere.read("/")


def test_a_page_never_acts_as_whoever_signed_in_later(visitor, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    browser, copy = visitor("maya"), visitor()
    copy.cookies.update(browser.cookies)
    card = browser.get(f"/changes/{change_id}")

    browser.submit("/sign-in", token=company.token("ada"))

    for answer in (
        browser.submit(card, do="approve"),
        browser.post("/sign-out", data={"reader": "maya"}),
    ):
        assert answer.status_code == 403
        assert "opened by maya, and ada has signed in here since" in words(answer)
    assert not maya.get_change(change_id=change_id).approvals
    assert "ada admin" in browser.read("/")
    assert copy.get("/").headers["location"] == "/sign-in"


def test_a_post_that_is_not_from_the_consoles_own_form_does_nothing(visitor, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    ada, card = visitor("ada"), f"/changes/{change_id}"
    assert ada.submit(card, do="approve", proof="").status_code == 403
    assert ada.submit(card, do="approve", attempt="0").status_code == 400
    page = ada.get(card)
    for header, value in [("origin", "http://127.0.0.1:1"), ("sec-fetch-site", "same-site")]:
        ada.headers = {header: value}
        assert ada.submit(page, do="approve").status_code == 403
        assert ada.post("/sign-in", data={"person": "tom"}).status_code == 403
    assert not maya.get_change(change_id=change_id).approvals
    ada.headers = {"origin": company.replica.console}
    assert ada.submit(page, do="approve").status_code == 303


def test_only_the_demo_on_loopback_lets_anyone_pick_a_person(visitor, start_server):
    person = visitor()
    assert person.get("/sign-in", headers={"host": "rebound.test"}).status_code == 403
    assert person.submit("/sign-in", person="runtime").status_code == 401
    assert person.submit("/sign-in", person="tom", next="//x.test").headers["location"] == "/"

    real = visitor(server=start_server(demo=False, first_admin="ada", http="127.0.0.1:0"))
    assert real.submit("/sign-in", person="ada").status_code == 401

    proxied = start_server(http="127.0.0.1:0", behind_tls_proxy=True)
    person = visitor(server=proxied)
    assert person.submit("/sign-in", person="ada").status_code == 401
    cookie = person.submit("/sign-in", token=proxied.token("ada")).headers["set-cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie
    person.headers["origin"] = proxied.replica.console  # A browser that came with no proxy.
    person.submit("/sign-in", token=proxied.token("tom"))
    assert "tom no role" in person.read("/")


def test_markup_stays_text_on_every_page(visitor, company):
    text = "\"'></textarea><img src=x>\u202e"
    ada, skill = company.client("ada"), live_skill(company.client("ada"))
    skill.playbook.guardrails.append(text)
    skill.playbook.steps.add(name=text, do=text)
    skill.evals[0].ask = text
    first = install(ada, RESOURCE, skill=skill)
    del skill.playbook.guardrails[:]
    second = ada.propose(draft={"resource": RESOURCE, "playbook": skill.playbook}, reason=text)
    ada.wait_for_evals(second.change_id)
    ada.add_comment(change_id=second.change_id, text=text)
    run = pb.Run(id="r", skill=changes.SKILL, version=1, status=pb.RUN_STATUS_FAILED)
    company.client("runtime").report_runs(reports=[{"run": run, "payload": {"summary": text}}])
    gate = open_gate(company, pb.GATE_REVIEW, text)

    person = visitor("ada")
    paths = [
        *("/", "/changes", "/events", "/runs/r", f"/gates/{gate}"),
        *(f"/changes/{first}", f"/changes/{second.change_id}", f"/changes/{second.change_id}/live"),
        *(PAGE, f"{PAGE}/edit", f"{PAGE}/compare?a=1&b=2", f"{PAGE}/rollback?to=1"),
    ]
    pages = [person.get(path) for path in paths]
    pages += [
        person.get(path, params={"search": text, "next": text}) for path in ("/catalog", "/sign-in")
    ]
    for page in pages:
        assert "&lt;img" in page.text and "<img src=x" not in page.text, page.url
        shown = re.sub(r"(?s)<textarea.*?</textarea>|<input[^>]*>", "", page.text)
        assert "\u202e" not in shown, page.url


def test_bad_addresses_get_a_page_that_says_what_is_wrong(visitor):
    person = visitor("ada")
    for path, status, said in [
        ("/nowhere", 404, "no page at this address"),
        ("/changes/ffffffff", 404, "NOT_FOUND"),
        ("/changes?page=x", 400, "Page token"),
        ("/changes?search=%00", 400, "INVALID_ARGUMENT"),
        ("/catalog/sort/x", 400, "KIND/NAME"),
        (f"{PAGE}?version=-1", 400, "whole number"),
        (f"{PAGE}?version=99999999999", 400, "INVALID_ARGUMENT"),
        (f"{PAGE}/compare?a=1&b=9", 404, "NOT_FOUND"),
        ("/events?page=999999", 400, "start again"),
    ]:
        page = person.get(path)
        assert (page.status_code, said in words(page)) == (status, True), (path, words(page))
    assert person.post("/sign-in", data={"token": "x" * 10**5}).status_code == 400
    assert "draft is damaged" in words(person.submit(f"{PAGE}/edit", draft="é"))


def test_off_loopback_it_needs_tls_and_a_taken_port_is_named(start_server):
    with pytest.raises(PlaygateError, match="needs TLS"):
        start_server(http="0.0.0.0:0")
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(PlaygateError, match="--http"),
    ):
        start_server(http=f"127.0.0.1:{taken.getsockname()[1]}")


def test_under_mutual_tls_it_asks_for_a_certificate_and_still_reaches_the_api(start_server, files):
    server = start_server(
        http="127.0.0.1:0", server_cert=files.cert, server_key=files.key, client_ca=files.ca
    )
    context = ssl.create_default_context(cafile=files.ca)
    with (
        Visitor(base_url=server.replica.console, verify=context) as stranger,
        pytest.raises(httpx2.TransportError),
    ):
        stranger.get("/sign-in")
    context.load_cert_chain(files.cert, files.key)
    with Visitor(base_url=server.replica.console, verify=context) as person:
        person.submit("/sign-in", token=server.token("maya"))
        assert "ticket-support" in person.read("/catalog")


def test_a_real_process_says_where_the_console_is_and_logs_no_token(start_server):
    server = start_server(process=True, http="127.0.0.1:0", log_level="debug")
    with Visitor(base_url=f"http://{server.http}") as person:
        person.submit("/sign-in", token=server.token("maya"))
        assert "Inbox" in person.read("/")
        server.stop()
    assert server.process.returncode == 0
    assert server.token("maya") not in server.log_file.read_text()


def test_starting_a_server_imports_none_of_it():
    loaded = "import sys, playgate_server.process; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", loaded], text=True).split()
    assert "playgate_server.console" in modules
    assert not {"playgate_console", "starlette", "jinja2", "uvicorn"} & set(modules)
