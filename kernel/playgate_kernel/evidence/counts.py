"""Canaries' tasks, and their counts, which move in the same transaction."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.signals import COUNTS
from playgate_kernel.domain.canaries.tasks import TaskKey, Tasks, as_counts
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import counts_key
from playgate_kernel.log.rows import Row, Table, add

_TASKS = Table(
    "canary_tasks",
    key={"canary": "text", "task": "text"},
    columns={
        "position": "int8",
        "end_time": "int8",
        "due": "int8",
        "on_canary": "bool",
        "failed": "bool",
        "run": "text",
        "record": "bytea",
    },
)
_KEY = {"canary": "text", "name": "text", "settled": "bool", "percent": "int8"}
_SETTLED_AT_ONCE = 2000


def open_tasks(
    cursor: Cursor[Any], state: State, keys: Iterable[TaskKey], now: int, *, to_score: bool = False
) -> Tasks:
    """With those of the tasks that are stored. Each is locked until the transaction ends."""
    by_canary = defaultdict(set)
    for canary, task in keys:
        if "\0" not in task:  # Postgres refuses to be asked for one.
            by_canary[canary].add(task)
    if not by_canary:
        return Tasks(state, {}, now)
    # As JSON, because psycopg takes a microsecond for each member of an array. All locks are taken
    # in one order, or two writers could each wait for the other.
    asked = {canary: list(by_canary[canary]) for canary in sorted(by_canary)}
    # A task's score and its run often come together. Taking turns spares them a race to add it.
    lock = "pg_advisory_xact_lock" if to_score else "pg_advisory_xact_lock_shared"
    locking = f"""
        SELECT {lock}(hashtextextended('playgate tasks ' || canary, 0))
        FROM json_array_elements_text(%s) AS canary"""
    cursor.execute(locking, [json.dumps(list(asked))])
    query = """
        SELECT canary, task, record FROM json_each(%s) AS asked, LATERAL (
            SELECT canary, task, record FROM canary_tasks
            WHERE canary = asked.key
                AND task = ANY(ARRAY(SELECT json_array_elements_text(asked.value)))
            ORDER BY task FOR UPDATE
        ) AS found"""
    rows = cursor.execute(query, [json.dumps(asked)], prepare=False).fetchall()
    return Tasks(state, {row[:2]: pb.CanaryTask.FromString(row[2]) for row in rows}, now)


class TaskRows:
    """Tasks as they now are, and how that moves their canaries' counts."""

    def __init__(self, tasks: Tasks) -> None:
        self._new: list[Row] = []
        self._changed: list[Row] = []
        for key, task in tasks.changed.items():
            outcome = task.end_time, tasks.due(key), task.on_canary, task.failed, task.run_id
            rows = self._changed if key in tasks.stored else self._new
            rows.append((*key, task.position, *outcome, task.SerializeToString()))
        self._sums = {key: moved.values() for key, moved in tasks.sums().items()}

    def write(self, cursor: Cursor[Any]) -> set[str]:
        """Gives the canaries whose counts have moved."""
        _TASKS.update(cursor, self._changed)
        _TASKS.insert(cursor, self._new)
        add(cursor, "canary_counts", _KEY, COUNTS, self._sums)
        return {canary for canary, *_ in self._sums}


def settle(state: State, now: int, cursor: Cursor[Any]) -> bool:
    """Counts tasks whose time to settle is up, and says whether there may be more."""
    # Only of canaries that this replica knows to be running, since it needs their signals.
    canaries = [canary for canary, tally in list(state.own(pb.Tally).items()) if tally.signals]
    if not canaries:
        return False
    query = f"""
        SELECT canary, task, record FROM canary_tasks WHERE canary = ANY(%b) AND due <= %s
        LIMIT {_SETTLED_AT_ONCE} FOR UPDATE SKIP LOCKED"""
    with cursor.connection.transaction():
        rows = cursor.execute(query, [canaries, now], prepare=False).fetchall()
        tasks = Tasks(state, {row[:2]: pb.CanaryTask.FromString(row[2]) for row in rows}, now)
        for key in tasks.stored:
            tasks.settle(key)
        TaskRows(tasks).write(cursor)
    return len(tasks.changed) == _SETTLED_AT_ONCE


def load(keys: Collection[str], cursor: Cursor[Any]) -> dict[str, pb.Counts]:
    query = f"""
        SELECT {", ".join((*_KEY, *COUNTS))} FROM canary_counts WHERE canary = ANY(%b)
        ORDER BY name, percent"""
    rows = cursor.execute(query, [[key.removeprefix(counts_key("")) for key in keys]])
    return as_counts((row[:4], dict(zip(COUNTS, row[4:], strict=True))) for row in rows)
