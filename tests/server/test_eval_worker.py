from threading import Event

import pytest

from playgate import v1 as pb
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.log.locks import Locks
from tests.kernel.domain.world import refused
from tests.support.changes import SKILL, draft, events, proposed
from tests.support.model_server import Answer, plan
from tests.support.waiting import until

HANG = Answer(plan("read Tickets"), hang=True)


@pytest.fixture
def start(start_server, model):
    return lambda **more: start_server(
        anthropic_api_key="key", anthropic_base_url=model.url, **more
    )


def outcomes(change):
    return [standing.outcome for standing in change.card.standings]


def with_cases(client, number):
    content = client.get_revision(resource=f"skill/{SKILL}").content
    for n in range(number):
        content.skill.evals.add(name=f"c{n}", ask=f"Ticket {n}", expect=[{"tool": "read"}])
    return pb.Draft(resource=f"skill/{SKILL}", content=content)


def test_an_owners_change_that_a_model_passes_is_approved_on_the_prompt_that_is_then_served(
    start, model
):
    maya = start().client("maya")

    change = maya.wait_for_evals(proposed(maya))

    assert change.approvals[0].kind == pb.APPROVAL_KIND_AUTOMATIC
    assert (change.results[0].input_tokens, change.results[0].stand_in) == (100, False)
    maya.promote(change_id=change.id)
    assert model.requests[-1]["system"][0]["text"] == maya.resolve(skill=SKILL).prompt


def test_with_no_key_a_case_is_not_run_and_only_a_waiver_approves(start_server):
    admin = start_server(demo=False).client("admin")
    skill = {
        "playbook": {"goal": "Greet."},
        "evals": [{"name": "hi", "ask": "Hi", "checks": [{"contains": "x", "negate": True}]}],
    }
    receipt = admin.propose(
        draft={"resource": "skill/greet", "content": {"skill": skill}}, reason="New."
    )

    change = admin.wait_for_evals(receipt.change_id)

    assert outcomes(change) == [pb.OUTCOME_NOT_RUN]
    assert "ANTHROPIC_API_KEY" in change.results[0].detail
    with refused("EVALS_NOT_RUN"):
        admin.approve(change_id=change.id)
    admin.approve_without_evals(change_id=change.id, reason="No key yet.")
    assert admin.promote(change_id=change.id).version == 1


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (Answer(status=429), pb.OUTCOME_NOT_RUN),
        (Answer(status=529), pb.OUTCOME_NOT_RUN),
        (HANG, pb.OUTCOME_NOT_RUN),
        (Answer("No.", stop_reason="refusal"), pb.OUTCOME_FAILED),
        (Answer('{"steps": [', stop_reason="max_tokens"), pb.OUTCOME_FAILED),
        (Answer("a\0b"), pb.OUTCOME_FAILED),
    ],
)
def test_whatever_the_model_does_the_evals_end_and_the_gate_stays_shut(
    start, model, answer, outcome
):
    model.answer = lambda request: answer
    maya = start(eval_deadline_seconds=1 if answer.hang else 60).client("maya")

    change = maya.wait_for_evals(proposed(maya))

    assert (outcomes(change), change.state) == ([outcome], pb.CHANGE_STATE_PROPOSED)
    assert maya.list_changes(page_size=1).changes[0].id == change.id


def test_a_changes_cases_run_at_once_up_to_the_limit(start, model):
    model.answer = lambda request: HANG
    ada = start(model_concurrency=4).client("ada")

    change_id = ada.propose(draft=with_cases(ada, 9), reason="More.").change_id
    until(lambda: len(model.requests) == 4)
    model.release()

    assert outcomes(ada.wait_for_evals(change_id)) == [pb.OUTCOME_PASSED] * 10
    assert model.most_in_flight == 4


def test_evals_are_resumed_after_a_crash_without_paying_again_for_those_that_ended(start, model):
    model.answer = lambda request: (
        HANG if "Ticket 1" in str(request["messages"]) else plan("read Tickets")
    )
    server = start(process=True)
    ada = server.client("ada")
    change_id = ada.propose(draft=with_cases(ada, 2), reason="More.").change_id
    until(
        lambda: len(model.requests) == 3 and len(ada.get_change(change_id=change_id).results) == 2
    )

    server.kill()
    model.release()
    server.start()

    assert outcomes(server.client("ada").wait_for_evals(change_id)) == [pb.OUTCOME_PASSED] * 3
    assert len(model.requests) == 4


def test_two_replicas_do_not_both_pay_for_a_case(start, model):
    model.answer = lambda request: HANG
    first = start()
    here, there = first.client("ci"), start(database_url=first.database_url).client("ci")

    changes = [proposed(client) for client in (here, there) * 3]
    until(lambda: len(model.requests) >= 6)
    for client in (here, there):
        client.get_change(change_id=changes[-1])
    model.release()

    assert all(outcomes(here.wait_for_evals(id)) == [pb.OUTCOME_PASSED] for id in changes)
    assert len(model.requests) == 6


def test_an_amendment_gets_evals_of_its_own(start, model):
    model.answer = lambda request: plan("draft") if "Second." in str(request["system"]) else HANG
    ci = start().client("ci")
    change_id = proposed(ci)
    until(lambda: model.requests)

    ci.amend(change_id=change_id, draft=draft(ci, measures=["Second."]))
    change = ci.wait_for_evals(change_id)

    assert [(result.attempt, result.outcome) for result in change.results] == [
        (2, pb.OUTCOME_FAILED)
    ]


def test_a_list_shows_a_rerun_as_pending_before_and_after_a_rebuild(start, model):
    model.answer = lambda request: plan("draft")
    ada = start().client("ada")
    change = ada.wait_for_evals(proposed(ada))
    assert not ada.list_changes().changes[0].pending_cases
    model.answer = lambda request: HANG

    ada.rerun_evals(change_id=change.id)

    followed = ada.list_changes().changes[0]
    list(ada.rebuild_projections(name="changes"))
    assert followed.pending_cases == [change.cases[0].digest] and not followed.cases
    assert ada.list_changes().changes[0] == followed


def test_trying_a_draft_or_the_live_revision_files_nothing(company):
    maya, ada = company.client("maya"), company.client("ada")
    broken, before = draft(maya), len(events(ada))
    del broken.playbook.steps[0]

    [live] = maya.try_evals(draft={"resource": f"skill/{SKILL}"})
    [tried] = maya.try_evals(draft=broken)

    assert (live.result.outcome, tried.result.outcome) == (pb.OUTCOME_PASSED, pb.OUTCOME_FAILED)
    assert len(events(ada)) == before


def test_a_small_change_does_not_wait_for_all_the_cases_of_a_large_one(start, model):
    ada = start(model_concurrency=1).client("ada")
    model.answer = lambda _: HANG
    large = ada.propose(draft=with_cases(ada, 60), reason="Many cases.").change_id
    until(lambda: model.requests)
    small = proposed(ada, measures=["A small change."])
    model.release()

    ada.wait_for_evals(small)
    ada.wait_for_evals(large)

    assert "A small change." not in model.requests[-1]["system"][0]["text"]


@pytest.mark.parametrize(("cases", "is_at_once"), [(20, True), (21, False)])
def test_with_no_model_a_few_cases_are_answered_in_the_proposals_own_decision(
    start_server, cases, is_at_once
):
    admin = start_server(demo=False).client("admin")
    evals = [{"name": f"c{n}", "ask": "Hi", "checks": [{"contains": "x"}]} for n in range(cases)]
    skill = {"playbook": {"goal": "Greet."}, "evals": evals}

    receipt = admin.propose(
        draft={"resource": "skill/greet", "content": {"skill": skill}}, reason="New."
    )

    change = admin.wait_for_evals(receipt.change_id)
    assert (receipt.position == change.position + cases) is is_at_once
    assert outcomes(change) == [pb.OUTCOME_NOT_RUN] * cases
    assert all("has no model" in result.detail for result in change.results)
    assert Verifier().verify(e for page in admin.stream_events(raw=True) for e in page.stored)


def test_a_lease_that_is_being_released_at_shutdown_keeps_its_connection(start, monkeypatch):
    company, releasing, closed, seen = start(), Event(), Event(), []
    release, close = Locks.release, Locks.close

    def slow_release(locks, name, holder):
        monkeypatch.setattr(locks, "close", lambda: (close(locks), closed.set()))
        releasing.set()
        seen.append("closed under it" if closed.wait(0.5) else "still open")
        release(locks, name, holder)

    monkeypatch.setattr(Locks, "release", slow_release)
    proposed(company.client("ada"))
    until(releasing.is_set)
    company.stop()
    assert set(until(lambda: seen)) == {"still open"} and closed.is_set()
