"""One workload, which `our_drivers` and `peer_drivers` send through each contender's interface.

A driver is a process of its own, in the contender's environment. Each line of its input names a
measure and a number of callers or of runs, and is answered with the figure.
"""

import json
import random
import statistics
import sys
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from secrets import token_hex
from typing import NamedTuple

from tests.benchmarks import timing
from tests.benchmarks.prose import prose

SKILLS = 200
BATCH = 500  # About what OpenTelemetry sends at once.


class Run(NamedTuple):
    id: str
    skill: str
    reply: str


class Driver:
    """Has `create`, `propose` and `promote` a version, and `fetch` the live version's text.

    For runs it can `encode` and `report` a batch, and tell whether the server `has` some.
    """

    http = None

    def __init__(self):
        self.names = [f"{type(self).__name__.lower()}-{n}" for n in range(SKILLS)]
        self.texts = {name: prose(4000, name) for name in self.names}
        self.live, self.edits = {}, count(1)

    def create(self, name):
        pass

    def review(self, versions):
        """Whatever must come between a proposal and its promotion. It is not timed."""

    def text(self, name, edit):
        return f"Edit {edit}. {self.texts[name]}"

    def load(self, callers):
        with ThreadPoolExecutor(callers) as threads:
            list(threads.map(self.create, self.names))
        return self.promotions(callers, at_least=0)

    def checked_fetch(self, number):
        name = self.names[number % SKILLS]
        assert f"Edit {self.live[name]}. " in self.fetch(name)

    def next_proposal(self, number):
        name, edit = self.names[number % SKILLS], next(self.edits)
        version = self.propose(name, edit)
        assert version
        return name, edit, version

    def fetches(self, callers):
        return _speed(self.checked_fetch, callers)

    def proposals(self, callers):
        return _speed(self.next_proposal, callers)

    def promotions(self, callers, at_least=0.5):
        each, total = [], 0
        with ThreadPoolExecutor(callers) as threads, ThreadPoolExecutor(4) as helpers:
            while not each or total < at_least:
                proposed = list(helpers.map(self.next_proposal, range(SKILLS)))
                self.review([version for _, _, version in proposed])
                began = time.perf_counter()
                each += threads.map(lambda p: timing.seconds(self.promote, p[0], p[2]), proposed)
                total += time.perf_counter() - began
                self.live = {name: edit for name, edit, _ in proposed}
                list(helpers.map(self.checked_fetch, range(0, SKILLS, 10)))
        return len(each) / total if callers > 1 else statistics.median(each)

    def cached(self, _):
        """Seconds for one fetch from the SDK's own memory. Each is for another task."""
        tasks = [f"t-{number}" for number in range(50_000)]
        with self.cached_fetch() as (fetch, names):
            timer = timeit.Timer(f"for task in tasks: {fetch}", globals={"tasks": tasks, **names})
            return statistics.median(timer.repeat(3, 1)) / len(tasks)

    def runs(self, number):
        """Runs a second, each with 1 KB of its own, counted until they can be queried."""
        chance = random.Random()
        runs = [
            Run(token_hex(16), chance.choice(self.names), prose(1000, token_hex(8)))
            for _ in range(number)
        ]
        batches = [runs[start : start + BATCH] for start in range(0, number, BATCH)]
        send, began = self.sender(batches), time.perf_counter()
        send()
        while not self.has([batch[-1] for batch in batches]):
            assert time.perf_counter() < began + 300, "The runs never arrived."
            time.sleep(0.05)
        taken = time.perf_counter() - began
        assert self.has(chance.sample(runs, 50))
        return number / taken

    def sender(self, batches):
        """They are encoded beforehand, since the sender shares the server's cores."""
        bodies = list(map(self.encode, batches))

        def send():
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(self.report, bodies))

        return send


def _speed(call, callers):
    if callers == 1:
        return timing.p50(call)
    # Many callers get longer, or the time to connect and to drain would count for much.
    return timing.rate(call, callers, seconds=1 if callers <= 8 else 2)


class KeepAlive(threading.local):
    """The HTTP client of every contender, with a connection for each thread."""

    def __init__(self, address, **headers):
        self.connection, self._headers = HTTPConnection(address), headers

    def call(self, method, path, body=None, content_type="application/json"):
        self.connection.request(method, path, body, {"content-type": content_type, **self._headers})
        response = self.connection.getresponse()
        data = response.read()
        assert response.status < 300, data
        return data

    def json(self, method, path, body=None):
        return json.loads(self.call(method, path, body and json.dumps(body).encode()) or "null")


def serve(drivers):
    answers, sys.stdout = sys.stdout, sys.stderr
    driver = drivers[sys.argv[1]](*sys.argv[2:])
    for line in sys.stdin:
        measure, number = line.split()
        if driver.http:
            driver.http.connection.close()  # The server has closed it, if it was idle for long.
        print(getattr(driver, measure)(int(number)), file=answers, flush=True)
