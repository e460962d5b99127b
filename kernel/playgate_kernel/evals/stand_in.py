"""The demo's planner. It is no model: it picks the names of tools and systems out of the steps."""

import json
import re
from collections.abc import Iterator

from playgate_kernel.evals import plans
from playgate_kernel.evals.model import Ending, JsonSchema, Reply

_NAME = "stand-in"


class StandIn:
    stand_in = True

    async def ask(self, system: str, user: str, schema: JsonSchema | None = None) -> Reply:
        if schema is None or "steps" not in schema.get("properties", {}):
            problem = (
                "The demo's stand-in only makes plans. "
                "Set ANTHROPIC_API_KEY and restart the demo to have a real model answer."
            )
            return Reply(Ending.NO_ANSWER, problem=problem, model=_NAME)
        tools, systems = plans.offered(user)
        steps = []
        for name, do in _steps(system):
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
        # What follows names other steps, whose words are not this one's.
        yield name, body.partition("\n- Comes after: ")[0]


def _named(names: list[str], text: str) -> list[str]:
    """The names that the text holds as whole words, in the order that it first has them."""
    found = {name: re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.I) for name in names}
    starts = {name: match.start() for name, match in found.items() if match}
    return sorted(starts, key=starts.__getitem__)
