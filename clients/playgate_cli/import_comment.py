"""An import as a comment on a pull request.

Users' text only ever goes inside code, where GitHub makes no mention, link or HTML of it.
"""

import re
from collections.abc import Iterator, Sequence

from playgate import v1 as pb
from playgate.quoting import visible
from playgate_authoring.importing import SkillImport
from playgate_client import cards, describe
from playgate_client.diff import Line, file_lines

MAX_BYTES = 60_000  # GitHub takes 65,536 characters, and a workflow may add a few.
_MAX_LINE = 500
_LINES_IN_A_BLOCK = (400, 60, 10)  # Each is tried until the comment fits.


def comment(imports: Sequence[SkillImport], *, dry_run: bool) -> str:
    said = describe.counted(each.outcome for each in imports)
    head = "## Playgate\n\n" + (f"Nothing was filed. On merge: {said}." if dry_run else f"{said}.")
    if failed := sum(bool(each.error) for each in imports):
        head += f" **{describe.count(failed, 'skill')} did not pass.**"
    told = [each for each in imports if each.error or each.change or each.outcome != "unchanged"]
    told.sort(key=lambda each: not each.error)
    for limit in _LINES_IN_A_BLOCK:
        sections = ["\n\n".join(_skill(each, limit)) for each in told]
        room, shown = MAX_BYTES - 500, []
        for section in sections:
            if (room := room - len(section.encode()) - 2) >= 0:
                shown.append(section)
        if shown == sections:
            break
    else:
        left_out = describe.count(len(sections) - len(shown), "more skill")
        shown.append(f"{left_out} would not fit. `playgate import --dry-run` lists them all.")
    return "\n\n".join([head, *shown]) + "\n"


def _skill(each: SkillImport, limit: int) -> Iterator[str]:
    change = each.change or pb.Change()
    yield f"### {_code(each.resource if each.name else str(each.path))}: {each.outcome}"
    facts = [each.detail, change.id and f"change {describe.short(change.id)}", *each.notes]
    if lines := list(filter(None, [str(each.error or ""), *facts])):
        yield _block(lines, limit)
    if findings := [finding for part in change.parts for finding in part.findings]:
        yield "**Findings**"
        yield _block(
            [f"{describe.word(pb.FindingKind, f.kind)}: {f.text}" for f in findings], limit
        )
    if change.results:
        outcomes = describe.outcomes(standing.outcome for standing in change.card.standings)
        yield f"**Evals:** {outcomes}"
        yield _block(list(_results(change)), limit)
    if lines := list(_diff(change)):
        yield (
            "<details open><summary>Diff</summary>"
            if not each.new
            else "<details><summary>Diff</summary>"
        )
        yield _block(lines, limit, "diff")
        yield "</details>"


def _results(change: pb.Change) -> Iterator[str]:
    applying = (case for case in cards.cases(change) if case.applies)
    for case in sorted(applying, key=lambda case: case.outcome == pb.OUTCOME_PASSED):
        remarks = f" ({'; '.join(case.remarks)})" if case.remarks else ""
        yield f"{describe.word(pb.Outcome, case.outcome)}: {case.name}{remarks}"
        if (result := case.stands) and case.outcome != pb.OUTCOME_PASSED:
            details = {
                "asked": result.asked,
                "expected": result.expected,
                "got": result.got,
                "why": result.detail,
            }
            yield from (
                f"    {key}: {' '.join(text.split())}" for key, text in details.items() if text
            )


def _diff(change: pb.Change) -> Iterator[str]:
    for pair in change.card.comparisons:
        for section in cards.part_differences(pair):
            yield f"@@ {section.name} @@"
            yield from map(_marked, section.lines)
        for file in pair.files:
            yield f"@@ {file.path}: {describe.file_change(file)} @@"
            yield from filter(None, [file.diff.note])
            yield from map(_marked, file_lines(file.diff))


def _marked(line: Line) -> str:
    return f"{line.mark} {line.text}"


def _block(texts: Sequence[str], limit: int, language: str = "text") -> str:
    lines = [line for text in texts for line in text.split("\n")]
    shown = [_plain(line) for line in lines[:limit]]
    if len(lines) > limit:
        shown.append(f"… {describe.count(len(lines) - limit, 'more line')}")
    text = "\n".join(shown)
    fence = _backticks(text, at_least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _code(text: str) -> str:
    line = _plain(text.replace("\n", " "))
    marks = _backticks(line, at_least=1)
    return f"{marks} {line} {marks}" if "`" in line else f"`{line}`"


def _plain(line: str) -> str:
    """Hidden characters are spelt out. No run of backticks is left that a parser cannot outdo."""
    cut = visible(line[:_MAX_LINE].encode(errors="backslashreplace").decode())
    return re.sub("`{20,}", "`…`", cut) + ("…" if len(line) > _MAX_LINE else "")


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
