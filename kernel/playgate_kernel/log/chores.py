"""Work that every replica does by the clock."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import islice

import structlog

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_kernel.domain.messages import SECOND
from playgate_kernel.domain.running.outcomes import EndOverdueRuns, due_time
from playgate_kernel.domain.running.runs import MAX_BATCH
from playgate_kernel.log import snapshots
from playgate_kernel.log.committer import Committer
from playgate_kernel.log.database import OUTAGE, Database, evict_frozen

# A run that ends just in time still needs a moment for its report to arrive.
_REPORTING_GRACE = SECOND


async def repeat(chore: Callable[[], Awaitable[object]], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except (PlaygateError, *OUTAGE):
            pass  # The committer has logged the outage, and the next turn will try again.
        except Exception:
            structlog.get_logger().exception("chore_failed")


async def end_overdue_runs(committer: Committer) -> None:
    """The canary monitor. Verdicts need none: they are reached as each outcome is recorded."""
    cutoff = time.time_ns() - _REPORTING_GRACE
    started = committer.state.own(pb.RunRecord).values()
    overdue = iter([record.run.id for record in started if due_time(record) <= cutoff])
    while run_ids := list(islice(overdue, MAX_BATCH)):
        await committer.instruct(EndOverdueRuns(run_ids))


async def cut_hung_connections(database: Database) -> None:
    database.cut_overdue(time.monotonic())


async def evict_frozen_replicas(committer: Committer) -> None:
    if await committer.query(evict_frozen):
        structlog.get_logger().warning("frozen_replica_evicted")


async def save_snapshot(committer: Committer, after_events: int) -> None:
    position = committer.state.position
    if position - committer.snapshot_position >= after_events:
        entries = snapshots.capture(committer.state)
        await asyncio.to_thread(snapshots.save, committer.log.database, entries)
        committer.snapshot_position = position
