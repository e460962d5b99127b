"""Reading the log through its filters."""

import sys
from fnmatch import fnmatchcase
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate.names import KERNEL, fold, normal
from playgate_projections.events import patterns
from tests.support.changes import SKILL, events, promoted


def is_found(spelling, asked):
    [pattern] = patterns(pb.StreamEventsRequest(actor=asked))
    return fnmatchcase(spelling.encode().lower(), pattern.replace("%", "*").encode())


def test_no_letter_of_any_script_hides_a_name_from_the_search_in_postgres():
    letters = (chr(code) for code in range(sys.maxunicode) if chr(code).isalnum())
    names = (normal(f"xy{letter}z") for letter in letters if letter.casefold() != letter)
    assert [name for name in names if not is_found(name, name.swapcase().casefold())] == []


@given(st.text("sStTfFiIlLnNaAkK-1ß\u017fﬁﬃﬆİŉẚé", min_size=1).map(normal))
def test_nor_does_any_mixture_of_them(name):
    assert is_found(name, fold(name))


def test_a_search_passes_over_other_names():
    assert not is_found("skill/refund-43", "skill/refund-42")


def test_each_filter_and_pair_of_filters_gives_exactly_the_matching_events(company):
    ada = company.client("ada")
    change_id = promoted(company.client("maya"))
    for name in ("Straße", "STRASSE"):
        content = pb.Content(agent=pb.Agent(team="support"))
        ada.propose(draft=pb.Draft(resource=f"agent/{name}", content=content), reason=SKILL)
    log = events(ada)
    middle = log[len(log) // 2].time
    filters = [
        ("resource", f"skill/{SKILL.upper()}", lambda e: f"skill/{SKILL}" in e.resources),
        ("resource", "agent/strasse", lambda e: e.position > len(log) - 2),
        ("change_id", change_id, lambda e: change_id.encode() in e.SerializeToString()),
        ("actor", "MAYA", lambda e: e.actor == "maya"),
        ("actor", KERNEL, lambda e: e.actor == KERNEL),
        ("types", ["change_proposed"], lambda e: e.HasField("change_proposed")),
        ("since", middle, lambda e: e.time.ToNanoseconds() >= middle.ToNanoseconds()),
        ("until", middle, lambda e: e.time.ToNanoseconds() < middle.ToNanoseconds()),
        ("after_position", len(log) - 4, lambda e: e.position > len(log) - 4),
    ]
    for chosen in [*combinations(filters, 1), *combinations(filters, 2)]:
        request = {field: value for field, value, _ in chosen}
        if len(request) == len(chosen):
            expected = [event for event in log if all(holds(event) for *_, holds in chosen)]
            assert events(ada, **request) == expected, request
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
