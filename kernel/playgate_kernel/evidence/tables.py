"""The tables of runs. Scorecards and canaries' counts move in the same transaction as the runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import structlog
from psycopg import Cursor
from psycopg.errors import DeadlockDetected, UniqueViolation

from playgate import v1 as pb
from playgate.names import fold
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.runs.reports import Ledger, counted_in, due_time, tasks_of
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import run_stream
from playgate_kernel.evidence import counts
from playgate_kernel.log.rows import Table, add

T = TypeVar("T")

_COUNTS = ("runs", "passed", "partial", "labelled", "agreed")
TOTALS = (*_COUNTS, "total_duration_seconds", "total_cost_usd")
_NOTHING = (0,) * len(TOTALS)
_CARD_KEY = {"skill": "text", "version": "int8", "agent": "text"}
_RUNS = Table(
    "runs",
    key={"id": "text"},
    columns={
        "position": "int8",
        "nanosecond": "int8",
        "due": "int8",
        "version": "int4",
        "verdict": "int2",
        "executed": "bool",
        "has_payload": "bool",
        "skill": "text",
        "agent": "text",
        "canaries": "text",
        "record": "bytea",
    },
)
_TRIES = 5

Cards = dict[tuple[str, int, str], list[Sequence[float]]]  # What to add to each scorecard.


def in_transaction(cursor: Cursor[Any], work: Callable[[], T]) -> T:
    """Nothing locks a run that is not there yet. If two writers both add one, the loser retries."""
    for _ in range(_TRIES - 1):
        with one_try(cursor):
            return work()
    with cursor.connection.transaction():
        return work()


@contextmanager
def one_try(cursor: Cursor[Any]) -> Iterator[None]:
    """A transaction that is left early, and rolled back, if it clashes with another's rows."""
    try:
        with cursor.connection.transaction():
            yield
    except (UniqueViolation, DeadlockDetected) as error:
        structlog.get_logger().info("runs_retried", cause=type(error).__name__)


def lock(cursor: Cursor[Any], ids: Collection[str]) -> dict[str, pb.RunRecord]:
    """Those of the runs that are stored. Each is locked until the transaction ends."""
    # An id has no space, and psycopg takes a microsecond for each member of an array.
    query = """
        SELECT id, record FROM runs WHERE id = ANY(string_to_array(%s, ' '))
        ORDER BY id FOR UPDATE"""
    # A plan that was made while the table was tiny would go on reading all of it.
    rows = cursor.execute(query, [" ".join(ids).replace("\0", " ")], prepare=False).fetchall()
    return {run_id: pb.RunRecord.FromString(record) for run_id, record in rows}


def open_ledger(
    cursor: Cursor[Any], state: State, runs: Sequence[pb.Run], now: int, *, all_new: bool = False
) -> Ledger:
    """With all that is stored of these runs and of their tasks. The runs need not be valid.

    `all_new` is a guess that spares the look-up. If it is wrong, writing the ledger fails.
    """
    stored = {} if all_new else lock(cursor, {run.id for run in runs})
    keys = tasks_of([*runs, *(record.run for record in stored.values())])
    # Each canary costs a lock, and a caller can make up any number that are not running.
    is_running = cache(partial(running, state))
    counted = (key for key in keys if is_running(key[0]))
    return Ledger(state, stored, counts.open_tasks(cursor, state, counted, now))


class RunRows:
    """A ledger's runs as rows. Making them takes no database, and writing them little Python."""

    def __init__(self, ledger: Ledger) -> None:
        before, after = ledger.stored, ledger.changed
        cards: Cards = defaultdict(list)
        self._new = [_row(after[each], cards) for each in after if each not in before]
        self._changed = []
        for run_id in before.keys() & after.keys():
            _take_back(before[run_id], cards)
            self._changed.append(_row(after[run_id], cards))
        self._sums = {key: map(sum, zip(*terms, strict=True)) for key, terms in cards.items()}
        self._tasks = counts.TaskRows(ledger.tasks)

    def write(self, cursor: Cursor[Any]) -> set[str]:
        """Gives the canaries whose counts have moved."""
        _RUNS.insert(cursor, self._new)
        _RUNS.update(cursor, self._changed)
        canaries = self._tasks.write(cursor)
        positions = [row[1] for row in self._new + self._changed]
        span = min(positions, default=0), max(positions, default=0)
        add(cursor, "scorecards", _CARD_KEY, TOTALS, self._sums, span)
        return canaries


def _row(record: pb.RunRecord, cards: Cards) -> tuple[Any, ...]:
    """The run's row. What it adds to its scorecard goes into those sums."""
    run, counted = record.run, record.counts or record.counted_in
    skill, version, verdict, agent = fold(run.skill), run.version, run.verdict, fold(run.agent)
    if is_running := run.status == pb.RUN_STATUS_RUNNING:
        scores: Sequence[float] = _NOTHING
    else:
        label, passed = record.label, verdict == pb.VERDICT_PASS
        partly = verdict == pb.VERDICT_PARTIAL
        scores = 1, passed, partly, label > 0, label == verdict, run.duration_seconds, run.cost_usd
    cards[skill, version, agent].append(scores)
    executed = record.executed
    return (
        run.id,
        record.position,
        nanoseconds(record.time),
        due_time(record) if counted and is_running else None,
        version,
        verdict,
        executed,
        (executed or record.payload_digest != "") and not (record.erased or record.payload_pruned),
        skill,
        agent,
        " ".join(counted_in(record)) if counted else None,
        record.SerializeToString(),
    )


def _take_back(record: pb.RunRecord, cards: Cards) -> None:
    its_card: Cards = defaultdict(list)
    _row(record, its_card)
    for key, [terms] in its_card.items():
        cards[key].append([-term for term in terms])


def cite(cursor: Cursor[Any], ids: Iterable[str]) -> None:
    """A run that a proposal cites is never pruned."""
    if wanted := sorted(set(ids) - {""}):
        query = "INSERT INTO cited_runs SELECT unnest(%b::text[]) ON CONFLICT DO NOTHING"
        cursor.execute(query, [wanted])


def load_runs(streams: Collection[str], cursor: Cursor[Any]) -> dict[str, pb.RunRecord]:
    """For the rules, which know a run by its stream and must number its next event."""
    query = """
        SELECT id, record, (
            SELECT coalesce(max(originator_version), 0) FROM events
            WHERE originator_id = 'run/' || id
        ) FROM runs WHERE id = ANY(%b)"""
    found = {}
    ids = [stream.removeprefix("run/") for stream in streams]
    for run_id, stored, version in cursor.execute(query, [ids], prepare=False).fetchall():
        record = found[run_stream(run_id)] = pb.RunRecord.FromString(stored)
        record.stream_version = version
    return found
