"""An inbox reads what its changes have failed in one go, and judges each as its card does."""

from playgate import v1 as pb
from tests.support.changes import draft, proposed
from tests.support.model_server import Answer, plan


def test_a_longer_inbox_takes_no_more_queries_and_hides_no_failure(
    start_server, model, monkeypatch
):
    server = start_server(anthropic_api_key="key", anthropic_base_url=model.url)
    maya, ci, log = server.client("maya"), server.client("ci"), server.replica.store.log

    def filed(edit):
        return ci.wait_for_evals(ci.propose(draft=edit, reason="To test.").change_id).id

    model.answer = lambda _: plan("draft")
    maya.reject(change_id=filed(failed := draft(maya)), reason="It fails.")
    model.answer = lambda _: Answer("No.", status=400)
    again, *not_run = map(filed, [failed, *(draft(maya) for _ in range(8))])
    loads, load = [], log.load
    monkeypatch.setattr(log, "load", lambda *asked: loads.append(asked[1].kind) or load(*asked))

    inbox, to_fix = maya.list_inbox().changes, ci.list_inbox().changes

    assert loads == [pb.Failures] * 3  # Each one's page, and the proposer's own changes.
    assert [change.id for change in to_fix] == [again]
    refusals = {change.id: change.card.options[0].reason for change in inbox}
    assert refusals == {again: "EVALS_FAILED", **dict.fromkeys(not_run, "EVALS_NOT_RUN")}
    for change in inbox:
        assert change.card.options == maya.get_change(change_id=change.id).card.options


def test_a_waiver_is_offered_only_where_a_case_was_not_run(start_server, model):
    server = start_server(anthropic_api_key="key", anthropic_base_url=model.url)
    ada, ci = server.client("ada"), server.client("ci")
    passed = ci.wait_for_evals(proposed(ci)).id
    model.answer = lambda _: Answer("No.", status=400)
    not_run = ci.wait_for_evals(proposed(ci)).id

    refusals = {
        change.id: option.reason
        for change in ada.list_inbox().changes
        for option in change.card.options
        if option.action == pb.ACTION_WAIVE
    }

    assert refusals == {passed: "NO_CHANGE", not_run: ""}
