"""Periodic work that every replica does."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from playgate.errors import PlaygateError
from playgate_kernel.log import snapshots
from playgate_kernel.log.clock import ClockWatch
from playgate_kernel.log.database import Database, evict_frozen
from playgate_kernel.store import Store

Chore = Callable[[], Awaitable[object]]

logger = structlog.get_logger()


async def repeat(chore: Chore, seconds: float) -> None:
    """A chore that fails is tried again at its next turn. Each new cause is logged."""
    cause = ""
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
            cause = ""
        except PlaygateError as error:
            if error.message != cause:
                logger.warning("chore_failed", cause=(cause := error.message))
        except Exception:
            logger.exception("chore_failed")


async def cut_hung_connections(database: Database) -> None:
    database.cut_overdue(time.monotonic())


async def evict_frozen_replicas(store: Store) -> None:
    if await store.query(evict_frozen):
        logger.warning("frozen_replica_evicted")


async def save_snapshot(store: Store, after_events: int) -> None:
    position = store.state.position
    if position - store.cache.snapshot_position >= after_events:
        await store.query(partial(snapshots.save, snapshots.capture(store.state)))
        store.cache.snapshot_position = position


async def watch_clock(store: Store, watch: ClockWatch) -> None:
    await store.query(partial(watch.look, store.state))
