"""Synced folders: how soon a change reaches one, and what a sync with nothing to do costs."""

import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from playgate import v1 as pb
from tests.benchmarks import store, timing
from tests.benchmarks.prose import sections
from tests.benchmarks.rig import PLAYGATE, Rig, command
from tests.benchmarks.timing import alternate, at_most, compare, duration, seconds
from tests.support import kinds
from tests.support.waiting import until

SKILLS = 500


def install(admin, name):
    skill = pb.Skill(playbook=sections(name, 0), tools=["read"], evals=[store.CASE])
    kinds.install(admin, f"skill/{name}", pb.Content(skill=skill))


def unchanged(server, folder):
    query, sync = ("playbook", "show", "skill-0"), ("sync", folder)
    found = alternate(
        {
            name: partial(timing.p50, lambda _, words=words: command(server, *words))
            for name, words in {"Playgate": sync, "one CLI query": query}.items()
        }
    )
    at_most(f"Sync {SKILLS} unchanged skills", 2, found)


def watched(rig, server, folder):
    admin, file = server.client("admin"), folder / "skill-0" / "SKILL.md"
    environment = os.environ | {"PLAYGATE_DATA": str(server.data)}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    watcher = rig.spawn(PLAYGATE, "sync", folder, "--watch", env=environment, **pipes)
    assert "Watching" in watcher.stderr.readline()
    first, promotions, rollbacks = file.read_text(), [], []
    for _ in range(10):
        change_id, began = store.approved(admin, "skill-0"), time.perf_counter()
        admin.promote(change_id=change_id)
        until(lambda: file.read_text() != first)
        promotions.append(time.perf_counter() - began)
        began = time.perf_counter()
        admin.activate(resource="skill/skill-0", version=1, reason="Back.")
        until(lambda: file.read_text() == first)
        rollbacks.append(time.perf_counter() - began)
    for what, times in {"A promotion": promotions, "A rollback": rollbacks}.items():
        work = (
            f"{what} reaches a watched folder (median {duration(statistics.median(times))}), worst"
        )
        at_most(work, 1, {"Playgate": max(times), "the limit": 1.0})


if __name__ == "__main__":
    with Rig() as rig:
        server, folder = rig.server(), rig.folder / "skills"
        admin = server.client("admin")
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda n: install(admin, f"skill-{n}"), range(SKILLS)))
        rig.settle(server)
        timing.header_of_ratios()
        first = seconds(command, server, "sync", folder)
        compare(f"Sync {SKILLS} skills into an empty folder", first, {}, duration)
        unchanged(server, folder)
        watched(rig, server, folder)
