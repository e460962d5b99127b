"""Reading the log through its filters."""

from itertools import combinations

import pytest

from playgate import v1 as pb
from playgate.names import KERNEL
from tests.support.changes import SKILL, events, promoted


@pytest.mark.parametrize("small", [False, True], ids=["one block", "many blocks"])
def test_each_filter_and_pair_of_filters_gives_exactly_the_matching_events(
    small, start_server, empty_database, monkeypatch
):
    if small:
        monkeypatch.setattr("playgate_projections.event_index._BLOCK", 4)
        monkeypatch.setattr("playgate_projections.event_index._BLOCKS_AT_ONCE", 2)
        monkeypatch.setattr("playgate_projections.events._WHOLE_PAGE", 3)
    company = start_server(database_url=empty_database())
    ada = company.client("ada")
    change_id = promoted(company.client("maya"))
    for name in ("Straße", "STRASSE"):
        content = pb.Content(agent=pb.Agent(team="support"))
        ada.propose(draft=pb.Draft(resource=f"agent/{name}", content=content), reason=SKILL)
    log = events(ada)
    middle = log[len(log) // 2].time
    mixed = ["change_proposed", "eval_recorded", "run_ended"]  # The last is not in the index.
    filters = [
        ("resource", f"skill/{SKILL.upper()}", lambda e: f"skill/{SKILL}" in e.resources),
        ("resource", "agent/strasse", lambda e: e.position > len(log) - 2),
        ("resource", "Strasse", lambda e: e.position > len(log) - 2),
        ("change_id", change_id, lambda e: change_id.encode() in e.SerializeToString()),
        ("actor", "MAYA", lambda e: e.actor == "maya"),
        ("actor", KERNEL, lambda e: e.actor == KERNEL),
        ("actor", "The kernel", lambda e: e.actor == KERNEL),
        ("types", ["change_proposed"], lambda e: e.HasField("change_proposed")),
        ("types", mixed, lambda e: e.WhichOneof("payload") in mixed),
        ("types", mixed[:2], lambda e: e.WhichOneof("payload") in mixed),
        ("since", middle, lambda e: e.time.ToNanoseconds() >= middle.ToNanoseconds()),
        ("until", middle, lambda e: e.time.ToNanoseconds() < middle.ToNanoseconds()),
        ("after_position", len(log) - 4, lambda e: e.position > len(log) - 4),
    ]
    for chosen in [*combinations(filters, 1), *combinations(filters, 2)]:
        request = {field: value for field, value, _ in chosen}
        if len(request) == len(chosen):
            expected = [event for event in log if all(holds(event) for *_, holds in chosen)]
            assert events(ada, **request) == expected, request
            if "after_position" not in request:
                newest = ada.list_events.all(**request, page_size=7)
                assert list(newest) == expected[::-1], request
            assert expected or len(chosen) == 2


def test_a_follower_gets_what_happens_next_and_can_resume_where_it_stopped(company):
    auditor, ada = company.client("auditor"), company.client("ada")
    start = events(auditor)[-1].position
    pages = auditor.stream_events(after_position=start, follow=True, types=["team_created"])
    assert not next(pages).events

    ada.create_team(name="one")
    page = next(page for page in pages if page.events)
    pages.close()
    ada.create_team(name="two")

    resumed = events(auditor, after_position=page.position)
    assert [event.team_created.name for event in (*page.events, *resumed)] == ["one", "two"]


def test_a_principal_named_kernel_is_not_taken_for_the_kernel(company):
    ada = company.client("ada")
    assert ada.list_events(actor="kernel").events
    ada.create_principal(name="kernel", kind=pb.PRINCIPAL_KIND_SERVICE)
    assert not ada.list_events(actor="kernel").events and ada.list_events(actor=KERNEL).events


def test_events_that_fill_an_answer_are_paged_with_none_lost(company, monkeypatch):
    for module in ("events", "queries"):
        monkeypatch.setattr(f"playgate_projections.{module}.ANSWER_BYTES", 600)
    monkeypatch.setattr("playgate_kernel.log.events.PAGE_BYTES", 600)
    ada = company.client("ada")
    assert len(ada.list_events().events) < 10
    for request in ({}, {"types": ["change_proposed"]}):
        assert list(ada.list_events.all(**request)) == events(ada, **request)[::-1]
