"""A playbook and its tools, from and to the main file of any format.

What a format has no place for goes in a `yaml playgate` code block in the Markdown, where a model
in another tool still reads it.
"""

import json
import re
from dataclasses import replace
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, refuse_any
from playgate.front_matter import DESCRIPTIVE_KEYS
from playgate.quoting import some
from playgate_authoring.formats import agent_skills, jetty, openmono
from playgate_authoring.formats.fields import Fields
from playgate_authoring.formats.front_matter import Document
from playgate_authoring.formats.messages import MessageReader, to_plain
from playgate_authoring.formats.sources import Sources

RUNBOOK = re.compile(r"RUNBOOK.*\.md")
_SECTIONS = pb.Playbook.DESCRIPTOR.fields_by_name


def read_playbook_sources(sources: Sources) -> tuple[str, pb.Skill]:
    """The name that the file gives, if any, and a skill without its files and cases."""
    name, skill = _read(sources)
    if not (sources.basic or skill.front_matter) and _basic_reading(sources) != skill:
        skill.front_matter = "{}"  # Tells the writer that the rest of it has been read.
    return name, skill


def _basic_reading(sources: Sources) -> pb.Skill | None:
    try:
        return _read(replace(sources, used=[], notes=[], basic=True))[1]
    except PlaygateError:
        return None  # Its front matter needed repair.


def _read(sources: Sources) -> tuple[str, pb.Skill]:
    document = _document(sources)
    format_ = _format(sources)
    playbook = format_.read(document, sources)
    if document.block.node:
        _lay_block(document.block, playbook, format_.DERIVED)
    if not playbook.goal and "goal" not in document.block:
        playbook.goal = agent_skills.first_line(playbook.instructions)
        sources.notes.append("it states no description or objective, so its first line is the goal")
    tools = _tools(document.front, sources, playbook)
    skill = pb.Skill(playbook=playbook, tools=tools, calls=called_skills(playbook))
    if other := _other_keys(document.front, sources):
        skill.front_matter = json.dumps(other, ensure_ascii=False, indent=2)
        sources.notes.append(
            f"these keys are passed on to runtimes, but not enforced: {some(list(other))}"
        )
    return document.front.text("name"), skill


def called_skills(playbook: pb.Playbook) -> list[str]:
    return list(dict.fromkeys(step.call.skill for step in playbook.steps if step.call.skill))


def _format(sources: Sources) -> Any:
    if sources.main == "PLAYBOOK.md":
        return openmono
    return jetty if RUNBOOK.fullmatch(sources.main) else agent_skills


def _document(sources: Sources) -> Document:
    return Document(
        sources.text(sources.main), sources.where(sources.main), repair=not sources.basic
    )


def _tools_key(front: Fields, sources: Sources) -> str:
    """A subagent lists its tools as `tools`."""
    may_be_subagent = _format(sources) is agent_skills and not sources.basic
    if may_be_subagent and front.is_texts("tools"):
        return front.first("allowed-tools", "tools")
    return "allowed-tools"


def _tools(front: Fields, sources: Sources, playbook: pb.Playbook) -> list[str]:
    if _format(sources) is openmono and "allowed-tools" not in front:
        return openmono.tools_of_steps(playbook)
    return agent_skills.listed_tools(front, _tools_key(front, sources))


def _other_keys(front: Fields, sources: Sources) -> dict[str, Any]:
    """The keys that may change how a host runs the skill, and that no field holds."""
    if sources.basic:
        return {}
    format_ = _format(sources)
    read = {key for key in format_.KEYS if format_ is openmono or front.is_texts(key)}
    left_out = {*read, _tools_key(front, sources), "allowed-tools", openmono.IGNORED}
    left_out.update(openmono.UNUSED if format_ is openmono else ())
    return {
        key: front.plain(key)
        for key in sorted(front.nodes)
        if key in front and key not in left_out and key.lower() not in DESCRIPTIVE_KEYS
    }


def _served(skill: pb.Skill) -> dict[str, Any]:
    return dict(json.loads(skill.front_matter or "{}"))


def _lay_block(block: Fields, playbook: pb.Playbook, derived: tuple[str, ...]) -> None:
    assert block.node
    reader = MessageReader(block.file)
    found = reader.known(block.node, list(_SECTIONS), "the playgate block")
    for name in found.keys() & to_plain(playbook).keys() - set(derived):
        reader.complain(found[name][0], f"the rest of the file gives {name!r} too; keep one")
    for name in found:
        playbook.ClearField(name)  # type: ignore[arg-type]
    reader.assign(playbook, found)
    refuse_any(reader.problems)


def write_playbook_sources(sources: Sources, skill: pb.Skill) -> dict[str, bytes]:
    """The originals if they still give the skill's playbook and tools, or else edited ones."""
    wanted = to_plain(skill.playbook)
    in_block: set[str] = set()
    written = sources = replace(sources, basic=not skill.front_matter)
    for attempt in range(len(_SECTIONS) + 2):
        written = replace(written, used=[], notes=[])
        try:
            _, result = _read(written)
        except PlaygateError:
            if not attempt and sources.basic:  # A manifest may have dropped its `front_matter`.
                return write_playbook_sources(sources, _with_front_matter(sources, skill))
            if not attempt:
                raise
            wrong = set(_SECTIONS)
        else:
            got = to_plain(result.playbook)
            wrong = {name for name in _SECTIONS if got.get(name) != wanted.get(name)}
            if not wrong and result.tools == skill.tools and _served(result) == _served(skill):
                return {path: written.files[path] for path in written.used}
        if attempt:
            in_block |= wrong
        written = _edited(sources, skill, in_block)
    raise Fields(None, sources.main).refusal("cannot hold this playbook; use `playbook export`")


def _with_front_matter(sources: Sources, skill: pb.Skill) -> pb.Skill:
    _, read = read_playbook_sources(replace(sources, used=[], notes=[], basic=False))
    return pb.Skill(playbook=skill.playbook, tools=skill.tools, front_matter=read.front_matter)


def _edited(originals: Sources, skill: pb.Skill, in_block: set[str]) -> Sources:
    sources = replace(originals, files=dict(originals.files), used=[], notes=[])
    document, format_ = _document(sources), _format(sources)
    native = pb.Playbook()
    native.CopyFrom(skill.playbook)
    for name in in_block - {"goal"}:
        native.ClearField(name)  # type: ignore[arg-type]
    front, body = format_.write(document, sources, format_.read(document, sources), native)
    tools = list(skill.tools)
    old, new = _other_keys(document.front, sources), _served(skill)
    front |= {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
    if format_ is jetty:
        front |= jetty.next_version(document.front)
    key = _tools_key(document.front, sources)
    if tools != _tools(document.front, sources, skill.playbook) and key == "tools":
        front[key] = ", ".join(tools) or []  # Without the key, a subagent would get every tool.
    elif tools != _tools(document.front, sources, skill.playbook):
        as_text = format_ is not openmono and agent_skills.TOOL.findall(" ".join(tools)) == tools
        as_text &= not document.front.is_list("allowed-tools")
        # Without the key, a PLAYBOOK.md would get its steps' tools.
        front["allowed-tools"] = (" ".join(tools) or None) if as_text else tools
    plain = to_plain(skill.playbook)
    empty = {"goal": "", "guardrails": []}  # These two would otherwise be derived.
    block = {
        n: v for n in _SECTIONS if n in in_block and (v := plain.get(n, empty.get(n))) is not None
    }
    sources.put(sources.main, document.edited(front, body, block))
    return sources
