"""Background tasks whose failure stops the replica, and tasks that a signal must wait for."""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

import structlog

from playgate_server.health import Health

T = TypeVar("T")


def spawn(stack: AsyncExitStack, health: Health, work: Coroutine[Any, Any, None]) -> None:
    """Runs work that should last as long as the replica, which is broken if it does not."""

    def died(task: asyncio.Task[None]) -> None:
        cause = None if task.cancelled() else task.exception()
        structlog.get_logger().error("task_died", exc_info=cause)
        health.fail("A background task has died; see the log. Start again.")

    async def stop() -> None:
        task.remove_done_callback(died)
        task.cancel()
        await asyncio.wait([task])

    task = asyncio.create_task(work)
    task.add_done_callback(died)
    stack.push_async_callback(stop)


async def uninterrupted(work: Awaitable[T]) -> T:
    """A signal waits for work that must not be left half done."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
