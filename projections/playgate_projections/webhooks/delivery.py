"""Sends each webhook its news from the log: in order, at least once, and from one replica."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

import structlog
from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import digest
from playgate_kernel import chores
from playgate_kernel.domain.access.authority import store_is_held
from playgate_kernel.domain.apply import parse
from playgate_kernel.domain.directory.webhooks import MAX_WEBHOOKS
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import webhook_stream
from playgate_kernel.log import payloads
from playgate_kernel.log.batch import Batch
from playgate_kernel.log.events import hash_at, scan
from playgate_kernel.log.locks import Locks
from playgate_kernel.log.pool import Pool
from playgate_kernel.store import Store
from playgate_projections.news import TOPICS, concerns_of, news_in, subjects_of
from playgate_projections.webhooks import cursors
from playgate_projections.webhooks.cursors import Failure
from playgate_projections.webhooks.messages import Message, message_of

T = TypeVar("T")

_GATHER_SECONDS = 0.02  # Under load, one look at the log covers many events.
_RETRY_SECONDS = 0.5  # While it is failing, or another replica is sending.
_IDLE_SECONDS = 5
_PAGE_EVENTS = 500  # Each retry reads a page again, so it is kept small.
_THREADS = 2
_LOCK_PATIENCE_SECONDS = 10
_NO_TARGET = "Its URL and secret are not in this store. Remove it, and add it again."

logger = structlog.get_logger()


class Page(NamedTuple):
    news: list[tuple[str, pb.News]]  # Each with its message's id.
    position: int  # How far the log was read.


class Deliverer:
    def __init__(self, store: Store, console: str) -> None:
        self.deliveries: dict[int, pb.Delivery] = {}  # As last seen, by their webhooks' positions.
        self._store, self._console = store, console
        self._pool = Pool(store.database, "webhooks", _THREADS, 4 * MAX_WEBHOOKS)
        self._locks = Locks(store.database, "webhook", _LOCK_PATIENCE_SECONDS)
        self._lock_thread = ThreadPoolExecutor(1, thread_name_prefix="webhook locks")
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        store.cache.listeners.append(self)

    def publishing(self, before: State, batch: Batch) -> None:
        if batch.state.own(pb.Webhook):
            self._changed.set()

    def reloaded(self) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()
        self._changed.set()

    async def run(self) -> None:
        """Keeps a task for each webhook, so that none waits for another."""
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    self._changed.clear()
                    wanted = {each.position: each for each in self._store.state.webhooks()}
                    for removed in self._tasks.keys() - wanted.keys():
                        self._tasks.pop(removed).cancel()
                        self.deliveries.pop(removed, None)
                    for added in wanted.keys() - self._tasks.keys():
                        turn = partial(self._turn, wanted[added])
                        self._tasks[added] = group.create_task(chores.repeat(turn, _GATHER_SECONDS))
                    await self._changed.wait()
        finally:
            self._lock_thread.submit(self._locks.close)
            self._lock_thread.shutdown(wait=False)

    async def send(self, webhook: pb.Webhook, id: str, news: pb.News) -> Failure | None:
        if self._store.state.held:
            raise store_is_held()
        target, source = await self._pool.run(partial(_target_and_source, webhook))
        if not target.url:
            return Failure(_NO_TARGET, gone=True)
        send = await _sender()
        return await send(target, message_of(news, webhook.format, id, source, self._console))

    async def _turn(self, webhook: pb.Webhook) -> None:
        """Sends what is due, and then waits until there may be more."""
        head = self._store.state.position
        try:
            is_current = not self._store.state.held and await self._catch_up(webhook, head)
        except Exception:
            await asyncio.sleep(_RETRY_SECONDS)
            raise
        if not is_current:
            await asyncio.sleep(_RETRY_SECONDS)
            return
        with suppress(PlaygateError):  # The replica is stopping, and will cancel this task.
            await self._store.cache.until(lambda state: state.position > head, _IDLE_SECONDS)

    async def _catch_up(self, webhook: pb.Webhook, head: int) -> bool:
        delivery = await self._read(webhook)
        if delivery.position >= head or not cursors.is_due(delivery):
            return delivery.position >= head
        # It is held only while sending, so a replica that freezes while idle holds nothing up.
        lock, holder = str(webhook.position), object()
        try:
            if not await self._with_locks(self._locks.take, lock, holder):
                return False
            delivery = await self._read(webhook)  # Its last holder may have just moved it on.
            confirm = partial(self._with_locks, self._locks.confirm, lock, holder)
            while delivery.position < head and cursors.is_due(delivery):
                delivery = await self._send_page(webhook, delivery, head, confirm)
            return delivery.position >= head
        finally:
            await asyncio.shield(self._with_locks(self._locks.release, lock, holder))

    async def _send_page(
        self,
        webhook: pb.Webhook,
        delivery: pb.Delivery,
        head: int,
        confirm_lock: Callable[[], Awaitable[None]],
    ) -> pb.Delivery:
        page = await self._pool.run(partial(_page, delivery.position, head))
        for id, news in page.news:
            if not _wants(self._store.state, webhook, news):
                continue
            await confirm_lock()
            if failure := await self.send(webhook, id, news):
                delivery = cursors.after_failure(delivery, failure)
                delivery.position = news.position - 1
                logger.warning(
                    "webhook_stopped" if delivery.stopped else "webhook_failed",
                    webhook=webhook.name,
                    cause=failure.error,
                    failures=delivery.failures,
                )
                return await self._write(webhook, delivery)
            delivery = pb.Delivery(position=news.position)
            delivery.accept_time.FromNanoseconds(time.time_ns())
            await self._write(webhook, delivery)
        passed = cursors.healthy_at(delivery, page.position)
        return passed if passed == delivery else await self._write(webhook, passed)

    async def _read(self, webhook: pb.Webhook) -> pb.Delivery:
        delivery = await self._pool.run(partial(cursors.read, webhook))
        self.deliveries[webhook.position] = delivery
        return delivery

    async def _write(self, webhook: pb.Webhook, delivery: pb.Delivery) -> pb.Delivery:
        await self._pool.run(partial(cursors.write, webhook, delivery))
        self.deliveries[webhook.position] = delivery
        return delivery

    def _with_locks(self, call: Callable[[str, object], T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._lock_thread, call, *arguments)


async def _sender() -> Callable[[pb.WebhookTarget, Message], Awaitable[Failure | None]]:
    await asyncio.to_thread(import_module, "playgate_projections.webhooks.sending")
    from playgate_projections.webhooks.sending import send

    return send


def _wants(state: State, webhook: pb.Webhook, news: pb.News) -> bool:
    if webhook.types and news.type not in webhook.types:
        return False
    return not webhook.teams or not concerns_of(state, webhook.teams).isdisjoint(subjects_of(news))


def _page(after: int, head: int, cursor: Cursor[Any]) -> Page:
    page = scan(cursor, after, min(head, after + _PAGE_EVENTS), TOPICS)
    events = list(map(parse, page.stored))
    # A restored log uses positions again, so the id is made from the event's hash.
    ids = {e.position: digest(stored)[:32] for e, stored in zip(events, page.stored, strict=True)}
    return Page([(f"msg_{ids[n.position]}", n) for n in news_in(cursor, events)], page.position)


def target_of(webhook: pb.Webhook, cursor: Cursor[Any]) -> pb.WebhookTarget:
    stream = webhook_stream(webhook.name)
    return payloads.read(pb.WebhookTarget, stream, webhook.stream_version, cursor)


def _target_and_source(webhook: pb.Webhook, cursor: Cursor[Any]) -> tuple[pb.WebhookTarget, str]:
    """The log's first event names the source, so that it is the same from every replica."""
    return target_of(webhook, cursor), f"urn:playgate:{hash_at(cursor, 1).hex()[:16]}"
