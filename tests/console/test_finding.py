"""Finding things in the log, the runs, the changes and the catalog."""

import re
import time
from datetime import UTC, datetime

import pytest

from playgate import v1 as pb
from playgate_kernel.domain.messages import DAY
from tests.console.steps import PAGE
from tests.console.visitor import filed, words
from tests.support import changes, kinds

KB = "/catalog/skill/kb-writing"


@pytest.fixture
def weeks(start_server, empty_database, monkeypatch):
    """A company that has added a team at 20:00 UTC on each of 30 days, and those days."""
    real, today = time.time_ns, time.time_ns() // DAY
    evenings = [(today - 31 + number) * DAY + DAY * 20 // 24 for number in range(30)]

    def set_clock(moment):
        offset = moment - real()
        monkeypatch.setattr(time, "time_ns", lambda: real() + offset)

    set_clock(evenings[0] - DAY)
    server = start_server(database_url=empty_database(), http="127.0.0.1:0")
    ada = server.client("ada")
    for number, evening in enumerate(evenings):
        set_clock(evening)
        for team in ("day", "also"):
            ada.create_team(name=f"{team}-{number}")
        if number == 10:
            changes.promoted(server.client("maya"))
    set_clock(real())
    return server, [f"{datetime.fromtimestamp(each / 10**9, UTC):%F}" for each in evenings]


def days_in(text):
    return list(map(int, re.findall(r"added the team day-(\d+)", text)))


class TestALogThatSpansWeeks:
    @pytest.fixture
    def company(self, weeks):
        return weeks[0]

    def test_it_is_read_by_day_name_and_actor(self, weeks, visitor, tab):
        _, days = weeks
        person = visitor("auditor")
        assert days_in(person.read(f"/events?from={days[8]}&to={days[14]}")) == [*range(14, 7, -1)]
        first = person.get(f"/events?to={days[28]}&type=team_created")
        older = re.search(r'rel="next" href="(.*?)"', first.text)[1].replace("&amp;", "&")
        assert days_in(words(first) + person.read(older)) == [*range(28, -1, -1)]
        that_day = f"/events?from={days[10]}&to={days[10]}&resource=ticket-support"
        assert re.search(
            r"maya approved change \w+ \(skill/ticket-support\)", person.read(that_day)
        )
        by_kernel = person.read(f"{that_day}&actor=kernel")
        assert "The kernel recorded case" in by_kernel and "maya" not in by_kernel
        assert "No event matches" in person.read(f"/events?from={days[11]}&resource=ticket-support")

        # In Tokyo, each of those evenings is the next morning.
        page = tab("auditor", "/events", timezone_id="Asia/Tokyo")
        page.get_by_label("From").fill(days[8])
        page.get_by_label("To", exact=True).fill(days[9])
        page.get_by_role("button", name="Filter").click()
        page.wait_for_url("**/events?*")
        assert days_in(page.inner_text(".log")) == [8, 7]


def test_a_bad_filter_keeps_its_form_and_says_what_is_wrong(visitor):
    person = visitor("ada")
    for path, said, kept in [
        ("/events?resource=skil/x&actor=maya", "Resource : must be KIND/NAME", "skil/x maya"),
        ("/events?from=2027-02-30&actor=maya", "From : is not a date", "maya"),
        ("/events?to=9999-12-31&actor=maya", "To : is not a date", "maya"),
        ("/events?from=2027-01-02&to=2027-01-01", "To : is before", "2027-01-02 2027-01-01"),
        ("/changes?resource=a+b&search=refund", "Resource :", "refund"),
        ("/changes?state=opne&search=refund", "State : must be one of", "refund"),
        ("/catalog?team=slaes&search=refund", "no team 'slaes'", "refund"),
        ("/runs?verdict=bad&skill=kb-writing", "Verdict : must be one of", "kb-writing"),
        (f"{KB}/runs?version=one", "Version : must be a whole number", "one"),
    ]:
        page = person.get(path)
        assert (page.status_code, said in words(page)) == (400, True), words(page)
        assert all(f'value="{value}"' in page.text for value in kept.split()), path


def test_runs_have_totals_and_labels_and_an_empty_result_blames_the_filter(visitor, company):
    company.client("maya").label_run(run_id="article-1", verdict=pb.VERDICT_FAIL)
    person, totals = visitor("tom"), "6 runs ended: 2 passed, 4 partial, 0 failed"
    for path in ("/runs", "/runs?skill=skill/kb-writing", "/catalog/agent/kb-writer/runs"):
        assert totals in (shown := person.read(path)) and "maya: fail pass" in shown
    partly = person.get(f"{KB}/runs?verdict=partial")
    assert re.findall(r"/runs/article-(\d)", partly.text) == ["6", "4", "3", "2"]
    assert "v1 2 of 6 (33.3%) 4 0" in words(partly) and 'name="verdict"' in partly.text
    assert f"{totals} No run matches" in person.read(f"{KB}/runs?verdict=fail")
    assert "No run matches" in person.read("/runs?agent=nobody")
    assert "No runs yet" in person.read(f"{PAGE}/runs")


def test_changes_and_the_catalog_are_searched_as_people_type(visitor, company):
    change_id, person = changes.proposed(company.client("maya")), visitor("tom")
    assert f"/changes/{change_id}" in person.get(f"/changes?search={change_id[:8]}").text
    assert "Skill · promoted" in person.read("/catalog?search=ticket+support")
    of_sales = person.read("/catalog?kind=skill&team=sales")
    assert "customer-lookup" in of_sales and "kb-writing" not in of_sales
    assert "sales support v1" in of_sales
    assert "search what is retired" in person.read("/catalog?search=gone")


def test_a_resource_is_retired_found_and_brought_back(visitor, company):
    kinds.install(ada := company.client("ada"), "tool/orders", kinds.tool())
    person, page = visitor("ada"), "/catalog/tool/orders"
    assert f"{page}/retire" in person.get(page).text
    change_id = filed(person.submit(f"{page}/retire", reason="Unused."))
    ada.approve(change_id=change_id)
    ada.promote(change_id=change_id)

    assert f'href="{page}"' in person.get("/catalog?retired=1&search=orders").text
    shown = person.read(page)
    assert "v1 retired Bring back v1" in shown and "Looks up an order." in shown
    assert "by ada: Unused." in shown
    assert "Bring back" not in visitor("tom").read(f"{page}/history")
    filed(person.submit(f"{page}/rollback?to=1"))


def test_a_pattern_links_to_its_runs_and_its_fix_cites_them(visitor, company):
    maya, text = visitor("maya"), "1 run passed despite errors in the step 'Look for an article'."
    seen = visitor("tom").get(KB)
    assert f"{text} article-5" in words(seen) and "Write a fix" not in seen.text
    assert "Patterns" not in maya.read(PAGE)

    page = maya.get(KB)
    assert 'name="evidence" value="article-5"' in page.text
    sent = dict(re.findall(r'name="(proof|reader)" value="(.*?)"', page.text))
    fix = {"do": "fix", "evidence": "article-5", "reason": text}
    editor = maya.post(f"{KB}/edit", data=sent | fix)
    assert f"{text} The change will cite article-5" in words(editor)
    preview = maya.submit(editor, {".goal": "Write a help article."}, do="preview")
    change = company.client("maya").get_change(change_id=filed(maya.submit(preview, do="file")))
    assert (change.reason, change.origin.evidence) == (text, ["article-5"])
