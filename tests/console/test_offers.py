"""A resource's pages offer what the server would accept, and admins' pages lose no typing."""

import re

from playwright.sync_api import expect

from playgate import v1 as pb
from tests.console.steps import PAGE, RESOURCE
from tests.console.visitor import filed, words
from tests.support import changes
from tests.support.bundles import FALSE_ALARM


def offered(person):
    pages = "".join(person.get(path).text for path in ("/catalog", PAGE, f"{PAGE}/history"))
    links = re.findall(r'href="[^"]*/(new-skill|edit|retire|incident|rollback\?to=\d)', pages)
    return {*links, *re.findall(r'name="do" value="(\w+)"', person.get(f"{PAGE}/incident").text)}


def test_each_person_is_offered_only_what_they_could_do(visitor, company):
    changes.promoted(ada := company.client("ada"))
    proposing, responding = {"edit", "rollback?to=1"}, {"incident", "previous", "disable"}
    for name, expected in {
        "ada": {"new-skill", *proposing, *responding},  # An agent holds it, so nobody retires it.
        "maya": proposing,
        "operator": responding,
        "pat": set(),
        "auditor": set(),
    }.items():
        assert offered(visitor(name)) == expected, name
    operator, pat = visitor("operator"), visitor("pat")
    assert "v1 becomes the live revision" in operator.read(f"{PAGE}/incident")
    assert "Ask maya" in pat.read(PAGE)
    refused = pat.get(f"{PAGE}/rollback?to=1")
    assert refused.status_code == 403 and "<textarea" not in refused.text

    ada.activate(resource=RESOURCE, previous=True, reason="It loops.")
    ada.disable(resource=RESOURCE, reason="It still loops.")
    assert offered(operator) == {"incident", "activate", "enable"}
    assert "Enable it" in operator.read(PAGE) and "Enable it" not in pat.read(PAGE)
    filed(operator.submit(f"{PAGE}/incident", do="activate", version=2, reason="A false alarm."))
    assert ada.get_revision(resource=RESOURCE).revision.version == 2


def test_a_rollback_takes_a_vouching_keeps_its_reason_and_is_filed_once(visitor, company):
    changes.promoted(maya := company.client("maya"))
    person, reason = visitor("maya"), f"It printed {FALSE_ALARM}"
    refused = person.submit(f"{PAGE}/rollback?to=1", reason=reason)
    assert "SECRET_FOUND" in words(refused)
    ticked = dict(re.findall(r'name="(vouch:\w+)" value="(.*?)"', refused.text))
    changes.promoted(maya)
    outdated = person.submit(refused, ticked)
    assert " disabled>Propose the rollback" in outdated.text

    afresh = person.submit(outdated, do="look")
    change_id = filed(person.submit(afresh))

    assert filed(person.submit(afresh)) == change_id
    change = maya.get_change(change_id=change_id)
    assert (change.reason, change.parts[0].base) == (reason, 3)
    assert "Vouched for" in person.read(f"/changes/{change_id}")


def test_admins_forms_keep_what_was_typed_and_ask_before_removing(tab, company):
    ada = company.client("ada")
    ada.add_webhook(name="taken", url="http://127.0.0.1:9/", types=["order.lapsed"])
    page = tab("ada", "/webhooks")
    url = page.get_by_label("URL")
    page.get_by_label("Name").fill("taken")
    url.fill("http://127.0.0.1:9/secret")
    page.get_by_role("button", name="Add").click()
    expect(page.get_by_role("alert")).to_contain_text("ALREADY_EXISTS")
    expect(url).to_have_value("http://127.0.0.1:9/secret")
    page.get_by_text("Remove…").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.get_by_role("status")).to_have_text("Removed taken.")
    expect(url).to_have_value("http://127.0.0.1:9/secret")

    access = pb.Access(roles=[pb.ROLE_AUDITOR], leads=["sales", "support"])
    ada.map_group(mapping=pb.GroupMapping(group="Team leads", access=access))
    page.goto("/sign-on")
    page.get_by_role("link", name="Change", exact=True).click()
    expect(page.get_by_label("Leads of")).to_have_value("sales, support")
    page.get_by_label("Members of").fill("sales")
    page.get_by_label("Audience").fill("half typed")
    page.get_by_role("button", name="Map", exact=True).click()
    expect(page.get_by_role("status")).to_have_text("The group is mapped.")
    expect(page.get_by_label("Audience")).to_have_value("half typed")
    expect(page.get_by_label("Members of")).to_have_value("")
    access.member_of.append("sales")
    assert ada.get_sign_on().groups[0].access == access
