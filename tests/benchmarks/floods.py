"""One principal floods a replica, while others activate, resolve and propose.

    python -m tests.benchmarks.floods [--seconds N] [FLOOD ...]

Each flood gets a new server, which is first measured idle. The flooder is a process of its own.
It exits 1 if a p99 is over 20 times idle.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import grpc

from playgate import v1 as pb
from playgate_client import Client
from tests.benchmarks.rig import Rig, memory
from tests.benchmarks.timing import duration, header, p99, row, seconds, verdict
from tests.support.model_server import ModelServer

TARGET = 20
MODEL_SECONDS = 0.5
SLOW_SCHEMA = json.dumps({"type": [{"n": n} for n in range(20_000)]})
_PROPOSE = "ChangeCommandService/Propose"
_PREVIEW = "ChangeQueryService/PreviewChange"

NOBODY = {"kind": pb.PRINCIPAL_KIND_PERSON}
SERVICE = {"kind": pb.PRINCIPAL_KIND_SERVICE, "access": {"proposes": ["skill", "module"]}}
ADMIN = {"kind": pb.PRINCIPAL_KIND_PERSON, "access": {"roles": [pb.ROLE_ADMIN]}}
RUNTIME = {"kind": pb.PRINCIPAL_KIND_SERVICE, "access": {"roles": [pb.ROLE_RUNTIME]}}


def skill(goal, cases=1, **step):
    evals = [{"name": f"c{n}", "ask": f"{n}?", "checks": [{"min_length": 1}]} for n in range(cases)]
    playbook = {"goal": goal, "steps": [{"name": "work", "do": "Work.", **step}]}
    return pb.Content(skill={"playbook": playbook, "evals": evals})


def proposal(content, name="skill/flood"):
    return pb.ProposeRequest(draft={"resource": name, "content": content}, reason="Flood.")


class Flooder:
    """Calls past the SDK, which would back off. Each caller sends again once it is answered."""

    def __init__(self, address, token):
        self.channel = grpc.aio.insecure_channel(address)
        self.metadata = [("authorization", f"Bearer {token}")]
        self.outcomes = Counter()

    async def call(self, method, request):
        raw = request if isinstance(request, bytes) else request.SerializeToString()
        return await self.counted(self.open("unary_unary", method, raw))

    def open(self, kind, method, request):
        return getattr(self.channel, kind)(f"/playgate.v1.{method}")(
            request, metadata=self.metadata
        )

    async def counted(self, answer):
        try:
            response = await answer
        except grpc.aio.AioRpcError as error:
            self.outcomes[error.code().name] += 1
            return None
        self.outcomes["OK"] += 1
        return response

    async def repeat(self, callers, step):
        serial = count()

        async def caller():
            while True:
                await step(next(serial))

        await asyncio.gather(*(caller() for _ in range(callers)))


async def slow_schemas(flooder):
    raw = (request := proposal(skill("Stall.", output_schema=SLOW_SCHEMA))).SerializeToString()
    preview = pb.PreviewChangeRequest(draft=request.draft).SerializeToString()
    calls = (_PROPOSE, raw), (_PREVIEW, preview)
    await flooder.repeat(16, lambda n: flooder.call(*calls[n % 2]))


async def previews(flooder):
    """Each is just small enough to be checked on the event loop."""
    raw = pb.PreviewChangeRequest(draft=proposal(skill("Look.", 140)).draft).SerializeToString()
    await flooder.repeat(64, lambda _: flooder.call(_PREVIEW, raw))


async def large_modules(flooder):
    parts = [{"name": f"s{n}", "content": skill("Many.", 1000)} for n in range(10)]
    raw = proposal(pb.Content(module={"parts": parts}), "module/flood").SerializeToString()
    await flooder.repeat(1, lambda _: flooder.call(_PROPOSE, raw))


async def silent_uploads(flooder):
    calls = [flooder.open("stream_unary", "FileService/UploadFiles", None) for _ in range(256)]
    await asyncio.gather(*map(flooder.counted, calls))


async def long_etags(flooder):
    raw = pb.WatchRequest(etags=[f"{n:040000}" for n in range(100)]).SerializeToString()
    calls = []
    for _ in range(75):  # They would hold all of the bytes that requests may.
        calls.append(flooder.open("unary_stream", "ServingService/Watch", raw))
        await flooder.counted(calls[-1].read())
    await asyncio.Event().wait()


async def proposals(flooder):
    await flooder.repeat(256, lambda n: flooder.call(_PROPOSE, proposal(skill(f"Way {n}."))))


async def rejected_prompts(flooder):
    async def step(n):
        if receipt := await flooder.call(_PROPOSE, proposal(skill(f"Way {n}."))):
            reject = pb.RejectRequest(
                change_id=pb.Receipt.FromString(receipt).change_id, reason="No."
            )
            await flooder.call("ChangeCommandService/Reject", reject)

    await flooder.repeat(64, step)


async def files(flooder):
    def step(n):
        chunk = pb.UploadFilesRequest(chunks=[b"file %9d\n" % n * 70_000]).SerializeToString()
        upload = flooder.open("stream_unary", "FileService/UploadFiles", iter([chunk]))
        return flooder.counted(upload)

    await flooder.repeat(16, step)


async def executions(flooder):
    raw = pb.StartExecutionRequest(skill="served").SerializeToString()
    await flooder.repeat(256, lambda _: flooder.call("ExecutionCommandService/StartExecution", raw))


async def activations(flooder):
    raw = pb.ActivateRequest(resource="skill/served", version=1, reason="Me too.")
    await flooder.repeat(256, lambda _: flooder.call("ChangeCommandService/Activate", raw))


FLOODS = {
    "schemas-no-role": (slow_schemas, NOBODY),
    "schemas": (slow_schemas, ADMIN),
    "previews": (previews, ADMIN),
    "modules": (large_modules, SERVICE),
    "silent-uploads": (silent_uploads, SERVICE),
    "long-etags": (long_etags, RUNTIME),
    "proposals": (proposals, SERVICE),
    "rejections": (rejected_prompts, SERVICE),
    "files": (files, SERVICE),
    "executions": (executions, NOBODY),
    "activations": (activations, NOBODY),
}


async def flood(name, address, for_seconds):
    flooder = Flooder(address, input())
    print("flooding", flush=True)
    with suppress(TimeoutError):
        async with asyncio.timeout(for_seconds):
            await FLOODS[name][0](flooder)
            await asyncio.Event().wait()  # Its streams stay open.
    print(", ".join(f"{n:,} {code}" for code, n in flooder.outcomes.most_common()) or "none yet")


def serve_model():
    with ModelServer() as model:
        model.answer = lambda _: time.sleep(MODEL_SECONDS) or "Done."
        print(model.url, flush=True)
        sys.stdin.read()


class Others:
    """An admin and a runtime. A refusal, which the SDK would retry, counts as the time it costs."""

    def __init__(self, rig, server):
        self.admin, self._pid = server.client("admin"), server.process.pid
        self._serial = count()
        for goal in ("First.", "Second."):
            change_id = self._propose(content=skill(goal, cases=0))
            self.admin.approve_without_evals(change_id=change_id, reason="To begin with.")
            self.admin.promote(change_id=change_id)
        token = self.admin.create_principal(name="runtime", **RUNTIME).token
        self._runtime, self._live = rig.enter_context(Client(server.address, token)), 2

    def _propose(self, content):
        draft = {"resource": "skill/served", "content": content}
        return self.admin.propose(draft=draft, reason="To measure.").change_id

    def activate(self):
        self._live = 3 - self._live
        self.admin.activate(resource="skill/served", version=self._live, reason="Incident.")

    def resolve(self):
        self._runtime.resolve(skill="served")

    def propose(self, cases=0):
        return self._propose(skill(f"Goal {next(self._serial)}.", cases))

    def fix(self):
        self.admin.wait_for_evals(self.propose(cases=1))

    def measure(self, for_seconds):
        """The p99 of each call, and the most memory that the server and its children had."""
        times = {call: [] for call in (self.activate, self.resolve, self.propose)}
        most, end = 0, time.perf_counter() + for_seconds
        while time.perf_counter() < end:
            for call, found in times.items():
                found.append(seconds(call))
            if len(found) % 10 == 1:
                most = max(most, memory(self._pid))
        return [p99(found) for found in times.values()], max(most, memory(self._pid))


def run(name, for_seconds):
    """Whether the others kept to the target."""
    itself = sys.executable, "-m", "tests.benchmarks.floods"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Rig() as rig:
        settings = {}
        if with_model := name == "proposals":
            url = rig.spawn(*itself, "--model", **pipes).stdout.readline().strip()
            settings = {"anthropic_api_key": "key", "anthropic_base_url": url}
        server = rig.server(**settings)
        others = Others(rig, server)
        token = others.admin.create_principal(name="flooder", **FLOODS[name][1]).token
        others.fix()
        idle_fix = seconds(others.fix)
        idle, idle_memory = others.measure(for_seconds / 2)
        flooding = for_seconds + (3 if with_model else 0.5)
        flooder = rig.spawn(
            *itself, name, f"--at={server.address}", f"--seconds={flooding}", **pipes
        )
        print(token, file=flooder.stdin, flush=True)
        flooder.stdout.readline()
        busy, busy_memory = others.measure(for_seconds)
        fix = f"{duration(idle_fix)} → {duration(seconds(others.fix))}" if with_model else ""
        ratios = [now / before for now, before in zip(busy, idle, strict=True)]
        cells = (f"{duration(now)} ({ratio:.1f}x)" for now, ratio in zip(busy, ratios, strict=True))
        answers = flooder.stdout.readline().strip()
        target = verdict(f"at most {TARGET}x", held := max(ratios) <= TARGET)
        row(name, *cells, target, f"{idle_memory:.0f} → {busy_memory:.0f}", fix, answers)
        server.kill()
        return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("floods", nargs="*", help=f"of {', '.join(FLOODS)}; by default, all")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--at", help=argparse.SUPPRESS)
    parser.add_argument("--model", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.model:
        serve_model()
    elif options.at:
        asyncio.run(flood(options.floods[0], options.at, options.seconds))
    else:
        calls = (f"`{name}` p99 (x idle)" for name in ("activate", "Resolve", "propose"))
        header("Flood", *calls, "Target", "Memory, MiB", "A one-case fix", "The flooder's answers")
        held = [run(name, options.seconds) for name in options.floods or FLOODS]
        sys.exit(not all(held))


if __name__ == "__main__":
    main()
