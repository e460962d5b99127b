"""The settings page and the deployment files agree with the server that they describe."""

import re
import runpy
from pathlib import Path

import pytest
import yaml

from playgate_server.listening import require_private, split
from playgate_server.monitor import PROBES
from playgate_server.settings import Settings, read_settings
from tests.client.steps import refusal

ROOT = Path(__file__).parents[2]
IMAGE = dict(re.findall(r"(PLAYGATE_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text()))


def load(name):
    return yaml.safe_load((ROOT / "deploy" / name).read_text())


@pytest.fixture
def settings_from(monkeypatch):
    def read(environment):
        for name, value in {**IMAGE, **environment}.items():
            if name.startswith("PLAYGATE_"):
                assert name.removeprefix("PLAYGATE_").lower() in Settings.model_fields
                monkeypatch.setenv(name, value)
        return read_settings()

    return read


def test_the_settings_page_is_current_and_explains_every_setting():
    script = runpy.run_path(str(ROOT / "docs" / "generate_settings.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run make docs"
    assert all(field.description for field in Settings.model_fields.values())


def test_the_image_alone_neither_serves_in_the_clear_nor_prints_a_token(settings_from):
    settings = settings_from({})
    assert "needs TLS" in refusal(require_private, settings, settings.listen).message
    assert not settings.print_first_token


def test_compose_publishes_the_servers_ports_on_loopback_only(settings_from):
    services = load("compose.yaml")["services"]
    settings = settings_from(services["playgate"]["environment"])
    require_private(settings, settings.listen)
    ports = [split(each)[1] for each in (settings.listen, settings.http, settings.monitor)]
    assert services["playgate"]["ports"] == [f"127.0.0.1:{port}:{port}" for port in ports]
    assert "ports" not in services["postgres"]


def test_kubernetes_uses_tls_and_probes_pages_that_the_monitor_has(settings_from):
    [container] = load("kubernetes/deployment.yaml")["spec"]["template"]["spec"]["containers"]
    settings = settings_from({each["name"]: each.get("value", "x") for each in container["env"]})
    assert settings.server_cert and not settings.behind_tls_proxy
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    listening = {"grpc": settings.listen, "console": settings.http, "monitor": settings.monitor}
    assert ports == {name: split(address)[1] for name, address in listening.items()}
    for probe in ("liveness", "readiness"):
        asked = container[f"{probe}Probe"]["httpGet"]
        assert (PROBES[asked["path"]], asked["port"]) == (probe, "monitor")
