"""Two server processes on one Postgres, under load, through one fault after another.

`make faults` runs this file. The seed fixes the faults and their order, but not the threads'.
"""

import argparse
import os
import random
import signal
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread

from playgate import v1 as pb
from playgate_client import PlaygateError
from playgate_server.embedded import embedded_postgres
from tests.faults import checks
from tests.faults.load import Load
from tests.support.servers import Server, isolate
from tests.support.store import address_of, proxied
from tests.support.waiting import until


class Cluster:
    def __init__(self, stack, seed):
        self.random = random.Random(seed)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._postgres = stack.enter_context(ExitStack())
        self.url = self._postgres.enter_context(embedded_postgres(self._folder))
        self.proxies = {}
        for name in ("first", "second"):
            proxy, url = stack.enter_context(proxied(self.url))
            (data := self._folder / name).mkdir()
            replica = Server(
                data,
                url,
                demo=True,
                process=True,
                token_folder=self._folder / "first",
                settings={"snapshot_events": 100, "heartbeat_seconds": 0.5},
            )
            stack.callback(replica.close)
            replica.start()
            self.proxies[replica] = proxy
        self.replicas = list(self.proxies)

    def kill_a_replica(self, replica):
        replica.kill()
        self.proxies[replica].hang_up()
        replica.start()

    def kill_a_replica_that_has_just_committed(self, replica):
        assert self._trap_commit(replica, delivered=True).wait(60)
        self.kill_a_replica(replica)

    def cut_a_commit_that_never_arrives(self, replica):
        assert self._trap_commit(replica, delivered=False).wait(60)
        self.proxies[replica].hang_up()

    def cut_the_answer_to_a_commit(self, replica):
        assert self._trap_commit(replica, delivered=True).wait(60)
        self.proxies[replica].hang_up()

    def cut_a_report_of_runs(self, replica):
        delivered = self.random.random() < 0.5
        assert (
            self.proxies[replica].trap(b"FROM json_each(", b"COMMIT", delivered=delivered).wait(60)
        )
        self.proxies[replica].hang_up()

    def kill_a_replica_that_is_taking_runs(self, replica):
        at = self.random.choice([b"COPY payloads", b"COMMIT"])
        assert self.proxies[replica].trap(b"FROM json_each(", at, delivered=True).wait(60)
        self.kill_a_replica(replica)

    def restart_postgres(self, _):
        self._postgres.close()
        self.url = self._postgres.enter_context(embedded_postgres(self._folder))
        for proxy in self.proxies.values():
            proxy.target = address_of(self.url)

    def crash_postgres(self, replica):
        """It stops without a checkpoint, and must recover from its write-ahead log."""
        pid = (self._folder / "postgres/cluster/postmaster.pid").read_text().split()[0]
        os.kill(int(pid), signal.SIGQUIT)
        self.restart_postgres(replica)

    def cut_a_rebuild(self, replica):
        self._stall_a_rebuild(replica)
        self.proxies[replica].hang_up()

    def kill_a_replica_in_a_rebuild(self, replica):
        self._stall_a_rebuild(replica)
        self.kill_a_replica(replica)

    def _trap_commit(self, replica, delivered):
        """At an append, which alone holds request ids, or at the end of one under the lock."""
        at = self.random.choice([b"load-", b"COMMIT"])
        return self.proxies[replica].trap(b"load-", at, delivered=delivered)

    def _stall_a_rebuild(self, replica):
        """While it fills the new tables, half-way through the swap, or as the swap commits."""
        after, at = self.random.choice(
            [(b"_next", b"COPY view_"), (b"_next", b"RENAME TO"), (b"RENAME TO", b"COMMIT")]
        )
        sprung = self.proxies[replica].trap(after, at, delivered=True)
        operator, view = replica.client("operator"), self.random.choice(["changes", "event_index"])

        def rebuild():
            with suppress(PlaygateError):
                list(operator.rebuild_projections(name=view))

        while not sprung.is_set():
            (rebuilding := Thread(target=rebuild, daemon=True)).start()
            until(lambda: sprung.is_set() or not rebuilding.is_alive())


FAULTS = [
    Cluster.kill_a_replica,
    Cluster.kill_a_replica_that_has_just_committed,
    Cluster.kill_a_replica_in_a_rebuild,
    Cluster.cut_a_commit_that_never_arrives,
    Cluster.cut_the_answer_to_a_commit,
    Cluster.cut_a_rebuild,
    Cluster.cut_a_report_of_runs,
    Cluster.kill_a_replica_that_is_taking_runs,
    Cluster.restart_postgres,
    Cluster.crash_postgres,
]


def run(faults, seed):
    """Goes through every kind of fault before it repeats one. Gives the run's figures."""
    with ExitStack() as stack:
        cluster = Cluster(stack, seed)
        runtimes = [each.client("runtime").runtime() for each in cluster.replicas for _ in range(2)]
        load = Load(cluster.replicas, seed)
        stack.callback(load.close)

        def let_commands_land():
            wanted = len(load.acknowledged) + 20
            until(lambda: load.raise_any_failure() or len(load.acknowledged) >= wanted)

        done, deck = Counter(), []
        for _ in range(faults):
            let_commands_land()
            deck = deck or cluster.random.sample(FAULTS, len(FAULTS))
            (fault := deck.pop())(cluster, cluster.random.choice(cluster.replicas))
            done[fault.__name__] += 1
        let_commands_land()
        load.finish()

        url = cluster.url
        checks.nothing_acknowledged_is_lost(url, load.acknowledged)
        checks.nothing_is_applied_twice(url, load.acknowledged)
        counted = checks.every_run_is_kept_and_counted_once(url, load.runs, load.canary)
        assert load.harm_the_canary().canary.verdict == pb.CANARY_VERDICT_HARM
        events = checks.the_log_verifies(url)
        checks.every_watcher_converges(url, runtimes)
        checks.every_view_equals_a_rebuild(url, cluster.replicas[0].client("operator"))
        return {
            **done,
            "commands_acknowledged": len(load.acknowledged),
            "runs_acknowledged": len(load.runs),
            "runs_counted_for_the_canary": counted,
            "reads_checked": load.reads,
            "calls_repeated_in_doubt": load.doubts,
            "events_verified": events,
        }


if __name__ == "__main__":
    isolate()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    for name, figure in run(**vars(parser.parse_args())).items():
        print(f"{figure:>8,}  {name.replace('_', ' ')}")
    print("Every check held.")
