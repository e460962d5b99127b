"""What the editor's script adds."""

from playwright.sync_api import expect

from playgate import v1 as pb
from playgate_console.drafts import Draft
from tests.console.steps import PAGE, RESOURCE
from tests.support import changes

EDIT = f"{PAGE}/edit"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def goal(page):
    return page.get_by_label("Goal", exact=True)


def test_each_tab_keeps_its_own_draft_and_a_closed_tabs_is_offered(tab, company):
    first = tab("maya", EDIT)
    original = goal(first).input_value()
    goal(first).fill("The first.")
    second = first.context.new_page()
    second.goto(EDIT)
    expect(goal(second)).to_have_value(original)
    goal(second).fill("The second.")
    with first.expect_popup() as opened:  # Like a duplicate, it starts with the first's storage.
        first.evaluate("open(location.href)")
    expect(goal(duplicate := opened.value)).to_have_value("The first.")
    goal(duplicate).fill("The third.")
    first.wait_for_function("() => localStorage.length == 4")
    for page, text in [(first, "The first."), (second, "The second."), (duplicate, "The third.")]:
        page.reload()
        expect(goal(page)).to_have_value(text)

    second.close()
    for page in (first, duplicate):
        page.on("dialog", lambda dialog: dialog.accept())
        with page.expect_navigation():
            page.get_by_role("link", name="Discard").click()
    button(duplicate, "Open it").click()
    expect(goal(duplicate)).to_have_value("The second.")

    content = company.client("maya").get_revision(resource=RESOURCE).content
    content.skill.playbook.goal = "Prepared."
    with duplicate.expect_navigation():  # As another page's form would.
        duplicate.evaluate(
            """(fields) => {
              const form = document.querySelector("[data-draft]");
              for (const control of form.querySelectorAll("[name^='.']")) control.remove();
              for (const name in fields) form.elements[name].value = fields[name];
              form.elements.proof.value = localStorage.proof;
              form.submit();
            }""",
            Draft(RESOURCE, 1, content).fields,
        )
    expect(duplicate.get_by_text("You have another draft")).to_have_count(1)
    duplicate.reload()
    expect(duplicate.locator("#kept")).to_have_text("This is the draft that you left here.")
    expect(goal(duplicate)).to_have_value("Prepared.")


def test_a_lead_is_guided_to_a_proposal_that_survives_a_lost_answer(tab, company):
    page = tab("maya", EDIT)
    goal(page).fill("Be quick.")
    expect(page.locator("#approvers")).to_contain_text("Who could approve it: maya, ada.")
    page.get_by_label("Risk").select_option("high")
    expect(page.locator("#approvers")).to_contain_text("Who could approve it: ada.")

    button(page, "Add to Guardrails").click()
    expect(guardrail := page.get_by_label("Guardrails 2", exact=True)).to_be_focused()
    button(page, "Try the cases").click()
    page.get_by_role("alert").get_by_role("link", name="Guardrails 2").click()
    expect(guardrail).to_be_focused()
    expect(guardrail).to_have_accessible_description("This is empty; fill it in, or remove it.")
    guardrail.fill("Never guess.")
    button(page, "Try the cases").click()
    expect(page.locator("#tried")).to_contain_text("1 passed")

    def lose_the_answer(route):
        route.fetch(max_redirects=0)
        route.abort()

    button(page, "Preview the change").click()
    page.get_by_label("Why this change?").fill("Speed.")
    page.route("**/edit", lose_the_answer, times=1)
    button(page, "Propose").click()
    expect(page.locator("#kept")).to_contain_text("The server did not answer")
    [change] = company.client("maya").list_changes(proposer="maya").changes
    button(page, "Propose").click()
    page.wait_for_url(f"/changes/{change.id}")
    assert page.evaluate("Object.keys(localStorage)") == ["proof"]


def test_a_conflict_is_settled_and_its_text_survives_a_reload(tab, company):
    page, maya = tab("maya", EDIT), company.client("maya")
    goal(page).fill("Be quick.")
    changes.promoted(maya, goal="Be kind.")
    button(page, "Preview the change").click()
    page.get_by_label("Write my own").check()
    page.get_by_label("Your text for").fill("Be quick and kind.")
    page.reload()
    expect(page.locator("ins")).to_have_text("Be quick and kind.")
    page.get_by_label("Why this change?").fill("Both.")
    button(page, "Propose").click()
    page.wait_for_url("/changes/*")
    [part] = maya.get_change(change_id=page.url.rpartition("/")[2]).parts
    assert (part.scope, part.base) == (pb.SCOPE_PLAYBOOK, 2)
