"""Wires one replica together, and runs it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CollectorRegistry

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client.local import LocalServer, save_token
from playgate_kernel.audit.checkpoints import load_signer
from playgate_kernel.domain.access.directory import CreateFirstAdmin
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.state import principal_stream
from playgate_kernel.evals.model import Claude
from playgate_kernel.evals.stand_in import StandIn
from playgate_kernel.evals.worker import EvalWorker
from playgate_kernel.log import chores
from playgate_kernel.log.batch import Submission
from playgate_kernel.log.committer import Committer
from playgate_kernel.log.database import OUTAGE, Database
from playgate_kernel.log.holds import Holds
from playgate_kernel.log.schema import migrate
from playgate_kernel.log.store import Log, scan
from playgate_kernel.services.commands import Commands, new_token
from playgate_kernel.services.executions import ExecutionCommands
from playgate_kernel.services.files import Files
from playgate_kernel.services.gateway import Gateway, Limits
from playgate_kernel.services.policies import PolicyChecks
from playgate_kernel.services.trials import Trials
from playgate_projections import runner
from playgate_projections.catalog import CatalogQueries
from playgate_projections.changes import ChangeQueries
from playgate_projections.directory import DirectoryQueries
from playgate_projections.events import EventQueries
from playgate_projections.executions import ExecutionQueries
from playgate_projections.feed import Feed
from playgate_projections.knowledge import KnowledgeQueries
from playgate_projections.operations import VIEWS, Follower, Projections
from playgate_projections.runs import RunQueries
from playgate_projections.serving import Serving
from playgate_server import demo_setup, tasks
from playgate_server.console import Console, cookie_key
from playgate_server.embedded import embedded_postgres
from playgate_server.health import Health
from playgate_server.listening import from_here, grpc_server
from playgate_server.metrics import Metrics
from playgate_server.monitor import monitoring
from playgate_server.settings import Settings

_GRACE_SECONDS = 20  # For calls in flight. Longer than a commit may wait for the log's lock.
_WORTH_A_SNAPSHOT = 1000  # Events since the last one, at shutdown.


@dataclass(frozen=True)
class Replica:
    address: str
    admin: str  # The store's first admin.
    admin_token: str | None  # Only if this start created them.
    committer: Committer
    console: str | None  # Its URL.
    health: Health
    monitor: str | None


@asynccontextmanager
async def running(settings: Settings, *, demo: bool = False) -> AsyncIterator[Replica]:
    server, address = grpc_server(settings)
    health, registry, monitor = Health(), CollectorRegistry(), None
    async with AsyncExitStack() as stack:
        spawn = partial(tasks.spawn, stack, health)
        stack.push_async_callback(_release, server)
        console = None if settings.http == "off" else Console(stack, settings, server)
        if settings.monitor != "off":
            monitor = await stack.enter_async_context(
                monitoring(settings.monitor, health, registry)
            )
        database = await _open_database(stack, settings)
        committer = Committer(
            Log(database), settings.max_waiting_commands, settings.max_waiting_queries
        )
        stack.callback(committer.close)
        follower = Follower(committer)
        feed = Feed(committer, settings.heartbeat_seconds, settings.watch_backlog)
        worker = EvalWorker(
            committer,
            StandIn() if demo else _model(stack, settings),
            settings.eval_deadline_seconds,
        )
        metrics = Metrics(registry, committer, follower, feed) if monitor else None
        await committer.load()
        spawn(committer.run())

        async def found() -> tuple[pb.Event, str | None]:
            first, token = await _found(committer, settings, demo)
            if demo:
                demo_setup.require_demo_store(first)
            spawn(worker.run())
            if demo and token:
                await demo_setup.load_company(committer, token, settings.data)
            return first, token

        spawn(chores.repeat(partial(chores.cut_hung_connections, database), 1))
        first, token = await tasks.uninterrupted(found())
        if demo:
            worker.model = _model(stack, settings) or worker.model

        await follower.follow(seconds=0)
        spawn(chores.repeat(feed.beat, settings.heartbeat_seconds))
        spawn(chores.repeat(follower.follow, 0.25))
        spawn(chores.repeat(partial(chores.end_overdue_runs, committer), 0.5))
        spawn(chores.repeat(partial(chores.evict_frozen_replicas, committer), 2))
        spawn(chores.repeat(partial(chores.save_snapshot, committer, settings.snapshot_events), 10))

        holding = ExecutionCommands(Holds(database), settings.heartbeat_seconds)
        stack.push_async_callback(holding.close)
        gateway = Gateway(committer, _limits(settings), metrics.call_ended if metrics else None)
        services = _services(settings, feed, worker, holding)
        health.started(committer, follower, _add_services(server, gateway, health, services))
        await server.start()
        if console:
            spawn(console.serve(await committer.query(cookie_key), demo))
        stack.push_async_callback(_shut_down, settings, server, health, gateway, committer)
        admin = first.principal_created.name
        LocalServer(settings.data, from_here(address), admin).announce()
        yield Replica(
            address, admin, token, committer, console.url if console else None, health, monitor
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
    committer: Committer,
) -> None:
    health.stopping = True
    await asyncio.sleep(settings.drain_seconds)
    health.ending_watches = True
    gateway.drain()
    await server.stop(_GRACE_SECONDS)
    if not committer.failure:
        with suppress(*OUTAGE):
            await chores.save_snapshot(committer, min(settings.snapshot_events, _WORTH_A_SNAPSHOT))


async def _open_database(stack: AsyncExitStack, settings: Settings) -> Database:
    if settings.database_url:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        url = settings.database_url.get_secret_value()
    else:
        starting = asyncio.to_thread(stack.enter_context, embedded_postgres(settings.data))
        url = await tasks.uninterrupted(starting)
    # Found out later, this would cost the first admin's token.
    if not os.access(settings.data, os.W_OK):
        message = f"Cannot write to {settings.data}. Give another --data."
        raise PlaygateError(Reason.INVALID_ARGUMENT, message)
    database = Database(url)
    stack.callback(database.close)

    def prepare() -> None:
        with database.direct() as connection:
            migrate(connection)
            runner.install(connection.cursor(), VIEWS)

    await asyncio.to_thread(prepare)
    return database


def _limits(settings: Settings) -> Limits:
    return Limits(
        calls=settings.max_calls,
        request_bytes=settings.max_request_mib << 20,
        streams_per_principal=settings.max_streams_per_principal,
        transfers=settings.max_transfers,
    )


def _model(stack: AsyncExitStack, settings: Settings) -> Claude | None:
    if settings.anthropic_api_key is None:
        return None
    model = Claude(
        settings.anthropic_api_key.get_secret_value(),
        settings.anthropic_base_url,
        settings.model,
        settings.model_concurrency,
        settings.model_timeout_seconds,
    )
    stack.push_async_callback(model.close)
    return model


async def _found(
    committer: Committer, settings: Settings, demo: bool
) -> tuple[pb.Event, str | None]:
    """Gives a new store its first admin. Returns the log's first event, and any new token."""
    request = demo_setup.FIRST_ADMIN if demo else CreateFirstAdmin(settings.first_admin)
    token, stored = new_token()
    created = committer.state.position == 0
    if created:
        await committer.submit(Submission(Command(request, fresh=stored)))
        created = principal_stream(request.name) in committer.state.labelled(f"token/{stored}")
    if created:
        save_token(settings.data, request.name, token)
    [first] = (await committer.query(partial(scan, after=0, until=1))).stored
    return pb.Event.FromString(first), token if created else None


def _services(
    settings: Settings, feed: Feed, worker: EvalWorker, holding: ExecutionCommands
) -> dict[str, object]:
    return {
        "ChangeCommandService": Commands(),
        "DirectoryCommandService": Commands(),
        "RunCommandService": Commands(),
        "ExecutionCommandService": holding,
        "FileService": Files(),
        "EvalService": Trials(worker),
        "ServingService": Serving(feed),
        "ChangeQueryService": ChangeQueries(),
        "CatalogQueryService": CatalogQueries(),
        "KnowledgeService": KnowledgeQueries(),
        "PolicyService": PolicyChecks(),
        "DirectoryQueryService": DirectoryQueries(),
        "RunQueryService": RunQueries(),
        "ExecutionQueryService": ExecutionQueries(),
        "LogService": EventQueries(
            settings.heartbeat_seconds, load_signer(settings.checkpoint_key, settings.data)
        ),
        "ProjectionService": Projections(),
    }


def _add_services(
    server: grpc.aio.Server, gateway: Gateway, health: Health, services: dict[str, object]
) -> list[str]:
    names = [f"playgate.v1.{name}" for name in services]
    server.add_generic_rpc_handlers(list(map(gateway.handler, names, services.values())))
    health_pb2_grpc.add_HealthServicer_to_server(health, server)
    reflection.enable_server_reflection(
        [*names, "grpc.health.v1.Health", reflection.SERVICE_NAME], server
    )
    return names
