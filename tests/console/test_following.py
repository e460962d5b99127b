"""Cards and gates follow the server in Chromium, and lose nothing that was typed."""

from playwright.sync_api import expect

from playgate import v1 as pb
from tests.console.steps import open_gate, report
from tests.console.test_browser import button
from tests.operations import conftest as operations
from tests.operations import test_proxies
from tests.support import changes

certify, launch, nginx = operations.certify, test_proxies.launch, test_proxies.nginx

UNUSED = "Your text, which was not used"


def put_caret(field, at):
    field.focus()
    field.evaluate("(field, at) => field.setSelectionRange(at, at)", at)


def test_a_note_outlasts_a_comment_a_colleagues_approval_and_becomes_the_reason(tab, company):
    maya = company.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))
    page = tab("ada", f"/changes/{change_id}")
    note, comment = page.get_by_label("Note (optional)"), page.get_by_label("Add a comment")
    note.fill("Too vague.")
    comment.fill("Why now?")
    button(page, "Comment").click()
    expect(page.locator("#comments")).to_contain_text("Why now?")
    expect(note).to_have_value("Too vague.")
    expect(comment).to_have_value("")
    expect(page.get_by_label(UNUSED)).to_be_hidden()

    put_caret(note, 4)
    maya.approve(change_id=change_id)
    expect(page.get_by_label(UNUSED)).to_be_focused()
    page.keyboard.insert_text("long and ")
    page.get_by_role("link", name="Open it as it is now").click()
    expect(page.get_by_text("Promote…")).to_be_visible()
    expect(page.get_by_label(UNUSED)).to_have_value("Too long and vague.")

    comment.fill("Ask me first.")
    page.get_by_text("Reject…").click()
    button(page, "Reject this change").click()
    expect(page.locator("#outcome")).to_contain_text("Too long and vague.")
    expect(comment).to_have_value("Ask me first.")
    expect(page.get_by_label(UNUSED)).to_be_hidden()


def test_an_update_moves_no_caret_and_a_time_is_in_the_readers_zone(tab, company):
    maya = company.client("maya")
    maya.start_canary(change_id=(change_id := changes.reviewed(maya)), percent=25)
    page = tab("maya", f"/changes/{change_id}", timezone_id="Asia/Tokyo")
    for name in ("Promote…", "Change the share…", "Reject…"):
        page.get_by_text(name).click()
    expect(page.get_by_label("Share of tasks")).to_have_value("50")
    page.get_by_label("Share of tasks").fill("33")
    (reason := page.get_by_label("Why reject it?")).fill("It loops.")
    put_caret(reason, 3)

    report(company.client("runtime"), change_id, 25, 60)

    expect(page.locator("#promote")).to_contain_text("of the evidence needed")
    page.keyboard.insert_text("often ")
    expect(reason).to_have_value("It often loops.")
    expect(page.get_by_label("Share of tasks")).to_have_value("33")

    day = page.evaluate("new Date(Date.now() + 2 * 86400e3).toISOString().slice(0, 10)")
    page.get_by_label("at this time (Asia/Tokyo)").fill(f"{day}T18:30")
    button(page, "Confirm the promotion").click()
    expect(page.locator("#order")).to_contain_text(f"{day} 09:30:00 UTC")


def test_a_gate_shows_a_colleagues_answer_and_keeps_the_edit_that_came_too_late(tab, company):
    gate = open_gate(company, pb.GATE_REVIEW, "Dear Sam, no.", ticket="t-7")
    page = tab("maya", f"/gates/{gate}")
    page.get_by_label("Edit it here").fill("Dear Sam, yes.")
    page.get_by_label("Note (optional)").fill("Softer.")

    refusal = {"answer": pb.GATE_STATE_REFUSED, "payload": {"note": "Wrong ticket."}}
    company.client("ada").answer_gate(gate_id=gate, **refusal)

    expect(page.get_by_text("Refused by ada as an admin: Wrong ticket.")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)
    expect(page.get_by_label(UNUSED)).to_have_value("Dear Sam, yes.")
    expect(page.get_by_label("Your note, which was not used")).to_have_value("Softer.")
    page.get_by_role("link", name="The run").click()
    expect(page.locator("h1")).to_contain_text("A run of gated-")


def test_a_review_over_https_goes_on_when_one_of_two_replicas_stops(
    browser, start_server, nginx, certify
):
    settings = {"http": "127.0.0.1:0", "behind_tls_proxy": True}
    first = start_server(**settings)
    second = start_server(database_url=first.database_url, **settings)
    address = nginx(test_proxies.example_for([first, second], *certify("proxy")))
    maya = second.client("maya")
    maya.wait_for_evals(change_id := changes.proposed(maya))

    def sign_in(page, name):
        page.get_by_label("Your token").fill(first.token(name))
        page.keyboard.press("Enter")
        expect(page.locator(".me")).to_contain_text(name)

    # The certificate is self-signed. nginx gives each request to the next replica in turn.
    with browser.new_context(base_url=f"https://{address}", ignore_https_errors=True) as context:
        (page := context.new_page()).goto(f"/changes/{change_id}")
        sign_in(page, "ada")
        [cookie] = context.cookies()
        assert (cookie["name"], cookie["secure"]) == ("__Host-playgate", True)
        button(page, "Approve").click()
        expect(page.get_by_text("Approved by ada")).to_be_visible()

        page.get_by_label("Add a comment").fill("Half a thought")
        (other := context.new_page()).goto("/events")
        button(other, "Sign out").click()
        expect(page.get_by_text("You have been signed out")).to_be_visible()
        expect(page.locator("#offline")).to_be_hidden()
        first.stop()
        page.get_by_role("link", name="Sign in again").click()
        sign_in(page, "ada")
        expect(page.get_by_label("Add a comment")).to_have_value("Half a thought")

        page.get_by_text("Promote…").click()
        button(page, "Confirm the promotion").click()
        expect(page.locator("#outcome")).to_contain_text("Promoted by ada")
    assert maya.resolve(skill=changes.SKILL).version == 2
