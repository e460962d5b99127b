"""A gRPC server that does none of Playgate's work, to show what gRPC itself allows."""

import asyncio

import grpc
import uvloop

from playgate import v1 as pb
from tests.benchmarks.prose import prose, sections


async def serve():
    """Answers Resolve with ready bytes, and Promote by writing ready bytes to every Watch."""
    skill = pb.ResolvedSkill(prompt="Edit 0. " + prose(4500, 0), playbook=sections("bare", 0))
    resolved = skill.SerializeToString()
    update = pb.WatchResponse(entries=[{"live": skill}]).SerializeToString()
    queues = set()

    async def resolve(request, context):
        return resolved

    async def promote(request, context):
        for queue in queues:
            queue.put_nowait(update)
        return b""

    async def watch(request, context):
        queues.add(queue := asyncio.Queue())
        try:
            await context.write(update)
            while True:
                await context.write(await queue.get())
        finally:
            queues.discard(queue)

    server = grpc.aio.server(options=[("grpc.server.max_pending_requests", 10_000)])
    unary, streaming = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
    services = {
        "playgate.v1.ServingService": {"Resolve": unary(resolve), "Watch": streaming(watch)},
        "playgate.v1.ChangeCommandService": {"Promote": unary(promote)},
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*s) for s in services.items()]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve())
