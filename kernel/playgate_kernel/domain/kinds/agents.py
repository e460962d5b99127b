"""What is wrong with an agent, what it refers to, and how far it reaches."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import Problem
from playgate.names import fold, word_for
from playgate.quoting import quote
from playgate_kernel.domain.kinds.case_validation import case_problems
from playgate_kernel.domain.kinds.fields import (
    Reference,
    listed,
    name_list_problems,
    required,
    under,
    unique_names,
)
from playgate_kernel.domain.kinds.file_validation import file_problems
from playgate_kernel.domain.kinds.findings import PROSE_CHANGED, Found, replaced, reworded, words
from playgate_kernel.domain.kinds.outside_checks import checks_problems
from playgate_kernel.domain.kinds.signals import signal_problems
from playgate_kernel.domain.kinds.tools import CAPABILITIES, tool_list_problems
from playgate_kernel.domain.kinds.weakening import case_findings, changed_inputs
from playgate_kernel.domain.wellformed import name_problems


class _Shape(NamedTuple):
    """What one kind of graph allows."""

    needs: tuple[str, ...] = ()  # The graph's fields. It has no others.
    node_fields: tuple[str, ...] = ()  # What a node may have besides its name.
    misplaced: tuple[str, ...] = ()  # The agent's own fields that it has no place for.
    advice: str = ""  # What to do instead of those.


_NO_TOOLS = "a pipeline has no tools; for an agent that calls them, use the graph kind react_loop"
_GRAPHS = {
    "react_loop": _Shape(),
    "pipeline": _Shape(
        needs=("nodes",),
        node_fields=("prompt",),
        misplaced=("tools", "toolkits", "capabilities"),
        advice=_NO_TOOLS,
    ),
    "router": _Shape(
        needs=("nodes", "classifier"),
        node_fields=("prompt", "when", "tools", "toolkits"),
        misplaced=("tools", "toolkits"),
        advice="a router's tools go on its branches, in graph.nodes",
    ),
    "flow": _Shape(
        needs=("nodes",),
        node_fields=("prompt", "tools", "requires"),
        misplaced=("tools", "toolkits"),
        advice="a flow has no tool loop; give a node one tool, or use the graph kind react_loop",
    ),
    "code_task": _Shape(needs=("code_task",)),
}
_MAX_FINDINGS = 20


def agent_problems(agent: pb.Agent) -> Iterator[Problem]:
    yield from name_problems("team", agent.team)
    for field in ("skills", "toolkits", "knowledge"):
        yield from name_list_problems(field, getattr(agent, field))
    yield from tool_list_problems("tools", agent.tools)
    yield from signal_problems(agent.signals)
    yield from checks_problems(agent.checks)
    for index, flag in enumerate(agent.capabilities):
        if flag not in CAPABILITIES:
            text = f"{quote(flag)} is not a flag; use one of {', '.join(CAPABILITIES)}"
            yield Problem(f"capabilities[{index}]", text)
    kind = word_for(pb.GraphKind, agent.graph.kind or pb.GRAPH_KIND_REACT_LOOP)
    shape = _GRAPHS[kind]
    yield from (Problem(field, shape.advice) for field in shape.misplaced if getattr(agent, field))
    yield from under("graph", _graph_problems(agent.graph, kind))
    yield from case_problems(_cases_of(agent), of_agent=True)
    yield from file_problems(_cases_of(agent))


def _cases_of(agent: pb.Agent) -> pb.Skill:
    return as_skill(pb.Content(agent=agent))


def _graph_problems(graph: pb.Graph, kind: str) -> Iterator[Problem]:
    needed = set(_GRAPHS[kind].needs)
    given = {field.name for field, _ in graph.ListFields()} - {"kind"}
    for field in sorted(needed - given):
        yield Problem(field, f"is required of a {kind}; add it")
    for field in sorted(given - needed):
        yield Problem(field, f"a {kind} has none; remove it, or set graph.kind")
    if "nodes" in needed:
        yield from unique_names("nodes", graph.nodes)
        for index, node in enumerate(graph.nodes):
            yield from under(f"nodes[{index}]", _node_problems(node, kind))
    if kind == "flow":
        yield from _order_problems(graph)
    if "code_task" in needed & given:
        yield from under("code_task", _code_task_problems(graph.code_task))


def _node_problems(node: pb.GraphNode, kind: str) -> Iterator[Problem]:
    for field, _ in node.ListFields():
        if field.name not in {"name", *_GRAPHS[kind].node_fields}:
            for_tools = kind == "pipeline" and field.name in ("tools", "toolkits")
            yield Problem(field.name, _NO_TOOLS if for_tools else f"a {kind} has none; remove it")
    yield from tool_list_problems("tools", node.tools)
    yield from name_list_problems("toolkits", node.toolkits)
    if kind == "router":
        yield from required("when", node.when, "tell the classifier when to pick this branch")
    if kind != "flow" or not node.tools:
        yield from required("prompt", node.prompt, "say what the model is to do")
    elif node.prompt or len(node.tools) > 1:
        yield Problem(
            "tools",
            "a flow's node is one prompt or one call of one tool, never a loop; "
            "split it, or use the graph kind react_loop",
        )


def _order_problems(graph: pb.Graph) -> Iterator[Problem]:
    before = {node.name: node.requires for node in graph.nodes}
    for index, node in enumerate(graph.nodes):
        for place, name in enumerate(node.requires):
            if name not in before:
                text = f"there is no node {quote(name)}; correct the name"
                yield Problem(f"nodes[{index}].requires[{place}]", text)
    try:
        TopologicalSorter(before).prepare()
    except CycleError as error:
        circle = quote(", ".join(error.args[1]), 200)
        yield Problem("nodes", f"these require each other in a circle: {circle}; break it")


def _code_task_problems(task: pb.CodeTask) -> Iterator[Problem]:
    yield from required("repositories", task.repositories, "list those that it may change")
    for field in ("editor", "reviewer", "review_skill"):
        yield from name_problems(field, getattr(task, field))
    yield from required("max_rounds", task.max_rounds, "cap the rounds of editing and reviewing")
    if task.max_cost_usd < 0:
        yield Problem("max_cost_usd", "cannot be negative; leave it out for no cap")


def references(agent: pb.Agent) -> Iterator[Reference]:
    yield "team", f"team/{agent.team}"
    yield from listed("skills", "skill", agent.skills)
    yield from listed("knowledge", "knowledge_base", agent.knowledge)
    nodes = {f"graph.nodes[{index}].": node for index, node in enumerate(agent.graph.nodes)}
    holders: dict[str, pb.Agent | pb.GraphNode] = {"": agent, **nodes}
    for path, holder in holders.items():
        yield from listed(f"{path}tools", "tool", holder.tools)
        yield from listed(f"{path}toolkits", "toolkit", holder.toolkits)
    for index, flag in enumerate(agent.capabilities):
        if flag in CAPABILITIES and (provider := CAPABILITIES[flag].requires):
            yield f"capabilities[{index}]", f"provider/{provider}"
    if agent.graph.HasField("code_task"):
        task = agent.graph.code_task
        yield "graph.code_task.editor", f"agent/{task.editor}"
        yield "graph.code_task.reviewer", f"agent/{task.reviewer}"
        yield "graph.code_task.review_skill", f"skill/{task.review_skill}"


def reach(agent: pb.Agent) -> set[tuple[str, str]]:
    """All that an agent can touch, as fields and their members. No lead approves a change."""
    named = (
        (field.rpartition("[")[0] or field, fold(target))
        for field, target in references(agent)
        if not field.startswith("capabilities")
    )
    return {
        *named,
        *(("capabilities", flag) for flag in agent.capabilities),
        *(("graph.code_task.repositories", name) for name in agent.graph.code_task.repositories),
    }


def wider_reach(before: pb.Agent, after: pb.Agent) -> Iterator[Found]:
    gained: dict[str, list[str]] = {}
    for field, member in sorted(reach(after) - reach(before)):
        gained.setdefault(field, []).append(member)
    for field, members in list(gained.items())[:_MAX_FINDINGS]:
        yield Found(field, "The agent now has {}.", (", ".join(members),))


def changed_behaviour(before: pb.Agent, after: pb.Agent) -> Iterator[Found]:
    """What makes an agent act differently within the same reach, or be tested less."""
    for detect in (case_findings, changed_inputs):
        yield from detect(_cases_of(before), _cases_of(after))
    yield from replaced(before, after, "model", "model")
    yield from reworded(before, after, "prompt")
    old, new = before.graph, after.graph
    was, now = (word_for(pb.GraphKind, g.kind or pb.GRAPH_KIND_REACT_LOOP) for g in (old, new))
    if was != now:
        yield Found("graph", "The graph was changed from a {} to a {}.", (was, now))
    if _wording(old) != _wording(new):
        yield Found("graph", "The graph's prompts were reworded or reordered.", kind=PROSE_CHANGED)
    required = {node.name: set(node.requires) for node in new.nodes}
    for node in old.nodes:
        for other in node.requires:
            if other not in required.get(node.name, ()):
                yield Found("graph", "The node {} no longer requires {}.", (node.name, other))
    for field in ("max_rounds", "max_cost_usd"):
        cap, new_cap = getattr(old.code_task, field), getattr(new.code_task, field)
        if cap and not 0 < new_cap <= cap:
            yield Found("graph", "The cap {} was raised or removed.", (field,))


def _wording(graph: pb.Graph) -> list[str]:
    texts = (text for node in graph.nodes for text in (node.name, node.when, node.prompt))
    return list(map(words, (graph.classifier, *texts)))
