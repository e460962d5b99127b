"""CSV as the same nodes that YAML and JSON give: a mapping for each row, by the first."""

import csv
import io
import re
from collections.abc import Collection

from yaml import MappingNode, Mark, Node, ScalarNode, SequenceNode

from playgate.errors import PlaygateError
from playgate_authoring.formats import syntax

_HEADER = re.compile(r'\s*[\w "-]+([,;\t])[\w ",;\t-]*$', re.MULTILINE)


def is_table(text: str, file: str) -> bool:
    return file.lower().endswith((".csv", ".tsv")) or bool(_HEADER.match(text))


def rows(text: str, file: str, lists: Collection[str]) -> list[Node]:
    """An empty cell is left out. A cell under one of `lists` holds JSON, or a single item."""
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        filled = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        cause = f"not valid CSV ({error}); match every quote"
        raise syntax.refusal(file, cause, reader.line_num) from None
    if len(filled) < 2:
        raise syntax.refusal(file, "holds no row below its header; add one")
    (header_line, header), *body = filled
    keys = [_text(re.sub(r"[\s-]+", "_", name.strip().lower()), header_line) for name in header]
    found: list[Node] = []
    for line, cells in body:
        pairs = []
        for column, cell in enumerate(map(str.strip, cells)):
            if not cell:
                continue
            if column >= len(keys) or not keys[column].value:
                cure = f"name it in the header, or put quotes around text that holds {delimiter!r}"
                raise syntax.refusal(file, f"column {column + 1} has no name; {cure}", line)
            is_list = keys[column].value in lists
            pairs.append((keys[column], _list(cell, file, line) if is_list else _text(cell, line)))
        found.append(MappingNode(f"{syntax.TAG}map", pairs, _mark(line)))
    return found


def _list(cell: str, file: str, line: int) -> Node:
    if not cell.startswith("["):
        return SequenceNode(f"{syntax.TAG}seq", [_text(cell, line)], _mark(line))
    try:
        return _moved(syntax.compose(cell, file)[0], line)
    except PlaygateError as error:
        raise syntax.refusal(file, error.problems[0].text, line) from None


def _moved(node: Node, line: int) -> Node:
    """The node and all within it, placed on the line of its row."""
    node.start_mark = _mark(line)
    for child in () if isinstance(node, ScalarNode) else node.value:
        for each in child if isinstance(child, tuple) else [child]:
            _moved(each, line)
    return node


def _text(value: str, line: int) -> ScalarNode:
    return ScalarNode(f"{syntax.TAG}str", value, _mark(line))


def _mark(line: int) -> Mark:
    return Mark("", 0, line - 1, 0, None, 0)
