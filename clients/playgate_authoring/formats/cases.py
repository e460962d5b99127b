"""Files of eval cases: Agent Skills' evals.json, OMK's samples, and our own."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from yaml import MappingNode, Node, SequenceNode

from playgate import v1 as pb
from playgate.cases import CaseFiles, can_pass, plain_path
from playgate.names import fold
from playgate.quoting import some
from playgate_authoring.formats import omk, skill_evals, syntax
from playgate_authoring.formats.documents import parse_messages
from playgate_authoring.formats.fields import Fields
from playgate_authoring.formats.messages import to_plain
from playgate_authoring.formats.omk_tools import Locate
from playgate_authoring.formats.sources import Sources

_SAMPLES = ("eval-samples.json", "eval-samples.yaml", "eval-samples.yml")
_IN_A_FOLDER = (
    *("evals/evals.json", "evals.json", *_SAMPLES),
    *(f".omk/{name}" for name in _SAMPLES),
    *(f".omk/{name.removeprefix('eval-')}" for name in _SAMPLES),
    "evals/playgate.yaml",
)
_LISTS = ("samples", *skill_evals.LISTS)
_NOT_OF_THE_ANSWER = ("unsupported", "called", "max_turns")


def case_paths(main: str, alone: bool) -> Sequence[str]:
    """Where a skill's cases may be. The last is for cases in our own format."""
    stem = main.rpartition(".")[0]
    return [f"{stem}.{name}" for name in (*_SAMPLES, "cases.yaml")] if alone else _IN_A_FOLDER


def read_cases(path: str | Path, locate: Locate = plain_path) -> list[pb.Case]:
    """The cases of one file, in any of the formats."""
    file = CaseFile(syntax.read_bytes(path), str(path), locate)
    if not file.cases:
        raise syntax.refusal(
            str(path), "holds no case; give a question and what its answer must meet"
        )
    return file.cases


def read_case_sources(sources: Sources, paths: Sequence[str]) -> tuple[list[pb.Case], set[str]]:
    """The cases, and the paths of the files that are there only for them."""
    cases: dict[str, pb.Case] = {}
    private: set[str] = set()
    present = CaseFiles(pb.Skill(case_sources=[pb.File(path=path) for path in sources.files]))
    for path in filter(sources.files.__contains__, paths):
        file = _opened(sources, path)
        for node, case in file.entries:
            if cases.setdefault(fold(case.name), case) is not case:
                text = f"the skill has another case named {case.name!r}; rename one"
                raise syntax.refusal(sources.where(path), text, syntax.line_of(node))
        if file.unread:
            where = f"{path}, line {some(list(map(str, dict.fromkeys(file.unread))))}"
            sources.notes.append(f"{where} gives no case, since it has no 'prompt'; it is kept")
        private |= {each.path for named in file.fixtures for each in present.inputs(named)}
    named = dict.fromkeys(path for case in cases.values() for path in case.files)
    if missing := [path for path in named if not present.has(path)]:
        sources.notes.append(f"cases run without these files, which are missing: {some(missing)}")
    return list(cases.values()), private


def write_case_sources(sources: Sources, paths: Sequence[str], cases: Sequence[pb.Case]) -> None:
    """Drops from the files each case that is gone or altered, and puts the rest in our own file."""
    left = {case.name: case for case in cases}
    # 0.1.0 stored no trigger test, which is no reason to drop them from its files.
    has_triggers = any(case.HasField("should_trigger") for case in cases)

    def is_stale(read: pb.Case) -> bool:
        if read.name not in left:
            return has_triggers or not read.HasField("should_trigger")
        return left[read.name] != read and not _is_older_reading(left[read.name], read)

    *foreign, own = paths
    for path in filter(sources.files.__contains__, foreign):
        file = _opened(sources, path)
        for entry, number, case in file.evals:
            numbered = skill_evals.numbered_name(entry, number)
            if numbered in left and skill_evals.is_first_reading(left[numbered], entry):
                del left[numbered]
                left.setdefault(case.name, case)
        # Dropping a case renames later ones that are known only by their place.
        while stale := {id(node) for node, case in file.entries if is_stale(case)}:
            sources.put(path, file.without(stale))
            file = _opened(sources, path)
        for case in file.cases:
            left.pop(case.name, None)
    held = _opened(sources, own).cases if own in sources.files else []
    if {case.name: case for case in held} != left:
        sources.put(own, syntax.dump([to_plain(case) for case in left.values()]))


def _is_older_reading(stored: pb.Case, read: pb.Case) -> bool:
    """Whether 0.1.0 made the stored case of this entry, which says more than it could keep."""

    def of_the_answer(case: pb.Case) -> list[pb.Check]:
        return [c for c in case.checks if c.WhichOneof("test") not in _NOT_OF_THE_ANSWER]

    could_not_run = stored.needs or not can_pass(stored)
    newer = stored.files or stored.mocks or stored.messages or stored.inputs
    same_question = stored.ask == read.ask or "a conversation's history" in stored.needs
    same_checks = of_the_answer(stored) == of_the_answer(read)
    return bool(could_not_run and not newer and same_question and same_checks)


def _opened(sources: Sources, path: str) -> "CaseFile":
    return CaseFile(sources.files[path], sources.where(path), partial(_locate, sources, path))


def _locate(sources: Sources, case_file: str, named: str) -> str | None:
    """Beside the file of cases, or else in the skill's folder."""
    for path in map(plain_path, (f"{case_file.rpartition('/')[0]}/{named}", named)):
        if any(f"{each}/".startswith(f"{path}/") for each in sources.files):
            return path
    return None


class CaseFile:
    """`entries` pairs each item of the file with its case."""

    def __init__(self, data: bytes, file: str, locate: Locate = plain_path) -> None:
        self._file, self._locate = file, locate
        self._documents = syntax.compose_some(data, file)
        self.fixtures: list[str] = []  # Files and folders that are no part of the skill itself.
        self.evals: list[tuple[Fields, int, pb.Case]] = []  # Those of an evals.json, numbered.
        self.unread: list[int] = []  # The lines of items that ask nothing that we can find.
        self.entries = list(self._read())
        self.cases = [case for _, case in self.entries]
        self.fixtures += (m.returns_file for case in self.cases for m in case.mocks)

    def _read(self) -> Iterator[tuple[Node, pb.Case]]:
        root = self._documents[0]
        whole = Fields(root if isinstance(root, MappingNode) else None, self._file)
        if whole.text("schemaVersion") not in omk.VERSIONS:
            raise whole.refusal(f"unknown schemaVersion; use {omk.VERSIONS[-1]}", "schemaVersion")
        key = next(filter(whole.is_list, _LISTS), whole.first("samples", "evals"))
        listed = whole.items(key) + list(syntax.items(self._documents[1:]))
        nodes = listed if key in whole else list(syntax.items(self._documents))
        self._holder = whole.nodes[key] if key in whole else root
        requires = whole.child("requires")
        self._nodes = nodes
        is_free_form = self._file.endswith("evals.json")
        ours = {"ask"} if is_free_form else {"ask", "expect", "checks"}
        taken: set[str] = set()
        for number, node in enumerate(nodes, 1):
            if is_free_form and not isinstance(node, MappingNode):
                self.unread.append(syntax.line_of(node))
                continue
            entry = Fields(node, self._file)
            keys = entry.nodes.keys()
            if "samples" in whole or keys & {"sample_id", "sampleId"}:
                sample = omk.read_sample(entry, requires, self._locate)
                self.fixtures += sample.files
                yield node, sample
            elif not keys & ours and any(key in entry for key in skill_evals.QUESTIONS):
                case = skill_evals.read_eval(entry, number)
                while fold(case.name) in taken:
                    case.name += f"-{number}"
                taken.add(fold(case.name))
                self.evals.append((entry, number, case))
                yield node, case
            elif is_free_form and "ask" not in keys:
                self.unread.append(syntax.line_of(node))
            else:
                yield node, parse_messages([node], self._file, pb.Case)[0]

    def without(self, dropped: set[int]) -> str:
        """The file's text without the entries whose nodes have these ids."""
        kept = [node for node in self._nodes if id(node) not in dropped]
        root = self._documents[0]
        shorter = SequenceNode(f"{syntax.TAG}seq", kept)
        if root is self._holder:
            root = shorter
        else:
            root.value = [(k, shorter if v is self._holder else v) for k, v in root.value]
        if not self._file.endswith(".json"):
            return syntax.dump(root)
        return json.dumps(syntax.as_json(root, "", []), ensure_ascii=False, indent=2) + "\n"
