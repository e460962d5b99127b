"""Writes a small store, through the ordinary commands, for every later version to open.

`make fixture` runs this file. It adds a folder for this version, and leaves the others alone.
To try it, name another folder: `python -m tests.compatibility.make_store FOLDER`.
"""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from playgate import v1 as pb
from playgate_kernel.domain.messages import DAY
from playgate_server import maintenance
from playgate_server.embedded import binaries, embedded_postgres
from playgate_server.logs import configure_logs
from playgate_server.settings import Settings
from tests.compatibility import store_contents as contents
from tests.compatibility.passing_time import moved_clock, paused_monitor
from tests.support import changes, runs
from tests.support.issuer import Issuer
from tests.support.model_server import ModelServer
from tests.support.servers import Server, isolate
from tests.support.store import sql, stored_events
from tests.support.views import view_rows

STORES = Path(__file__).with_name("stores")
PROJECT = Path(__file__).parents[2] / "pyproject.toml"
# These give the end of the log, which a restore moves.
_HEAD_FIELDS = {"list_webhooks": "head", "resolve_agent": "position"}
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'playgate' AND tablename !~ '^view_'"


@contextmanager
def running(data, url, **settings):
    server = Server(data, url, demo=True, process=False, token_folder=data, settings=settings)
    with closing(server):
        server.start()
        yield server


def fill(data, url):
    """Most of it is dated three days ago, so that whatever time does to it has been done."""
    with (
        moved_clock(-3 * DAY) as clock,
        paused_monitor() as catch_up,
        Issuer() as issuer,
        running(
            data,
            url,
            snapshot_events=1,
            oidc_issuer=issuer.url,
            oidc_client_id="playgate",
            oidc_lapse="1d",
        ) as company,
    ):
        catch_up()
        contents.use_the_directory(company)
        contents.use_the_pipeline(company)
        contents.use_every_kind(company)
        contents.use_owners_and_checks(company)
        contents.use_executions(company)
        contents.use_a_canary(company)
        contents.use_an_agents_canary(company)
        contents.use_sign_on(company, issuer)
        contents.use_webhooks(company)
        contents.use_orders(company, clock)
        clock.offset = 0
        for event_type in ("order_lapsed", "access_lapsed"):
            contents.wait_for(company.client("ada"), event_type)
        catch_up()
    maintenance.hold_restored(Settings(database_url=url))
    maintenance.finish_restore(Settings(database_url=url))
    # Only a model's results earn an automatic approval. These events follow the snapshot.
    with (
        ModelServer() as model,
        running(data, url, anthropic_api_key="key", anthropic_base_url=model.url) as company,
    ):
        maya = company.client("maya")
        maya.wait_for_evals(changes.proposed(maya))
        return {"token": company.token("ada"), "answers": answers(company.client("ada"))}


def answers(ada):
    """What the store's queries say, as each call with its fields and its response."""
    lists = ["principals", "teams", "changes", "resources", "runs", "executions", "gates"]
    asked = [(f"list_{name}", {"page_size": 1000}) for name in lists]
    asked += [("list_webhooks", {}), ("get_sign_on", {})]
    for skill in (changes.SKILL, runs.SKILL):
        asked += [("list_scorecards", {"skill": skill}), ("resolve", {"skill": skill})]
    asked += [("resolve_agent", {"agent": contents.AGENT, "task_id": "agents-task"})]
    for change in ada.list_changes.all():
        asked += [("get_change", {"change_id": change.id})]
        if change.state == pb.CHANGE_STATE_CANARY:
            asked += [("get_canary_history", {"change_id": change.id})]
    asked += [("get_revision", {"resource": each.name}) for each in ada.list_resources.all()]
    asked += [("get_run", {"run_id": record.run.id}) for record in ada.list_runs.all()]
    return [[call, fields, answer(ada, call, fields)] for call, fields in asked]


def answer(client, call, fields):
    response = getattr(client, call)(**fields)
    if call in _HEAD_FIELDS:
        response.ClearField(_HEAD_FIELDS[call])
    return MessageToDict(response, preserving_proto_field_name=True)


def save(url, expected, folder):
    view_rows(url)
    folder.mkdir()
    (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
    maintenance.back_up(Settings(database_url=url), folder / "backup.zip")
    dump = [binaries() / "pg_dump", "--format=custom", "--no-owner", "--schema=playgate"]
    subprocess.run([*dump, f"--file={folder / 'store.dump'}", url], check=True)


def print_gaps(url):
    types = {field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["payload"].fields}
    used = {pb.Event.FromString(each).WhichOneof("payload") for each in stored_events(url)}
    empty = [name for (name,) in sql(url, _TABLES) if not sql(url, f"SELECT 1 FROM {name} LIMIT 1")]
    print(f"Event types that it lacks: {', '.join(sorted(types - used)) or 'none'}.")
    print(f"Empty tables: {', '.join(sorted(empty)) or 'none'}.")


def require_that_time_changes_nothing(data, url, expected):
    head = len(stored_events(url))
    with moved_clock(3650 * DAY), paused_monitor() as catch_up, running(data, url) as company:
        catch_up()
        ada = company.client("ada")
        for call, fields, then in expected["answers"]:
            assert answer(ada, call, fields) == then, f"In ten years, {call} {fields} differs."
        # Any command first records the lapses that are due.
        assert ada.create_team(name="later").position == head + 1, "Time adds events to the log."


def write(folder):
    if folder.exists():
        sys.exit(f"{folder} exists, and a release's fixture never changes. Raise the version.")
    print("This moves the server's clock, so expect it to log errors about that.")
    with tempfile.TemporaryDirectory() as scratch, embedded_postgres(data := Path(scratch)) as url:
        expected = fill(data, url)
        save(url, expected, saved := data / "fixture")
        print_gaps(url)
        require_that_time_changes_nothing(data, url, expected)
        shutil.copytree(saved, folder)
    print(f"Wrote {folder}.")


if __name__ == "__main__":
    isolate()
    configure_logs("error")
    # Not the installed version, which lags behind until the package is installed again.
    version = tomllib.loads(PROJECT.read_text())["project"]["version"]
    write(Path(sys.argv[1]) if sys.argv[1:] else STORES / version)
