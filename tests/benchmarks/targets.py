"""`make bench`: Playgate beside bare limits, and with --peers beside other registries.

The other targets are measured by `released` (beside the last release), `floods` (one caller's
flood) and `growth` (a large store beside a small one). `stores` builds their stores ahead of time.
"""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import cycle

from playgate_server.settings import Settings
from tests.benchmarks import claims, fanout, peers, rows, store, timing
from tests.benchmarks.rig import Rig, command, memory, restart_seconds
from tests.benchmarks.timing import alternate, at_most, compare, duration, per_second, race

# Each is the work, the driver's measure, the callers and the target.
WIRE = {
    "fetch-8": ("Fetch the live version, 8 callers", "fetches", 8, 20),
    "fetch-1": ("Fetch, 1 caller, p50", "fetches", 1, 10),
    "propose-8": ("Proposals, 8 callers", "proposals", 8, 5),
    "propose-64": ("Proposals, 64 callers", "proposals", 64, 7),
    "propose-1": ("Propose, 1 caller, p50", "proposals", 1, 4),
    "promote-8": ("Promotions, 8 callers", "promotions", 8, 7),
    "promote-64": ("Promotions, 64 callers", "promotions", 64, 10),
    "promote-1": ("Promote, 1 caller, p50", "promotions", 1, 4),
}
INTERFACES = {
    "PlaygateHttp": "over HTTP",
    "PlaygateJson": "over HTTP, in JSON",
    "PlaygateGrpc": "over gRPC",
    "PlaygateSdk": "through the SDK",
}
SNAPSHOT_EVENTS = Settings.model_fields["snapshot_events"].default


class Contenders:
    """Each is started by the first row that needs it."""

    def __init__(self, rig, options):
        self.rig, self.options = rig, options

    @cached_property
    def server(self):
        return self.rig.server()

    @cached_property
    def ours(self):
        return {name: self.rig.our_driver(name, self.server) for name in INTERFACES}

    @cached_property
    def peers(self):
        names = ("Phoenix", "MLflow") if self.options.peers else ()
        return {name: peers.Peer(self.rig, name.lower()) for name in names}

    @cached_property
    def theirs(self):
        return {
            f"{name} ({via})": peer.driver(via)
            for name, peer in self.peers.items()
            for via in ("HTTP", "SDK")
        }

    def turns(self, drivers, *measure):
        def settled(driver):
            self.rig.settle(self.server)
            return driver(*measure)

        return {name: partial(settled, driver) for name, driver in drivers.items()}


def through_each_interface(work, ours, theirs, show, targets):
    for number, (name, way) in enumerate(INTERFACES.items()):
        title = f"… {way}" if number else f"{work}, {way}"
        compare(title, ours[name], theirs, show, targets.get(name))


def over_the_wire(work, measure, callers, target, contenders):
    rig, drivers = contenders.rig, contenders.ours
    targets = dict.fromkeys(INTERFACES, target)
    if with_echo := (measure, callers) == ("fetches", 8):
        drivers = drivers | {"Echo": rig.driver("our_drivers", "Echo", rig.bare_server(), "-", "")}
        del targets["PlaygateGrpc"], targets["PlaygateSdk"]  # gRPC is held to the echo instead.
    ours, theirs = race(
        contenders.turns(drivers, measure, callers),
        contenders.turns(contenders.theirs, measure, callers),
        higher_wins=callers > 1,
    )
    show = per_second if callers > 1 else duration
    through_each_interface(work, ours, theirs, show, targets)
    if with_echo:
        echo = {"bare gRPC": ours["Echo"]}
        compare("… over gRPC, beside an echo", ours["PlaygateGrpc"], echo, show, 0.9)


def resolve_in_the_sdk(contenders):
    caches = {}
    if contenders.peers:
        python = peers.python("langfuse")
        caches["MLflow"] = contenders.theirs["MLflow (SDK)"]
        caches["Langfuse"] = contenders.rig.driver("peer_drivers", "LangfuseSdk", "", python=python)
    ours, theirs = race(
        contenders.turns({"SDK": contenders.ours["PlaygateSdk"]}, "cached", 1),
        contenders.turns(caches, "cached", 1),
        higher_wins=False,
    )
    compare("Resolve in the SDK, under a canary", ours["SDK"], theirs, duration, 6)


def runs(contenders):
    """Phoenix gets a tenth as many, which keeps it busy for at least as long."""
    phoenix = {name: each for name, each in contenders.theirs.items() if "Phoenix" in name}
    ours, theirs = race(
        contenders.turns(contenders.ours, "runs", contenders.options.runs),
        contenders.turns(phoenix, "runs", contenders.options.runs // 10),
        higher_wins=True,
    )
    work = "Runs with a 1 KB payload, until they can be queried"
    through_each_interface(work, ours, theirs, per_second, dict.fromkeys(INTERFACES, 20))


def watchers(contenders):
    rig = contenders.rig
    server, bare_address = rig.server(rows.SMALL_STORE), rig.bare_server()
    next_change = partial(store.approved, server.client("admin"), "skill-0")
    with asyncio.Runner() as loop:

        def p99(address, next_change):
            return loop.run(
                fanout.p99(address, server.token("admin"), "skill/skill-0", next_change)
            )

        found = alternate(
            {
                "Playgate": partial(p99, server.address, next_change),
                "a bare fan-out": partial(p99, bare_address, str),
            }
        )
    at_most(f"A promotion reaches {fanout.WATCHERS:,} watchers, p99", 1.5, found)
    server.close()


def memory_in_use(contenders):
    """Each has served, changed and, but for MLflow, taken runs. Only Playgate's store is large."""
    rig, size = contenders.rig, contenders.options.size
    server = rig.server(size)
    admin, driver = server.client("admin"), rig.our_driver("PlaygateHttp", server)
    for number in range(size // 100):
        admin.resolve(skill=f"skill-{number}")
    driver("runs", contenders.options.runs)
    if contenders.peers:
        contenders.theirs["Phoenix (HTTP)"]("runs", contenders.options.runs // 10)
    for each in (driver, *contenders.theirs.values()):
        each("fetches", 8)
    theirs = {name: peer.memory() for name, peer in contenders.peers.items()}
    work = f"Memory of all the server's processes, {size:,} events and runs"
    compare(work, memory(server.process.pid), theirs, timing.mebibytes, 2.5)
    list(admin.rebuild_projections())
    compare("… after a rebuild", memory(server.process.pid), theirs, timing.mebibytes, 2.5)
    server.close()


def restart(contenders):
    """A crash comes half-way between two snapshots, as it does on average."""
    rig, size = contenders.rig, contenders.options.size
    server = rig.server(size)
    admin = server.client("admin")
    halfway = admin.get_projection_status().head + min(SNAPSHOT_EVENTS // 2, size // 20)

    def ship_edits(first):
        skills = cycle(range(first, size // 100, 4))
        while admin.position < halfway:
            admin.promote(change_id=store.approved(admin, f"skill-{next(skills)}"))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(ship_edits, range(4)))
    rig.settle(server)
    crashed, theirs = race(
        {"Playgate": partial(restart_seconds, server, server.kill)},
        {name: peer.restart_seconds for name, peer in contenders.peers.items()},
        higher_wins=False,
    )
    stopped = alternate({"Playgate": partial(restart_seconds, server, server.stop)})
    work = f"Restart to first answer, {size:,} events and runs"
    compare(work, stopped["Playgate"], theirs, duration, 7)
    compare("… after a crash", crashed["Playgate"], theirs, duration, 7)
    server.close()


def one_cli_query(contenders):
    server = contenders.rig.server(contenders.options.size)
    processes = {
        "Playgate": lambda _: command(server, "playbook", "show", "skill-0"),
        "`import grpc`": lambda _: subprocess.check_call([sys.executable, "-c", "import grpc"]),
    }
    found = alternate({name: partial(timing.p50, each) for name, each in processes.items()})
    at_most("One CLI query, whole process", 2, found)
    server.close()


ROWS = {
    **{name: partial(over_the_wire, *row) for name, row in WIRE.items()},
    "resolve": resolve_in_the_sdk,
    "runs": runs,
    "memory": memory_in_use,
    "restart": restart,
    "watchers": watchers,
    "cli": one_cli_query,
    "evals": lambda contenders: claims.measure(contenders.rig, claims.evals),
}

if __name__ == "__main__":
    parser = rows.parser(__doc__)
    parser.add_argument("--peers", action="store_true", help="use `make bench-peers` for this")
    parser.add_argument("--runs", type=int, default=20_000, help="reported in each round")
    options = rows.read_options(parser, ROWS)
    with Rig(options.stores) as rig:
        contenders = Contenders(rig, options)
        timing.header_of_ratios()
        for row in options.rows:
            row(contenders)
