"""Whether calls grow with history, on a large store beside a small one; and how they bear load."""

import itertools
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from playgate import v1 as pb
from tests.benchmarks import rows, store, timing, wide_rpcs
from tests.benchmarks.rig import Rig, memory, restart_seconds
from tests.benchmarks.timing import duration, p50, per_second, row, verdict
from tests.benchmarks.wide_inputs import Company
from tests.benchmarks.wide_interfaces import Sdk

TARGET = 2


def queries(client, size):
    """Those that reach into the history. Each has an answer of much the same size in any store."""
    skill, rare = "skill/skill-0", f"skill/skill-{size // 100 - 1}"
    oldest = client.list_revisions(resource=skill, page_size=1000).revisions[-1].change_id
    run_id = client.list_runs().runs[0].run.id
    changes, resources, runs = client.list_changes, client.list_resources, client.list_runs

    def events(**filters):
        return list(itertools.islice(client.stream_events(**filters), 1))

    return {
        "GetChange, long closed": partial(client.get_change, change_id=oldest),
        "GetChange, by the start of its id": partial(client.get_change, change_id=oldest[:12]),
        "GetRevision, the first": partial(client.get_revision, resource=skill, version=1),
        "GetRun": partial(client.get_run, run_id=run_id),
        "ListChanges, all": changes,
        "ListChanges of one skill": partial(changes, resource=rare),
        "ListChanges, rejected": partial(changes, states=[pb.CHANGE_STATE_REJECTED]),
        "ListChanges of a kind that has none": partial(changes, kind="policy"),
        "ListChanges of someone who has none": partial(changes, proposer="nobody"),
        "ListChanges, searching for a common word": partial(changes, search="better"),
        "ListChanges, searching for a name": partial(changes, search=rare.removeprefix("skill/")),
        "ListChanges, searching in vain": partial(changes, search="no such words"),
        "ListEvents, the newest": client.list_events,
        "ListEvents of one skill": partial(client.list_events, resource=rare),
        "ListEvents of someone who has none": partial(client.list_events, actor="nobody"),
        "ListEvents of a rare type": partial(client.list_events, types=["team_created"]),
        "ListInbox, with 50 waiting": client.list_inbox,
        "ListResources, all": resources,
        "ListResources of one team": partial(resources, team="team-9", page_size=10),
        "ListResources that refer to one": partial(resources, refers_to=rare),
        "ListResources, searching for a common word": partial(resources, search="skill"),
        "ListResources, searching in vain": partial(resources, search="no such words"),
        "ListRevisions of a busy skill": partial(client.list_revisions, resource=skill),
        "ListRuns, all": runs,
        "ListRuns of one skill": partial(runs, skill="skill-0"),
        "ListRuns, with totals": partial(runs, with_totals=True),
        "ListRuns of one skill, with totals": partial(runs, skill="skill-0", with_totals=True),
        "ListRuns of one agent, with totals": partial(runs, agent="agent-0", with_totals=True),
        "ListRuns of one agent": partial(runs, agent="agent-0"),
        "ListRuns that failed": partial(runs, skill="skill-0", verdict=pb.VERDICT_FAIL),
        "ListRuns of an old revision": partial(runs, skill="skill-0", version=1, page_size=10),
        "ListRuns of a revision that has none": partial(runs, skill="skill-0", version=999),
        "ListScorecards of a busy skill": partial(client.list_scorecards, skill="skill-0"),
        "StreamEvents of one change": partial(events, change_id=oldest),
        "StreamEvents of someone who has none": partial(events, actor="nobody"),
        "StreamEvents of a type that has none": partial(events, types=["change_commented"]),
    }


def sizes(options):
    return rows.SMALL_STORE, options.size


def show(title, options, found):
    """`found` has a small and a large time for each name."""
    timing.header(title, *(f"{size:,} events" for size in sizes(options)), "Growth", "Target")
    for name, (small, large) in sorted(found.items(), key=lambda each: each[1][0] / each[1][1]):
        target = verdict(f"at most {TARGET}", large <= TARGET * small)
        row(name, duration(small), duration(large), f"{large / small:.1f}", target)


def history(rig, options):
    servers = [rig.server(size) for size in sizes(options)]
    tables = list(map(queries, [server.client("admin") for server in servers], sizes(options)))

    def on_both(name):
        calls = {n: lambda _, call=table[name]: call() for n, table in enumerate(tables)}
        return list(timing.alternate({n: partial(p50, c, 0.1) for n, c in calls.items()}).values())

    show("Queries of history, p50", options, {name: on_both(name) for name in tables[0]})
    row("Memory", *(timing.mebibytes(memory(each.process.pid)) for each in servers), "", "")
    restarts = timing.alternate(
        {each: partial(restart_seconds, each, each.stop) for each in servers}
    )
    row("Restart to first answer", *map(duration, restarts.values()), "", "")
    for server in servers:
        server.close()


def every_rpc(rig, options):
    """But for those whose work is the whole store. They are about a new, small skill."""
    companies = [Company(rig, size) for size in sizes(options)]
    clients = list(map(Sdk, companies))
    for _ in range(3 * timing.ROUNDS):
        for company, client in zip(companies, clients, strict=True):
            wide_rpcs.everything(company, client)
    found = {rpc: [statistics.median(c.times[rpc]) for c in clients] for rpc in clients[0].times}
    show("Every RPC, p50", options, found)
    for company in companies:
        company.server.close()


@contextmanager
def meanwhile(work):
    done = threading.Event()

    def keep_working():
        while not done.is_set():
            work()

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(keep_working)
        try:
            yield
        finally:
            done.set()
        working.result()


def under_load(rig, options):
    server = rig.server(options.size)
    client, writer = server.client("admin"), rig.our_driver("PlaygateGrpc", server)
    timing.header("Resolve, one caller", "p50", "p99")
    for doing, work in {
        "On an idle server": lambda: threading.Event().wait(0.1),
        "During a rebuild": lambda: list(client.rebuild_projections()),
        "While 8 callers propose": lambda: writer("proposals", 8),
    }.items():
        with meanwhile(work):
            found = timing.latencies(lambda n: client.resolve(skill=f"skill-{n % 100}"), 3)
        row(doing, duration(statistics.median(found)), duration(timing.p99(found)))
    server.close()


def contending(rig, options):
    first = rig.server(rows.SMALL_STORE)
    one, other = first.client("admin"), rig.server(like=first).client("admin")

    def rate(*clients):
        return timing.rate(lambda n: store.propose(clients[n % 2], f"skill-{n % 50}"), 8)

    timing.header("Proposals, 8 callers", "Rate")
    found = timing.alternate(
        {"One replica": partial(rate, one, one), "Two, contending": partial(rate, one, other)}
    )
    for name, each in found.items():
        row(name, per_second(each))


if __name__ == "__main__":
    tables = {"history": history, "rpcs": every_rpc, "load": under_load, "replicas": contending}
    options = rows.read_options(rows.parser(__doc__), tables)
    with Rig(options.stores) as rig:
        for table in options.rows:
            table(rig, options)
