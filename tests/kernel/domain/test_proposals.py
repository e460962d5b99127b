import pytest
from google.protobuf.field_mask_pb2 import FieldMask

from playgate import v1 as pb
from playgate.names import digest
from tests.kernel.domain.world import GUARDRAIL, agent, case, playbook, refused, skill


def test_a_proposal_records_its_proposer_base_and_digest(world):
    change = world.change(world.propose("maya", playbook=playbook("Help more.")))

    [part] = change.parts
    assert (change.proposer, change.state, part.base) == ("maya", pb.CHANGE_STATE_PROPOSED, 1)
    assert part.digest == digest(part.content)
    assert world.live().version == 1


def test_a_proposal_needs_a_reason_and_all_bad_fields_come_at_once(world):
    with refused("INVALID_ARGUMENT") as error:
        world.propose("maya", playbook=pb.Playbook(guardrails=["x"]), reason=" ")

    assert [field for field, _ in error.value.problems] == ["draft.playbook.goal", "reason"]
    assert world.recorded == []


def test_content_equal_to_the_live_revision_is_no_change(world):
    with refused("NO_CHANGE"):
        world.propose("maya", playbook=playbook())
    with refused("NO_CHANGE"):
        world.propose("ada", content=skill())


def test_a_playbook_change_replaces_the_playbook_and_nothing_else(world):
    world.ship(playbook=playbook("Help more."))

    assert world.content() == skill("Help more.")


def test_a_playbook_change_needs_a_skill_with_a_case(world):
    with refused("NO_EVAL_CASES", "playgate evals add notes"):
        world.propose("maya", "skill/notes")


@pytest.mark.parametrize("name", ["a/b", "a%2Fb", "", "-a", "a b", "x" * 129])
def test_a_name_that_could_not_be_used_everywhere_is_refused(world, name):
    with refused("INVALID_ARGUMENT", "draft.resource"):
        world.propose("ada", f"skill/{name}", content=skill())


def test_names_are_the_same_whatever_their_case_or_composition(world):
    world.install("skill/Cafe\u0301", skill())

    change = world.change(world.propose("ada", "skill/CAF\u00c9"))

    assert (change.parts[0].resource, change.parts[0].base) == ("skill/Caf\u00e9", 1)


def test_a_revision_of_over_two_mebibytes_is_refused(world):
    with refused("INVALID_ARGUMENT", "2 MiB"):
        world.propose("maya", playbook=playbook(instructions="x" * 2**21))


def test_a_draft_written_against_an_older_revision_is_stale(world):
    world.ship()

    with refused("STALE_BASE", "revision 1 .* revision 2 is live"):
        world.propose("maya", base=1)


def test_the_second_of_two_proposals_from_one_base_cannot_undo_the_first(world):
    first, second, third = world.reviewed(), world.reviewed(), world.passed()

    world.promote("ada", first)

    for step, change_id in [
        (world.promote, second),
        (world.canary, second),
        (world.approve, third),
    ]:
        with refused("STALE_BASE"):
            step("ada", change_id)
    assert world.live().change_id == first


def test_a_rebase_merges_and_starts_the_review_again(world):
    mine = world.reviewed(playbook=playbook(measures=["Speed."]))
    world.ship(playbook=playbook("Help more."))

    world.rebase("ci", mine)

    change = world.change(mine)
    assert (change.state, change.attempt, change.parts[0].base) == (pb.CHANGE_STATE_PROPOSED, 2, 2)
    after = world.card("ada", mine).comparisons[0].after
    assert after.skill.playbook == playbook("Help more.", measures=["Speed."])


def test_a_rebase_names_the_sections_in_conflict(world):
    mine = world.passed(playbook=playbook("Mine."))
    world.ship(playbook=playbook("Theirs."))

    with refused("MERGE_CONFLICT", "goal"):
        world.rebase("ci", mine)


def test_amending_a_stale_change_does_not_quietly_move_its_base(world):
    mine = world.passed()
    world.ship()

    with refused("STALE_BASE"):
        world.amend("ci", mine)
    world.amend("ci", mine, playbook=playbook("Mine."), base=2)
    assert world.change(mine).parts[0].base == 2


def test_an_amendment_voids_earlier_passes_and_approvals(world):
    change_id = world.reviewed()

    world.amend("ci", change_id)

    with refused("WRONG_STATE"):
        world.promote("ada", change_id)
    with refused("EVALS_PENDING"):
        world.approve("ada", change_id)


def test_a_reviewer_who_amends_becomes_an_author_and_others_may_not_amend(world):
    change_id = world.passed()

    world.amend("maya", change_id)

    assert world.change(change_id).authors == ["ci", "maya"]
    with refused("NOT_ALLOWED"):
        world.amend("pat", change_id)


def test_an_amendment_cannot_reach_further_than_its_author_may_propose(world):
    change_id = world.passed()

    with refused("NOT_ALLOWED"):
        world.amend("ci", change_id, content=skill(tools=["read", "pay"]))
    with refused("INVALID_ARGUMENT", "must stay skill/tickets"):
        draft = pb.Draft(resource="skill/lookup", playbook=playbook("Other."))
        world.do("ci", pb.AmendRequest(change_id=change_id, draft=draft))


def test_a_change_on_canary_cannot_be_amended(world):
    world.canary("ada", change_id := world.reviewed())

    with refused("WRONG_STATE"):
        world.amend("ci", change_id)


def test_a_review_of_an_earlier_attempt_is_refused(world):
    change_id = world.passed()
    world.amend("ci", change_id)
    world.evaluate(change_id)

    with refused("CONTENT_CHANGED"):
        world.approve("maya", change_id, attempt=1)
    assert world.approve("maya", change_id, attempt=2).state == pb.CHANGE_STATE_REVIEWED


def test_a_weakening_is_a_finding_on_the_change(world):
    change_id = world.propose("maya", playbook=playbook(guardrails=["Never refund over $5000."]))

    [finding] = world.change(change_id).parts[0].findings
    assert finding.kind == pb.FINDING_KIND_WEAKENING
    assert GUARDRAIL in finding.text


def test_a_rollback_proposes_the_older_playbook_and_keeps_the_newer_cases(world):
    world.ship()
    world.install("skill/tickets", skill("Help more.", cases=["reads-first", "newer"]))

    change_id = world.propose("ci", rollback_to=1, reason="")

    change = world.change(change_id)
    assert (change.reason, change.state) == ("Roll back to revision 1.", pb.CHANGE_STATE_PROPOSED)
    assert world.card("ada", change_id).comparisons[0].after == skill(
        cases=["reads-first", "newer"]
    )


def test_adding_a_case_changes_only_the_cases(world):
    change = world.change(world.propose("maya", add_case=case("another")))

    assert change.parts[0].scope == pb.SCOPE_CASES


def test_a_field_mask_replaces_only_the_fields_that_it_names(world):
    edit = {
        "content": agent(team="", prompt="Be brief."),
        "update_mask": FieldMask(paths=["prompt"]),
    }

    world.ship("agent/helper", by="maya", **edit)

    assert world.content("agent/helper") == agent("support", ["tickets"], prompt="Be brief.")


def test_content_may_refer_only_to_what_is_live(world):
    with refused("BAD_REFERENCE") as error:
        world.propose("ada", "agent/new", content=agent("legal", ["tickets", "nope"]))

    assert [field for field, _ in error.value.problems] == ["agent.team", "agent.skills[1]"]


def test_skills_cannot_come_to_call_each_other_in_a_circle(world):
    one = world.reviewed(by="ada", content=skill(calls=["lookup"]))
    other = world.reviewed("skill/lookup", by="ada", content=skill(calls=["tickets"]))

    world.promote("ada", one)

    with refused("BAD_REFERENCE", "circle"):
        world.promote("ada", other)


def voices(**by_name):
    module = pb.Content()
    for name, voice in by_name.items():
        module.module.parts.add(name=name, content=persona(voice))
    return module


def persona(voice):
    return pb.Content(persona=pb.Persona(voice=voice))


@pytest.mark.parametrize("base", [{}, {"base": 0}])
@pytest.mark.parametrize("proposed", ["Calm.", "Calmer."], ids=["left as it was", "altered"])
def test_amending_a_module_does_not_undo_what_a_member_has_become(world, proposed, base):
    world.install("persona/calm", persona("Calm."))
    change_id = world.propose("ada", "module/all", content=voices(calm=proposed, bold="Bold."))
    world.install("persona/calm", persona("Calm, and never rude."))

    with refused("STALE_BASE", "persona/calm"):
        world.amend("ada", change_id, content=voices(calm=proposed, bold="Bolder."), **base)


def test_an_amended_module_can_begin_to_alter_a_member_that_has_not_moved(world):
    world.install("persona/calm", persona("Calm."))
    change_id = world.propose("ada", "module/all", content=voices(calm="Calm.", bold="Bold."))

    world.amend("ada", change_id, content=voices(calm="Calmer.", bold="Bold."))

    assert len(world.change(change_id).parts) == 3


def test_rebasing_a_module_does_not_bring_back_a_member_that_was_retired(world):
    world.install("persona/calm", persona("Calm."))
    module = voices(calm="Calm.", bold="Bold.", warm="Warm.")
    change_id = world.propose("ada", "module/all", content=module)
    world.ship("persona/calm", by="ada", retire=True)
    world.install("persona/bold", persona("Bold."))

    world.rebase("ada", change_id)

    assert [p.resource for p in world.change(change_id).parts] == ["module/all", "persona/warm"]


def test_a_change_can_be_amended_after_its_writer_has_left(world):
    change_id = world.propose("ci", origin=pb.Origin(written_by="tom"))
    world.do("ada", pb.RemovePrincipalRequest(name="tom"))

    world.amend("ci", change_id)

    change = world.change(change_id)
    assert change.origin.written_by == "tom" and "tom" in change.authors


@pytest.mark.parametrize("name", ["skill/spare", "skill/absent"])
@pytest.mark.parametrize("who", ["helper", "runtime"])
@pytest.mark.parametrize(
    "edit",
    [
        {"rollback_to": 7},
        {"add_case": case("reads-first")},
        {"content": skill(cases=("a", "a")), "update_mask": FieldMask(paths=["evals"])},
    ],
    ids=["its history", "its cases", "its content"],
)
def test_a_refusal_tells_a_program_nothing_of_a_skill_that_it_may_not_change(
    world, who, name, edit
):
    with refused("NOT_ALLOWED"):
        world.propose(who, name, **edit)
