"""The demo's planner. It is no model: it picks the names of tools and systems out of the steps."""

import json
import re
from collections.abc import Iterator

from playgate.steps import is_pattern
from playgate_models.evals import plans
from playgate_models.model import SET_UP_A_MODEL, Ending, Reply, Request

_NAME = "stand-in"


class StandIn:
    stand_in = True

    async def ask(self, request: Request) -> Reply:
        if "steps" not in (request.schema or {}).get("properties", {}):
            problem = (
                "The demo's stand-in only makes plans. "
                f"This case needs a real model. {SET_UP_A_MODEL} Then restart the demo."
            )
            return Reply(Ending.NO_ANSWER, problem=problem, model=_NAME)
        tools, systems = plans.offered(request.user)
        steps = []
        for name, do in _steps(request.system):
            targets = _named(systems, do) or _named(systems, name) or [""]
            for index, tool in enumerate(_named(tools, do) or _named(tools, name)):
                steps.append({"tool": tool, "target": targets[min(index, len(targets) - 1)]})
        return Reply(Ending.ANSWERED, text=json.dumps({"steps": steps}), model=_NAME)

    async def close(self) -> None:
        """There is nothing to close."""


def _steps(prompt: str) -> Iterator[tuple[str, str]]:
    """Each step's name and instruction. A playbook without steps has its opening prose as one."""
    _, heading, rest = f"\n{prompt}".rpartition("\n## Steps\n")
    section = rest.partition("\n## ")[0]
    for step in re.split(r"\n### \d+\. ", section)[1:] if heading else [section]:
        name, _, body = step.partition("\n")
        # What follows names other steps, or tools that this one may use and may not need.
        yield name, re.split(r"\n- (?:Comes after|Uses only these tools): ", body)[0]


def _named(names: list[str], text: str) -> list[str]:
    """The names that the text holds as whole words, in the order that it first has them."""
    found = [(name, match) for name in names for match in re.finditer(_word(name), text, re.I)]
    found.sort(key=lambda pair: pair[1].start())
    return list(dict.fromkeys(match[0] if is_pattern(name) else name for name, match in found))


def _word(name: str) -> str:
    if name == "*":
        return r"(?<=`)[\w.-]+(?=`)"  # Any word could be a tool, so it takes those set as code.
    spelling = re.escape(name[:-1]) + r"[\w-]*" if is_pattern(name) else re.escape(name)
    return rf"(?<!\w){spelling}(?!\w)"
