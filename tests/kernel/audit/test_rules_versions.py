"""Each event is judged by the rules of its own version, and an upgrade forgets nothing."""

import pytest

from playgate import v1 as pb
from playgate.names import digest
from playgate.prompt import render
from playgate.rules import RULES_VERSION
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.domain.kinds.detection import findings_of
from tests.compatibility.make_store import STORES
from tests.kernel.audit.forging import caught, last, rechained
from tests.kernel.domain.test_holding import through_calls
from tests.kernel.domain.test_policies import enact, on
from tests.kernel.domain.world import FAILED, NOT_RUN, World, playbook, refused, skill
from tests.support.store import load_backup, stored_events

GATED = playbook(steps=[{"name": "Pay", "gate": pb.GATE_CONFIRM}])
HIDDEN = playbook("Help.\U000e0142\U000e0155")


@pytest.fixture
def old():
    """A company that starts under version 1. Its whole log must verify in the end."""
    yield (world := World(rules=1))
    Verifier().verify(world.stored)


def upgrade(world):
    world.state.rules = RULES_VERSION


def test_the_first_releases_log_verifies_though_its_findings_and_prompts_are_not_todays(
    empty_database,
):
    url = empty_database()
    load_backup(url, STORES / "0.1.0" / "backup.zip")
    log = stored_events(url)
    assert Verifier().verify(log).position == len(log)

    parts = (p for event in map(pb.Event.FromString, log) for p in event.change_proposed.parts)
    part = next(part for part in parts if part.resource == "skill/gated")
    content = pb.Content.FromString(part.content)
    assert digest(render(content.skill).encode()) != part.prompt_digest
    assert findings_of(RULES_VERSION, part, pb.Content(), content) and not part.findings


def test_an_old_event_is_held_to_its_own_rules_and_cannot_pass_for_a_new_one(old):
    old.propose("ci", playbook=pb.Playbook(goal="No guardrail.\u200b"))
    event, truth = last(old, "change_proposed"), (len(old.events), "parts-tell-the-truth")
    event.rules_version = RULES_VERSION
    assert caught(rechained(old.events)) == truth
    event.rules_version = 1
    del event.change_proposed.parts[0].findings[:]
    assert caught(rechained(old.events)) == truth


@pytest.mark.parametrize("facts", [[], [{"shebang": True}], [{}]])
def test_no_claim_about_a_files_bytes_spares_it_a_finding(facts):
    world = World()
    world.propose("ada", content=skill(files=[file := world.upload("a.md", "#!/bin/sh")]))
    part = last(world, "change_proposed").change_proposed.parts[0]
    del part.findings[:], part.file_facts[:]
    part.file_facts.extend(pb.FileFacts(digest=file.digest, **each) for each in facts)
    assert caught(rechained(world.events)) == (len(world.events), "parts-tell-the-truth")


def test_what_an_owner_did_by_the_old_rules_stands_but_an_open_approval_lapses(old):
    through_calls(old)
    old.ship(approver="maya")
    change_id = old.reviewed(approver="maya")
    upgrade(old)
    with refused("APPROVAL_LAPSED"):
        old.promote("ada", change_id)


def test_a_failure_is_remembered_though_the_prompt_is_worded_differently_now(old):
    before = old.evaluate(old.propose("maya", playbook=GATED), FAILED)
    upgrade(old)
    anew = old.evaluate(old.propose("maya", playbook=GATED), NOT_RUN)
    assert len({old.change(each).parts[0].prompt_digest for each in (before, anew)}) == 2
    with refused("EVALS_FAILED"):
        old.waive("ada", anew)
    old.rerun("maya", anew)
    old.approve("maya", old.evaluate(anew))


def test_a_rejection_still_stops_automatic_approval(old):
    old.reject("ada", old.propose("maya", playbook=GATED))
    upgrade(old)
    anew = old.evaluate(old.propose("maya", playbook=GATED))
    assert old.change(anew).state == pb.CHANGE_STATE_PROPOSED


def test_an_open_change_gets_todays_findings_before_any_automatic_approval(old):
    approved, waiting = (old.propose("maya", playbook=HIDDEN) for _ in range(2))
    assert old.change(old.evaluate(approved)).state == pb.CHANGE_STATE_REVIEWED
    upgrade(old)
    assert old.change(old.evaluate(waiting)).state == pb.CHANGE_STATE_PROPOSED
    with refused("APPROVAL_LAPSED"):
        old.promote("maya", approved)
    old.approve("maya", approved)
    old.promote("maya", approved)


def test_an_open_changes_files_count_as_weakened_until_a_rebase_has_them_inspected(old):
    enact(old, on("approve", "context.weakens"))
    script, text = (
        old.passed(by="ada", content=skill(files=[old.upload(path, "ls")]))
        for path in ("a.sh", "a.md")
    )
    upgrade(old)
    for change_id in (script, text):
        assert "Rebase it to inspect its files." in " ".join(old.card("ada", change_id).notes)
        with refused("FORBIDDEN_BY_POLICY"):
            old.approve("ada", change_id)
        old.rebase("ada", change_id)
    old.approve("ada", old.evaluate(text))
    with refused("FORBIDDEN_BY_POLICY"):
        old.approve("ada", old.evaluate(script))


def test_an_amendment_from_before_the_upgrade_must_be_named(old):
    old.amend("ci", change_id := old.propose("ci"))
    upgrade(old)
    with refused("ATTEMPT_REQUIRED"):
        old.approve("ada", old.evaluate(change_id), attempt=0)
