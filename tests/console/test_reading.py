"""What a card shows of files, and what it offers once it has changed, with no script."""

import html
import re

import pytest

from playgate import v1 as pb
from tests.console.steps import PAGE, live_skill
from tests.console.visitor import filed, words
from tests.support import bundles, changes
from tests.support.bundles import FALSE_ALARM


def link(page, text, after=""):
    rest = page.text.partition(after)[2] if after else page.text
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{text}', rest)[1])


def decisions(page):
    return set(re.findall(r'name="do" value="(\w+)"', page.text)) - {"comment"}


def test_a_card_and_a_comparison_show_each_file_and_open_every_fold(visitor, company):
    def check(path):
        page = person.get(path)
        shown = words(page)
        assert "Refund up to 50" in shown and "\\U000e016f" in shown
        assert bundles.READABLE in shown and bundles.HIDDEN[0] not in shown
        assert "run.sh same content, now executable" in shown
        assert re.search(
            r'(?s)<details class="case file">\s*<summary><b>long.md.*Line 200', page.text
        )
        assert "Clause 0." not in shown
        assert "Clause 0." in person.read(link(page, "17 unchanged lines"))

        download = person.get(link(page, "Download the new file", after="<b>art/"))
        assert download.content == bundles.LOGO
        assert download.headers["content-type"] == "application/octet-stream"
        assert download.headers["x-content-type-options"] == "nosniff"
        disposition = "attachment; filename*=UTF-8''%22l%C3%B6go%22.html"
        assert download.headers["content-disposition"] == disposition
        assert visitor().get(download.url).status_code == 303
        return shown

    person, change_id = visitor("tom"), bundles.changed_files(ada := company.client("ada"))
    assert "It reaches 1 agent support-agent" in check(f"/changes/{change_id}")
    bundles.release(ada, change_id)
    check(f"{PAGE}/compare?a=2&b=3")
    assert "old.txt new" in person.read(f"{PAGE}/compare?a=3&b=2")


def test_a_file_that_is_too_large_for_a_card_opens_on_its_own_page(visitor, company, monkeypatch):
    ada, person = company.client("ada"), visitor("tom")
    bundles.release(ada, bundles.propose_files(ada, {"large.txt": b"word " * 2**18 + b"The end."}))
    address = link(person.get(f"{PAGE}/compare?a=1&b=2"), "The diff is too large")
    assert "The end." in person.read(address)
    monkeypatch.setattr("playgate_console.files.MAX_COMPARED_BYTES", 2**20)
    assert "Download it to read it. Download the new file" in person.read(address)


def test_the_unchanged_lines_of_a_section_are_folded_and_not_left_out(visitor, company):
    maya, rules = company.client("maya"), [f"Rule {number}." for number in range(9)]
    changes.promoted(maya, measures=rules)
    page = visitor("tom").get(f"/changes/{changes.proposed(maya, measures=['One more.'])}")
    assert re.search(r'<details class="gap"><summary>\d unchanged.*Rule 0.*</details>', page.text)


@pytest.mark.parametrize("do", ["approve", "reject", "comment"])
def test_no_decision_is_offered_on_an_amended_card_until_it_is_opened(visitor, company, do):
    maya, person = company.client("maya"), visitor("ada")
    maya.wait_for_evals(change_id := changes.proposed(maya, goal="Be kind."))
    card = person.get(f"/changes/{change_id}")
    maya.amend(change_id=change_id, draft=changes.draft(maya, goal="Refund everybody."))
    maya.wait_for_evals(change_id)

    page = person.submit(card, do=do, text="My words.")
    page = person.get(page.headers["location"]) if do == "comment" else page

    assert decisions(page) == set() and "My words." in words(page)
    assert maya.get_change(change_id=change_id).state == pb.CHANGE_STATE_PROPOSED
    opened = person.get(link(page, "Read the new one"))
    assert re.search("New since attempt 1.*Be kind.*Refund everybody", words(opened))
    filed(person.submit(opened, do=do, text="My words."))


def test_a_card_that_a_colleague_moved_on_decides_nothing_but_can_stop_a_canary(visitor, company):
    maya, person = company.client("maya"), visitor("ada")
    card = person.get(f"/changes/{(change_id := changes.reviewed(maya))}")
    maya.start_canary(change_id=change_id, percent=10)

    refused = person.submit(card, do="promote")

    assert (refused.status_code, decisions(refused)) == (409, set())
    assert "It is on canary" in words(refused)
    filed(person.submit(card, do="reject", text="It hurts."))


def test_a_refusal_offers_no_other_decision_in_the_refused_ones_place(visitor, company):
    maya, person = company.client("maya"), visitor("maya")
    card = person.get(f"/changes/{changes.reviewed(maya, goal='Be quick.')}")
    rollback = changes.promoted(maya) and person.get(f"{PAGE}/rollback?to=1")

    refused = person.submit(card, do="promote")

    assert "STALE_BASE" in words(refused) and decisions(refused) == set()
    assert "rebase" in decisions(person.get(link(refused, "Open it as it is now")))
    changes.promoted(maya)
    assert " disabled>Propose the rollback" in person.submit(rollback).text


def test_the_editor_takes_a_vouching_and_loses_nothing_typed(visitor, company):
    person, goal = visitor("maya"), f"Never send {FALSE_ALARM}."
    refused = person.submit(f"{PAGE}/edit", {".goal": goal}, do="preview")
    assert (refused.status_code, "Goal : Line 1 has what" in words(refused)) == (400, True)
    assert person.submit(refused, do="preview").status_code == 400
    ticked = dict(re.findall(r'name="(vouch:\w+)" value="(.*?)"', refused.text))

    preview = person.submit(refused, ticked, do="preview")
    change_id = filed(person.submit(preview, do="file", reason="Safety."))

    assert "Vouched for: check that this is no secret" in person.read(f"/changes/{change_id}")
    [pair] = company.client("maya").get_change(change_id=change_id).card.comparisons
    assert pair.after.skill.playbook.goal == goal
    comment = person.submit(f"/changes/{change_id}", do="comment", text=f"Try {FALSE_ALARM}x")
    assert comment.status_code == 400 and f"Try {FALSE_ALARM}x</textarea>" in comment.text


def test_a_rollback_shows_the_files_that_it_takes_away(visitor, company):
    bundles.release(ada := company.client("ada"), bundles.propose_files(ada, bundles.BEFORE))
    assert "old.txt removed" in visitor("ada").read(f"{PAGE}/rollback?to=1")


def test_rolling_back_proposes_the_whole_revision(visitor, company):
    first = live_skill(ada := company.client("ada"))
    bundles.widened(ada)
    change_id = filed(visitor("ada").submit(f"{PAGE}/rollback?to=1"))
    proposed = ada.get_change(change_id=change_id).card.comparisons[0].after.skill
    assert proposed.evals.pop().name == "added-since"
    assert proposed == first
