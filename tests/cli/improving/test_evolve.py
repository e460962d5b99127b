import json
import re
from pathlib import Path

import pytest

from playgate import v1 as pb
from playgate_authoring.formats import read_skill
from tests.authoring.improving.shop import FACT, edit, knows, samples
from tests.kernel.domain.test_secret_shapes import noise
from tests.support import changes
from tests.support.model_server import Answer, plan, wants

SAMPLES = "--samples", "samples.json"
SKILL_MD = "---\nname: shop # Ours.\ndescription: Help shoppers.\n---\n\nBe kind.\n"
MEND, IDLE = edit("instructions", FACT), edit("instructions", "Try harder.")


@pytest.fixture
def file(shop):
    Path("shop").mkdir()
    (path := Path("shop/SKILL.md")).write_text(SKILL_MD)
    return path


@pytest.fixture
def evolve(cli, file):
    return lambda *words, **expected: cli("evolve", file, *SAMPLES, *words, **expected)


def test_a_planted_flaw_is_mended_in_a_proposal_that_waits_for_a_person(
    cli, start_server, shop, model, monkeypatch
):
    reply = shop.reply
    shop.reply = lambda r: plan("read Tickets") if wants(r) == "plan" else reply(r)
    company = start_server(anthropic_api_key="key", anthropic_base_url=model.url)
    monkeypatch.setenv("PLAYGATE_DATA", str(company.data))
    shop.rewrites = [edit("step Reply", FACT)]
    told = cli("evolve", "ticket-support", *SAMPLES, "--json").json
    ada = company.client("ada")
    change = ada.get_change(change_id=told["change"]["id"])
    assert (change.state, change.proposer) == (pb.CHANGE_STATE_PROPOSED, "ada")
    assert change.origin.machine_written
    assert [standing.outcome for standing in change.card.standings] == [pb.OUTCOME_PASSED]
    assert change.card.comparisons[0].after.skill.playbook.steps[1].do.endswith(FACT)
    assert "nothing is claimed about new inputs" in change.reason
    # The same admin's own edit needs nobody, so it is the mark that makes this one wait.
    assert ada.wait_for_evals(changes.proposed(ada)).state == pb.CHANGE_STATE_REVIEWED


def test_a_rewrite_that_is_too_big_repeated_or_weakening_costs_no_eval_call(playgate, shop):
    unguarded = edit("guardrails", "$5000", before="$50")
    shop.rewrites = [IDLE, IDLE, edit("instructions", f"{FACT}\n" * 5), unguarded]
    rounds = playgate("evolve", "ticket-support", *SAMPLES, "--rounds", 4, "--json").json["rounds"]
    assert shop.sample_calls == 6 + 12
    for round_, why in zip(rounds[1:], ["repeats", "over the budget", "weakens"], strict=True):
        assert why in round_["rejected"]

    shop.rewrites = [unguarded, IDLE, edit("instructions", f"{FACT}\n" * 5)]
    free = "--no-edit-budget", "--no-reject-memory", "--snapshot-only", "--json"
    told = playgate("evolve", "ticket-support", *SAMPLES, *free).json
    assert [bool(round_["decision"]) for round_ in told["rounds"]] == [False, True, True]
    assert not shop.told_the_writer[-1]["rejected"]
    assert told["improved"]
    assert not playgate("inbox", "--json").json["changes"]


def test_a_rejected_edit_is_remembered_by_the_next_invocation(evolve, shop, file):
    shop.rewrites = [IDLE, IDLE]
    evolve("--rounds", 1)
    assert "repeats" in evolve("--rounds", 1).out
    assert shop.sample_calls == 6 + 12 + 6
    assert shop.told_the_writer[1]["rejected"][0]["edit"] == ["+ Try harder."]
    assert file.read_text() == SKILL_MD


def test_a_reviewers_rejection_is_fed_back_and_its_text_not_tried_again(playgate, company, shop):
    shop.rewrites = [MEND, MEND]
    assert "Filed change" in playgate("evolve", "ticket-support", *SAMPLES).out
    maya = company.client("maya")
    maya.reject(change_id=maya.list_changes().changes[0].id, reason="It is 14 days now.")
    assert "repeats" in playgate("evolve", "ticket-support", *SAMPLES, "--rounds", 1).out
    [lesson] = shop.told_the_writer[-1]["rejected"]
    assert lesson == {"edit": [f"+ {FACT}"], "reason": "Rejected in review: It is 14 days now."}


def test_a_proposal_never_undoes_a_revision_that_went_live_meanwhile(playgate, company, shop):
    write, ada = shop.write, company.client("ada")
    shop.rewrites = [MEND]
    shop.write = lambda: (changes.promoted(ada), write())[1]
    outcome = playgate("evolve", "ticket-support", *SAMPLES, refused="STALE_BASE")
    [winner] = Path("state").rglob("winner.yaml")
    assert str(winner) in outcome.err
    assert winner.read_text().startswith("base: 1\n")


def test_a_false_alarm_in_the_winner_can_be_vouched_for(playgate, company, shop):
    shop.rewrites = [edit("instructions", f"{FACT} Cite ghp_{noise(36)}.")]
    evolve = "evolve", "ticket-support", *SAMPLES
    refusal = playgate(*evolve, refused="SECRET_FOUND").err
    fingerprint = re.search(r"vouch for it: (\w+)", refusal)[1]
    told = playgate(*evolve, "--resume", "--vouch", fingerprint, "--json").json
    change = company.client("ada").get_change(change_id=told["change"]["id"])
    assert change.origin.vouched == [fingerprint]


def test_what_would_refuse_the_proposal_does_so_before_any_call(playgate, shop, model):
    playgate("evolve", "ticket-support", *SAMPLES, "--as", "tom", refused="NOT_ALLOWED")
    playgate("evolve", "context-curation", *SAMPLES, refused="NO_EVAL_CASES")
    assert "fewer than 5" in playgate("evolve", "kb-writing", refused="INVALID_ARGUMENT").err
    assert not model.requests


def test_a_held_out_set_is_measured_once_and_never_shown_to_the_rewriter(evolve, shop, model):
    Path("held.json").write_text(json.dumps(samples(5, "parcel")))
    shop.rewrites = [edit("instructions", "How long to return parcel 3? Ask."), IDLE, MEND]
    evolve("--rounds", 1)
    del model.requests[:]
    assert "The gain holds" in evolve("--holdout", "held.json").out
    assert "parcel" not in json.dumps(shop.told_the_writer)
    assert sum("parcel" in json.dumps(request) for request in model.requests) == 2 * 5
    evolve("--holdout", "samples.json", refused="INVALID_ARGUMENT")


def test_a_winner_that_does_worse_on_the_held_out_set_changes_nothing(evolve, shop, file):
    unsure = [case | {"checks": [{"contains": "not know"}]} for case in samples(5, "parcel")]
    Path("held.json").write_text(json.dumps(unsure))
    shop.rewrites = [MEND]
    assert "REGRESSION" in evolve("--holdout", "held.json").out
    assert file.read_text() == SKILL_MD


def test_a_gain_that_the_final_run_does_not_show_leaves_the_file_alone(evolve, shop, file):
    shop.rewrites = [MEND]
    shop.reply = lambda request: "30 days." if knows(request) and shop.sample_calls <= 18 else "No."
    told = evolve("--json").json
    assert (told["rounds"][0]["kept"], told["final"]["verdict"]) == (True, "UNDERPOWERED")
    assert file.read_text() == SKILL_MD
    evolve("--resume", refused="INVALID_ARGUMENT")


def test_an_outage_in_mid_round_is_no_decision_and_loses_no_earlier_round(evolve, shop, file):
    def reply(request):
        prompt, asked = request["system"][0]["text"], request["messages"][0]["content"]
        if "Try harder" in prompt and "order 3" in asked:
            return Answer(status=529)
        return "30 days." if knows(request) and "order 5" not in asked else "No."

    shop.reply, shop.rewrites = reply, [MEND, IDLE]
    outcome = evolve("--json", status=5)
    assert [r["decision"]["verdict"] for r in outcome.json["rounds"]] == ["PROGRESS", "NO_DECISION"]
    assert FACT in Path(outcome.json["folder"], "round-1.yaml").read_text()
    assert not list(Path("state").rglob("rejected.jsonl"))
    assert file.read_text() == SKILL_MD
    assert "--resume" in outcome.err
    evolve("--resume", "--rounds", 0)
    assert file.read_text() == f"{SKILL_MD}{FACT}\n"


def test_the_rounds_stop_while_the_cap_still_covers_the_final_run(evolve, shop, file):
    reply = shop.reply
    shop.reply = lambda request: "No." if "order 5" in str(request) else reply(request)
    shop.rewrites = [MEND]
    told = evolve("--max-tokens", 110 * 35, "--json").json
    assert "kept for the final run" in told["why"]
    assert told["cost"]["calls"] == 6 + 1 + 12 + 12
    assert FACT in file.read_text()


def test_an_unusable_answer_from_the_rewriter_costs_only_its_round(evolve, shop, file):
    answers = ["Not JSON", {"edits": 1}, Answer("", stop_reason="refusal")]
    answers += [{"diagnosis": "\x1b[2J\ud800", "edits": [edit("goal", "x", before="absent")]}]
    shop.write = iter([*answers, {"diagnosis": "", "edits": [MEND]}]).__next__
    out = evolve().out
    assert (out.count("Rejected without being run"), "\x1b" in out) == (4, False)
    assert FACT in file.read_text()


def test_a_file_that_was_edited_meanwhile_is_left_alone(evolve, shop, file):
    write, shop.rewrites = shop.write, [MEND]
    shop.write = lambda: (file.write_text(SKILL_MD + "Mine.\n"), write())[1]
    assert "winner.yaml" in evolve(refused="STALE_BASE").err
    assert file.read_text() == SKILL_MD + "Mine.\n"
    assert list(file.parent.iterdir()) == [file]
    evolve("--resume", refused="INVALID_ARGUMENT")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("shop.md", "\ufeff---\r\ndescription: Help.  # Why.\r\n---\r\nBe kind.\r\n"),
        ("shop.yaml", "# Ours.\n---\nbase: 3\ngoal: Help. # Why.\n\n# Few.\nmeasures: [Joy]\n"),
        ("shop.yml", "kind: skill\nname: shop\nspec:\n  playbook:\n    goal: Help. # Why.\n"),
        ("shop.json", '{\n  "goal": "Help."\n}\n'),
    ],
)
def test_a_rewritten_file_keeps_its_form_its_mode_and_a_copy(cli, shop, name, text):
    (path := Path(name)).write_bytes(text.encode())
    path.chmod(0o640)
    shop.rewrites = [edit("goal", FACT, before="Help.")]
    told = cli("evolve", name, *SAMPLES, "--json").json
    assert path.read_bytes() == text.replace("Help.", FACT).encode()
    assert path.stat().st_mode & 0o777 == 0o640
    assert Path(told["folder"], "original", name).read_bytes() == text.encode()


def test_a_step_that_lives_in_a_file_of_its_own_is_rewritten_there(cli, shop):
    Path("book/steps").mkdir(parents=True)
    main = "---\nname: book\nallowed-tools: [read]\nsteps:\n- {id: a, file: steps/a.md}\n---\nHi.\n"
    Path("book/PLAYBOOK.md").write_text(main)
    Path("book/steps/a.md").write_text("Answer.\n")
    shop.rewrites = [edit("step a", FACT)]
    cli("evolve", "book", *SAMPLES)
    assert FACT in read_skill("book")[1].playbook.steps[0].do
    assert Path("book/PLAYBOOK.md").read_text() == main
