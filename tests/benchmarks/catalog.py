"""What policies cost commands, and what knowledge search costs beyond its SQL.

    .venv/bin/python -m tests.benchmarks.catalog [--items 100000] [--policies 100]

It starts servers of its own on loopback. Run it on an otherwise idle machine.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import grpc
import psycopg
from grpc_health.v1 import health_pb2, health_pb2_grpc

from playgate import v1 as pb
from playgate_client import AsyncClient
from playgate_projections.knowledge import SEARCH
from playgate_server.embedded import embedded_postgres
from tests.support.kinds import base, install, item, module, policy, tool
from tests.support.servers import Server
from tests.support.waiting import until

WORDS = [f"word{number}" for number in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
QUERIES = {
    "rare": "word15000",
    "middling": "word500",
    "two words": "word40 word90",
    "common": "word9",
}
# None of these forbids what the benchmark does, but every command has to evaluate its share.
CONDITIONS = [
    'resource in Team::"team-{n}" && context.weakens',
    'resource.risk == Risk::"high" && context.approvers < 2 && resource.name like "*{n}"',
    'context.now < datetime("2020-01-01") && principal == Principal::"person-{n}"',
    'resource == Resource::"skill/skill-{n}" && context.canary != Canary::"safe"',
    'context.machine_written && resource.name == "name-{n}"',
]
ACTIONS = ["propose", "approve", "promote"]


@contextmanager
def company():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # As root, Postgres runs as another user.
        with embedded_postgres(Path(folder, "postgres")) as url:
            server = Server(Path(folder, "data"), url, demo=False, process=True)
            server.start()
            try:
                yield server
            finally:
                server.stop()


async def commands_per_second(server, label, changes, in_flight):
    """Proposes, approves and promotes new resources, so that no two ask a policy the same."""
    names = iter(range(changes))
    async with AsyncClient(server.address, server.token("admin")) as client:

        async def work():
            for number in names:
                draft = pb.Draft(resource=f"tool/{label}-{number}", content=tool())
                change_id = (await client.propose(draft=draft, reason="To measure.")).change_id
                await client.approve(change_id=change_id)
                await client.promote(change_id=change_id)

        began = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(in_flight)))
        return 3 * changes / (time.perf_counter() - began)


def measure_policies(count, changes):
    everywhere = ", ".join(f'Action::"{action}"' for action in ACTIONS)
    rules = {
        f"rule-{n}": policy(
            f"forbid (principal, action in [{everywhere}], resource)"
            f" when {{ {CONDITIONS[n % len(CONDITIONS)].format(n=n)} }};"
        )
        for n in range(count)
    }
    with company() as bare, company() as ruled:
        install(ruled.client("admin"), "module/rules", module(**rules))
        for in_flight in (1, 32):
            rounds = [
                [
                    asyncio.run(commands_per_second(server, f"{in_flight}-{n}", changes, in_flight))
                    for server in (bare, ruled)
                ]
                for n in range(5)
            ]
            without, under = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{in_flight:2} in flight: {without:,.0f} commands a second with no policy,"
                f" {under:,.0f} with {count}; ratio {under / without:.2f} (target: at least 0.5)"
            )


def medians_ms(calls, repeats):
    """Takes the calls in turn, so that a slow spell falls on all alike."""
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, taken in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            taken.append(1000 * (time.perf_counter() - began))
    return map(statistics.median, times)


def measure_search(items, repeats):
    draw = random.Random(0)
    with company() as server:
        admin = server.client("admin")
        admin.create_team(name="support")
        install(admin, "knowledge_base/faq", base())
        install(admin, "agent/reader", pb.Content(agent={"team": "support", "knowledge": ["faq"]}))
        token = admin.create_principal(name="reader", kind=pb.PRINCIPAL_KIND_AGENT).token
        for start in range(0, items, 500):
            texts = {
                f"faq/item-{number}": item(" ".join(draw.choices(WORDS, cum_weights=ZIPF, k=60)))
                for number in range(start, min(start + 500, items))
            }
            install(admin, f"module/batch-{start}", module(**texts))
        until(
            lambda: all(
                v.position >= admin.get_projection_status().head
                for v in admin.get_projection_status().views
            )
        )
        with (
            type(admin)(server.address, token) as agent,
            grpc.insecure_channel(server.address) as channel,
            psycopg.connect(server.database_url, autocommit=True) as db,
        ):
            db.execute("SET search_path = playgate")
            db.execute("VACUUM ANALYZE")
            check = health_pb2_grpc.HealthStub(channel).Check
            for label, query in QUERIES.items():
                values = {"bases": ["knowledge_base/faq"], "query": query, "limit": 11, "offset": 0}

                def search(query=query):
                    return agent.search_knowledge(query=query, page_size=10).hits

                def bare_sql(values=values):
                    return db.execute(SEARCH, values, prepare=False, binary=True).fetchall()

                assert list(search()) == [pb.KnowledgeHit.FromString(e) for (e,) in bare_sql()[:10]]
                calls = search, bare_sql, lambda: check(health_pb2.HealthCheckRequest())
                ours, sql, call = medians_ms(calls, repeats)
                print(
                    f"{label:9} in {items:,} items: search {ours:.2f} ms, SQL {sql:.2f} ms,"
                    f" gRPC {call:.2f} ms; ratio {ours / (sql + call):.2f} (target: at most 2)"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--searches", type=int, default=200)
    parser.add_argument("--policies", type=int, default=100)
    parser.add_argument("--changes", type=int, default=300, help="in each round")
    options = parser.parse_args()
    measure_policies(options.policies, options.changes)
    measure_search(options.items, options.searches)
