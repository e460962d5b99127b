"""This tree beside the last release. Each writes the same large history with its own code.

`floods` has the floods other than reports. The `migrated` rows use the release's store instead,
once this tree has migrated it.
"""

import asyncio
import secrets
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import grpc
from psycopg.conninfo import conninfo_to_dict

from playgate import v1 as pb
from tests.benchmarks import peers, rows, store, timing
from tests.benchmarks.our_drivers import REPORT
from tests.benchmarks.prose import prose
from tests.benchmarks.rig import Rig, Tree, command
from tests.benchmarks.targets import WIRE
from tests.benchmarks.timing import alternate, at_most, compare, duration, per_second, row, seconds
from tests.support.runs import started
from tests.support.store import sql
from tests.support.waiting import until

VERSION, COMMIT = "0.1.0", "ee06071"
_FOLDER = peers.HOME / f"playgate-{COMMIT}"
RELEASE = Tree(COMMIT, _FOLDER, str(_FOLDER / ".venv/bin/python"))
BATCH = 1000
_STORED_BYTES = """
    SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relnamespace = 'playgate'::regnamespace AND relkind = 'r' AND relname <> 'snapshot'"""


def install():
    if not _FOLDER.exists():
        subprocess.run(["git", "clone", "--quiet", ".", _FOLDER], check=True)
        subprocess.run(["git", "-C", _FOLDER, "checkout", "--quiet", COMMIT], check=True)
    subprocess.run(["make", "-C", _FOLDER, "install"], check=True)


class Servers:
    """Each is started by the first row that needs it."""

    def __init__(self, rig, options):
        self.rig, self.size, self.batches = rig, options.size, options.batches
        self.loop = rig.enter_context(asyncio.Runner())

    def pair(self, size):
        return {"Playgate": self.rig.server(size), VERSION: self.rig.server(size, tree=RELEASE)}

    @cached_property
    def unchanged(self):
        return self.pair(self.size)

    @cached_property
    def taking_runs(self):
        """Apart from `unchanged`, so that the rows can be run in any order."""
        servers = self.pair(self.size)
        for server in servers.values():
            admin = server.client("admin")
            admin.start_canary(change_id=store.approved(admin, "skill-2"), percent=50)
            admin.promote(change_id=store.approved(admin, "skill-3"))
        return servers

    @cached_property
    def migrated(self):
        old = self.unchanged[VERSION]
        return {"Playgate": migrate(self.rig, old, self.size), VERSION: old}

    def against(self, work, servers, measure, show, target):
        def settled(server):
            for each in servers.values():
                self.rig.settle(each)
            return measure(server)

        found = alternate({name: partial(settled, server) for name, server in servers.items()})
        compare(work, found.pop("Playgate"), found, show, target)


def migrate(rig, old, size):
    """A server of this tree on a copy of the old one's store. Its first try is killed half-way."""

    def answers(server):
        admin = server.client("admin")
        cards = admin.list_scorecards(skill="skill-0").scorecards
        runs = [record.run for record in admin.list_runs(page_size=1000).runs]
        return runs, [(card.runs, card.passed) for card in cards]

    new = rig.unstarted(*rig.copy(size, RELEASE))
    name = conninfo_to_dict(new.database_url)["dbname"]
    stored_bytes = partial(sql, rig.postgres, "SELECT pg_database_size(%s)", name)
    [(before,)] = stored_bytes()
    with ThreadPoolExecutor() as thread:
        starting = thread.submit(new.start)
        until(lambda: starting.done() or stored_bytes()[0][0] > before + 150 * size, 600)
        new.process.kill()
        assert starting.exception(), "The migration ended before it could be killed."
    new.stop()
    assert sql(new.database_url, "SELECT max(format) FROM migrations") == [(1,)]
    row(f"Migrate {size:,} events, after a kill half-way", duration(seconds(new.start)), "", "", "")
    rig.settle(new)
    assert answers(new) == answers(old)
    (checkpoint := rig.folder / "checkpoint").write_text(old.client("admin").get_checkpoint().note)
    key = old.data / "checkpoint.pub"
    command(new, "audit", "verify", "--checkpoint", checkpoint, "--key", key)
    return new


def rebuild(which, servers):
    def measure(server):
        return seconds(list, server.client("admin").rebuild_projections())

    work = "Rebuild every view" + (", migrated" if which == "migrated" else "")
    servers.against(work, getattr(servers, which), measure, duration, 3)


def verify(which, servers):
    def measure(server):
        return seconds(command, server, "audit", "verify")

    work = "Verify the log" + (", migrated" if which == "migrated" else "")
    servers.against(work, getattr(servers, which), measure, duration, 1.5)


def batches(admin, skill, number, payload_bytes=0):
    """Batches of three-step runs, encoded beforehand, and the id of the last run in each."""
    live, made, last_ids = admin.resolve(skill=skill), [], []
    with admin.runtime(f"skill/{skill}") as runtime:
        for _ in range(number):
            request = pb.ReportRunsRequest(request_id=secrets.token_hex(16))
            for _ in range(BATCH):
                run = store.run(skill, live.version, agent="agent-0")
                run.steps.add(name="Step 2", duration_seconds=1.5)
                if live.canary_id:
                    routed = runtime.resolve(skill, task_id=run.task_id)
                    run.MergeFrom(started(routed, run.task_id, id=run.id, status=run.status))
                    run.verdict = pb.VERDICT_PASS
                payload = {"summary": prose(payload_bytes, run.id)} if payload_bytes else None
                request.reports.add(run=run, payload=payload)
            made.append(request.SerializeToString())
            last_ids.append(run.id)
    return made, last_ids


async def send(server, requests, at_once):
    bearer = [("authorization", f"Bearer {server.token('admin')}")]
    turns = asyncio.Semaphore(at_once)
    async with grpc.aio.insecure_channel(server.address) as channel:
        call = channel.unary_unary(REPORT)

        async def one(request):
            async with turns:
                assert not pb.Receipt.FromString(await call(request, metadata=bearer)).refused_runs

        await asyncio.gather(*map(one, requests))


def run_rate(servers, skill, payload_bytes, server):
    """Counted until the last run of each batch can be read."""
    admin = server.client("admin")
    requests, last_ids = batches(admin, skill, servers.batches, payload_bytes)
    began = time.perf_counter()
    servers.loop.run(send(server, requests, 4))
    for run_id in last_ids:
        admin.get_run(run_id=run_id)
    return len(requests) * BATCH / (time.perf_counter() - began)


def runs(work, skill, payload_bytes, servers):
    measure = partial(run_rate, servers, skill, payload_bytes)
    servers.against(work, servers.taking_runs, measure, per_second, 4)


def disk(servers):
    """Over three times a round's runs, since tables and indexes grow in steps."""

    def bytes_a_run(server):
        servers.rig.settle(server)
        [(before,)] = sql(server.database_url, _STORED_BYTES)
        for _ in range(3):
            run_rate(servers, "skill-1", 0, server)
        servers.rig.settle(server)
        [(after,)] = sql(server.database_url, _STORED_BYTES)
        return float(after - before) / (3 * servers.batches * BATCH)

    used = {name: bytes_a_run(server) for name, server in servers.taking_runs.items()}
    compare("Disk for a three-step run", used.pop("Playgate"), used, "{:,.0f} B".format, 2)


def activation_seconds(loop, server, behind):
    """The slowest of those that are sent from the moment that the batches are, until they end."""
    admin = server.client("admin")
    requests, _ = batches(admin, "skill-1", behind)

    def activate(_=0):
        live = admin.resolve(skill="skill-3").version
        other = {"resource": "skill/skill-3", "version": 1 if live > 1 else 2, "reason": "Now."}
        time.sleep(0.02)
        return seconds(partial(admin.activate, **other))

    if not behind:
        return statistics.median(map(activate, range(30)))
    with ThreadPoolExecutor(1) as thread:
        sending, times = thread.submit(loop.run, send(server, requests, behind)), []
        while not sending.done():
            times.append(activate())
        sending.result()
    return max(times)


def activation(servers):
    measure = partial(activation_seconds, servers.loop, servers.taking_runs["Playgate"])
    found = alternate({"Playgate": partial(measure, 50), "idle": partial(measure, 0)})
    at_most("The slowest `activate` behind fifty batches of 1,000 reports", 20, found)


def over_the_wire(servers):
    """These have no target, but show what has become slower."""
    pair = servers.pair(0)
    drivers = {server: servers.rig.our_driver("PlaygateGrpc", server) for server in pair.values()}
    for work, *asked, _ in WIRE.values():

        def measure(server, asked=asked):
            return drivers[server](*asked)

        show = per_second if asked[1] > 1 else duration
        servers.against(f"{work}, over gRPC", pair, measure, show, None)


ROWS = {
    "runs": partial(runs, "Reported runs", "skill-1", 0),
    "canary": partial(runs, "Reported runs, under a canary", "skill-2", 0),
    "payloads": partial(runs, "Reported runs, with 1 KB payloads", "skill-1", 1000),
    "disk": disk,
    "activate": activation,
    "rebuild": partial(rebuild, "unchanged"),
    "verify": partial(verify, "unchanged"),
    "wire": over_the_wire,
    "migrated-rebuild": partial(rebuild, "migrated"),
    "migrated-verify": partial(verify, "migrated"),
}

if __name__ == "__main__":
    parser = rows.parser(__doc__)
    parser.add_argument("--batches", type=int, default=30, help="of 1,000 runs, in each round")
    options = rows.read_options(parser, ROWS)
    install()
    with Rig(options.stores) as rig:
        servers = Servers(rig, options)
        timing.header_of_ratios()
        for measure in options.rows:
            measure(servers)
