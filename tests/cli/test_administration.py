import json
import re

from tests.support.waiting import until


def test_a_person_is_added_given_access_and_removed(playgate):
    playgate("teams", "add", "legal")
    playgate("principals", "add", "lena", "--leads", "legal", "--role", "auditor", "--save")
    assert "auditor, leads legal" in playgate("whoami", "--as", "lena").out
    assert re.search(r"legal +lena", playgate("teams", "list").out)
    changed = playgate("principals", "set-access", "lena", "--none").out
    assert re.search(r"Was +auditor, leads legal\n +Now +no role", changed)
    playgate("teams", "remove", "legal")
    playgate("principals", "remove", "lena")
    playgate("whoami", "--as", "lena", refused="UNAUTHENTICATED")
    services = playgate("principals", "list", "--kind", "service", "--json").json["principals"]
    assert {"ci", "runtime"} <= {service["name"] for service in services}
    assert "proposes playbook" in playgate("principals", "list").out


def test_a_receipt_in_json_has_only_the_fields_that_apply(playgate):
    assert list(playgate("teams", "add", "legal", "--json").json) == ["position"]


def test_a_token_works_until_it_is_revoked(playgate, monkeypatch):
    issued = playgate("tokens", "issue", "ci", "--expires", "90d").out
    token_id, secret = re.search(r"Token (\S+) .*\n.*PLAYGATE_TOKEN=(\S+)", issued).groups()
    monkeypatch.setenv("PLAYGATE_TOKEN", secret)
    listed = playgate("tokens", "list").out
    assert token_id in listed
    assert secret not in listed
    playgate("tokens", "revoke", "", refused="NOT_FOUND")
    playgate("tokens", "revoke", token_id[:-1], "ci", "--as", "ada")
    playgate("whoami", refused="UNAUTHENTICATED")


def test_a_reset_shows_in_its_owners_inbox(playgate):
    playgate("tokens", "reset", "tom", "--reason", "Lost laptop", "--save")
    assert "Lost laptop" in playgate("inbox", "--as", "tom").out
    assert "Lost laptop" in playgate("principals", "show", "tom").out


def test_events_are_filtered_and_read_as_sentences_or_json_lines(playgate, proposed):
    def events(*filters):
        lines = playgate("events", "--json", "--as", "auditor", *filters).out.splitlines()
        return [json.loads(line) for line in lines]

    change = proposed(reason="Two\nlines")
    playgate("changes", "review", change, "--as", "maya")
    story = playgate("events", "--change", change[:8]).out.splitlines()
    assert story[0].endswith("for the playbook of skill/ticket-support: Two lines")
    assert "as passed (stand-in)" in story[1]
    assert f"maya approved change {change[:8]} (skill/ticket-support)" in story[2]
    [proposal] = events(
        "--actor", "ci", "--type", "change_proposed", "--resource", "ticket-support"
    )
    assert len(events("--after", proposal["position"])) == 2
    assert events("--last", 2) == events("--after", proposal["position"])
    assert {each["actor"] for each in events("--actor", "kernel")} == {"(kernel)"}
    assert events("--resource", "triage") == events("--resource", "agent/triage") != []
    assert events("--since", proposal["time"])[0] == proposal
    assert proposal not in events("--until", proposal["time"])
    assert playgate("events", "--until", "1d").out == "No events match.\n"
    playgate("events", "--type", "promoted", refused="INVALID_ARGUMENT")
    playgate("events", "--as", "tom", refused="NOT_ALLOWED")


def test_every_view_is_rebuilt(playgate):
    views = [view["name"] for view in playgate("projections", "status", "--json").json["views"]]
    rebuilt = playgate("projections", "rebuild", "--as", "operator").out
    assert sorted(re.findall(r"Rebuilt (\S+)", rebuilt)) == sorted(views) != []
    assert until(lambda: playgate("projections", "status").out.count("current") == len(views))
