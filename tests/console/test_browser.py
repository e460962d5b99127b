"""Whole jobs, done in Chromium."""

import pytest
from playwright.sync_api import expect

from playgate import v1 as pb
from tests.console.steps import PAGE, install, live_skill, open_gate, report
from tests.support import changes


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_again_once_it_has_answered(page, target):
    """A double click whose second half lands on the next page, however slowly that comes."""
    target.click(trial=True)
    box = target.bounding_box()
    point = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    with page.expect_navigation():
        page.mouse.click(*point)
    page.mouse.click(*point, click_count=2)
    page.locator("main").click(trial=True)
    return point


def field(page, name):
    return page.get_by_label(name, exact=True)


def test_a_lead_edits_a_step_proposes_approves_and_promotes(tab, company):
    page = tab("maya", PAGE)
    page.get_by_role("link", name="Edit", exact=True).click()
    field(page, "Steps 2 do").fill("Draft a short reply.")
    button(page, "Add to Guardrails").click()
    expect(field(page, "Guardrails 2")).to_be_focused()
    page.keyboard.insert_text("Never guess.")
    page.reload()
    expect(field(page, "Guardrails 2")).to_have_value("Never guess.")

    button(page, "Preview the change").click()
    expect(page.locator("ins mark")).to_have_text(["a short"])
    page.get_by_label("Why this change?").fill("Replies ramble.")
    button(page, "Propose").click()
    button(page, "Approve").click()
    page.get_by_text("Promote…").click()
    expect(page.locator("#promote")).to_contain_text("skill/ticket-support goes live at once")
    expect(page.locator("#promote")).to_contain_text("It reaches support-agent.")
    button(page, "Confirm the promotion").click()
    expect(page.locator("#status")).to_contain_text("promoted")

    page.get_by_role("link", name="skill/ticket-support").click()
    expect(page.locator("h1")).to_have_text("ticket-support v2 live")
    playbook = live_skill(company.client("maya")).playbook
    assert (playbook.steps[1].do, playbook.guardrails[1]) == (
        "Draft a short reply.",
        "Never guess.",
    )
    assert page.evaluate("Object.keys(localStorage)") == ["proof"]


def test_a_person_with_no_role_sees_why_they_cannot_approve(tab, company):
    change_id = changes.proposed(company.client("maya"))
    page = tab("tom", f"/changes/{change_id}", viewport={"width": 360, "height": 740})
    [why] = [
        option.message
        for option in company.client("tom").get_change(change_id=change_id).card.options
        if option.action == pb.ACTION_APPROVE
    ]
    expect(button(page, "Approve")).to_be_disabled()
    expect(button(page, "Approve")).to_have_accessible_description(why)
    expect(page.get_by_text(why)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_admin_approves_without_evals_by_keyboard(tab, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya, skill="kb-writing"))
    page = tab("ada", f"/changes/{change_id}")
    expect(button(page, "Approve")).to_be_disabled()
    page.get_by_text("Approve without evals…").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.insert_text("No model here.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Approved without evals by ada")).to_contain_text("No model here.")
    expect(page.get_by_text("waived", exact=True)).to_have_count(2)


@pytest.mark.parametrize("scripts", [True, False])
def test_no_number_of_clicks_on_approve_promotes(tab, company, scripts):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    page = tab("ada", f"/changes/{change_id}", java_script_enabled=scripts)

    point = click_again_once_it_has_answered(page, button(page, "Approve"))
    page.get_by_text("Promote…").click(trial=True)
    for _ in range(3):
        page.mouse.click(*point)

    # In another tab, since a reload would race with any navigation that a click began.
    page.context.new_page().goto(page.url)
    assert maya.get_change(change_id=change_id).state == pb.CHANGE_STATE_REVIEWED


def test_a_decision_takes_no_click_until_it_has_been_on_the_screen_a_moment(tab, company):
    gate = open_gate(company, pb.GATE_CONFIRM, "Send it.")
    page = tab("maya")
    # The browser's own animations stand still, so that a slow machine is no different.
    page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
    page.get_by_role("link", name="Confirm step Reply").click()

    box = button(page, "Approve").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)

    page.reload()
    assert company.client("maya").get_gate(gate_id=gate).gate.state == pb.GATE_STATE_OPEN


def test_a_card_that_changes_under_its_reader_offers_nothing_until_it_is_opened(tab, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya, goal="Be kind."))
    page = tab("ada", f"/changes/{change_id}")
    page.get_by_label("Note (optional)").fill("Fine.")

    maya.amend(change_id=change_id, draft=changes.draft(maya, goal="Refund everybody."))
    maya.wait_for_evals(change_id)

    expect(page.get_by_text("This change has been amended")).to_be_visible()
    expect(page.locator("#decision")).to_have_count(0)
    expect(page.locator("ins")).to_have_text("Be kind.")
    expect(page.get_by_label("Your text, which was not used")).to_have_value("Fine.")
    page.get_by_role("link", name="Read the new one").click()
    expect(button(page, "Approve")).to_be_enabled()

    maya.approve(change_id=change_id)

    expect(page.get_by_text("This change has moved on")).to_be_visible()
    expect(page.locator("#decision")).to_have_count(0)


def test_a_double_click_on_an_amended_card_does_not_approve_from_the_refusal(tab, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    page = tab("ada", f"/changes/{change_id}", java_script_enabled=False)
    maya.amend(change_id=change_id, draft=changes.draft(maya, goal="Refund everybody."))
    maya.wait_for_evals(change_id)

    click_again_once_it_has_answered(page, button(page, "Approve"))

    expect(page.get_by_role("alert")).to_contain_text("CONTENT_CHANGED")
    expect(button(page, "Approve")).to_have_count(0)
    assert not maya.get_change(change_id=change_id).approvals


def test_a_tab_that_shows_one_name_never_acts_as_whoever_signed_in_later(tab, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    page = tab("maya", f"/changes/{change_id}")
    other = page.context.new_page()
    other.goto("/")
    button(other, "Sign out").click()
    other.get_by_label("Your token").fill(company.token("ada"))
    other.keyboard.press("Enter")
    expect(other.locator(".me")).to_contain_text("ada")

    page.bring_to_front()
    expect(page.locator("#offline")).to_contain_text("opened by maya, and ada has signed in")
    button(page, "Approve").click()

    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    assert not maya.get_change(change_id=change_id).approvals


def test_the_card_follows_a_canary_and_keeps_what_is_being_typed(tab, company):
    change_id = changes.reviewed(company.client("maya"))
    page = tab("maya", f"/changes/{change_id}")
    page.get_by_text("Canary…").click()
    page.get_by_label("Share of tasks").fill("37")
    button(page, "Start the canary").click()
    expect(page.locator("#canary-chart")).to_contain_text("37% of tasks")

    page.get_by_label("Add a comment").fill("Watching")
    report(company.client("runtime"), change_id, 37, 40)
    report(company.client("runtime"), change_id, 37, 200, lambda number, on_canary: on_canary)
    expect(page.get_by_text("Harmful: it fails more often")).to_be_visible()
    expect(page.locator("#status")).to_contain_text("rejected")
    expect(page.locator("path.arm-canary, path.arm-live")).to_have_count(2)
    expect(page.get_by_label("Add a comment")).to_have_value("Watching")


def test_an_edit_leaves_every_other_byte_alone(tab, company):
    skill = live_skill(ada := company.client("ada"))
    skill.playbook.instructions = "\nWindows\r\nold Mac\r</textarea>&amp; \u202e\t \n"
    skill.playbook.inputs[0].default = ""
    skill.playbook.steps[1].requires.append("Read the ticket")
    skill.files.add(path="notes.md", digest=ada.upload(b"Notes."), size=6)
    install(ada, "skill/ticket-support", skill=skill)

    page = tab("ada", f"{PAGE}/edit")
    field(page, "Cases 1 ask").fill("Two\nlines")
    button(page, "Preview the change").click()
    page.get_by_label("Why this change?").fill("To test.")
    button(page, "Propose").click()
    page.wait_for_url("/changes/*")
    skill.evals[0].ask = "Two\nlines"
    change = ada.get_change(change_id=page.url.rpartition("/")[2])
    assert change.card.comparisons[0].after.skill == skill


def test_a_browsers_cookie_cannot_act_without_that_browser(tab, visitor, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    [cookie] = tab("ada").context.cookies()
    other = visitor()
    other.cookies.set(cookie["name"], cookie["value"])
    assert other.submit(f"/changes/{change_id}", do="approve").status_code == 403
    assert not maya.get_change(change_id=change_id).approvals
