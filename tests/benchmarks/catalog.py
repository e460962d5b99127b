"""What policies cost commands, and what knowledge search costs beyond its SQL.

    .venv/bin/python -m tests.benchmarks.catalog [--items 100000] [--policies 100]

It starts servers of its own on loopback. Run it on an otherwise idle machine.
"""

import argparse
import asyncio
import random
import time
import uuid
from functools import partial
from itertools import accumulate

import grpc
import psycopg
from grpc_health.v1 import health_pb2, health_pb2_grpc

from playgate import v1 as pb
from playgate_client import AsyncClient, Client
from playgate_projections.knowledge import SEARCH
from tests.benchmarks.rig import Rig
from tests.benchmarks.timing import alternate, duration, p50
from tests.support.kinds import base, install, item, module, policy, tool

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


def measure_policies(rig, count, changes):
    everywhere = ", ".join(f'Action::"{action}"' for action in ACTIONS)
    rules = {
        f"rule-{n}": policy(
            f"forbid (principal, action in [{everywhere}], resource)"
            f" when {{ {CONDITIONS[n % len(CONDITIONS)].format(n=n)} }};"
        )
        for n in range(count)
    }
    servers = {"bare": rig.server(), "ruled": rig.server()}
    install(servers["ruled"].client("admin"), "module/rules", module(**rules))

    def speed(server, in_flight):
        rig.settle(server)
        return asyncio.run(commands_per_second(server, uuid.uuid4().hex, changes, in_flight))

    for in_flight in (1, 32):
        rates = alternate({name: partial(speed, s, in_flight) for name, s in servers.items()})
        print(
            f"{in_flight:2} in flight: {rates['bare']:,.0f} commands a second with no policy,"
            f" {rates['ruled']:,.0f} with {count};"
            f" ratio {rates['ruled'] / rates['bare']:.2f} (target: at least 0.5)"
        )


def measure_search(rig, items):
    draw, server = random.Random(0), rig.server()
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
    rig.settle(server)

    agent = rig.enter_context(Client(server.address, token))
    health = health_pb2_grpc.HealthStub(rig.enter_context(grpc.insecure_channel(server.address)))
    db = rig.enter_context(psycopg.connect(server.database_url, autocommit=True))
    db.execute("SET search_path = playgate")
    db.execute("VACUUM ANALYZE")

    def search(query, _=None):
        return list(agent.search_knowledge(query=query, page_size=10).hits)

    def bare_sql(query, _=None):
        values = {"bases": ["knowledge_base/faq"], "disabled": [], "query": query}
        values |= {"limit": 11, "offset": 0}
        return db.execute(SEARCH, values, prepare=False, binary=True).fetchall()

    def bare_call(*_):
        return health.Check(health_pb2.HealthCheckRequest())

    for label, query in QUERIES.items():
        assert search(query) == [pb.KnowledgeHit.FromString(e) for (e,) in bare_sql(query)[:10]]
        calls = search, bare_sql, bare_call
        ours, sql, call = alternate({c: partial(p50, partial(c, query)) for c in calls}).values()
        print(
            f"{label:9} in {items:,} items: search {duration(ours)}, SQL {duration(sql)},"
            f" gRPC {duration(call)}; ratio {ours / (sql + call):.2f} (target: at most 2)"
        )
    question = "how word40 does a word500 word15000 to word19000"  # No item has all its words.
    took = duration(p50(partial(search, question)))
    print(f"question  in {items:,} items: search {took}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--policies", type=int, default=100)
    parser.add_argument("--changes", type=int, default=300, help="in each round")
    options = parser.parse_args()
    with Rig() as rig:
        measure_policies(rig, options.policies, options.changes)
    with Rig() as rig:
        measure_search(rig, options.items)
