"""Makes a SKILL.md one that `skills-ref`, the format's validator, accepts."""

import json
import re
import sys
from collections.abc import Mapping
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode

from playgate.front_matter import DESCRIPTIVE_KEYS, as_yaml
from playgate.quoting import some
from playgate_authoring.formats import syntax
from playgate_authoring.formats.front_matter import Document

_KEYS = ("name", "description", "license", "compatibility", "allowed-tools", "metadata")
_LIMITS = {"description": 1024, "compatibility": 500}
_MAX_KEY = 100  # YAML writes a much longer one in a form that the validator refuses.
_HEAD = re.compile(r"\A\s*?^---[ \t]*\r?\n(.*?)^---[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE)
# The validator ends the front matter at any three hyphens, and parsers differ on rare line ends.
_UNSAFE = re.compile("---|[\x85\u2028\u2029]")
_PLAIN = re.compile(r"[A-Za-z][\w ,.;()/*'-]*(?<! )", re.ASCII)
# The validator's YAML has no brackets, anchors or tags.
_REFUSED = (
    yaml.FlowMappingStartToken,
    yaml.FlowSequenceStartToken,
    yaml.AnchorToken,
    yaml.AliasToken,
    yaml.TagToken,
)


def generated(name: str, description: str, body: str) -> bytes:
    fields = {"name": name, "description": _cut("description", description.strip() or name)}
    return f"{_head(fields)}\n{body}\n".encode()


def conforming(data: bytes, name: str, goal: str, notes: list[str]) -> bytes:
    """The same bytes if they would be accepted. Otherwise, only the front matter is rewritten."""
    if _is_accepted(data, name):
        return data
    text = data.decode(json.detect_encoding(data))
    if "\n" not in text:
        text = text.replace("\r", "\n")
    given = Document(syntax.decode(data, "SKILL.md"), "SKILL.md").front.nodes
    texts = {key: _text(node) for key, node in given.items() if not syntax.is_null(node)}
    if "allowed-tools" in given and isinstance(tools := given["allowed-tools"].value, list):
        texts["allowed-tools"] = ", ".join(_text(t) for t in tools if isinstance(t, Node))
    texts |= {"name": name, "description": texts.get("description", "").strip() or goal or name}
    fields: dict[str, Any] = {key: _cut(key, texts[key]) for key in _KEYS if key in texts}

    moved = {key: value for key, value in texts.items() if key not in _KEYS}
    metadata = {"metadata": fields.pop("metadata")} if "metadata" in fields else {}
    if isinstance(node := given.get("metadata"), MappingNode):
        entries = syntax.entries(node, "SKILL.md", [])
        metadata = {key: _text(value) for key, (_, value) in entries.items()}
    if merged := {key[:_MAX_KEY]: value for key, value in (moved | metadata).items()}:
        fields["metadata"] = merged
    if behaviour := [key for key in moved if key.lower() not in DESCRIPTIVE_KEYS]:
        notes.append(
            f"Moved {some(behaviour)} under `metadata`, because the Agent Skills format does not "
            "allow it in front matter. Your agent ignores it there, even if it is a restriction. "
            "Set it in the agent's own settings, or get the original with `playgate export`."
        )
    head = _head(fields).replace("\n", "\r\n" if "\r\n" in text else "\n")
    return (head + _HEAD.sub("", text, count=1)).encode()


def front_matter(data: bytes) -> dict[str, Any]:
    """That of an accepted file, as JSON."""
    [node] = syntax.compose(data.decode().split("---", 2)[1], "SKILL.md")
    texts = {key.value: value.value for key, value in node.value if key.value in _KEYS[:2]}
    return {**syntax.as_json(node, "SKILL.md", []), **texts}


def _is_accepted(data: bytes, name: str) -> bool:
    try:
        text = data.decode()
        if not (text.startswith("---") and (head := _HEAD.match(text))) or _UNSAFE.search(head[1]):
            return False
        front = text[3 : head.end(1)].replace("\r\n", "\n")
        if as_yaml(front) != front:  # Agents would read less than was approved.
            return False
        if any(isinstance(token, _REFUSED) for token in yaml.scan(front, yaml.BaseLoader)):
            return False
        node = yaml.compose(front, yaml.BaseLoader)
    except (UnicodeDecodeError, yaml.YAMLError):
        return False
    if not isinstance(node, MappingNode) or not _is_strict(node):
        return False
    fields = {key.value: value.value for key, value in node.value}
    limited = [(fields.get(key, ""), limit) for key, limit in _LIMITS.items()]
    return (
        fields.keys() <= set(_KEYS)
        and fields.get("name") == name
        and all(isinstance(value, str) and len(value) <= limit for value, limit in limited)
        and bool(fields.get("description", "").strip())
    )


def _is_strict(node: Node) -> bool:
    """Whether no key is repeated, and mappings that are side by side are indented alike."""
    if isinstance(node, ScalarNode):
        return node.style is not None or node.value not in ("=", "<<")
    if not isinstance(node, MappingNode):
        return all(map(_is_strict, node.value))
    keys = {key.value for key, _ in node.value if isinstance(key, ScalarNode)}
    columns = {value.start_mark.column for _, value in node.value if isinstance(value, MappingNode)}
    children = (child for pair in node.value for child in pair)
    return len(keys) == len(node.value) and len(columns) < 2 and all(map(_is_strict, children))


def _text(node: Node) -> str:
    if isinstance(node, ScalarNode):
        return str(node.value)
    return json.dumps(syntax.as_json(node, "SKILL.md", []), ensure_ascii=False)


def _cut(key: str, text: str) -> str:
    limit = _LIMITS.get(key, len(text))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _head(fields: Mapping[str, Any]) -> str:
    lines = []
    for key, value in fields.items():
        if isinstance(value, dict):
            lines += [f"{key}:", *(f"  {_scalar(k)}: {_scalar(v)}" for k, v in value.items())]
        else:
            lines.append(f"{key}: {_scalar(value)}")
    return "\n".join(["---", *lines, "---", ""])


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and "---" not in text and yaml.safe_load(text) == text:
        return text
    quoted = yaml.dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    return quoted.removesuffix("\n").replace("---", r"--\x2d")
