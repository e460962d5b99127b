"""What the log's events do to the runs beside it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import structlog
from google.protobuf.message import Message
from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.changes.proposals import ATTEMPTS
from playgate_kernel.domain.declarations import events_of
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.runs.logged import REPORTS
from playgate_kernel.domain.runs.reports import Ledger, tasks_of
from playgate_kernel.domain.state import State
from playgate_kernel.evidence import counts, tables
from playgate_kernel.log.batch import now
from playgate_kernel.log.events import Loader, head, scan


class Evidence:
    """Labels, erasures, citations and executions' runs take effect as they are appended."""

    loaders: Mapping[type[Message], Loader] = {
        pb.RunRecord: tables.load_runs,
        pb.Counts: counts.load,
    }

    def concerns(self, event: pb.Event) -> bool:
        return event.stream.startswith("run/") or any(_cited([event]))

    def follow(self, state: State, events: Sequence[pb.Event], cursor: Cursor[Any]) -> None:
        tables.cite(cursor, _cited(events))
        if of_runs := [event for event in events if event.stream.startswith("run/")]:
            tables.in_transaction(cursor, lambda: _follow_runs(state, of_runs, cursor))


def _cited(events: Iterable[pb.Event]) -> Iterable[str]:
    for event in events:
        if (happened := event.WhichOneof("payload")) in ATTEMPTS:
            origin = getattr(event, happened).origin
            yield from (origin.run_id, *origin.evidence)


def _runs(events: Iterable[pb.Event]) -> list[pb.Run]:
    return [
        getattr(event, happened).run if happened in REPORTS else pb.Run(id=_run_id(event))
        for event in events
        if (happened := event.WhichOneof("payload"))
    ]


def _follow_runs(state: State, events: Sequence[pb.Event], cursor: Cursor[Any]) -> None:
    ledger = tables.open_ledger(cursor, state, _runs(events), now())
    for event in events:
        if event.WhichOneof("payload") in REPORTS:
            ledger.enter(_after(None, event))
        elif known := ledger.get(_run_id(event)):  # Unless it has just been pruned.
            ledger.amend(_after(known, event))
    tables.RunRows(ledger).write(cursor)


def import_logged_runs(cursor: Cursor[Any]) -> None:
    """Format 1 kept every run in the log. Its events stay there, and are folded into the tables."""
    position, until = 0, head(cursor)
    structlog.get_logger().info("importing_runs", events=until)
    while position < until:
        stored, position = scan(cursor, position, until, (*events_of(pb.RunRecord), *ATTEMPTS))
        events = list(map(pb.Event.FromString, stored))
        tables.cite(cursor, _cited(events))
        events = [event for event in events if event.stream.startswith("run/")]
        continued = _runs(event for event in events if event.stream_version > 1)
        known = tables.lock(cursor, {run.id for run in continued})
        keys = tasks_of([*continued, *(record.run for record in known.values())])
        ledger = Ledger(State(), known, counts.open_tasks(cursor, State(), keys, now()))
        for event in events:
            record = ledger.changed[_run_id(event)] = _after(ledger.get(_run_id(event)), event)
            if record.counts:
                # Format 1 did not record which passes were judged, so none is taken as unjudged.
                (run := (judged := copy(record)).run).verdict_given = True
                key = run.canary_id, run.task_id
                if not ledger.tasks.claim(key, judged, run.canary_percent, record.on_canary):
                    ledger.tasks.follow(key, judged)
        tables.RunRows(ledger).write(cursor)
    cursor.execute("ANALYZE runs")


def _after(before: pb.RunRecord | None, event: pb.Event) -> pb.RunRecord:
    record: pb.RunRecord = evolve(before, event)
    return record


def _run_id(event: pb.Event) -> str:
    return event.stream.removeprefix("run/")
