import pytest

from playgate import v1 as pb
from tests.kernel.domain.world import GUARDRAIL, case, playbook, refused, skill
from tests.support.kinds import module


@pytest.mark.parametrize("blank", ["", " \r\n", "\u00a0\u200b"])
def test_a_blank_item_is_refused_at_its_place(world, blank):
    items = ["Kept.", blank]
    book = playbook(
        guardrails=items, approval_points=items, measures=items, when={"triggers": items}
    )
    book.inputs.add(name="size", enum=[""])
    book.inputs.add(name="prefix", enum=["", "Re:"])
    content = skill(playbook=book, tools=items, permissions=items)
    content.skill.evals[0].needs.extend(items)
    with refused("INVALID_ARGUMENT", "is empty; fill it in, or remove it") as error:
        world.propose("ada", content=content)
    assert [field.removeprefix("draft.content.skill.") for field, _ in error.value.problems] == [
        "playbook.when.triggers[1]",
        "playbook.guardrails[1]",
        "playbook.approval_points[1]",
        "playbook.measures[1]",
        "playbook.inputs[0].enum[0]",
        "tools[1]",
        "permissions[1]",
        "evals[0].needs[1]",
    ]


def test_a_playbook_change_and_a_module_cannot_bring_one(world):
    book = playbook(guardrails=[GUARDRAIL, ""])
    with refused("INVALID_ARGUMENT", r"draft\.playbook\.guardrails\[1\]"):
        world.propose("maya", playbook=book)
    with refused("INVALID_ARGUMENT", r"parts\[0\]\.content\.skill\.playbook\.guardrails\[1\]"):
        world.propose("ada", "module/kit", content=module(tickets=skill(playbook=book)))


def test_one_that_is_stored_already_blocks_no_edit_and_no_rollback(world, monkeypatch):
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr("playgate_kernel.domain.changes.drafts.blank_problems", lambda *_: ())
        world.install("skill/tickets", skill(playbook=playbook(guardrails=[GUARDRAIL, ""])))
    world.propose("maya", add_case=case("another"))
    with refused("INVALID_ARGUMENT", r"guardrails\[2\]"):
        world.propose("maya", playbook=playbook(guardrails=[GUARDRAIL, "", ""]))
    world.install("skill/tickets", skill())
    assert world.change(world.propose("maya", restore=2)).parts[0].scope == pb.SCOPE_PLAYBOOK
