"""What a caller can make the rules do and keep. Work is counted here, never timed."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest

from playgate import v1 as pb
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.domain import evolve, quotas
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.apply import apply
from playgate_kernel.domain.changes.results import RecordEval
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command, Deferred, Worked
from playgate_kernel.domain.kinds import skill_validation
from playgate_kernel.domain.state import Reads, State
from tests.kernel.domain.world import FAILED, PASSED, playbook, refused, skill

LONG_SCHEMA = json.dumps({"enum": list(range(500))})


def with_schema(schema):
    return playbook(steps=[pb.Step(name="work", do="Work.", output_schema=schema)])


def on_the_writer(world, who, **draft):
    request = pb.ProposeRequest(draft={"resource": "skill/tickets", **draft}, reason="Why not.")
    return Command(request, world.credentials[who], "f" * 64, worked={})


def decided(world, command):
    return world.ask(lambda state: decide(state, command, world.now))


@pytest.mark.parametrize("who", ["tom", "pat", "runtime"])
def test_no_schema_is_read_for_somebody_who_may_not_propose(world, monkeypatch, who):
    monkeypatch.setattr(skill_validation, "schema_fault", pytest.fail)
    for edit in (
        {"playbook": with_schema("{}")},
        {"content": skill(playbook=with_schema("{}"))},
        {"resource": "skill/new", "content": skill(playbook=with_schema("{}"))},
    ):
        with refused("NOT_ALLOWED"):
            world.propose(who, **edit)


@pytest.mark.parametrize(
    "draft",
    [
        {"playbook": with_schema(LONG_SCHEMA)},
        {"playbook": playbook("Long. " * 10_000)},
        {"add_case": {"name": "slow", "ask": "?", "checks": [{"regex": "a{19000}"}]}},
        {
            "resource": "policy/p",
            "content": {"policy": {"rules": "forbid(principal,action,resource);"}},
        },
    ],
)
def test_the_writer_defers_what_is_costly(world, draft):
    with pytest.raises(Deferred):
        decided(world, on_the_writer(world, "ada", **draft))


def test_the_writer_decides_an_ordinary_proposal_at_once(world):
    command = on_the_writer(world, "ada", playbook=with_schema('{"type": "object"}'))
    assert decided(world, command).events


def test_deferred_work_is_used_only_while_what_it_read_is_unchanged(world):
    command = on_the_writer(world, "ada", playbook=with_schema(LONG_SCHEMA))
    with pytest.raises(Deferred) as caught:
        decided(world, command)
    function, arguments = caught.value.function, caught.value.arguments
    (reads := Reads(world.state)).read("get", pb.Resource, "resource/skill/tickets")
    worked = Worked(arguments, function(world.state.branch(), *arguments), reads)
    command = replace(command, worked={function: worked})

    world.ship("skill/lookup")
    assert decided(world, command).events
    world.ship("skill/tickets")
    with pytest.raises(Deferred):
        decided(world, command)


def test_a_result_is_recorded_folded_and_verified_without_copying_its_change(world, monkeypatch):
    copies, copy = [], evolve.copy
    monkeypatch.setattr(evolve, "copy", lambda entity: copies.append(entity) or copy(entity))

    def copies_made(work):
        copies.clear()
        work()
        return sum(len(getattr(entity, "cases", ())) > 200 for entity in copies)

    def restart():
        state = State()
        for stored in world.stored:
            apply(state, stored, is_marked=True)

    change_id = world.propose("ada", content=skill("New.", [f"c{n}" for n in range(200)]))
    assert copies_made(lambda: world.evaluate(change_id, FAILED)) == 1
    assert copies_made(restart) == 1
    assert copies_made(lambda: Verifier().verify(world.stored)) == 1
    assert len(world.change(change_id).results) == 201


def test_a_change_is_whole_whenever_it_is_looked_at_between_its_results(world):
    change_id = world.propose("ada", content=skill("New.", "abcdef"))
    cases = list(world.change(change_id).cases)
    for done, case in enumerate(cases, 1):
        result = RecordEval(change_id, 1, pb.EvalResult(case=case, outcome=PASSED))
        decided(world, Command(result))  # As in a batch that is thrown away.
        world.do(None, result)
        world.do(None, result)
        assert not world.recorded
        if done == 4:
            world.do("tom", pb.AddCommentRequest(change_id=change_id, text="Going well."))
        if done % 3 == 0:
            change = world.change(change_id)
            assert [each.case for each in change.results] == cases[:done]
            assert change.pending_cases == [each.digest for each in cases[done:]]
    stream = [event for event in world.events if event.stream == f"change/{change_id}"]
    assert world.change(change_id) == evolve.replay(stream)


def test_a_proposer_at_its_quota_is_told_the_cure_and_holds_up_nobody(world, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_OPEN_CHANGES", 2)
    first, _ = world.propose("ci"), world.propose("ci")
    with refused("LIMIT_REACHED", "2 open changes.*reject some"):
        world.propose("ci")
    world.propose("maya")
    world.amend("ci", first)
    world.reject("ci", first)
    world.propose("ci")


def test_open_content_cannot_pass_the_quota_by_amendment(world, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_OPEN_BYTES", 1000)
    change_id = world.propose("ci", playbook=playbook("x" * 600))
    with refused("LIMIT_REACHED", "in open changes"):
        world.propose("ci", playbook=playbook("y" * 600))
    with refused("LIMIT_REACHED", "in open changes"):
        world.amend("ci", change_id, playbook=playbook("y" * 1200))
    world.amend("ci", change_id, playbook=playbook("y" * 700))


def test_unfinished_executions_have_a_quota(world, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_UNFINISHED_EXECUTIONS", 1)
    start = pb.StartExecutionRequest(skill="tickets")
    first = world.do("tom", start).execution_id
    with refused("LIMIT_REACHED", "playgate runs stop"):
        world.do("tom", start)
    world.do("maya", start)
    world.do("tom", pb.StopExecutionRequest(execution_id=first))
    world.do("tom", start)


def test_a_module_has_a_thousand_members_at_most(world):
    parts = [{"name": f"p{n}", "content": {"persona": {"voice": "Calm."}}} for n in range(1001)]
    with refused("INVALID_ARGUMENT", "over 1,000 resources"):
        world.propose("ada", "module/many", content={"module": {"parts": parts}})
    world.propose("ada", "module/many", content={"module": {"parts": parts[1:]}})


def test_a_modules_approvals_are_judged_as_often_however_many_members_it_has(world, monkeypatch):
    def judgements_to_promote(name, members):
        owned = skill(checks=["ci"], cases=())
        owned.owners.append("support")
        parts = [{"name": f"{name}-{n}", "content": owned} for n in range(members)]
        change = world.propose("ada", f"module/{name}", content={"module": {"parts": parts}})
        world.do("ada", pb.ApproveWithoutEvalsRequest(change_id=change, reason="Trusted."))
        with monkeypatch.context() as patch:
            patch.setattr(authority, "permission", permission := Mock(wraps=authority.permission))
            world.do("ada", pb.PromoteRequest(change_id=change))
        assert world.recorded.count("revision_promoted") == members + 1
        return permission.call_count

    assert judgements_to_promote("few", 2) == judgements_to_promote("many", 20) > 0


def test_a_card_looks_for_a_skills_holders_once_however_many_leads_there_are(world, monkeypatch):
    for number in range(20):
        world.hire(f"lead-{number}", leads=["support"])
    change = world.evaluate(world.propose("ci", "skill/lookup"))
    world.install("skill/unrelated", skill())
    asked, referrers = [], State.referrers
    monkeypatch.setattr(State, "referrers", lambda *both: asked.append(both[1]) or referrers(*both))

    assert world.card("maya", change).approvers == ["ada"]
    assert asked.count("skill/lookup") == 1
