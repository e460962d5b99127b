"""The runs that `optimize` looks at, and what they show without a model."""

from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from playgate import v1 as pb
from playgate.errors import invalid
from playgate.names import fold, name_of
from playgate_authoring.improving.patterns import Pattern, find_patterns
from playgate_client import Client

_ENOUGH_RUNS = 3
LAST_RUNS = 20
_PAGE = 1000
_EXAMPLES = 12
_GOOD_RUNS = 10


class Survey(NamedTuple):
    live: pb.GetRevisionResponse
    runs: int
    cautions: list[str]
    patterns: list[Pattern]

    @property
    def skill(self) -> str:
        return name_of(self.live.revision.resource)

    def plain(self) -> dict[str, Any]:
        return {
            "skill": self.skill,
            "version": self.live.revision.version,
            "runs": self.runs,
            "cautions": self.cautions,
            "patterns": [pattern._asdict() for pattern in self.patterns],
        }


def survey(client: Client, skill: str, last: int = LAST_RUNS, runs: Sequence[str] = ()) -> Survey:
    """The patterns in the runs with these ids, or else in the skill's last ones."""
    live = client.get_revision(resource=f"skill/{skill}")
    skill = name_of(live.revision.resource)
    return survey_of(live, _named(client, skill, runs) if runs else _last(client, skill, last))


def survey_of(live: pb.GetRevisionResponse, records: Sequence[pb.RunRecord]) -> Survey:
    version, cautions = live.revision.version, []
    if len(records) < _ENOUGH_RUNS:
        cautions.append(f"With fewer than {_ENOUGH_RUNS} runs, a pattern may well be chance.")
    if others := sum(record.run.version != version for record in records):
        cautions.append(f"{others:,} of the runs did not use the live revision, {version}.")
    return Survey(live, len(records), cautions, find_patterns(records))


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
        if record.payload_digest
        and not (record.erased or record.payload_pruned)
        and record.label <= pb.VERDICT_PASS
    )
    answers = {
        run_id: "\n".join(each.text for each in client.get_run(run_id=run_id).payload.deliverables)
        for run_id in islice(usable, _GOOD_RUNS)
    }
    return {run_id: text for run_id, text in answers.items() if text}
