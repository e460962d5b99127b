"""What the pages show and do, with no script."""

import re

from playgate import v1 as pb
from playgate.names import KINDS
from tests.console.steps import PAGE, install, live_skill, open_gate, report
from tests.console.visitor import filed, words
from tests.support import changes
from tests.support.waiting import until


def linked(page, prefix):
    return re.findall(rf'href="{prefix}([^"?]+)"', page.text)


def test_the_inbox_and_the_filters_list_the_right_changes(visitor, company):
    maya = company.client("maya")
    reviewed, proposed = changes.reviewed(maya), changes.proposed(maya, skill="kb-writing")
    person = visitor("maya")
    assert linked(person.get("/"), "/changes/") == [proposed, reviewed]
    assert "Nothing is waiting for you" in visitor("tom").read("/")
    for query, expected in [
        ("state=open", [proposed, reviewed]),
        ("state=reviewed", [reviewed]),
        ("proposer=maya&search=KB-", [proposed]),
        ("state=open&kind=agent", []),
    ]:
        assert linked(person.get(f"/changes?{query}"), "/changes/") == expected


def test_the_card_warns_of_a_weakening_and_shows_every_try(visitor):
    person = visitor("maya")
    edit = {".guardrails.0": "Never promise a refund over $5000.", ".steps.0.name": "Answer"}
    preview = person.submit(f"{PAGE}/edit", edit | {".steps.0.do": "Draft it."}, do="preview")
    assert "weakens a safeguard" in words(preview)
    change_id = filed(person.submit(preview, do="file", reason="Bigger refunds."))
    card = f"/changes/{change_id}"
    until(lambda: "1 failed" in person.read(card))
    filed(person.submit(card, do="rerun"))
    shown = until(lambda: "2 tries" in (text := person.read(card)) and text)
    assert "weakens a safeguard" in shown
    assert (
        "Asked Resolve ticket t-1001 Expected The plan opens with: read Tickets Got draft" in shown
    )
    filed(person.submit(card, do="reject", text="It skips\r\nthe ticket."))
    assert re.search("Rejected by maya, .* UTC It skips the ticket.", person.read(card))


def test_a_refused_draft_comes_back_with_all_that_was_typed(visitor, company):
    person = visitor("maya")
    typed = {".goal": "Be quick.", ".steps.0.name": "Reply"}
    refused = person.submit(f"{PAGE}/edit", typed, do="preview")
    assert (refused.status_code, "used twice" in words(refused)) == (400, True)
    preview = person.submit(refused, {".steps.0.name": "Read"}, do="preview")
    unexplained = person.submit(preview, do="file")
    assert "reason" in words(unexplained)
    change_id = filed(person.submit(unexplained, do="file", reason="Speed."))
    after = company.client("maya").get_change(change_id=change_id).card.comparisons[0].after
    assert after.skill.playbook.goal == "Be quick."


def test_a_draft_never_undoes_what_went_live_meanwhile(visitor, company):
    person, maya = visitor("maya"), company.client("maya")
    editor = person.get(f"{PAGE}/edit")
    changes.promoted(maya, measures=["Time to reply."])
    merged = person.submit(editor, {".goal": "Be quick."}, do="file", reason="Speed.")
    assert "Another change went live while you were editing" in words(merged)
    change_id = filed(person.submit(merged, do="file"))
    playbook = maya.get_change(change_id=change_id).card.comparisons[0].after.skill.playbook
    assert (playbook.goal, playbook.measures) == ("Be quick.", ["Time to reply."])


def test_amending_warns_before_replacing_an_attempt_that_it_never_saw(visitor, company):
    person, maya = visitor("maya"), company.client("maya")
    editor = person.get(f"/changes/{(change_id := changes.proposed(maya))}/amend")
    company.client("ada").amend(change_id=change_id, draft=changes.draft(maya))
    preview = person.submit(editor, {".goal": "Be quick."}, do="preview")
    warned = person.submit(preview, do="file")
    assert "CONTENT_CHANGED" in words(warned) and 'value="file"' not in warned.text
    filed(person.submit(person.submit(warned, do="preview"), do="file"))
    assert maya.get_change(change_id=change_id).attempt == 3


def test_a_stale_change_is_rebased_and_a_revision_rolled_back(visitor, company):
    person, maya = visitor("maya"), company.client("maya")
    stale, first = changes.proposed(maya, goal="Be quick."), live_skill(maya)
    changes.promoted(maya, measures=["Time to reply."])
    filed(person.submit(f"/changes/{stale}", do="rebase"))
    assert "Base v2 Attempt 2" in person.read(f"/changes/{stale}")

    assert re.search("v2 live .* v1 superseded", person.read(f"{PAGE}/history"))
    assert "Measures • Time to reply." in person.read(f"{PAGE}/compare?a=1&b=2")
    change_id = filed(person.submit(f"{PAGE}/rollback?to=1"))
    assert maya.get_change(change_id=change_id).card.comparisons[0].after.skill == first


def test_every_kind_is_listed_shown_and_edited(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    install(ada, "knowledge_base/größen", knowledge_base={"team": "support"})
    item = pb.Content(knowledge_item={"text": "Shoes run small."})
    members = [{"name": "größen/shoes", "content": item}]
    module = install(ada, "module/shop", module={"parts": members})
    assert "Shoes run small." in person.read(f"/changes/{module}")
    for kind in KINDS:
        for path in linked(person.get(f"/catalog?kind={kind}"), "/catalog/")[:1]:
            assert "This revision" in person.read(f"/catalog/{path}")
            assert "NO_CHANGE" in words(person.submit(f"/catalog/{path}/edit", do="preview"))
    editor = "/catalog/knowledge_item/größen:shoes/edit"
    change_id = filed(person.submit(editor, {".text": "They fit."}, do="file", reason="New lasts."))
    assert ada.get_change(change_id=change_id).parts[0].resource == "knowledge_item/größen/shoes"


def test_a_steps_tools_are_shown_and_outlast_an_edit(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    steps = [{"name": "Look", "no_tools": True}, {"name": "Pay", "tools": ["pay_out"]}]
    case = {"name": "pays", "ask": "Pay.", "checks": [{"contains": "Done"}]}
    skill = {"playbook": {"goal": "Pay.", "steps": steps}, "tools": ["*"], "evals": [case]}
    install(ada, "skill/payer", skill=skill)
    assert "pay_out" in person.read("/catalog/skill/payer")
    edit = person.submit("/catalog/skill/payer/edit", {".goal": "Pay up."}, do="file", reason="So.")
    [comparison] = ada.get_change(change_id=filed(edit)).card.comparisons
    assert comparison.after.skill.playbook == pb.Playbook(goal="Pay up.", steps=steps)


def test_runs_have_a_scorecard_and_take_a_persons_verdict(visitor, company):
    person, maya = visitor("maya"), company.client("maya")
    maya.start_canary(change_id=(change_id := changes.reviewed(maya)), percent=50)
    report(company.client("runtime"), change_id, 50, 60, lambda number, _: number == 0)
    first = person.get("/runs")
    second = person.get(re.search(r'rel="next" href="(.*?)"', first.text)[1])
    every = [record.run.id for record in maya.list_runs.all()]
    assert linked(first, "/runs/") + linked(second, "/runs/") == every
    failed = linked(person.get(f"{PAGE}/runs?verdict=fail"), "/runs/")[0]
    person.submit(f"/runs/{failed}", verdict="fail")
    assert "maya labelled it fail" in person.read(f"/runs/{failed}")
    assert "1 of 1 (100.0%)" in person.read(f"{PAGE}/runs")


def test_gates_are_in_the_inbox_and_are_answered_by_those_who_may(visitor, company):
    review = open_gate(company, pb.GATE_REVIEW, "Dear Sam,\nno.")
    confirm = open_gate(company, pb.GATE_CONFIRM, "Send it.")
    person, maya = visitor("maya"), company.client("maya")
    assert linked(person.get("/"), "/gates/") == [confirm, review]
    tom = visitor("tom")
    assert "tom may not" in tom.read(f"/gates/{confirm}")
    assert tom.submit(f"/gates/{confirm}", do="approve").status_code == 403

    person.submit(f"/gates/{confirm}", do="refuse", note="Not yet.")
    assert re.search("Refused by maya .*: Not yet.", person.read(f"/gates/{confirm}"))
    person.submit(f"/gates/{review}", do="approve", output="Dear Sam,\r\nyes.")
    assert maya.get_gate(gate_id=review).answer.output == "Dear Sam,\nyes."
    assert linked(person.get("/"), "/gates/") == []


def test_an_output_that_was_only_read_is_not_recorded_as_edited(visitor, company):
    gate = open_gate(company, pb.GATE_REVIEW, "\nDear Sam,\r\nno.\n")
    visitor("maya").submit(f"/gates/{gate}", do="approve")
    found = company.client("maya").get_gate(gate_id=gate).gate
    assert (found.state, found.edited) == (pb.GATE_STATE_APPROVED, False)


def test_the_log_pages_back_to_its_first_event_for_those_who_may_read_it(visitor, company):
    person, path, positions = visitor("auditor"), "/events", []
    while path:
        page = person.get(path)
        positions += map(int, re.findall(r'<span class="id">(\d+)<', page.text))
        path = next(iter(re.findall(r'rel="next" href="(.*?)"', page.text)), None)
    assert positions == list(range(len(changes.events(company.client("auditor"))), 0, -1))
    assert len(positions) > 50
    assert "ada added the team sales" in person.read("/events?type=team_created")
    assert visitor("maya").get("/events").status_code == 403
