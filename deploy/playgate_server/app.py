"""Wires one replica together, and runs it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import grpc
from prometheus_client import CollectorRegistry

from playgate.errors import PlaygateError
from playgate_client.local import LocalServer
from playgate_kernel import chores
from playgate_kernel.domain.messages import SECOND
from playgate_kernel.evals.worker import EvalWorker
from playgate_kernel.evidence.intake import Intake
from playgate_kernel.evidence.pruning import prune
from playgate_kernel.log.clock import ClockWatch
from playgate_kernel.services.executions import ExecutionCommands
from playgate_kernel.services.gateway import Gateway
from playgate_kernel.store import Store
from playgate_models.evals.stand_in import StandIn
from playgate_models.model import Models
from playgate_projections.feed import Feed
from playgate_projections.follower import Follower
from playgate_projections.registry import VIEWS
from playgate_projections.webhooks.delivery import Deliverer
from playgate_server import demo_setup, hosting, services, storage, tasks
from playgate_server.console import Console, cookie_key
from playgate_server.founding import found
from playgate_server.health import Health
from playgate_server.listening import from_here, grpc_server
from playgate_server.metrics import Metrics, WebhookMetrics
from playgate_server.monitor import monitor
from playgate_server.settings import Settings
from playgate_server.sign_on import SignOn, record_lapses

_GRACE_SECONDS = 20  # For calls in flight. Longer than a commit may wait for the log's lock.
_PRUNE_SECONDS = 60
_FOLLOW_SECONDS = 1  # A query does not wait for this: it sets the view going itself.
_WORTH_A_SNAPSHOT = 1000  # Events since the last one, at shutdown.


@dataclass(frozen=True)
class Replica:
    address: str
    admin: str  # The store's first admin.
    admin_token: str | None  # Only if this start created them.
    store: Store
    console: str | None  # Its URL.
    health: Health
    monitor: str | None


@asynccontextmanager
async def running(settings: Settings, *, demo: bool = False) -> AsyncIterator[Replica]:
    server, address = grpc_server(settings)
    health, registry, monitor_address = Health(), CollectorRegistry(), None
    async with AsyncExitStack() as stack:
        spawn = partial(tasks.spawn, stack, health)
        stack.push_async_callback(_release, server)
        console = None if settings.http == "off" else Console(stack, settings, server)
        if settings.monitor != "off":
            listener, monitor_address = hosting.bind(stack, settings.monitor, "PLAYGATE_MONITOR")
            spawn(monitor(listener, health, registry))
        database = await storage.for_replica(stack, settings, health)
        store = Store(database, settings.max_waiting_commands, settings.max_waiting_queries)
        stack.callback(store.writer.close)
        store.daily_upload_bytes = settings.daily_upload_mib << 20
        if cap := settings.max_token_lifetime:
            store.max_token_lifetime = int(cap.total_seconds()) * SECOND
        follower, intake = Follower(store, VIEWS), Intake(store, settings.max_waiting_commands)
        feed = Feed(store.cache, settings.heartbeat_seconds, settings.watch_backlog)
        worker = EvalWorker(
            store,
            Models(StandIn(), StandIn()) if demo else _models(stack, settings),
            settings.eval_deadline_seconds,
            settings.model_concurrency,
        )
        public_url = settings.public_url.rstrip("/") or (console.url if console else "")
        deliverer = Deliverer(store, public_url)
        metrics = Metrics(registry, store.cache, follower, feed) if monitor_address else None
        registry.register(WebhookMetrics(store.cache, deliverer))
        await store.writer.load()
        spawn(store.writer.run())
        spawn(intake.run())

        async def settle() -> tuple[str, str | None]:
            admin, token = await found(store, settings, demo)
            spawn(worker.run())  # Only now, so that the stand-in never sees a real store.
            if demo and token:
                await demo_setup.load_company(store, intake, token, settings.data)
            return admin, token

        spawn(chores.repeat(partial(chores.cut_hung_connections, database), 1))
        admin, token = await tasks.uninterrupted(settle())
        if demo:
            worker.models = _models(stack, settings) or worker.models
        store.has_model = worker.models is not None

        await follower.look()
        timetable: list[tuple[chores.Chore, float]] = [
            (feed.beat, settings.heartbeat_seconds),
            *((partial(follower.follow, view), _FOLLOW_SECONDS) for view in VIEWS),
            (intake.monitor, 0.25),
            (partial(prune, store, settings.keep_runs, settings.keep_payloads), _PRUNE_SECONDS),
            (partial(chores.watch_clock, store, ClockWatch()), 1),
            (partial(record_lapses, store), 1),
            (partial(chores.evict_frozen_replicas, store), 2),
            (partial(chores.save_snapshot, store, settings.snapshot_events), 10),
        ]
        for chore, seconds in timetable:
            spawn(chores.repeat(chore, seconds))
        spawn(deliverer.run())

        executions = ExecutionCommands(database, settings.heartbeat_seconds)
        stack.push_async_callback(executions.close)
        observe = metrics.call_ended if metrics else None
        gateway = Gateway(store, services.limits(settings), observe)
        offered = services.implementations(
            settings, feed, follower, intake, worker, executions, deliverer
        )
        offered["SignOnService"] = SignOn(settings, public_url)
        health.started(store.cache, follower, services.register(server, gateway, health, offered))
        await server.start()
        if console:
            spawn(console.serve(gateway, await store.query(cookie_key), demo))
        stack.push_async_callback(_shut_down, settings, server, health, gateway, store)
        LocalServer(settings.data, from_here(address), admin).announce()
        yield Replica(
            address, admin, token, store, console.url if console else None, health, monitor_address
        )


async def _release(server: grpc.aio.Server) -> None:
    """gRPC keeps the port of a server that never started."""
    with suppress(grpc.aio.UsageError):  # It has run, and stopped.
        await server.start()
    await server.stop(None)


async def _shut_down(
    settings: Settings,
    server: grpc.aio.Server,
    health: Health,
    gateway: Gateway,
    store: Store,
) -> None:
    health.stopping = True
    await asyncio.sleep(settings.drain_seconds)
    health.ending_watches = True
    gateway.drain()
    await server.stop(_GRACE_SECONDS)
    if not store.cache.failure:
        with suppress(PlaygateError):  # It has been logged, and only the next start is slower.
            await chores.save_snapshot(store, min(settings.snapshot_events, _WORTH_A_SNAPSHOT))


def _models(stack: AsyncExitStack, settings: Settings) -> Models | None:
    if not settings.has_model():
        return None
    models = settings.open_models()
    stack.push_async_callback(models.close)
    return models
