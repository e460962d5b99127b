"""YAML and JSON as trees of nodes that know their line and whose scalars are still text."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from playgate.errors import PlaygateError, Problem, Reason

MIB = 1024 * 1024
MAX_FILE_BYTES = 16 * MIB
MAX_ALIASED = 2 * MIB
MAX_DEPTH = 64
_TOO_DEEP = f"is nested over the limit of {MAX_DEPTH} levels; flatten it"
TAG = "tag:yaml.org,2002:"
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_NOT_ASCII = re.compile(r"[^ -~]")


def place(file: str | Path, line: int = 0) -> str:
    name = "standard input" if file == "-" else str(file)
    return f"{name}, line {line}" if line else name


def refusal(file: str | Path, text: str, line: int = 0) -> PlaygateError:
    where = place(file, line)
    return PlaygateError(Reason.INVALID_ARGUMENT, f"{where}: {text}", [Problem(where, text)])


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of a file, or of standard input for `-`."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise refusal(str(path), f"cannot be read ({error.strerror}); check the path") from None
    if len(data) > limit:
        raise refusal(str(path), f"is over the limit of {limit // MIB} MiB; split it")
    return data


def decode(data: bytes, file: str) -> str:
    """The text without a byte-order mark, and with `\\n` for every line end."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal(file, "is not UTF-8 text; save the file as UTF-8", line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path), str(path))


def compose(text: str, file: str) -> list[Node]:
    """The documents of a YAML, JSON or JSON Lines text, leaving out empty ones."""
    try:
        text = _json_as_yaml(text)
        _check_limits(text, file)
        return [node for node in yaml.compose_all(text, yaml.CSafeLoader) if not is_null(node)]
    except yaml.MarkedYAMLError as error:
        cure = (
            "indent with spaces, match every bracket and quote, and put quotes around text that "
            "holds ': ' or starts with a symbol"
        )
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        if "nesting depth" in str(error.problem):  # The scanner reads ahead of our own count.
            raise refusal(file, _TOO_DEEP, line) from None
        raise refusal(file, f"not valid YAML or JSON ({error.problem}); {cure}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise refusal(file, "holds a control character; remove it", line) from None
    except UnicodeEncodeError:
        raise refusal(file, "holds half of a surrogate pair; remove it") from None


def compose_some(data: bytes, file: str) -> list[Node]:
    """The documents of a file that must not be empty."""
    if documents := compose(decode(data, file), file):
        return documents
    raise refusal(file, "is empty; write YAML or JSON in it")


def _json_as_yaml(text: str) -> str:
    """Respells, line for line, what JSON allows and YAML refuses or reads another way."""
    if not _is_json(text):
        lines = text.split("\n")
        filled = (line for line in lines if line.strip())
        first, second = next(filled, ""), next(filled, "")
        if not (first.lstrip().startswith("{") and _is_json(first)) or second[:3] in ("", "---"):
            return text
        # JSON Lines. Each line becomes a document.
        return "\n".join(f"--- {_respelt(line)}" if line.strip() else "" for line in lines)
    return _respelt(text)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _respelt(text: str) -> str:
    if not _is_json(text):
        return text  # The parser will name the line.

    def respell(string: re.Match[str]) -> str:
        joined = json.dumps(json.loads(string[0]), ensure_ascii=False)
        return _NOT_ASCII.sub(lambda character: f"\\U{ord(character[0]):08x}", joined)

    return _JSON_STRING.sub(respell, text).replace("\t", " ")


def _check_limits(text: str, file: str) -> None:
    """Measures the tree before it is built, since the composer recurses without a bound."""
    anchors: dict[str | None, tuple[int, int]] = {}  # Each one's expanded size and depth.
    parents: list[list[Any]] = [[None, 0, 0]]  # The anchor, size and depth of each open node.
    aliased = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        line = event.start_mark.line + 1 if event.start_mark else 0
        if (tag := getattr(event, "tag", None)) and not tag.startswith(TAG):
            raise refusal(file, f"{tag!r} reads as a YAML tag; put the text in quotes", line)
        anchor, size, depth = None, 0, 0
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append([event.anchor, 2, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, depth = parents.pop()
            depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size = event.anchor, len(event.value) + 2
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                problem = f"*{event.anchor} names no finished anchor; if it is text, quote it"
                raise refusal(file, problem, line)
            size, depth = anchors[event.anchor]
            aliased += size
        anchors[anchor] = size, depth
        parents[-1][1:] = parents[-1][1] + size, max(parents[-1][2], depth)
        if len(parents) - 1 + depth > MAX_DEPTH:
            raise refusal(file, _TOO_DEEP, line)
        if aliased > MAX_ALIASED:
            raise refusal(file, "its aliases expand past the limit of 2 MiB; use fewer", line)


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag == f"{TAG}null"


def entries(node: MappingNode, file: str, problems: list[Problem]) -> dict[str, tuple[Node, Node]]:
    """Each key's own node and its value, with `<<` merged. A repeated key is a problem."""
    merged: dict[str, tuple[Node, Node]] = {}
    found: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        where = place(file, line_of(key))
        if not isinstance(key, ScalarNode):
            problems.append(Problem(where, "put quotes around text that starts with '{' or '['"))
        elif key.tag == f"{TAG}merge" and isinstance(value, MappingNode):
            merged |= entries(value, file, problems)
        elif key.value in found:
            first = line_of(found[key.value][0])
            text = f"{key.value!r} is given twice, first on line {first}; keep one"
            problems.append(Problem(where, text))
        else:
            found[key.value] = key, value
    return merged | found


def as_json(node: Node, file: str, problems: list[Problem]) -> Any:
    """The value with JSON's types: only true, false, null and numbers stop being text."""
    if isinstance(node, MappingNode):
        found = entries(node, file, problems).items()
        return {key: as_json(value, file, problems) for key, (_, value) in found}
    if isinstance(node, SequenceNode):
        return [as_json(item, file, problems) for item in node.value]
    if is_null(node):
        return None
    if isinstance(node, ScalarNode) and not node.style:
        word = node.value.lower()
        if word in ("true", "false") or _JSON_NUMBER.fullmatch(word):
            return json.loads(word)
    return node.value


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> ScalarNode:
        # YAML takes these three for line ends unless they are escaped.
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar(f"{TAG}str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(Node, lambda _, node: node)  # A node keeps its spelling.


def dump(*documents: Any) -> str:
    """YAML that is pleasant to edit: keys in the order given, and no folded lines."""
    return yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def encode_like(original: bytes, text: str) -> bytes:
    """The text with the original's encoding, byte-order mark and line ends."""
    encoding = json.detect_encoding(original)
    line_end = "\r\n" if "\r\n" in original.decode(encoding) else "\n"
    return text.replace("\n", line_end).encode(encoding)


def items(documents: list[Node]) -> Iterator[Node]:
    """Each document, or each item of one that is a list."""
    for node in documents:
        yield from node.value if isinstance(node, SequenceNode) else [node]
