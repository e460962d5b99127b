"""Whether calls, start-up and memory grow with history, and how calls bear other work."""

import argparse
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playgate import v1 as pb
from tests.benchmarks import store, timing
from tests.benchmarks.prose import sections
from tests.benchmarks.rig import Rig, memory, restart_seconds
from tests.benchmarks.timing import duration, p50, per_second, row

EDITS = itertools.count()


def propose(client, number):
    name = f"skill-{number % 50}"
    draft = pb.Draft(resource=f"skill/{name}", playbook=sections(name, next(EDITS)))
    return client.propose(draft=draft, reason="Measured.").change_id


def calls(client):
    skill, rare = "skill/skill-0", "skill/skill-99"
    oldest = client.list_revisions(resource=skill, page_size=1000).revisions[-1].change_id
    run_id = client.list_runs().runs[0].run.id
    return {
        "Resolve": lambda n: client.resolve(skill=f"skill-{n % 100}"),
        "GetChange, long closed": lambda _: client.get_change(change_id=oldest),
        "GetRevision, the first": lambda _: client.get_revision(resource=skill, version=1),
        "GetRun": lambda _: client.get_run(run_id=run_id),
        "ListChanges": lambda _: client.list_changes(),
        "ListChanges of one skill": lambda _: client.list_changes(resource=rare),
        "ListChanges, searching in vain": lambda _: client.list_changes(search="no such words"),
        "ListInbox": lambda _: client.list_inbox(),
        "ListResources": lambda _: client.list_resources(),
        "ListRevisions": lambda _: client.list_revisions(resource=skill),
        "ListRuns of one skill": lambda _: client.list_runs(skill="skill-0"),
        "ListRuns that failed": lambda _: client.list_runs(
            skill="skill-0", verdict=pb.VERDICT_FAIL
        ),
        "ListScorecards": lambda _: client.list_scorecards(skill="skill-0"),
        "StreamEvents of one change": lambda _: list(client.stream_events(change_id=oldest)),
        "ReportRuns, one": lambda _: client.report_runs(reports=[{"run": store.run("skill-1", 1)}]),
        "Propose": lambda n: propose(client, n),
    }


def with_history(rig, sizes):
    servers = [rig.server(size, snapshot_events=1) for size in sizes]
    timing.header("p50", *(f"{size:,} events" for size in sizes), "Growth")

    def show(work, measures, unit=duration):
        found = list(timing.alternate(dict(enumerate(measures))).values())
        row(work, *map(unit, found), f"{found[-1] / found[0]:.1f}")

    tables = [calls(server.client("admin")) for server in servers]
    for work in tables[0]:
        show(work, [lambda call=table[work]: p50(call, 0.3) for table in tables])
    for server in servers:
        server.stop()
        server.start()
    show("Restart to first answer", [lambda s=s: restart_seconds(s, "skill-0") for s in servers])
    show("Memory, MiB", [lambda s=s: memory(s.process.pid) for s in servers], round)
    for server in servers[:-1]:
        server.close()
    return servers[-1]


@contextmanager
def meanwhile(work):
    done = threading.Event()

    def keep_working():
        while not done.is_set():
            work()

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(keep_working)
        yield
        done.set()
        working.result()


def under_load(rig, server):
    client, token = server.client("admin"), server.token("admin")
    writer = rig.driver("PlaygateGrpc", server.address, token)
    timing.header("Resolve, one caller", "p50", "p99")
    for doing, work in {
        "On an idle server": lambda: threading.Event().wait(0.1),
        "During a rebuild": lambda: list(client.rebuild_projections()),
        "While 8 callers propose": lambda: writer("proposals", 8),
    }.items():
        with meanwhile(work):
            found = sorted(timing.latencies(lambda n: client.resolve(skill=f"skill-{n % 100}"), 5))
        row(doing, duration(found[len(found) // 2]), duration(timing.p99(found)))
    server.close()


def contending(rig):
    first = rig.server(10_000)
    one, other = first.client("admin"), rig.server(like=first).client("admin")
    timing.header("Proposals, 8 callers", "Rate")
    found = timing.alternate(
        {
            "One replica": lambda: timing.rate(lambda n: propose(one, n), 8),
            "Two replicas, contending": lambda: timing.rate(
                lambda n: propose((one, other)[n % 2], n), 8
            ),
        }
    )
    for name, rate in found.items():
        row(name, per_second(rate))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    with Rig() as rig:
        under_load(rig, with_history(rig, parser.parse_args().sizes))
        contending(rig)
