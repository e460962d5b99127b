"""What the editor calls each field, and what it says about it, for people who do not program."""

from typing import Any

# A key is a field's name, or MESSAGE.FIELD where the name means several things.
_LABELS = {
    "evals": "Cases",
    "Skill.checks": "Outside checks",
    "Agent.checks": "Outside checks",
    "Skill.files": "Bundled files",
    "case_sources": "Files for cases",
    "prose": "In words",
    "enum": "Allowed values",
    "messages": "Earlier messages",
    "settle_seconds": "Seconds to settle",
    "regex": "Matches a pattern",
    "json_schema": "Meets a JSON Schema",
    "min_length": "Least length",
    "max_length": "Greatest length",
    "criterion": "A judge agrees",
    "called": "Called a tool",
    "in_order": "Called in order",
    "read": "Read a file",
    "max_turns": "Most turns",
    "max_cost_usd": "Max cost in US dollars",
    "negate": "Must not hold",
    "Mock.when": "Only if",
    "CallMatch.when": "Only if",
}

_HELP = {
    "goal": "What the skill is for.",
    "Playbook.when": "When it applies.",
    "triggers": "Patterns, schedules or event names that your runtime starts the skill on.",
    "Playbook.inputs": "What a run is given. A step uses one as {{inputs.NAME}}.",
    "steps": "What to do, in order.",
    "guardrails": "What never to do. Rewording one counts as a weakening.",
    "approval_points": "Where to stop and ask a person.",
    "outputs": "What a run delivers.",
    "measures": "How success is judged.",
    "run": "Whether it runs once or repeats.",
    "instructions": "Free-form text, for a skill that came as one document.",
    "Skill.tools": "The tools that it may use.",
    "Skill.calls": "The other skills that its steps may call.",
    "permissions": "The systems that it may touch.",
    "risk": "How much harm a mistake could do.",
    "evals": "Questions, each with what a good result is. Every later change must pass them.",
    "Skill.files": "Scripts and references that come with the skill.",
    "case_sources": "Files that cases are given, and those that cases were imported from.",
    "signals": "Scores, such as thumbs-downs, that the canary of a later change is judged by.",
    "Skill.checks": "Your own test suites, by name. Every later change waits for each to pass.",
    "Agent.checks": "Your own test suites, by name. Every later change waits for each to pass.",
    "front_matter": "Settings from an imported file, as JSON, such as the model to run on.",
    "owners": "The teams that own it. The admins of the old and the new ones approve a change.",
    "Agent.skills": "The skills that it holds, by name.",
    "Agent.prompt": "What it is told before every task.",
    "Agent.model": "The model that it runs on. Empty leaves that to the runtime.",
    "capabilities": "Flags that grant built-in tools, such as web.",
    "knowledge": "The knowledge bases that it may search.",
    "graph": "How a runtime runs it. Unless this is set, it calls tools until it is done.",
    "parts": "The resources that go live together, each as it is live now.",
    "Step.requires": "The names of the steps that must finish first.",
    "gate": "Confirm or approve stops before the step. Review stops after it, to read its output.",
    "script": "The path of a bundled script that checks the step's output.",
    "Step.output": "A second name by which later steps can refer to the output.",
    "output_schema": "A JSON Schema that the output must meet.",
    "call": "Another skill to run as this step. List it under Calls too.",
    "Step.tools": "Those of the skill's tools that this step may use. With none, it may use any.",
    "ask": "What the model is asked. Give the case one of Expect, Checks and Should trigger.",
    "expect": "Tests the plan: the tools that the model must plan to use.",
    "target": "What the tool is used on. Leave it empty to accept anything.",
    "match": "Prefix, the default: the plan opens with the expected steps, in order. "
    "Contains: each is somewhere in the plan.",
    "Case.checks": "Tests the answer: all of these must hold.",
    "needs": "Files or folders of the skill that the case cannot do without. "
    "If one is missing, the case is not run.",
    "Case.files": "The paths of the files that come with the question.",
    "mocks": "What each tool pretends to give. No real tool is ever called.",
    "messages": "The conversation before the question, oldest first.",
    "Case.inputs": "Values for the playbook's inputs.",
    "should_trigger": "Tests whether the model picks this skill for the question, or leaves it.",
    "Check.contains": "The answer holds this text, in any letter case.",
    "regex": "A regular expression that matches somewhere in the answer.",
    "min_length": "In characters.",
    "max_length": "In characters.",
    "criterion": "A statement that a second model must find true of the answer.",
    "unsupported": "An imported check that Playgate cannot perform. It never passes.",
    "read": "The path of a bundled file that the model must read.",
    "returns": "What the tool gives, call by call. The last is repeated.",
    "returns_file": "In place of Returns, the path of one of the files for cases.",
    "error": "Whether the model is told that the call failed.",
    "arguments": 'Arguments that the call must have, as JSON, such as {"amount": 50}.',
    "like": "Arguments that must fit a pattern, in which * stands for any text.",
    "ArgumentMatch.contains": "Text that must be somewhere in the arguments.",
    "CallMatch.mock": "Which of the tool's mocks answered, counting from 1.",
    "times": "The least number of such calls. Empty means one.",
    "tolerance": "The rise in its failure rate that still counts as safe. Empty means 0.05.",
    "settle_seconds": "How long after a run its score may still come. Empty means an hour.",
    "unscored": "Whether a task that gets no score is ignored, the default, or counts as a pass.",
}

# Their text names something, so white space around it is a slip.
NAMES = frozenset(
    {
        *("name", "path", "owners", "team", "model", "type", "item", "service", "triggers"),
        *("tool", "tools", "toolkits", "target", "skill", "skills", "calls", "permissions"),
        *("requires", "script", "output", "checks", "files", "needs", "returns_file", "read"),
        *("capabilities", "knowledge", "secrets", "mcp_server", "mcp_name", "enum"),
        *("repositories", "editor", "reviewer", "review_skill"),
    }
)


def label(field: Any) -> str:
    return _look_up(_LABELS, field) or plainly(field.name)


def help_for(field: Any) -> str:
    return _look_up(_HELP, field)


def plainly(name: str) -> str:
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def _look_up(table: dict[str, str], field: Any) -> str:
    return table.get(f"{field.containing_type.name}.{field.name}") or table.get(field.name, "")
