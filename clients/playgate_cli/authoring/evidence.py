"""The runs that `optimize` looks at, and what they show without a model."""

from collections.abc import Sequence
from itertools import groupby, islice, zip_longest
from typing import Any

from playgate import v1 as pb
from playgate.names import fold, name_of
from playgate_cli.authoring.patterns import Pattern, find_patterns
from playgate_cli.options import invalid
from playgate_cli.session import Session
from playgate_cli.terminal import dim, hang, heading, say, yellow
from playgate_client import Client
from playgate_client.describe import count

_ENOUGH_RUNS = 3
_RUNS_SHOWN = 8
_PAGE = 1000
_EXAMPLES = 12
_GOOD_RUNS = 10


def survey(
    session: Session, live: pb.Revision, last: int, named: Sequence[str]
) -> tuple[list[Pattern], dict[str, Any]]:
    """The patterns, which it shows, and an account of them for a report."""
    client, skill = session.client, name_of(live.resource)
    ids = [run_id for text in named for run_id in text.replace(",", " ").split()]
    records = _named(client, skill, ids) if named else _last(client, skill, last)
    patterns = find_patterns(records)
    cautions = []
    if len(records) < _ENOUGH_RUNS:
        cautions.append(f"With fewer than {_ENOUGH_RUNS} runs, a pattern may well be chance.")
    if others := sum(record.run.version != live.version for record in records):
        cautions.append(f"{others:,} of the runs did not use the live revision, {live.version}.")
    if not session.json:
        say(f"Found {count(len(patterns), 'pattern')} in {count(len(records), 'run')} of {skill}.")
        for caution in cautions:
            say(yellow(caution))
        _show(patterns)
    told = {"skill": skill, "version": live.version, "runs": len(records), "cautions": cautions}
    return patterns, told | {"patterns": [pattern._asdict() for pattern in patterns]}


def _show(patterns: list[Pattern]) -> None:
    for kind, alike in groupby(patterns, lambda pattern: pattern.kind):
        heading(kind.capitalize())
        for _, text, runs in alike:
            more = f" and {len(runs) - _RUNS_SHOWN:,} more" if len(runs) > _RUNS_SHOWN else ""
            hang("  ", text)
            hang("    ", dim(", ".join(runs[:_RUNS_SHOWN]) + more))


def _last(client: Client, skill: str, most: int) -> list[pb.RunRecord]:
    """The newest that have ended."""
    records = client.list_runs.all(skill=skill, page_size=min(2 * most, _PAGE))
    return list(islice((r for r in records if r.run.status != pb.RUN_STATUS_RUNNING), most))


def _named(client: Client, skill: str, ids: Sequence[str]) -> list[pb.RunRecord]:
    records = {}
    for run_id in ids:
        record = client.get_run(run_id=run_id).record
        if fold(record.run.skill) != fold(skill):
            raise invalid(f"{record.run.id} is a run of {record.run.skill}. Name runs of {skill}.")
        if record.run.status == pb.RUN_STATUS_RUNNING:
            raise invalid(f"{record.run.id} has not ended. Wait for it, or leave it out.")
        records[record.run.id] = record
    return list(records.values())


def in_turn(patterns: Sequence[Pattern]) -> list[str]:
    """Their runs, one from each in turn, so that a list cut short still shows every pattern."""
    turns = zip_longest(*(pattern.runs for pattern in patterns))
    return list(dict.fromkeys(run_id for turn in turns for run_id in turn if run_id))


def examples(client: Client, patterns: Sequence[Pattern]) -> list[pb.GetRunResponse]:
    """A few of the cited runs, with their payloads."""
    return [client.get_run(run_id=run_id) for run_id in in_turn(patterns)[:_EXAMPLES]]


def good_answers(client: Client, skill: str) -> dict[str, str]:
    """What recent passing runs delivered, by run, unless a person disagreed with the pass."""
    recent = client.list_runs(skill=skill, verdict=pb.VERDICT_PASS, page_size=10 * _GOOD_RUNS).runs
    usable = (
        record.run.id
        for record in recent
        if record.payload_digest and not record.erased and record.label <= pb.VERDICT_PASS
    )
    answers = {
        run_id: "\n".join(each.text for each in client.get_run(run_id=run_id).payload.deliverables)
        for run_id in islice(usable, _GOOD_RUNS)
    }
    return {run_id: text for run_id, text in answers.items() if text}
