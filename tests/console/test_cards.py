"""What cards, gates and the inbox say and offer, in the console and at the command line."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from playgate import v1 as pb
from playgate_client import sentences
from tests.cli import conftest as command_line
from tests.console.steps import RESOURCE, install, open_gate, report, run_to_gate
from tests.console.visitor import filed, words
from tests.support import changes

cli, playgate = command_line.cli, command_line.playgate

WHEN = r"\d{4}-\d\d-\d\d \d\d:\d\d"


@pytest.fixture
def both(visitor, playgate):
    """Gives the text of a page and of the command that shows the same, as maya sees them."""
    maya = visitor("maya")

    def read(path, *command):
        return maya.read(path), " ".join(playgate(*command, "--as", "maya").out.split())

    return read


def test_a_closed_card_says_who_closed_it_when_and_what_is_served_now(company, both):
    ada = company.client("ada")

    def cards(change_id):
        return both(f"/changes/{change_id}", "changes", "show", change_id)

    ada.start_canary(change_id=(harmful := changes.reviewed(ada)), percent=50)
    report(company.client("runtime"), harmful, 50, 100, lambda _, on_canary: on_canary)
    for card in cards(harmful):
        assert re.search(f"Rejected automatically(, |: [^.]*. Closed ){WHEN}", card)
        assert f"{RESOURCE} v1 is live." in card and "(kernel)" not in card

    first, second = changes.promoted(ada), changes.promoted(ada)
    for card in cards(first):
        assert re.search(f"Promoted (by ada, {WHEN}|{WHEN}[^,]*, by ada)", card)
        assert f"v3 has since been replaced. {RESOURCE} v4 is live." in card

    older = ada.get_revision(resource=RESOURCE, version=3).content.skill.playbook
    back = ada.propose(draft={"resource": RESOURCE, "playbook": older}, reason="Back.").change_id
    ada.approve(change_id=ada.wait_for_evals(back).id)
    ada.promote(change_id=back)
    for card in cards(second):
        assert f"v4 has since been rolled back. {RESOURCE} v5 is live." in card

    ada.activate(resource=RESOURCE, version=1, reason="It loops.")
    ada.disable(resource=RESOURCE, reason="It still does.")
    for card in cards(back):
        assert f"v5 has since been rolled back. {RESOURCE} v1 is disabled" in card


def test_the_inbox_shows_staleness_and_verdicts_and_both_cards_suggest_one_share(company, both):
    maya = company.client("maya")
    changes.proposed(maya, goal="Be quick.")
    changes.promoted(maya)
    change_id = changes.reviewed(maya)
    for share, suggested in [(5, 10), (10, 25), (50, 25)]:
        maya.start_canary(change_id=change_id, percent=share)
        card = both(f"/changes/{change_id}", "changes", "show", change_id)
        assert f"--percent {suggested} " in card[1]
    for rows in *both("/", "inbox"), *both("/changes", "changes", "list"):
        assert rows.count("stale") == 1 and "canary 50%: inconclusive" in rows


def test_the_canary_form_has_every_setting_and_each_signal_has_a_chart(company, visitor):
    maya, runtime, person = company.client("maya"), company.client("runtime"), visitor("maya")
    card = f"/changes/{(change_id := changes.reviewed(maya))}"
    terms = {"do": "canary", "percent": "40", "signals": "thumbs reopened,unscored=pass"}
    for wrong in ("0", "twice", "nan", "inf"):
        refused = person.submit(card, terms, cost_factor=wrong)
        assert refused.status_code == 400 and f'value="{wrong}"' in refused.text
    filed(person.submit(refused, do="canary", cost_factor="3.5", tolerance="0.1", alpha="0.01"))
    tally = maya.get_change(change_id=change_id).canary
    assert (tally.percent, tally.cost_factor, tally.tolerance, tally.alpha) == (40, 3.5, 0.1, 0.01)
    assert re.search('name="percent"[^>]* value="50"', person.get(card).text)

    for name, verdict in [("thumbs", "PASS"), ("reopened", "FAIL"), ("thumbs", "FAIL")]:
        report(runtime, change_id, 40, 1)
        run_id = maya.list_runs(skill=changes.SKILL).runs[0].run.id
        runtime.report_scores(
            scores=[{"run_id": run_id, "name": name, "verdict": f"VERDICT_{verdict}"}]
        )

    history = [
        [(s.canary_failures + s.live_failures, s.canary_runs + s.live_runs) for s in point.signals]
        for point in maya.get_canary_history(change_id=change_id).points
    ]
    assert history == [[(0, 1), (0, 1)], [(0, 1), (1, 2)], [(1, 2), (1, 3)]]
    charts = re.findall(r'role="img" aria-label="(.*?) in each arm', person.get(card).text)
    assert charts == ["Failures", "Failed thumbs", "Failed reopened"]


def test_an_order_is_offered_and_cancelled_just_where_the_rules_allow(company, visitor, playgate):
    ada, maya, tom = company.client("ada"), visitor("maya"), visitor("tom")
    card = f"/changes/{(change_id := changes.reviewed(ada))}"
    assert "Promote later" not in maya.read(card)
    freeze = 'forbid (principal, action == Action::"promote", resource);'
    install(ada, "policy/freeze", policy={"rules": freeze})
    assert "Promote later…" in maya.read(card) and "Promote…" not in maya.read(card)
    assert "--at TIME" in playgate("changes", "show", change_id).out

    assert maya.submit(card, do="schedule").status_code == 400
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%dT%H:%M}"
    filed(maya.submit(card, do="schedule", at=tomorrow))

    [given] = changes.events(ada, types=["order_given"])
    assert re.match("maya gave a standing order for .*: promote it at ", sentences.sentence(given))
    assert "Cancel the order" in maya.read(card)
    assert "Standing order" in tom.read(card) and "Cancel the order" not in tom.read(card)
    assert "cancel-order" in playgate("changes", "show", change_id, "--as", "maya").out
    assert "cancel-order" not in playgate("changes", "show", change_id, "--as", "tom").out


def test_two_runs_at_a_gate_differ_by_their_inputs_until_those_are_erased(company, both):
    ada = company.client("ada")
    gate = open_gate(company, pb.GATE_REVIEW, "Done.", ticket="t-1")
    run_to_gate(company, pb.GATE_REVIEW, "Done.", ticket="t-2" * 99, environment="staging")
    run_to_gate(company, pb.GATE_REVIEW, "Done.", ticket="x" * 70_000, environment="test")
    for inbox in both("/", "inbox"):
        assert "ticket: t-1, environment: production" in inbox
        assert "t-2…, environment: staging" in inbox and inbox.count("environment") == 2
    for page in both(f"/gates/{gate}", "gates", "show", gate):
        assert "The run's inputs ticket t-1 environment production" in page

    ada.answer_gate(gate_id=gate, answer=pb.GATE_STATE_APPROVED)
    ada.erase_run(run_id=ada.get_gate(gate_id=gate).gate.execution_id)
    assert not ada.get_gate(gate_id=gate).gate.inputs


def test_without_a_script_an_answer_that_comes_too_late_gets_its_text_back(company, visitor):
    gate, maya = open_gate(company, pb.GATE_REVIEW, "No."), visitor("maya")
    page = maya.get(f"/gates/{gate}")
    company.client("ada").answer_gate(gate_id=gate, answer=pb.GATE_STATE_APPROVED)
    late = words(maya.submit(page, do="approve", output="Yes.", note="Softer."))
    assert "not used Yes." in late and "not used Softer." in late and "Your answer" not in late


def test_a_wrong_token_is_explained_and_the_next_person_starts_at_their_inbox(company, visitor):
    browser = visitor("ada")
    for token, why in [("pg_wrong", "That token was not accepted"), ("é é", "Copy it again")]:
        said = words(visitor().submit("/sign-in", token=token))
        assert why in said and "Bearer" not in said

    form = {"reader": "ada", "next": "/events"}
    assert browser.post("/sign-out", data=form).headers["location"] == "/sign-in"

    for name, place in [("auditor", "/events"), ("auditor", "/events"), ("tom", "/")]:
        entered = browser.submit("/sign-in?next=/events", token=company.token(name))
        assert entered.headers["location"] == place
