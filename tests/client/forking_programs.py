"""Programs that fork. Each runs in an interpreter of its own, and prints what it found as JSON."""

import asyncio
import ctypes
import json
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import cache

from playgate_client import AsyncClient, Client, PlaygateError
from tests.client.steps import RESOURCE, SKILL, activate
from tests.support.waiting import until


def in_child(work, leave=os._exit, fork=os.fork):
    """What `work` gives or raises in a forked child."""
    reading, writing = os.pipe()
    if not (pid := fork()):
        signal.alarm(60)
        try:
            result = work()
        except PlaygateError as error:
            result = str(error)
        os.write(writing, json.dumps(result).encode())
        leave(0)
    os.close(writing)
    with open(reading) as pipe:
        result = pipe.read()
    assert os.waitpid(pid, 0)[1] == 0
    return json.loads(result)


@cache
def shared_runtime():
    return Client().runtime()


def report(run_id):
    runtime = shared_runtime()
    with runtime.run(runtime.resolve(SKILL), run_id=run_id):
        pass


def roll_back_round_forks():
    client, runtime = Client(), shared_runtime()

    def follow():
        first = runtime.resolve(SKILL).version
        activate(client, 2)
        until(lambda: runtime.resolve(SKILL).version == 2)
        return [first, in_child(lambda: runtime.resolve(SKILL).version)]

    def roll_back_before_first_use():
        activate(client, 1)
        return runtime.resolve(SKILL).version

    seen = [in_child(roll_back_before_first_use), in_child(follow, sys.exit)]
    until(lambda: runtime.resolve(SKILL).version == 2)
    return [*seen, runtime.error, client.resolve(skill=SKILL).version]


def fork_while_threads_call():
    client, runtime, done = Client(), shared_runtime(), threading.Event()

    def call():
        while not done.is_set():
            client.get_principal()

    def use():
        return [runtime.resolve(SKILL).version, Client().resolve(skill=SKILL).version]

    (caller := threading.Thread(target=call)).start()
    try:
        return [in_child(use) for _ in range(10)]
    finally:
        done.set()
        caller.join()


def report_from_workers(method):
    shared_runtime()
    context = multiprocessing.get_context(method)
    (worker := context.Process(target=report, args=["process"])).start()
    worker.join()
    with ProcessPoolExecutor(1, context) as executor:
        executor.submit(report, "executor").result()
    with context.Pool(1) as pool:
        pool.apply(report, ["pool"])


def fork_with_reports_waiting():
    runtime = shared_runtime()
    report("queued")
    with runtime.run(runtime.resolve(SKILL), run_id="open"):
        counts = in_child(lambda: report("child") or runtime.reports, sys.exit)
    runtime.flush(30)
    return [counts, runtime.reports]


def fork_in_an_outage():
    runtime = shared_runtime()
    print(flush=True)
    input()  # The server is now out of reach.
    report("parent")
    runtime.flush(0.05)  # Its call is now under way.
    seen = in_child(lambda: [runtime.resolve(SKILL).version, runtime.stale])
    print(flush=True)
    input()
    return [seen, runtime.flush(30)]


def fork_with_a_fetched_file():
    runtime = shared_runtime()
    skill = runtime.resolve(SKILL)
    runtime.file(skill, "a.txt")
    before = sorted(os.walk(os.environ["TMPDIR"]))
    seen = in_child(lambda: runtime.file(skill, "a.txt").decode(), sys.exit)
    return [seen, sorted(os.walk(os.environ["TMPDIR"])) == before]


def fork_with_an_obstacle(obstacle):
    client, runtime, asynchronous = Client(), shared_runtime(), AsyncClient()

    async def ask():
        return (await asynchronous.get_principal()).name

    if obstacle == "stream":
        next(stream := client.watch(resources=[RESOURCE]))
    uses = [
        lambda: runtime.resolve(SKILL),
        client.get_principal,
        lambda: Client().runtime(),
        lambda: asyncio.run(ask()),
    ]
    seen = [in_child(use, sys.exit) for use in uses]
    if obstacle == "stream":
        activate(client, 1)
        next(message for message in stream if message.entries)
    return [seen, client.get_principal().name]


def fork_from_c():
    shared_runtime()
    return in_child(lambda: report("child"), fork=ctypes.PyDLL(None).fork)


def fork_before_connecting():
    client = Client()
    return in_child(lambda: client.runtime().resolve(SKILL).version)


def fork_on_an_event_loop():
    client = AsyncClient()

    async def ask():
        return (await client.get_principal()).name

    async def main():
        first = await ask()
        child = await asyncio.to_thread(in_child, lambda: asyncio.run(ask()))
        return [first, child, await ask()]

    return asyncio.run(main())


def fork_during_an_async_call():
    client, forking = AsyncClient(), threading.Event()

    async def ask():
        return (await client.get_principal()).name

    async def attempt():
        call = asyncio.create_task(ask())
        await asyncio.sleep(0)
        forking.clear()
        loop = asyncio.get_running_loop()
        child = loop.run_in_executor(None, in_child, lambda: asyncio.run(ask()))
        forking.wait()  # Blocks the loop, so the call is still open when the fork begins.
        return [await call, await child]

    async def main():
        await ask()
        os.register_at_fork(before=forking.set)  # After the SDK's own hook, so it runs first.
        for _ in range(20):  # On a busy machine a call can outlast the SDK's pause.
            if (seen := await attempt()) == ["ada", "ada"]:
                break
        return seen

    return asyncio.run(main())


def fork_after_closing_an_async_client():
    async def ask():
        async with AsyncClient() as client:
            try:
                await client.resolve(skill="nothing")
            except PlaygateError as error:
                return error.reason.name

    return [asyncio.run(ask()), in_child(lambda: asyncio.run(ask()))]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
