"""Every store and backup that a release has written opens, and says what it said then."""

import gzip
import json
import subprocess
from unittest.mock import patch

import pytest

from playgate.names import digest
from playgate.prompt import render
from playgate_client import Client
from playgate_kernel.audit.verifier import Verifier
from playgate_projections.webhooks.delivery import Deliverer
from playgate_server import maintenance
from playgate_server.embedded import binaries
from playgate_server.settings import Settings
from tests.compatibility.make_store import STORES, answer
from tests.compatibility.passing_time import paused_monitor
from tests.compatibility.store_contents import FILE, RETRIED, install
from tests.faults import checks
from tests.support.changes import promoted
from tests.support.store import sql, stored_events


def as_known_to(then, now):
    """Today's answer, without the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_known_to(then[name], now.get(name)) for name in then}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_known_to, then, now))
    return now


@pytest.mark.parametrize("form", ["store.dump", "backup.zip"])
@pytest.mark.parametrize("folder", sorted(STORES.iterdir()), ids=lambda folder: folder.name)
def test_an_earlier_releases_store_opens_answers_verifies_and_takes_writes(
    folder, form, empty_database, start_server
):
    url = empty_database()
    if form == "backup.zip":
        maintenance.restore(Settings(database_url=url), folder / form, hold=False)
    else:
        load = [binaries() / "pg_restore", "--no-owner", "--exit-on-error", f"--dbname={url}"]
        subprocess.run([*load, folder / form], check=True)
    expected = json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))
    with (
        # 0.1.0 logged a canary's counts only with a verdict. The monitor adds the later ones.
        paused_monitor() as catch_up,
        patch.object(Deliverer, "send", return_value=None) as send,
        Client(start_server(database_url=url).address, expected["token"]) as ada,
    ):
        for call, fields, then in expected["answers"]:
            assert as_known_to(then, answer(ada, call, fields)) == then, (call, fields)
        catch_up()
        runs = [record.run for record in ada.list_runs.all()]
        for skill, version in {(run.skill, run.version) for run in runs}:
            listed = [record.run for record in ada.list_runs.all(skill=skill, version=version)]
            assert listed == [run for run in runs if (run.skill, run.version) == (skill, version)]
        assert ada.download("gated", digest(FILE)) == FILE
        head = checks.the_log_verifies(url)
        assert ada.create_team(**RETRIED).position < head
        promoted(ada, skill="customer-lookup")
        checks.every_view_equals_a_rebuild(url, ada)
    send.assert_not_called()


def test_an_upgrade_rewords_no_live_prompt_but_the_next_revision_is_worded_anew(
    empty_database, start_server
):
    maintenance.restore(
        Settings(database_url=(url := empty_database())), STORES / "0.1.0/backup.zip", hold=False
    )
    token = json.loads(gzip.decompress((STORES / "0.1.0/expected.json.gz").read_bytes()))["token"]
    with Client(start_server(database_url=url).address, token) as ada:
        live = ada.get_revision(resource="skill/gated")
        [part] = ada.get_change(change_id=live.revision.change_id).parts
        assert digest(ada.resolve(skill="gated").prompt.encode()) == part.prompt_digest
        assert digest(render(live.content.skill).encode()) != part.prompt_digest

        live.content.skill.playbook.goal = "Do it well."
        install(ada, "skill/gated", content=live.content)
        assert ada.resolve(skill="gated").prompt == render(live.content.skill)


def test_an_upgrade_moves_the_memory_of_rejected_prompts_into_postgres(
    empty_database, start_server
):
    url = empty_database()
    maintenance.restore(Settings(database_url=url), STORES / "0.1.0/backup.zip", hold=False)
    start_server(database_url=url)
    (audit := Verifier()).verify(stored_events(url))
    remembered = {(key, case) for key, cases in audit.state.marks.items() for case in cases}
    assert set(sql(url, "SELECT * FROM failed_prompts")) == remembered != set()
