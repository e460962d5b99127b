"""The gRPC services of a replica, and what answers each."""

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from playgate_kernel.audit.checkpoints import load_signer
from playgate_kernel.evals.worker import EvalWorker
from playgate_kernel.evidence.intake import Intake
from playgate_kernel.services.commands import RunCommands, serve_command
from playgate_kernel.services.executions import ExecutionCommands
from playgate_kernel.services.files import Files
from playgate_kernel.services.gateway import Gateway, Limits
from playgate_kernel.services.grpc_transport import GrpcTransport
from playgate_kernel.services.policies import PolicyChecks
from playgate_kernel.services.trials import Trials
from playgate_projections.catalog import CatalogQueries
from playgate_projections.changes import ChangeQueries
from playgate_projections.directory import DirectoryQueries
from playgate_projections.events import EventQueries
from playgate_projections.executions import ExecutionQueries
from playgate_projections.feed import Feed
from playgate_projections.follower import Follower
from playgate_projections.knowledge import KnowledgeQueries
from playgate_projections.operations import Projections
from playgate_projections.runs import RunQueries
from playgate_projections.serving import Serving
from playgate_projections.webhooks.delivery import Deliverer
from playgate_projections.webhooks.service import Webhooks
from playgate_server.health import Health
from playgate_server.settings import Settings


def implementations(
    settings: Settings,
    feed: Feed,
    follower: Follower,
    intake: Intake,
    worker: EvalWorker,
    executions: ExecutionCommands,
    deliverer: Deliverer,
) -> dict[str, object]:
    return {
        "ChangeCommandService": None,  # Every call of these two has a rule.
        "DirectoryCommandService": None,
        "RunCommandService": RunCommands(intake),
        "ExecutionCommandService": executions,
        "FileService": Files(),
        "EvalService": Trials(worker),
        "ServingService": Serving(feed),
        "ChangeQueryService": ChangeQueries(follower),
        "CatalogQueryService": CatalogQueries(follower),
        "KnowledgeService": KnowledgeQueries(follower),
        "PolicyService": PolicyChecks(),
        "DirectoryQueryService": DirectoryQueries(),
        "RunQueryService": RunQueries(),
        "ExecutionQueryService": ExecutionQueries(follower),
        "LogService": EventQueries(
            follower,
            settings.heartbeat_seconds,
            load_signer(settings.checkpoint_key, settings.data),
        ),
        "WebhookService": Webhooks(deliverer),
        "ProjectionService": Projections(follower),
    }


def register(
    server: grpc.aio.Server, gateway: Gateway, health: Health, services: dict[str, object]
) -> list[str]:
    """Adds health and reflection too. Gives the full names of our own services."""
    names = [f"playgate.v1.{name}" for name in services]
    for name, implementation in zip(names, services.values(), strict=True):
        gateway.offer(name, implementation, serve_command)
    server.add_generic_rpc_handlers([GrpcTransport(gateway)])
    health_pb2_grpc.add_HealthServicer_to_server(health, server)
    reflection.enable_server_reflection(
        [*names, "grpc.health.v1.Health", reflection.SERVICE_NAME], server
    )
    return names


def limits(settings: Settings) -> Limits:
    return Limits(
        calls=settings.max_calls,
        request_bytes=settings.max_request_mib << 20,
        streams_per_principal=settings.max_streams_per_principal,
        transfers=settings.max_transfers,
        idle_seconds=settings.transfer_idle_seconds,
    )
