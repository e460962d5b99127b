"""Every RPC through each interface, and every command, on small and large inputs.

It prints the worst gaps first, and fails if an RPC or a command is left out. A small RPC's time is
a median of three. The rest are taken once, which is enough to find a gap. The model is a loopback
server that answers at once.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from tests.benchmarks import wide_commands, wide_rpcs
from tests.benchmarks.rig import THIS_TREE, Rig
from tests.benchmarks.timing import ROUNDS, duration, header, p50, row
from tests.benchmarks.wide_inputs import Company, Size, Subject
from tests.benchmarks.wide_interfaces import Cli, Grpc, Http, Json, Sdk, command_names
from tests.support.rpcs import RPCS

INTERFACES = {"grpc": Grpc, "http": Http, "json": Json, "sdk": Sdk, "cli": Cli}
WORST = 30


class Time(NamedTuple):
    name: str
    interface: str
    input: str
    seconds: float


class Survey:
    def __init__(self, company, interfaces, scale):
        self.company, self.interfaces, self.scale = company, interfaces, scale
        self.times = []

    def measure(self, input, rpcs, commands, who="admin"):
        """Each of the two is given the interface that it should use."""
        for interface in self.interfaces:
            print(f"{input}, through {interface}", file=sys.stderr)
            self.company.settle()
            if interface == "cli":
                commands(timed := Cli(self.company))
            else:
                rpcs(timed := INTERFACES[interface](self.company, who))
            self.times += [
                Time(name, interface, input, statistics.median(each))
                for name, each in timed.times.items()
            ]

    def small(self):
        def rpcs(timed):
            for _ in range(ROUNDS):
                wide_rpcs.everything(self.company, timed)
            wide_rpcs.whole_store(timed)
            require_all(RPCS.keys(), timed)

        def commands(timed):
            wide_commands.everything(self.company, timed)
            require_all(set(command_names()) - wide_commands.UNTIMED.keys(), timed)

        self.measure("Small", rpcs, commands)

    def large_skill(self, input, size):
        self.measure(
            input,
            lambda timed: wide_rpcs.life_of_a_skill(self.company, Subject(size), timed),
            lambda timed: wide_commands.life_of_a_skill(self.company, Subject(size), timed),
        )

    def playbook(self):
        self.large_skill(f"{200 // self.scale} KB playbook", Size(steps=1000 // self.scale))

    def files(self):
        self.large_skill(f"{5 / self.scale:g} MB folder", Size(files=100 // self.scale))

    def cases(self):
        self.large_skill(f"{1000 // self.scale:,} cases", Size(cases=1000 // self.scale))

    def many(self):
        """Full batches of runs and scores, half as many skills, and many groups and webhooks."""
        company, number = self.company, 1000 // self.scale
        with company.crowded(number):
            self.measure(
                f"Up to {number:,} of each",
                partial(wide_rpcs.crowd, company, number),
                partial(wide_commands.crowd, company, number),
            )

    def queue(self):
        self.company.fill_queue(changes := 10_000 // self.scale)
        for who, awaiting in ("lead", 5), ("admin", 50):
            self.measure(
                f"{changes:,} open, as {who}",
                partial(wide_rpcs.queue, awaiting),
                partial(wide_commands.queue, who),
                who,
            )
        whole_store = partial(wide_commands.whole_store, self.company)
        self.measure("All of that", wide_rpcs.whole_store, whole_store)

    def floor(self, interface):
        """The least that a call costs."""
        if interface == "cli":
            return p50(lambda _: subprocess.check_call([sys.executable, "-c", "import grpc"]))
        timed = INTERFACES[interface](self.company)
        return p50(lambda _: timed.get_principal(), 0.3)


def require_all(names, timed):
    assert not (missed := names - timed.times.keys()), f"Not covered: {sorted(missed)}"


def show_worst(title, times, beside):
    header(title, "Through", "Input", "Time", "Beside", "Ratio")
    for each in sorted(times, key=lambda each: -each.seconds / beside(each))[:WORST]:
        cells = (
            duration(each.seconds),
            duration(beside(each)),
            f"{each.seconds / beside(each):,.1f}",
        )
        row(f"`{each.name}`", each.interface, each.input, *cells)


def show_all(interface, times):
    inputs, by_name = list(dict.fromkeys(each.input for each in times)), defaultdict(dict)
    for each in times:
        by_name[each.name][each.input] = each.seconds
    header(f"Through {interface}", *inputs)
    for name, found in sorted(by_name.items(), key=lambda each: -max(each[1].values())):
        row(f"`{name}`", *(duration(found[each]) if each in found else "" for each in inputs))


def show(times, floors):
    rpcs, commands = ([t for t in times if (t.interface == "cli") is cli] for cli in (False, True))
    quickest = {}
    for each in sorted(rpcs, key=lambda each: each.seconds):
        quickest.setdefault((each.name, each.input), each.seconds)
    show_worst("Beside `GetPrincipal`", rpcs, lambda each: floors[each.interface])
    show_worst("Beside the quickest interface", rpcs, lambda each: quickest[each.name, each.input])
    show_worst("Beside `import grpc`", commands, lambda each: floors[each.interface])
    for interface in floors:
        show_all(interface, [each for each in times if each.interface == interface])
    header("Not timed", "Why")
    for name, why in wide_commands.UNTIMED.items():
        row(f"`{name}`", why)


if __name__ == "__main__":
    inputs = ["small", "playbook", "files", "cases", "many", "queue"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a twentieth of each large size")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--inputs", nargs="+", choices=inputs, default=inputs)
    options = parser.parse_args()
    for package in ("proto", "kernel", "projections", "clients", "deploy"):
        compileall.compile_dir(THIS_TREE.folder / package, quiet=2)  # Or a first run would pay.
    with Rig() as rig:
        survey = Survey(Company(rig), options.through, 20 if options.quick else 1)
        floors = {interface: survey.floor(interface) for interface in options.through}
        try:
            for name in options.inputs:
                getattr(survey, name)()
        finally:
            show(survey.times, floors)
