import csv
import io
import json
import stat

import psycopg
import pytest

from playgate import v1 as pb
from playgate_client import PlaygateError
from tests.kernel.audit.forging import rechained
from tests.support.changes import SKILL, draft, events, promoted, proposed, reviewed


@pytest.fixture
def signed(playgate, company, tmp_path):
    """Takes a checkpoint, and gives the options that verify against it."""

    def take():
        (note := tmp_path / "note").write_text(playgate("audit", "checkpoint").out, "utf-8")
        return "--checkpoint", note, "--key", company.data / "checkpoint.pub"

    return take


def tamper(company, *statements):
    """Runs SQL on the test's own database, as its superuser, with the guards switched off."""
    with psycopg.connect(company.database_url) as connection:
        connection.execute("SET session_replication_role = replica")
        for statement, *values in statements:
            connection.execute(statement, values)


def rewrite(position, stored):
    return "UPDATE playgate.events SET state = %s WHERE notification_id = %s", stored, position


def test_an_export_verifies_offline_to_the_same_hash_as_the_server(
    playgate, company, tmp_path, signed
):
    options, file = signed(), tmp_path / "log.export"
    promoted(company.client("maya"))
    online = playgate("audit", "verify", "--json", "--as", "auditor", *options).json
    assert playgate("audit", "export", file, "--json").json["hash"] == online["hash"]
    company.stop()

    assert playgate("audit", "verify", file, "--json", *options).json == online
    assert 0 < int(online["checkpoint_position"]) < int(online["position"])
    assert "no --checkpoint" in playgate("audit", "verify", file).out


def test_a_refused_export_keeps_the_earlier_one_and_a_cut_one_is_noticed(playgate, tmp_path):
    playgate("audit", "export", file := tmp_path / "log.export")
    whole = file.read_bytes()
    playgate("audit", "export", file, "--as", "tom", refused="NOT_ALLOWED")
    (link := tmp_path / "link").symlink_to(file)
    for unfit in (tmp_path, link, tmp_path / "no" / "folder"):
        playgate("audit", "export", unfit, refused="INVALID_ARGUMENT")
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (whole, 0o600)

    file.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in playgate("audit", "verify", file, refused="NOT_VERIFIED").err


def test_a_checkpoint_needs_a_key_from_the_auditor(playgate, signed, start_server):
    _, note, _, key = options = signed()
    assert "--key" in playgate("audit", "verify", *options[:2], refused="INVALID_ARGUMENT").err

    for file in (note, key):  # As a Windows editor would save them.
        file.write_text(file.read_text("utf-8").strip(), "utf-8-sig", newline="\r\n")
    playgate("audit", "verify", *options)

    key.write_text((start_server(demo=False).data / "checkpoint.pub").read_text())
    assert "not signed by" in playgate("audit", "verify", *options, refused="NOT_VERIFIED").err


def test_replicas_given_one_key_sign_alike(playgate, company, start_server):
    key = company.data / "checkpoint.key"
    replica = start_server(database_url=company.database_url, checkpoint_key=key)
    keys = {each.client("auditor").get_checkpoint().public_key for each in (company, replica)}
    assert keys == {(company.data / "checkpoint.pub").read_text().strip()}


def test_edits_deletions_and_swaps_in_the_database_are_named(playgate, company):
    def finding():
        return playgate("audit", "verify", refused="NOT_VERIFIED").err

    log = events(company.client("auditor"))
    tamper(company, ("DELETE FROM playgate.events WHERE notification_id = 30",))
    assert "Event 30 fails `position`" in finding()

    first, second = (event.SerializeToString() for event in log[19:21])
    tamper(company, rewrite(20, second), rewrite(21, first))
    assert "Event 20 fails `position`" in finding()

    log[9].request_id = "edited"
    tamper(company, rewrite(10, log[9].SerializeToString()))
    assert "Event 10 fails `chain`" in finding()

    tamper(company, rewrite(5, b"\xff"))
    assert "Event 5 fails `readable`" in finding()


def test_a_database_rechained_or_cut_back_fails_against_a_checkpoint(playgate, company, signed):
    options, log = signed(), events(company.client("auditor"))
    log[3].request_id = "rewritten"
    tamper(company, *map(rewrite, range(1, len(log) + 1), rechained(log)))
    playgate("audit", "verify")
    error = playgate("audit", "verify", *options, refused="NOT_VERIFIED").err
    assert f"Event {len(log)} fails `checkpoint`" in error

    tamper(company, ("DELETE FROM playgate.events WHERE notification_id > 6",))
    error = playgate("audit", "verify", *options, refused="NOT_VERIFIED").err
    assert "Event 7 fails `checkpoint`" in error


def test_the_report_lists_what_an_auditor_asks_about_in_a_period(playgate, company):
    ada, maya = company.client("ada"), company.client("maya")
    weaker = draft(maya)
    del weaker.playbook.guardrails[:]
    change_id = company.client("ci").propose(draft=weaker, reason="Shorter.").change_id
    since = maya.wait_for_evals(change_id).propose_time.ToJsonString()
    with pytest.raises(PlaygateError):
        company.client("tom").approve(change_id=change_id)
    maya.approve(change_id=change_id)
    ada.start_canary(change_id=change_id, percent=10)
    ada.promote(change_id=change_id)
    company.client("operator").activate(resource=f"skill/{SKILL}", version=1, reason="Oops.")
    reviewed(maya)
    ada.reset_tokens(name="tom", reason="Lost laptop.")

    def rows(*period):
        return list(csv.DictReader(io.StringIO(playgate("audit", "report", "--csv", *period).out)))

    recent = rows("--since", since)
    assert [(row["topic"], row["actor"]) for row in recent] == [
        ("weakening", "ci"),
        ("refusal", "tom"),
        ("weakening", "ada"),
        ("promotion", "ada"),
        ("weakening", "ada"),
        ("activation", "operator"),
        ("self approval", "maya"),
        ("token reset", "ada"),
    ]
    expected = {
        "subject": f"skill/{SKILL}",
        "version": "2",
        "change_id": change_id,
        "proposer": "ci",
        "approvers": "maya",
        "cases_passed": "1",
        "stand_in": "True",
        "canary_verdict": "inconclusive",
    }
    assert expected.items() <= recent[3].items()
    earlier = rows("--until", since)
    assert earlier + recent == rows()
    assert "waiver" in {row["topic"] for row in earlier}
    assert "1 passed (stand-in)" in playgate("audit", "report", "--since", since).out
    assert len(playgate("audit", "report", "--json").json["entries"]) == len(earlier + recent)


def test_no_cell_of_the_csv_is_a_formula_or_moves_the_cursor(playgate, company):
    cells = {
        "=1+1": "'=1+1",
        "\t\n @SUM(A1)": "'@SUM(A1)",
        "-2": "'-2",
        "fine;+cmd|x": "fine;'+cmd|x",
        'a "b",\n=c \x1b[2J é': 'a "b", =c \\x1b[2J é',
    }
    for reason in cells:
        company.client("ada").reset_tokens(name="tom", reason=reason)
    rows = csv.DictReader(io.StringIO(playgate("audit", "report", "--csv").out))
    assert [row["detail"] for row in rows][-len(cells) :] == list(cells.values())


def test_a_changes_events_include_the_end_of_its_canary(playgate, company):
    ada = company.client("ada")
    ada.start_canary(change_id=(change_id := reviewed(ada)), percent=10)
    proposed(ada)
    ada.reject(change_id=change_id, reason="No.")

    lines = playgate("events", "--change", change_id[:8], "--json").out.splitlines()
    types = [json.loads(line).keys() & pb.Event.DESCRIPTOR.fields_by_name.keys() for line in lines]
    assert len(types) == 7 and "change_proposed" in types[0] and "revision_withdrawn" in types[-1]
