"""The editor, with no script."""

import codecs
import re

import pytest

from playgate import v1 as pb
from playgate.names import digest
from playgate_console import forms, text_files
from playgate_console.drafts import Draft
from tests.console.steps import PAGE, RESOURCE, install, live_skill
from tests.console.visitor import filed, words
from tests.support import bundles, changes
from tests.support.kinds import module, persona, samples
from tests.support.model_server import Answer

EDIT = f"{PAGE}/edit"


def proposed(client, response):
    """The scope and the content of the change that a form filed."""
    change = client.get_change(change_id=filed(response))
    return change.parts[0].scope, change.card.comparisons[0].after


def press(person, page, *buttons):
    for button in buttons:
        page = person.submit(page, do=button)
    return page


def fault_at(page, path):
    return re.search(rf'id="fault\.{path}">(.*?)<', page.text)[1]


def test_it_files_the_narrowest_change_and_says_who_could_approve_it(visitor, company):
    person, maya = visitor("maya"), company.client("maya")
    new_case = {".evals.1.name": "second", ".evals.1.ask": "Hi", ".evals.1.should_trigger": "0"}
    for page, typed, scope, approvers in [
        (EDIT, {".goal": "Be quick."}, pb.SCOPE_PLAYBOOK, "maya, ada"),
        (person.submit(EDIT, do="add:evals"), new_case, pb.SCOPE_CASES, "maya, ada"),
        (EDIT, {".goal": "Be quick.", ".risk": str(pb.RISK_HIGH)}, pb.SCOPE_WHOLE, "ada"),
    ]:
        preview = person.submit(page, typed, do="preview")
        assert f"Who could approve it: {approvers}." in words(preview)
        assert proposed(maya, person.submit(preview, do="file", reason="So."))[0] == scope


def test_a_skill_is_created_and_having_no_case_is_said_at_once(visitor, company):
    ada = company.client("ada")
    ada.set_access(name="maya", access=pb.Access(leads=["support"], member_of=["support"]))
    person, goal = visitor("maya"), {".goal": "Refund."}
    for name, said in [("", "This must be 1 to 128"), ("Ticket-Support", "This is taken")]:
        refused = person.submit("/new-skill", goal, name=name, do="preview")
        assert said in fault_at(refused, "draft.resource")
    preview = person.submit(refused, name="refunds\r\n", do="preview")
    change_id = filed(person.submit(preview, do="file", reason="We need it."))
    ada.approve_without_evals(change_id=change_id, reason="To test.")
    ada.promote(change_id=change_id)
    live = ada.get_revision(resource="skill/refunds").content
    assert live == pb.Content(skill={"playbook": {"goal": "Refund."}}, owners=["support"])

    editor = person.get("/catalog/skill/refunds/edit")
    assert "This skill has no case" in words(editor)
    edit = person.submit(editor, {".goal": "Refund less."}, do="file", reason="So.")
    assert proposed(ada, edit)[0] == pb.SCOPE_WHOLE


def test_somebody_with_no_authority_is_refused_before_typing(visitor, company):
    change_id, tom = changes.proposed(company.client("maya")), visitor("tom")
    for path in (EDIT, "/new-skill", f"/changes/{change_id}/amend"):
        page = tom.get(path)
        assert (page.status_code, "Who may" in words(page)) == (403, True)
        assert "<textarea" not in page.text


def test_problems_are_at_their_fields_in_words_and_nothing_typed_is_lost(visitor):
    person = visitor("maya")
    page = press(person, EDIT, "add:evals", "add:guardrails", "add:signals", "add:calls")
    typed = {".evals.1.name": "new", ".evals.1.ask": "Hi", ".signals.0.name": "thumbs\r\n"}
    page = person.submit(page, typed | {".signals.0.tolerance": "5%"}, do="preview")
    assert fault_at(page, "signals.0.tolerance") == "This must be a number, such as 0.5."
    assert 'value="5%"' in page.text

    page = person.submit(page, {".signals.0.tolerance": "0.05", ".calls.0": "none"}, do="preview")
    assert "2 things to mend" in words(page) and "content.skill" not in words(page)
    assert "Cases 2, Expect : The case tests nothing" in words(page)
    assert fault_at(page, "evals.1.expect").endswith("or Should trigger.")
    assert fault_at(page, "guardrails.1") == "This is empty; fill it in, or remove it."

    mended = {".evals.1.should_trigger": "1", ".guardrails.1": "Never guess."}
    assert "is not live" in fault_at(person.submit(page, mended, do="preview"), "calls.0")
    for said in ("the tools that the model must plan", "Prefix, the default", "cannot do without"):
        assert said in words(page)


def test_a_check_has_one_test_which_is_chosen_when_it_is_added(visitor, company):
    person = visitor("maya")
    page = press(person, EDIT, "add:evals", "add:evals.1.checks:contains")
    page = press(person, page, "add:evals.1.checks:max_length", "add:evals.1.messages:assistant")
    names = re.findall(r'name="\.evals\.1\.((?:checks|messages)\.\d\.\w+)"', page.text)
    typed = {
        "checks.0.contains": "Hello",
        "checks.0.negate": "1",
        "checks.1.max_length": "80",
        "checks.1.negate": "0",
        "messages.0.assistant": "Yes?",
    }
    assert names == list(typed)
    typed = {f".evals.1.{name}": text for name, text in {**typed, "name": "a", "ask": "Hi"}.items()}
    _, after = proposed(company.client("maya"), person.submit(page, typed, do="file", reason="So."))
    checks = [{"contains": "Hello", "negate": True}, {"max_length": 80}]
    expected = pb.Case(name="a", ask="Hi", checks=checks, messages=[{"assistant": "Yes?"}])
    assert after.skill.evals[1] == expected


def test_a_retry_files_nothing_twice(visitor, company):
    person, maya = visitor("maya"), company.client("maya")
    preview = person.submit(EDIT, {".goal": "Be quick."}, do="preview")
    assert "The reason" in words(person.submit(preview, do="file"))
    change_id = filed(person.submit(preview, do="file", reason="Speed."))
    assert filed(person.submit(preview, do="file", reason="Speed.")) == change_id
    reworded = person.submit(preview, do="file", reason="For speed.")
    assert "You have proposed this draft already" in words(reworded)

    amendment = person.submit(f"/changes/{change_id}/amend", {".goal": "Be brief."}, do="preview")
    assert [filed(person.submit(amendment, do="file")) for _ in range(2)] == [change_id] * 2
    assert maya.wait_for_evals(change_id).attempt == 2

    bundles.release(maya, change_id)
    assert filed(person.submit(preview, do="file", reason="Speed.")) == change_id
    assert [change.id for change in maya.list_changes.all(proposer="maya")] == [change_id]


def test_editing_one_part_of_a_module_leaves_the_others_as_they_are_live(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    install(ada, "module/voices", module=module(**{n: persona(f"{n} 1") for n in "abcd"}).module)
    install(ada, "persona/b", persona={"voice": "b 2"})
    retiring = ada.propose(draft={"resource": "persona/d", "retire": True}, reason="Unused.")
    bundles.release(ada, retiring.change_id)
    editor = press(person, "/catalog/module/voices/edit", "open:parts.1", "open:parts.0")
    assert "b 2" in words(editor) and "parts.3" not in editor.text

    preview = person.submit(editor, {".parts.0.voice": "a 2"}, do="preview")
    install(ada, "persona/c", persona={"voice": "c 2"})
    install(ada, "persona/a", persona={"voice": "a 1", "description": "Theirs."})
    merged = person.submit(preview, do="file", reason="So.")
    change = ada.get_change(change_id=filed(person.submit(merged, do="file")))
    assert [part.resource for part in change.parts] == ["module/voices", "persona/a"]
    assert change.card.comparisons[1].after.persona == pb.Persona(
        voice="a 2", description="Theirs."
    )

    install(ada, "persona/b", persona={"voice": "b 3"})
    amend = f"/changes/{change.id}/amend"
    assert "is required" in fault_at(
        person.submit(amend, {".parts.0.voice": ""}, do="preview"), "parts.0.voice"
    )
    filed(person.submit(amend, {".parts.0.voice": "a 3"}, do="file"))
    assert len(ada.get_change(change_id=change.id).parts) == 2


def test_files_are_edited_added_and_removed_and_stored_only_when_proposed(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    files = {
        "rules.md": codecs.BOM_UTF8 + b"One.\r\nTwo.\r\n",
        "logo.png": bundles.LOGO,
        "big.txt": b"x" * (text_files.MAX_OPEN_BYTES + 1),
        "old.txt": b"Obsolete.\n",
    }
    bundles.release(ada, bundles.propose_files(ada, files, executable=["rules.md"]))
    assert "not text" in fault_at(person.submit(EDIT, do="open:files.1"), "files.1")
    assert "1 MiB" in fault_at(person.submit(EDIT, do="open:files.2"), "files.2")

    page = press(person, EDIT, "remove:files.3", "open:files.0", "add:files")
    typed = {".files.0.text": "One.\nThree.\n", ".files.3.text": f"{bundles.FALSE_ALARM}\n"}
    page = person.submit(page, typed | {".files.3.path": "../new.md"}, do="preview")
    assert "looks like a GitHub token" in fault_at(page, "files.3")
    page = person.submit(page, {".files.3.text": "Größe.\n"}, do="preview")
    assert "not a plain relative path" in fault_at(page, "files.3.path")
    preview = person.submit(page, {".files.3.path": "new.md"}, do="preview")
    assert "3 files changed" in words(preview) and "Three." in words(preview)
    assert "Download the new file" not in words(preview)
    assert ada.find_missing_files(digests=[digest("Größe.\n".encode())]).digests

    _, after = proposed(ada, person.submit(preview, do="file", reason="So."))
    del files["old.txt"]
    files |= {"rules.md": codecs.BOM_UTF8 + b"One.\r\nThree.\r\n", "new.md": "Größe.\n".encode()}
    assert {f.path: ada.download(changes.SKILL, f.digest) for f in after.skill.files} == files
    assert [file.path for file in after.skill.files if file.executable] == ["rules.md"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edited_file_keeps_its_encoding(encoding):
    old = "Größe\r\n".encode(encoding)
    content = pb.Content(skill={"files": [{"path": "a", "digest": digest(old)}]})
    draft = Draft(RESOURCE, 1, content, files={digest(old): old})
    text_files.fill(draft, {".files.0.text": "Größe\n42\n"})
    assert draft.files == {content.skill.files[0].digest: "Größe\r\n42\r\n".encode(encoding)}


def test_the_cases_are_tried_on_the_draft_and_its_files(visitor, start_server, model):
    def answer(request):
        last = request["messages"][-1]["content"]
        if isinstance(last, str):
            return Answer(tool_uses=[("read_skill_file", {"path": "limit.md"})])
        return "It is 50." if "Up to 50" in str(last) else "No idea."

    model.answer = answer
    company = start_server(http="127.0.0.1:0", anthropic_api_key="k", anthropic_base_url=model.url)
    person = visitor("ada", company)
    page = press(person, "/new-skill", "add:files", "add:evals", "add:evals.0.checks:contains")
    typed = {"name": "refunds", ".goal": "Refund.", ".files.0.path": "limit.md"}
    typed |= {
        ".evals.0.name": "knows",
        ".evals.0.ask": "Limit?",
        ".evals.0.checks.0.contains": "50",
    }
    page = person.submit(page, typed | {".files.0.text": "Any amount."}, do="try")
    assert "1 failed" in words(page) and "Got No idea." in words(page)
    page = person.submit(page, {".files.0.text": "Up to 50."}, do="try")
    assert "1 passed" in words(page) and re.search("Did .*read_skill_file", words(page))
    assert not company.client("ada").list_changes(resource="skill/refunds").changes


def test_what_it_does_not_show_is_kept_and_another_page_can_prepare_the_draft(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    skill = live_skill(ada)
    skill.playbook_sources.add(path="SKILL.md", digest=ada.upload(b"Old."), size=4)
    skill.playbook.when.triggers.append("on:ticket")
    skill.signals.add(name="thumbs", settle_seconds=0, unscored=pb.UNSCORED_PASS)
    install(ada, RESOURCE, skill=skill, owners=["support"])
    content = ada.get_revision(resource=RESOURCE).content
    content.skill.playbook.measures.append("Time to reply.")
    draft = Draft(RESOURCE, 2, content, pb.Origin(machine_written=True))
    editor = person.submit(EDIT, draft.fields, do="edit", reason="Runs were slow.")
    assert "SKILL.md" not in words(editor)

    typed = {".when.triggers.0": "on:mail\n", ".signals.0.tolerance": "0.01"}
    change = ada.get_change(change_id=filed(person.submit(editor, typed, do="file")))
    content.skill.playbook.when.triggers[0], content.skill.signals[0].tolerance = "on:mail", 0.01
    assert change.card.comparisons[0].after == content
    assert (change.reason, change.origin.machine_written) == ("Runs were slow.", True)


def test_a_step_can_stop_calling_a_skill():
    steps = [{"name": "a", "call": {"skill": "other"}}, {"name": "b", "call": {"inputs": [{}]}}]
    book = pb.Playbook(steps=steps, run={})
    forms.fill(forms.controls(book), {".steps.0.name": "a\n", ".steps.0.call.skill": ""})
    forms.rearrange(forms.controls(book), "remove", "steps.1.call.inputs.0")
    assert book == pb.Playbook(steps=[{"name": "a"}, {"name": "b"}], run={})


def chosen(page, *sides):
    names = dict.fromkeys(re.findall(r'name="(settle:[^"]+)"', page.text))
    return dict(zip(names, sides, strict=True))


def test_the_conflicts_of_a_modules_parts_are_settled_on_one_page(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    install(ada, "module/voices", module=module(a=persona("Old."), b=persona("Old.")).module)
    editor = person.get("/catalog/module/voices/edit")
    for name in "ab":
        install(ada, f"persona/{name}", persona={"voice": "Theirs."})
    typed = {".parts.0.voice": "Mine.", ".parts.1.voice": "Mine."}
    page = person.submit(editor, typed, do="preview")
    preview = person.submit(page, chosen(page, "theirs", "mine"), do="merge")
    change = ada.get_change(change_id=filed(person.submit(preview, do="file", reason="So.")))
    voices = [part.content.persona.voice for part in change.card.comparisons[0].after.module.parts]
    assert voices == ["Theirs.", "Mine."]


def test_an_edited_file_is_merged_with_an_edit_of_it_that_went_live(visitor, company):
    ada, person = company.client("ada"), visitor("ada")
    bundles.release(ada, bundles.propose_files(ada, {"a.md": b"1\n2\n3\n4\n"}))
    editor = person.submit(EDIT, do="open:files.0")
    bundles.release(ada, bundles.propose_files(ada, {"a.md": b"one\n2\n3\n4\n"}))
    preview = person.submit(editor, {".files.0.text": "1\n2\n3\nfour\n"}, do="preview")
    _, after = proposed(ada, person.submit(preview, do="file", reason="So."))
    assert ada.download(changes.SKILL, after.skill.files[0].digest) == b"one\n2\n3\nfour\n"


@pytest.mark.parametrize("content", samples("Text.").values(), ids=samples(""))
def test_every_list_of_every_kind_can_be_added_to_and_each_field_has_one_name(content):
    done = set()
    while lists := [
        control
        for control in forms.walk(forms.sections(content))
        if control.sort == "list" and control.path not in done
    ]:
        done.add(lists[0].path)
        for variant in lists[0].variants or [""]:
            assert forms.rearrange(lists[:1], "add", f"{lists[0].path}:{variant}")
    every = list(forms.walk(forms.sections(content)))
    assert len({control.path for control in every}) == len(every)
    before = content.SerializeToString()
    untouched = {f".{c.path}": c.text for c in every if c.sort not in ("list", "group")}
    assert not forms.fill(forms.sections(content), untouched)
    assert content.SerializeToString() == before
