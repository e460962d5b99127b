"""What gRPC and Postgres allow with none of Playgate's work. Run it to serve the gRPC half."""

import asyncio
import hashlib
import os
import time

import grpc
import psycopg
import uvloop

from playgate import v1 as pb
from tests.benchmarks import timing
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


def append_rate(url):
    """Small events a second, in durable transactions of 64."""
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("DROP TABLE IF EXISTS bare")
        db.execute(
            "CREATE TABLE bare (id bigint PRIMARY KEY, stream text, version bigint, state bytea,"
            " UNIQUE (stream, version))"
        )
        event = prose(200, 0).encode()

        def append(batch):
            ids = list(range(batch * 64, batch * 64 + 64))
            db.execute(
                "INSERT INTO bare SELECT id, stream, 1, state"
                " FROM unnest(%b::bigint[], %b::text[], %b::bytea[]) AS rows (id, stream, state)",
                [ids, [os.urandom(16).hex() for _ in ids], [event] * 64],
            )

        return 64 * timing.rate(append, 1)


def transaction_per_event_rate(url):
    """How a view is usually kept up: a row and the tracked position, for each event."""
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("DROP TABLE IF EXISTS bare_view, bare_tracking")
        db.execute("CREATE TABLE bare_view (id bigint PRIMARY KEY, entity bytea)")
        db.execute("CREATE TABLE bare_tracking AS SELECT 0 AS position")
        entity = prose(200, 0).encode()

        def project(position):
            with db.transaction():
                db.execute("INSERT INTO bare_view VALUES (%s, %s)", [position, entity])
                db.execute("UPDATE bare_tracking SET position = %s", [position])

        return timing.rate(project, 1)


def read_decode_hash_rate(url):
    began, events = time.perf_counter(), 0
    with psycopg.connect(url) as db, db.cursor("log", binary=True) as cursor:
        cursor.execute("SELECT state FROM playgate.events ORDER BY notification_id")
        while rows := cursor.fetchmany(5000):
            events += len(rows)
            for (stored,) in rows:
                pb.Event.FromString(stored)
                hashlib.sha256(stored).digest()
    return events / (time.perf_counter() - began)


if __name__ == "__main__":
    uvloop.run(serve())
