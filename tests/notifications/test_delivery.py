"""Webhooks on real servers, with receivers on loopback."""

import re
import ssl
import sys
import time
from contextlib import suppress
from subprocess import run

import pytest

from playgate import v1 as pb
from playgate_client import Client
from playgate_projections.webhooks import cursors, sending
from playgate_server import maintenance
from playgate_server.settings import Settings
from tests.client.test_tls import files  # noqa: F401
from tests.kernel.domain.world import refused
from tests.support import changes
from tests.support.changes import SKILL
from tests.support.operations import get
from tests.support.receiver import PATH
from tests.support.store import sql
from tests.support.waiting import until

RESOURCE = f"skill/{SKILL}"


def toggle(admin, times=1):
    """Makes two pieces of news each time, and gives their positions."""
    steps = [admin.disable, admin.enable] * times
    return [step(resource=RESOURCE, reason="To test.").position for step in steps]


def positions(events):
    return [event["data"]["position"] for event in events]


def delivery(admin, name="hook"):
    return next(each.delivery for each in admin.list_webhooks().webhooks if each.name == name)


def test_news_arrives_signed_as_cloud_events_with_a_link_and_no_payload(start_server, new_receiver):
    company = start_server(public_url="https://playgate.example/")
    receiver = new_receiver().subscribe(ada := company.client("ada"))
    change_id = changes.proposed(company.client("ci"))
    ada.wait_for_evals(change_id)
    ada.approve(change_id=change_id)
    ada.promote(change_id=change_id)
    _, gate_id = changes.at_a_gate(company.client("runtime"))
    ada.activate(resource=RESOURCE, previous=True, reason="It loops.")

    events = receiver.events(4)
    assert [event["type"].removeprefix("playgate.") for event in events] == [
        "change.waits_for_review",
        "change.promoted",
        "gate.opened",
        "resource.activated",
    ]
    card, gate = f"/changes/{change_id}", f"/gates/{gate_id}"
    links = [f"https://playgate.example{page}" for page in (card, card, gate, card)]
    assert [event["data"]["link"] for event in events] == links
    assert events[3]["data"]["text"] == f"ada activated {RESOURCE} v1 in place of v2: It loops."
    assert sorted(events, key=lambda event: event["sequence"]) == events
    for each in receiver.accepted:
        assert (each.body["id"], each.body["specversion"]) == (each.id, "1.0")
        assert each.content_type == "application/cloudevents+json"
    assert "May I?" not in str(events) and "t-1001" not in str(events)


def test_a_webhook_gets_only_its_teams_and_its_types(company, new_receiver):
    ada = company.client("ada")
    other = next(t for t in company.client("pat").get_principal().access.leads)
    enabled = new_receiver().subscribe(ada, "a", teams=["support"], types=["resource.enabled"])
    nothing = new_receiver().subscribe(ada, "b", teams=[other])
    _, last = toggle(ada)
    until(lambda: min(delivery(ada, name).position for name in "ab") == last)
    assert (positions(enabled.events(1)), nothing.tries) == ([last], [])


def test_nothing_is_missed_across_a_kill_and_the_receivers_outage(start_server, new_receiver):
    company = start_server(process=True, log_level="debug")
    receiver = new_receiver().subscribe(ada := company.client("ada"))
    expected = toggle(ada)
    receiver.events(2)

    receiver.open.clear()  # The server dies with a message in flight, and others behind it.
    expected += toggle(ada, 2)
    until(lambda: len(receiver.tries) == 3)
    company.kill()
    receiver.status = 503
    receiver.stop()
    company.start()
    expected += toggle(ada := company.client("ada"), 2)
    assert until(lambda: delivery(ada).error) == "No connection could be made."
    receiver.status = 200
    receiver.start()

    assert positions(receiver.events(10)) == expected
    assert receiver.tries[2].id == receiver.tries[3].id
    assert positions(each.body for each in receiver.tries) == sorted([*expected, expected[2]])
    log = b"".join(row[0] for row in sql(company.database_url, "SELECT state FROM events"))
    assert "webhook_failed" in (said := company.log_file.read_text())
    for secret in (PATH, receiver.secret, receiver.url.split("/")[2]):
        assert secret not in said and secret.encode() not in log


def test_of_two_replicas_one_sends_each_message(company, start_server, new_receiver):
    second = start_server(database_url=company.database_url)
    receiver = new_receiver().subscribe(ada := company.client("ada"))
    expected = [n for server in [company, second] * 4 for n in toggle(server.client("ada"))]
    until(lambda: delivery(ada).position == expected[-1])
    assert positions(each.body for each in receiver.tries) == expected
    assert len({each.body["source"] for each in receiver.tries}) == 1


def test_a_slow_or_failing_endpoint_delays_no_other_and_shows(start_server, new_receiver):
    company = start_server(monitor="127.0.0.1:0")
    ada = company.client("ada")
    slow, failing, good = (new_receiver().subscribe(ada, n) for n in ("slow", "failing", "good"))
    slow.open.clear()
    failing.status, failing.headers = 429, {"Retry-After": "3000"}
    expected = toggle(ada, 2)

    assert positions(good.events(4)) == expected and not slow.accepted
    assert until(lambda: delivery(ada, "failing").error) == "The endpoint answered 429."
    wanted = 'playgate_webhook_failures{webhook="failing"} 1.0'
    until(lambda: wanted in get(company.replica.monitor, "/metrics")[1])
    assert re.search(
        r'lag_events{webhook="slow"} [4-6]', get(company.replica.monitor, "/metrics")[1]
    )
    assert PATH not in str(ada.list_webhooks())


def test_a_410_stops_it_until_a_test_is_accepted_and_nothing_is_lost(company, new_receiver):
    receiver = new_receiver().subscribe(ada := company.client("ada"))
    receiver.status = 410
    expected = toggle(ada)
    until(lambda: delivery(ada).stopped)
    assert ada.list_inbox().notices == ["The webhook hook has stopped. The endpoint answered 410."]
    receiver.status = 204
    assert ada.test_webhook(name="hook").accepted
    test, *news = receiver.events(3)
    assert (test["type"], positions(news)) == ("playgate.webhook.test", expected)


def test_resuming_keeps_the_time_of_the_last_accepted_message(company):
    webhook = pb.Webhook(position=1)
    stopped = pb.Delivery(position=1, failures=3, stopped=True, accept_time={"seconds": 5})
    with company.replica.store.database.rows() as cursor:
        cursors.write(webhook, stopped, cursor)
        cursors.resume(webhook, cursor)
        assert cursors.read(webhook, cursor) == pb.Delivery(position=1, accept_time={"seconds": 5})


def test_neither_a_redirect_nor_a_proxy_takes_it_elsewhere(company, new_receiver, monkeypatch):
    receiver, elsewhere = new_receiver().subscribe(ada := company.client("ada")), new_receiver()
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, elsewhere.url.removesuffix(PATH))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    receiver.status, receiver.headers = 307, {"Location": elsewhere.url}
    assert "Redirects are not followed" in ada.test_webhook(name="hook").error
    assert (receiver.paths, elsewhere.paths) == ([PATH], [])


def test_the_address_that_a_name_leads_to_is_checked(company, new_receiver, monkeypatch):
    receiver, ada, checked = new_receiver(), company.client("ada"), []
    receiver.url = receiver.url.replace("127.0.0.1", "localhost")
    assert receiver.subscribe(ada) and ada.test_webhook(name="hook").accepted
    monkeypatch.setattr(sending, "address_fault", lambda _, to: checked.append(to) or "is barred")
    assert ada.test_webhook(name="hook").error == "Nothing was sent: the URL is barred."
    assert checked[0].is_loopback and len(receiver.paths) == 1


@pytest.mark.parametrize(
    ("host", "trusted", "accepted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("localhost", True, False)],
)
def test_a_certificate_must_be_trusted_and_the_hosts_own(
    company,
    new_receiver,
    files,  # noqa: F811
    monkeypatch,
    host,
    trusted,
    accepted,
):
    (serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(files.cert, files.key)
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(files.cert))
    monkeypatch.setattr(sending, "_tls", sending._tls.__wrapped__)
    receiver = new_receiver(serving)
    receiver.url = receiver.url.replace("127.0.0.1", host)
    receiver.subscribe(ada := company.client("ada"))
    answer = ada.test_webhook(name="hook")
    assert answer.accepted if accepted else "certificate" in answer.error


def test_adding_is_safe_to_retry_and_removing_erases_the_url(company, new_receiver):
    ada, url = company.client("ada"), new_receiver().url
    first, again = (ada.add_webhook(request_id="r", name="hook", url=url) for _ in range(2))
    assert first == again
    with refused("REQUEST_ID_REUSED"):
        ada.add_webhook(request_id="r", name="hook", url=f"{url}2")
    with refused("ALREADY_EXISTS"):
        ada.add_webhook(name="HOOK", url=url)
    with refused("INVALID_ARGUMENT", "no team .*; types: "):
        ada.add_webhook(name="other", url=url, teams=["nobody"], types=["everything"])
    with refused("INVALID_ARGUMENT") as caught:
        ada.add_webhook(name=url, url=url)
    assert PATH not in str(caught.value)
    ada.remove_webhook(name="hook")
    assert sql(company.database_url, "SELECT FROM payloads WHERE stream ~ '^webhook/'") == []
    assert ada.add_webhook(name="hook", url=url).secret != first.secret


def test_a_restored_store_sends_nothing_while_held_and_reuses_no_id(
    company, start_server, empty_database, new_receiver, tmp_path
):
    receiver = new_receiver().subscribe(ada := company.client("ada"))
    receiver.status = 503
    pending = toggle(ada)
    maintenance.back_up(Settings(database_url=company.database_url), tmp_path / "backup.zip")
    receiver.status = 200
    lost = toggle(ada, 4)
    receiver.events(10)
    token = company.token("ada")
    company.stop()

    settings = Settings(database_url=(url := empty_database()), data=tmp_path)
    maintenance.restore(settings, tmp_path / "backup.zip")
    sql(url, "DELETE FROM webhook_cursors")  # So that no pause between tries hides the hold.
    before, restored = len(receiver.tries), start_server(demo=False, database_url=url)
    cache = restored.replica.store.cache
    for _ in range(5):  # Looks at the log, between which it would have been sent.
        until(lambda seen=cache.confirmed: cache.confirmed > seen)
    assert len(receiver.tries) == before
    maintenance.finish_restore(settings)
    until(lambda: not cache.state.held)
    with Client(restored.address, token) as ada:
        reused = toggle(ada)
    assert set(reused) <= set(lost)
    assert positions(receiver.events(12)) == [*pending, *lost, *reused]


def test_a_server_with_no_webhook_loads_no_http_client():
    script = (
        "import sys, playgate_server.app; print({'httpcore2', 'standardwebhooks'} & {*sys.modules})"
    )
    assert run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_the_inbox_has_news_for_the_proposer_the_approver_and_the_owner(company):
    ada, ci = company.client("ada"), company.client("ci")
    change_id = changes.proposed(ci)
    ada.wait_for_evals(change_id)
    ada.approve(change_id=change_id)
    ada.start_canary(change_id=change_id, percent=10)
    company.client("operator").disable(resource=RESOURCE, reason="It loops.")

    def news(name):
        return [each.type for each in company.client(name).list_inbox().news]

    assert news("maya") == news("ada") == ["resource.disabled", "canary.rolled_back"]
    assert (news("ci"), news("pat"), news("tom")) == (["canary.rolled_back"], [], [])
    before = ada.list_inbox()
    list(ada.rebuild_projections(name="review_queue"))
    assert ada.list_inbox() == before


def test_the_owner_hears_that_the_kernel_rolled_a_canary_back(company):
    ada, runtime = company.client("ada"), company.client("runtime")
    ada.start_canary(change_id=(change_id := changes.reviewed(ada)), percent=50)
    with runtime.runtime() as serving:
        for task in map(str, range(120)):
            with suppress(ValueError), serving.run(skill := serving.resolve(SKILL, task), task):
                if skill.on_canary:
                    raise ValueError
    [news] = company.client("maya").list_inbox().news
    assert (news.type, news.change_id, news.actor) == ("canary.rolled_back", change_id, "(kernel)")


def test_a_giver_hears_that_a_disabling_cancelled_their_order(company):
    ada = company.client("ada")
    ada.promote(change_id=changes.reviewed(ada), promote_time={"seconds": int(time.time()) + 3600})
    company.client("operator").disable(resource=RESOURCE, reason="It loops.")
    assert [news.type for news in ada.list_inbox().news] == ["order.cancelled", "resource.disabled"]
