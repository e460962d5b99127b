"""The drivers' workload through each of Playgate's interfaces."""

import json
from contextlib import contextmanager
from functools import partial

import grpc
from google.protobuf import json_format

from playgate import v1 as pb
from playgate_client import Client
from tests.benchmarks.drivers import Driver, KeepAlive, serve
from tests.benchmarks.prose import sections

FETCH = "/playgate.v1.ServingService/Resolve"
PROPOSE = "/playgate.v1.ChangeCommandService/Propose"
PROMOTE = "/playgate.v1.ChangeCommandService/Promote"
REPORT = "/playgate.v1.RunCommandService/ReportRuns"


class PlaygateSdk(Driver):
    def __init__(self, server, token, http_address):
        super().__init__()
        self.client = Client(server, token)
        self.playbooks = {name: pb.Playbook(**sections(name, 0)) for name in self.names}

    def create(self, name):
        case = {"name": "opens", "ask": "Begin.", "expect": [{"tool": "read"}]}
        skill = {"playbook": self.playbooks[name], "tools": ["read"], "evals": [case]}
        draft = {"resource": f"skill/{name}", "content": {"skill": skill}}
        self.review([change_id := self.client.propose(draft=draft, reason="New.").change_id])
        self.client.promote(change_id=change_id)

    def draft(self, name, edit):
        draft = pb.Draft(resource=f"skill/{name}", playbook=self.playbooks[name])
        draft.playbook.steps[-1].do = self.last_step(name, edit)["do"]
        return draft

    def last_step(self, name, edit):
        return {"name": "Step 7", "do": f"Edit {edit}. {self.texts[name][:400]}"}

    def propose(self, name, edit):
        return self.client.propose(draft=self.draft(name, edit), reason="Better.").change_id

    def review(self, versions):
        for change_id in versions:
            self.client.wait_for_evals(change_id)
            self.client.approve_without_evals(change_id=change_id, reason="No model here.")

    def promote(self, name, version):
        self.client.promote(change_id=version)

    def fetch(self, name):
        return self.client.resolve(skill=name).prompt

    @contextmanager
    def cached_fetch(self):
        name, _, change_id = self.next_proposal(0)
        self.review([change_id])
        self.client.start_canary(change_id=change_id, percent=10)
        with self.client.runtime(f"skill/{name}") as runtime:
            assert len({runtime.resolve(name, task_id=f"t-{n}").prompt for n in range(500)}) == 2
            yield "runtime.resolve(name, task_id=task)", {"runtime": runtime, "name": name}
        self.client.reject(change_id=change_id, reason="Measured.")

    def sender(self, batches):
        runtime = self.client.runtime(*(f"skill/{name}" for name in self.names))

        def send():
            with runtime:
                for batch in batches:
                    for each in batch:
                        skill = runtime.resolve(each.skill, task_id=each.id)
                        with runtime.run(skill, task_id=each.id, run_id=each.id) as run:
                            run.output("reply", each.reply)
                assert runtime.flush(300)
                assert runtime.reports.recorded == sum(map(len, batches))

        return send

    def has(self, runs):
        stored = (self.client.get_run(run_id=run.id).payload.deliverables for run in runs)
        return [reply.text for (reply,) in stored] == [run.reply for run in runs]


class PlaygateGrpc(PlaygateSdk):
    """With no SDK, as a generated stub in any language would call it."""

    def __init__(self, server, token, http_address):
        super().__init__(server, token, http_address)
        channel, bearer = grpc.insecure_channel(server), (("authorization", f"Bearer {token}"),)
        self.stubs = {
            path: partial(channel.unary_unary(path), metadata=bearer)
            for path in (FETCH, PROPOSE, PROMOTE, REPORT)
        }

    def call(self, path, request, response_type=pb.Receipt):
        return response_type.FromString(self.stubs[path](request.SerializeToString()))

    def propose(self, name, edit):
        request = pb.ProposeRequest(
            request_id=f"{name} {edit}", draft=self.draft(name, edit), reason="Better."
        )
        return self.call(PROPOSE, request).change_id

    def promote(self, name, version):
        self.call(PROMOTE, pb.PromoteRequest(request_id=version, change_id=version))

    def fetch(self, name):
        return self.call(FETCH, pb.ResolveRequest(skill=name), pb.ResolvedSkill).prompt

    sender = Driver.sender

    def encode(self, batch):
        return _reports(batch).SerializeToString()

    def report(self, body):
        assert not pb.Receipt.FromString(self.stubs[REPORT](body)).refused_runs


def _reports(batch):
    request = pb.ReportRunsRequest(request_id=batch[0].id)
    ended = {"status": pb.RUN_STATUS_COMPLETED, "verdict": pb.VERDICT_PASS, "duration_seconds": 1}
    for id, skill, reply in batch:
        run = pb.Run(id=id, skill=skill, version=2, task_id=id, outputs=["reply"], **ended)
        request.reports.add(run=run, payload={"deliverables": [{"name": "reply", "text": reply}]})
    return request


class Echo(PlaygateGrpc):
    """The same call to the bare server, which sends back bytes that it holds ready."""

    def load(self, callers):
        self.live = dict.fromkeys(self.names, 0)
        return 0


class PlaygateHttp(PlaygateGrpc):
    """In binary. What is not timed, such as the review, still goes through the SDK."""

    def __init__(self, server, token, http_address):
        super().__init__(server, token, http_address)
        self.http = KeepAlive(http_address, authorization=f"Bearer {token}")
        self.stubs = {
            path: partial(self.http.call, "POST", path, content_type="application/proto")
            for path in self.stubs
        }


class PlaygateJson(PlaygateHttp):
    """With plain dicts, as the peers' drivers have."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.plain = {name: sections(name, 0) for name in self.names}

    def propose(self, name, edit):
        playbook = self.plain[name]
        playbook = playbook | {"steps": [*playbook["steps"][:-1], self.last_step(name, edit)]}
        draft = {"resource": f"skill/{name}", "playbook": playbook}
        request = {"requestId": f"{name} {edit}", "draft": draft, "reason": "Better."}
        return self.http.json("POST", PROPOSE, request)["changeId"]

    def promote(self, name, version):
        self.http.json("POST", PROMOTE, {"requestId": version, "changeId": version})

    def fetch(self, name):
        return self.http.json("POST", FETCH, {"skill": name})["prompt"]

    def encode(self, batch):
        return json_format.MessageToJson(_reports(batch), indent=None).encode()

    def report(self, body):
        assert not json.loads(self.http.call("POST", REPORT, body)).get("refusedRuns")


if __name__ == "__main__":
    serve(globals())
