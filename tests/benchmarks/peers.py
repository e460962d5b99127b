"""The real MLflow, Phoenix and Langfuse SDK, each in an environment of its own.

They run with telemetry and authentication off. Phoenix opens a trace port on every interface
whatever it is told, so `make bench-peers` runs all this in a network that has only loopback.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import psutil

from tests.benchmarks.rig import memory
from tests.support.waiting import until

HOME = Path(os.environ.get("PEERS", ".peers")).resolve()
REQUIREMENTS = {
    "phoenix": ["arize-phoenix[pg]==20.26.1", "opentelemetry-sdk<1.46"],
    "mlflow": ["mlflow==3.19.0", "psycopg[binary]"],
    "langfuse": ["langfuse==5.4.0"],
}
QUIET = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "DO_NOT_TRACK": "1",
}


def python(peer):
    return str(HOME / peer / "bin/python")


def install():
    for peer, requirements in REQUIREMENTS.items():
        if not (marker := HOME / peer / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", HOME / peer], check=True)
            subprocess.run(
                [python(peer), "-m", "pip", "install", "--quiet", *requirements], check=True
            )
            marker.touch()


class Peer:
    def __init__(self, rig, name):
        networks = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
        assert networks == ["lo"], "run this through `make bench-peers`"
        os.environ.update(QUIET)
        self._rig, self._name, self._url = rig, name, rig.database()
        self._port = {"phoenix": 6006, "mlflow": 5000}[name]
        self.address, self._process = f"127.0.0.1:{self._port}", None
        self.restart_seconds()

    def restart_seconds(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            until(lambda: not self._answers())
        began = time.perf_counter()
        if self._name == "phoenix":
            command = ["-m", "phoenix.server.main", "serve"]
        else:
            command = ["-m", "mlflow", "server", "--backend-store-uri", self._url, "--workers", "2"]
        settings = {
            "PHOENIX_SQL_DATABASE_URL": self._url,
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_WORKING_DIR": str(self._rig.folder / "phoenix"),
        }
        log = self._rig.folder / f"{self._name}.log"
        silent = {"stdout": self._rig.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
        self._process = self._rig.spawn(
            python(self._name), *command, env=os.environ | settings, cwd=self._rig.folder, **silent
        )
        until(lambda: self._answers() or self._process.poll() is not None, 120)
        assert self._process.poll() is None, log.read_text()
        return time.perf_counter() - began

    def driver(self, via):
        name, interpreter = self._name.capitalize() + via.capitalize(), python(self._name)
        return self._rig.driver("peer_drivers", name, self.address, python=interpreter)

    def memory(self):
        return memory(self._process.pid)

    def _answers(self):
        path = {
            "phoenix": "v1/prompts?limit=1",
            "mlflow": "api/2.0/mlflow/registered-models/search?max_results=1",
        }
        with suppress(OSError), urlopen(f"http://{self.address}/{path[self._name]}", timeout=60):
            return True


if __name__ == "__main__":
    install()
