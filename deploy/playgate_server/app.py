"""Wires one replica together, and runs it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from playgate import v1 as pb
from playgate_client.local import LocalServer, save_token
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.directory import CreateFirstAdmin
from playgate_kernel.domain.state import principal_stream
from playgate_kernel.evals.model import Claude
from playgate_kernel.evals.stand_in import StandIn
from playgate_kernel.evals.worker import EvalWorker
from playgate_kernel.log import chores
from playgate_kernel.log.batch import Submission
from playgate_kernel.log.committer import Committer
from playgate_kernel.log.database import Database
from playgate_kernel.log.holds import Holds
from playgate_kernel.log.store import Log, scan
from playgate_kernel.services.commands import Commands, new_token
from playgate_kernel.services.executions import ExecutionCommands
from playgate_kernel.services.files import Files
from playgate_kernel.services.gateway import Gateway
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
from playgate_server import demo_setup
from playgate_server.embedded import embedded_postgres
from playgate_server.listening import grpc_server
from playgate_server.settings import Settings

_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Replica:
    address: str
    admin: str  # The store's first admin.
    admin_token: str | None  # Only if this start created them.
    committer: Committer


@asynccontextmanager
async def running(settings: Settings, *, demo: bool = False) -> AsyncIterator[Replica]:
    server, address = grpc_server(settings)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(server.stop, None)
        database = await asyncio.to_thread(_open_database, stack, settings)
        committer = Committer(Log(database), settings.max_waiting_commands)
        feed = Feed(committer, settings.heartbeat_seconds, settings.watch_backlog)
        worker = EvalWorker(
            committer,
            StandIn() if demo else _model(stack, settings),
            settings.eval_deadline_seconds,
        )
        await committer.query(partial(runner.install, views=VIEWS))
        await committer.load()
        _spawn(stack, committer.run())

        first, token = await _found(committer, settings, demo)
        if demo:
            demo_setup.require_demo_store(first)
        _spawn(stack, worker.run())
        if demo and token:
            await demo_setup.load_company(committer, token, settings.data)
        if demo:
            worker.model = _model(stack, settings) or worker.model

        _spawn(stack, chores.repeat(feed.beat, settings.heartbeat_seconds))
        _spawn(stack, chores.repeat(Follower(committer).follow, 0.25))
        _spawn(stack, chores.repeat(partial(chores.end_overdue_runs, committer), 0.5))
        _spawn(
            stack,
            chores.repeat(partial(chores.save_snapshot, committer, settings.snapshot_events), 10),
        )

        holding = ExecutionCommands(Holds(database), settings.heartbeat_seconds)
        stack.push_async_callback(holding.close)
        await _add_services(server, settings, committer, feed, worker, holding)
        await server.start()
        stack.push_async_callback(server.stop, _GRACE_SECONDS)
        stack.callback(feed.reloaded)
        admin = first.principal_created.name
        LocalServer(settings.data, address, admin).announce()
        yield Replica(address, admin, token, committer)


def _open_database(stack: AsyncExitStack, settings: Settings) -> Database:
    if settings.database_url:
        settings.data.mkdir(parents=True, exist_ok=True)
        url = settings.database_url.get_secret_value()
    else:
        url = stack.enter_context(embedded_postgres(settings.data))
    database = Database(url)
    stack.callback(database.close)
    return database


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


async def _add_services(
    server: grpc.aio.Server,
    settings: Settings,
    committer: Committer,
    feed: Feed,
    worker: EvalWorker,
    holding: ExecutionCommands,
) -> None:
    services = {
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
        "LogService": EventQueries(settings.heartbeat_seconds),
        "ProjectionService": Projections(),
    }
    gateway = Gateway(committer, settings.max_streams_per_principal)
    names = [f"playgate.v1.{name}" for name in services]
    server.add_generic_rpc_handlers(list(map(gateway.handler, names, services.values())))
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for name in ("", *names):
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )


def _spawn(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    stack.push_async_callback(stop)
