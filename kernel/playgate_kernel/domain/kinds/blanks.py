"""Items of a list that say nothing, such as an empty guardrail."""

from collections.abc import Callable, Iterator, Sequence

from playgate import v1 as pb
from playgate.errors import Problem


def blank_problems(content: pb.Content, stored: Callable[[], pb.Content]) -> Iterator[Problem]:
    """0.1.0 let them in. A list may keep those that are `stored`, or they would block any edit."""
    if found := _blanks(content):
        had = _blanks(stored())
        for field, places in found.items():
            for place in places[len(had.get(field, ())) :]:
                yield Problem(f"{field}[{place}]", "is empty; fill it in, or remove it")


def _blanks(content: pb.Content) -> dict[str, list[int]]:
    return {
        field: places
        for field, texts in _lists(content)
        if texts and (places := [place for place, text in enumerate(texts[:]) if _is_blank(text)])
    }


def _is_blank(text: str) -> bool:
    return not (text[:1].isalnum() or any(c.isprintable() for c in text if not c.isspace()))


def _lists(content: pb.Content) -> Iterator[tuple[str, Sequence[str]]]:
    """Those of free text. A list of resources' names is checked for its names."""
    kind = content.WhichOneof("kind")
    if kind == "skill":
        skill, book = content.skill, content.skill.playbook
        yield "skill.playbook.when.triggers", book.when.triggers
        yield "skill.playbook.guardrails", book.guardrails
        yield "skill.playbook.approval_points", book.approval_points
        yield "skill.playbook.measures", book.measures
        for index, declared in enumerate(book.inputs):
            if not any(declared.enum):  # Beside other values, an empty one can be meant.
                yield f"skill.playbook.inputs[{index}].enum", declared.enum
        yield "skill.tools", skill.tools
        yield "skill.permissions", skill.permissions
    if kind == "agent":
        yield "agent.graph.code_task.repositories", content.agent.graph.code_task.repositories
    if kind in ("skill", "agent"):
        for index, case in enumerate(getattr(content, kind).evals):
            if case.needs:
                yield f"{kind}.evals[{index}].needs", case.needs
