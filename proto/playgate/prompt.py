"""The system prompt of a skill: what runtimes get, and so what evals run on."""

from collections.abc import Iterable, Iterator, Sequence

from playgate import v1 as pb
from playgate.rules import RULES_VERSION
from playgate.steps import GATES_BEFORE, ordered

_GATES = {
    pb.GATE_CONFIRM: "Before this step, a person must confirm it.",
    pb.GATE_REVIEW: "After this step, a person must review its output.",
    pb.GATE_APPROVE: "Before this step, an admin or the skill's owner must approve it.",
}
_TYPES = {
    pb.INPUT_TYPE_NUMBER: "number",
    pb.INPUT_TYPE_BOOLEAN: "true or false",
    pb.INPUT_TYPE_ARRAY: "list",
}


def render(skill: pb.Skill, *, steps: bool = True, rules: int = RULES_VERSION) -> str:
    """The prompt in Markdown. Without `steps`, it is the part that every step shares.

    Users' text goes in as written, neither indented nor expanded. Cases never go in. A revision
    keeps the wording of the `rules` that it was evaluated under, so no upgrade alters what is live.
    """
    book = skill.playbook
    sections = {
        "When this applies": _paragraphs(book.when.prose, _list("Triggers", book.when.triggers)),
        "Inputs": _bullets(list(map(_input, book.inputs[:]))),
        "Steps": _paragraphs(*_steps(book, rules)) if steps else "",
        "Guardrails": _bullets(book.guardrails),
        "Stop and ask a person for approval": _bullets(book.approval_points),
        "Outputs": _bullets(list(map(_output, book.outputs[:]))),
        "Measures of success": _bullets(book.measures),
        "Run mode": "This playbook runs in a loop." if book.run.mode == pb.RUN_MODE_LOOP else "",
        "Tools you may use": _bullets(skill.tools),
        "Skills you may call": _bullets(skill.calls),
        "Systems you may touch": _bullets(skill.permissions),
    }
    headed = (f"## {title}\n\n{body}" for title, body in sections.items() if body)
    return _paragraphs(book.goal, book.instructions, *headed)


def _steps(book: pb.Playbook, rules: int) -> Iterator[str]:
    for number, step in enumerate(ordered(book.steps), 1):
        yield f"### {number}. {step.name}"
        yield step.do
        if notes := list(_notes(step, rules)):
            yield _bullets(notes)


def _notes(step: pb.Step, rules: int) -> Iterator[str]:
    if step.requires:
        yield _list("Comes after", step.requires)
    if step.gate in _GATES:
        yield _GATES[step.gate]
    if step.gate in GATES_BEFORE and rules >= 2:
        yield "Until they have, do none of it, here or in another step."
    if step.HasField("call"):
        yield f"Calls the skill: {step.call.skill}"
        yield from (f"Passes {given.name}: {given.text}" for given in step.call.inputs)
    if step.tools or step.no_tools:
        yield _list("Uses only these tools", step.tools) or "Uses no tools."
    if step.output:
        yield f"Its output is named: {step.output}"
    if step.output_schema:
        yield f"Its output must meet this JSON Schema: {step.output_schema}"
    if step.script:
        yield f"Its output is checked by: {step.script}"


def _input(declared: pb.Input) -> str:
    facts = [
        _TYPES.get(declared.type, "text"),
        "required" if declared.required else "optional",
        _list("one of", declared.enum),
        f"at least {declared.min:.15g}" if declared.HasField("min") else "",
        f"at most {declared.max:.15g}" if declared.HasField("max") else "",
        f'default: "{declared.default}"' if declared.HasField("default") else "",
    ]
    return _described(f"{declared.name} ({'; '.join(filter(None, facts))})", declared.description)


def _output(output: pb.Output) -> str:
    return _described(output.name + (" (required)" if output.required else ""), output.description)


def _described(subject: str, description: str) -> str:
    return f"{subject}: {description}" if description else subject


def _list(label: str, items: Iterable[str]) -> str:
    joined = ", ".join(items)
    return joined and f"{label}: {joined}"


def _bullets(items: Sequence[str]) -> str:
    joined = "\n- ".join(filter(None, items[:]))  # A slice of a repeated field is quick to read.
    return joined and f"- {joined}"


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
