import re

from tests.console.visitor import filed, words
from tests.support.bundles import RESOURCE, release
from tests.support.conflicts import clashing, proposed_skill, rewritten


def own(page, text):
    id = re.search(r'name="settle:(\w+)"', page.text)[1]
    return {f"settle:{id}": "own", f"own:{id}": text}


def test_typed_text_outlasts_a_refusal_and_a_conflict_that_has_gone(visitor, company):
    ada, person = company.client("ada"), visitor("maya")
    change_id = clashing(company.client("maya"), ada)
    page = person.get(f"/changes/{change_id}/rebase")
    assert "1 conflict to settle" in words(person.submit(page, do="merge"))

    refused = person.submit(page, own(page, secret := "ghp_" + "aB3dE5fG7hI9" * 3), do="merge")
    assert "SECRET_FOUND" in words(refused) and f"{secret}</textarea>" in refused.text

    release(ada, rewritten(ada, "Be <b>brief</b>."))
    moved = person.submit(page, own(page, "Be both."), do="merge")
    assert re.search("not used .* Be both. .* Be <b>brief</b>", words(moved))

    assert filed(person.submit(moved, own(moved, "Be all."), do="merge")) == change_id
    assert proposed_skill(ada, change_id).playbook.goal == "Be all."
    assert "nothing to rebase" in person.read(f"/changes/{change_id}/rebase")
    assert visitor("pat").get(f"/changes/{change_id}/rebase").status_code == 403


def test_a_lead_settles_a_stale_changes_conflict_in_the_browser(tab, company):
    from playwright.sync_api import expect

    maya = company.client("maya")
    change_id = clashing(maya, company.client("ada"))
    page = tab("maya", f"/changes/{change_id}")
    page.locator("#do-settle").press("Enter")
    conflict = page.get_by_role("group", name="Goal")
    expect(conflict).to_contain_text(re.compile("Keep mine.*Be quick.*theirs.*Be kind", re.DOTALL))
    expect(conflict.get_by_role("textbox")).to_be_hidden()

    conflict.get_by_label("Write my own").check()
    conflict.get_by_role("textbox").fill("Be quick and kind.")
    page.reload()
    expect(conflict.get_by_role("textbox")).to_have_value("Be quick and kind.")
    page.get_by_role("button", name="Rebase").click()

    page.wait_for_url(f"/changes/{change_id}")
    assert proposed_skill(maya, change_id).playbook.goal == "Be quick and kind."


def test_a_merge_that_is_clean_but_invalid_is_mended_in_the_editor(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    mine, theirs = (ada.get_revision(resource=RESOURCE).content.skill.playbook for _ in range(2))
    del mine.steps[1]
    theirs.steps.add(name="Close", do="Close it.", requires=["Reply"])
    change_id, other = (
        ada.propose(draft={"resource": RESOURCE, "playbook": each}, reason="To test.").change_id
        for each in (mine, theirs)
    )
    release(ada, ada.wait_for_evals(other).id)
    refused = person.submit(f"/changes/{change_id}/rebase", do="merge")
    assert f'href="/changes/{change_id}/amend"' in refused.text

    merged = person.submit(f"/changes/{change_id}/amend", do="preview")
    mended = person.submit(merged, do="remove:steps.1.requires.0")
    filed(person.submit(person.submit(mended, do="preview"), do="file"))

    steps = proposed_skill(ada, change_id).playbook.steps
    assert [(step.name, step.requires) for step in steps] == [
        ("Read the ticket", []),
        ("Close", []),
    ]
