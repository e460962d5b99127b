"""The drivers' workload through the peers' interfaces. Each imports only what its own has."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

from tests.benchmarks.drivers import Driver, KeepAlive, serve


class Peer(Driver):
    def __init__(self, address):
        super().__init__()
        self.address, self.http = address, KeepAlive(address)
        self.connect()

    def connect(self):
        pass


class PhoenixHttp(Peer):
    def propose(self, name, edit):
        message = {"role": "system", "content": self.text(name, edit)}
        version = {
            "model_provider": "OPENAI",
            "model_name": "any",
            "template": {"type": "chat", "messages": [message]},
            "template_type": "CHAT",
            "template_format": "NONE",
            "invocation_parameters": {"type": "openai", "openai": {}},
        }
        return self.http.json(
            "POST", "/v1/prompts", {"prompt": {"name": name}, "version": version}
        )["data"]["id"]

    def promote(self, name, version):
        self.http.json("POST", f"/v1/prompt_versions/{version}/tags", {"name": "live"})

    def fetch(self, name):
        return str(self.http.json("GET", f"/v1/prompts/{name}/tags/live")["data"]["template"])

    def encode(self, batch):
        """Each run is a trace of one span."""
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
            ExportTraceServiceRequest,
        )

        request, now = ExportTraceServiceRequest(), time.time_ns()
        spans = request.resource_spans.add().scope_spans.add().spans
        for run in batch:
            spans.add(
                trace_id=bytes.fromhex(run.id),
                span_id=bytes.fromhex(run.id[:16]),
                name=run.skill,
                start_time_unix_nano=now - 10**9,
                end_time_unix_nano=now,
                attributes=[
                    {"key": key, "value": {"string_value": value}}
                    for key, value in _attributes(run).items()
                ],
            )
        return request.SerializeToString()

    def report(self, body):
        self.http.call("POST", "/v1/traces", body, "application/x-protobuf")

    def has(self, runs):
        query = urlencode({"span_id": [run.id[:16] for run in runs]}, doseq=True)
        spans = self.http.json("GET", f"/v1/projects/default/spans?{query}")["data"]
        return {span["attributes"]["output.value"] for span in spans} == {r.reply for r in runs}


def _attributes(run):
    return {"openinference.span.kind": "CHAIN", "output.value": run.reply}


class PhoenixSdk(PhoenixHttp):
    def connect(self):
        from phoenix.client import Client
        from phoenix.client.types import PromptVersion

        self.prompts, self.version = (
            Client(base_url=f"http://{self.address}").prompts,
            PromptVersion,
        )

    def propose(self, name, edit):
        messages = [{"role": "system", "content": self.text(name, edit)}]
        version = self.version(messages, model_name="any", template_format="NONE")
        return self.prompts.create(name=name, version=version).id

    def promote(self, name, version):
        self.prompts.tags.create(prompt_version_id=version, name="live")

    def fetch(self, name):
        return str(self.prompts.get(prompt_identifier=name, tag="live")._template)

    def sender(self, batches):
        """Through OpenTelemetry's SDK and OTLP over gRPC, which is Phoenix's default."""
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.sdk.trace.id_generator import IdGenerator

        runs = [run for batch in batches for run in batch]
        trace_ids, span_ids = (iter([int(run.id[:n], 16) for run in runs]) for n in (32, 16))

        class RunIds(IdGenerator):
            def generate_trace_id(self):
                return next(trace_ids)

            def generate_span_id(self):
                return next(span_ids)

        provider = TracerProvider(id_generator=RunIds())
        exporter = OTLPSpanExporter("127.0.0.1:4317", insecure=True, timeout=300)
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=len(runs) + 512))
        tracer = provider.get_tracer("benchmark")

        def send():
            for run in runs:
                tracer.start_span(run.skill, attributes=_attributes(run)).end()
            provider.shutdown()
            self.http.connection.close()  # It may have been idle for too long.

        return send


class MlflowHttp(Peer):
    API, IS_PROMPT = "/api/2.0/mlflow", ({"key": "mlflow.prompt.is_prompt", "value": "true"},)

    def create(self, name):
        self.http.json(
            "POST", f"{self.API}/registered-models/create", {"name": name, "tags": self.IS_PROMPT}
        )

    def propose(self, name, edit):
        tags = [*self.IS_PROMPT, {"key": "mlflow.prompt.text", "value": self.text(name, edit)}]
        body = {"name": name, "source": "prompt-template", "tags": tags}
        return self.http.json("POST", f"{self.API}/model-versions/create", body)["model_version"][
            "version"
        ]

    def promote(self, name, version):
        body = {"name": name, "alias": "live", "version": version}
        self.http.json("POST", f"{self.API}/registered-models/alias", body)

    def fetch(self, name):
        path = f"{self.API}/registered-models/alias?name={name}&alias=live"
        return str(self.http.json("GET", path)["model_version"]["tags"])


class MlflowSdk(Peer):
    def connect(self):
        import mlflow

        mlflow.set_tracking_uri(f"http://{self.address}")
        self.client = mlflow.MlflowClient()

    def create(self, name):
        self.client.create_prompt(name)

    def propose(self, name, edit):
        return self.client.create_prompt_version(name, self.text(name, edit)).version

    def promote(self, name, version):
        self.client.set_prompt_alias(name, "live", version)

    def fetch(self, name):
        return self.client.load_prompt(f"prompts:/{name}@live", cache_ttl_seconds=0).template

    @contextmanager
    def cached_fetch(self):
        uri = f"prompts:/{self.names[0]}@live"
        assert "Edit" in self.client.load_prompt(uri).template
        yield "client.load_prompt(uri)", {"client": self.client, "uri": uri}


class LangfuseSdk(Peer):
    """Only its cache is measured, so a mock on loopback stands in for its server."""

    def connect(self):
        from langfuse import Langfuse

        prompt = {"name": "p", "version": 1, "type": "text", "prompt": self.text(self.names[0], 1)}
        body = json.dumps({**prompt, "config": {}, "labels": [], "tags": []}).encode()

        class Mock(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(body)

        mock = HTTPServer(("127.0.0.1", 0), Mock)
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{mock.server_port}"
        self.client = Langfuse(public_key="p", secret_key="s", base_url=url, tracing_enabled=False)

    def load(self, callers):
        return 0

    @contextmanager
    def cached_fetch(self):
        assert "Edit" in self.client.get_prompt("p").prompt
        yield "client.get_prompt('p')", {"client": self.client}


if __name__ == "__main__":
    serve(globals())
