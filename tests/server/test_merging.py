import pytest

from playgate import v1 as pb
from playgate.names import digest
from tests.kernel.domain.world import refused
from tests.support.bundles import FALSE_ALARM, RESOURCE, propose_files, release
from tests.support.changes import events
from tests.support.conflicts import clashing, proposed_skill, rewritten


@pytest.fixture
def ada(company):
    return company.client("ada")


def test_a_conflict_is_shown_settled_and_reviewed_again(company, ada):
    ci = company.client("ci")
    change_id = rewritten(ci, "Be quick.", step=0)
    ada.approve(change_id=change_id)
    base = ada.get_revision(resource=RESOURCE).content.skill.playbook.goal
    release(ada, rewritten(ada, "Be kind.", step=-1))
    with refused("MERGE_CONFLICT", "Both sides changed goal"):
        ci.rebase(change_id=change_id)
    merge = ci.preview_merge(change_id=change_id)
    (found,) = merge.conflicts
    assert (found.base, found.mine, found.theirs) == (base, "Be quick.", "Be kind.")
    assert not merge.HasField("draft")
    with refused("SECRET_FOUND"):
        ci.rebase(change_id=change_id, resolutions=[{"conflict_id": found.id, "text": FALSE_ALARM}])

    own = [{"conflict_id": found.id, "text": "Be both."}]
    for _ in range(2):
        ci.rebase(change_id=change_id, resolutions=own, request_id="once")

    change, playbook = ada.get_change(change_id=change_id), proposed_skill(ada, change_id).playbook
    assert (change.state, change.attempt, change.approvals) == (pb.CHANGE_STATE_PROPOSED, 2, [])
    assert (change.parts[0].scope, playbook.goal) == (pb.SCOPE_PLAYBOOK, "Be both.")
    assert "Be quick." in playbook.steps[0].do and "Be kind." in playbook.steps[-1].do


def test_a_resolution_is_refused_once_the_live_side_has_moved(ada):
    change_id = clashing(ada, ada)
    (seen,) = ada.preview_merge(change_id=change_id).conflicts
    settling = {"change_id": change_id, "resolutions": [{"conflict_id": seen.id, "text": "Mine."}]}
    release(ada, rewritten(ada, "Be brief."))
    with refused("MERGE_CONFLICT"):
        ada.rebase(**settling)
    release(ada, rewritten(ada, seen.base))
    with refused("CONTENT_CHANGED"):
        ada.rebase(**settling)
    assert [each.text for each in ada.preview_merge(**settling).unused] == ["Mine."]


@pytest.mark.parametrize("length", [3, 3000], ids=["on the loop", "in a child"])
def test_bundled_text_files_merge_by_line_and_the_result_is_inspected(ada, length):
    def text(first="First.", middle="Middle.", last="Last."):
        filler = [f"Line {number}." for number in range(length)]
        return "\n".join([first, "", middle, *filler, last, ""]).encode()

    release(ada, propose_files(ada, {"a.md": text()}))
    clean = propose_files(ada, {"a.md": text(first="Mine.")})
    clashes = propose_files(ada, {"a.md": text(first="Mine.", middle="Mine too.")})
    release(ada, propose_files(ada, {"a.md": text(middle="Theirs.", last="End.")}))

    ada.rebase(change_id=clean)
    (found,) = ada.preview_merge(change_id=clashes).conflicts
    assert (found.place, found.theirs) == ('files, "a.md", line 3', "Theirs.")
    ada.rebase(change_id=clashes, resolutions=[{"conflict_id": found.id, "text": "Own."}])

    for change_id, middle in (clean, "Theirs."), (clashes, "Own."):
        (file,) = proposed_skill(ada, change_id).files
        assert ada.download("ticket-support", file.digest) == text("Mine.", middle, "End.")
        inspected = [
            facts.digest
            for event in events(ada)
            for part in event.change_amended.parts
            for facts in part.file_facts
        ]
        assert file.digest in inspected


def test_a_draft_merges_with_files_that_are_not_uploaded(ada):
    release(ada, propose_files(ada, {"a.md": b"a\nb\n"}))
    content = ada.get_revision(resource=RESOURCE).content
    content.skill.files[0].digest = digest(mine := b"A\nb\n")
    release(ada, propose_files(ada, {"a.md": b"a\nB\n"}))
    draft = pb.Draft(resource=RESOURCE, base=2, content=content)

    merge = ada.preview_merge(draft=draft, files=[mine])

    assert (merge.draft.base, merge.files) == (3, [b"A\nB\n"])
    assert not ada.preview_merge(draft=draft).conflicts[0].takes_text
    with refused("INVALID_ARGUMENT", "draft.base"):
        ada.preview_merge(draft={"resource": RESOURCE, "content": content})
    ada.upload(merge.files[0])
    ada.propose(draft=merge.draft, reason="Merged.")


def test_a_draft_shows_no_content_to_those_who_may_not_read_it(company):
    draft = pb.Draft(resource=RESOURCE, base=0, playbook={"goal": "?"})
    for name in "support-agent", "runtime":
        with refused("NOT_ALLOWED"):
            company.client(name).preview_merge(draft=draft)
    assert company.client("maya").preview_merge(draft=draft).conflicts[0].theirs


def test_a_conflict_in_a_modules_member_is_settled_once(ada):
    def propose(**voices):
        parts = [{"name": n, "content": {"persona": {"voice": v}}} for n, v in voices.items()]
        draft = {"resource": "module/voices", "content": {"module": {"parts": parts}}}
        return ada.propose(draft=draft, reason="To test.").change_id

    release(ada, propose(a="Calm.", b="Calm."))
    change_id = propose(a="Mine.", b="Calm.")
    release(ada, propose(a="Theirs.", b="Loud."))
    (found,) = ada.preview_merge(change_id=change_id).conflicts
    assert (found.resource, found.place) == ("persona/a", "voice")

    ada.rebase(change_id=change_id, resolutions=[{"conflict_id": found.id, "take": pb.SIDE_MINE}])

    module = ada.get_change(change_id=change_id).card.comparisons[0].after.module
    assert [each.content.persona.voice for each in module.parts] == ["Mine.", "Loud."]
