import psycopg
import pytest

from playgate import v1 as pb
from tests.kernel.domain.world import refused
from tests.support.changes import SKILL, draft, events, promoted, proposed, reviewed
from tests.support.views import view_rows
from tests.support.waiting import until

RESOURCE = f"skill/{SKILL}"


def run(id, version=1, verdict=pb.VERDICT_PASS, **fields):
    return {
        "id": id,
        "skill": SKILL,
        "version": version,
        "status": pb.RUN_STATUS_COMPLETED,
        "verdict": verdict,
        **fields,
    }


def test_rebuilt_views_equal_the_ones_kept_up_live(company):
    ada = company.client("ada")
    steps = [
        lambda: promoted(ada),
        lambda: ada.start_canary(change_id=reviewed(ada), percent=10),
        lambda: ada.activate(resource=RESOURCE, version=1, reason="Back."),
        lambda: ada.amend(change_id=reviewed(ada), draft=draft(ada)),
        lambda: ada.wait_for_evals(ada.list_inbox().changes[0].id),
        lambda: ada.report_runs(
            reports=[{"run": run("a", cost_usd=0.1), "payload": {"summary": "x"}}]
        ),
        lambda: ada.report_runs(reports=[{"run": run("b", cost_usd=0.2)}, {"run": run("c", 2)}]),
        lambda: ada.label_run(run_id="a", verdict=pb.VERDICT_FAIL),
        lambda: ada.erase_run(run_id="a"),
    ]
    for step in steps:
        step()
        kept_up = view_rows(company.database_url)

    list(ada.rebuild_projections())

    assert view_rows(company.database_url) == kept_up
    assert all(
        kept_up[table] for table in ("changes", "review_queue", "live", "revisions", "event_index")
    )


def test_history_shows_where_each_revision_stands(company):
    maya = company.client("maya")
    promoted(maya)
    maya.start_canary(change_id=(bad := reviewed(maya)), percent=5)
    maya.reject(change_id=bad, reason="Worse.")
    maya.start_canary(change_id=reviewed(maya), percent=5)

    history = maya.list_revisions(resource=RESOURCE).revisions

    expected = ["CANARY", "REJECTED", "LIVE", "SUPERSEDED"]
    assert [r.status for r in history] == [
        pb.RevisionStatus.Value(f"REVISION_STATUS_{s}") for s in expected
    ]
    singly = [maya.get_revision(resource=RESOURCE, version=r.version).revision for r in history]
    for revision in (*singly, *history):
        revision.ClearField("acts")  # Only a list has them all.
    assert singly == list(history)


def test_lists_are_newest_first_paged_and_filtered(company):
    maya, ci = company.client("maya"), company.client("ci")
    mine = [proposed(maya) for _ in range(5)]
    theirs = ci.propose(draft=draft(ci, "customer-lookup"), reason="100% Größe").change_id

    def ids(**filters):
        return [change.id for change in maya.list_changes.all(page_size=2, **filters)]

    assert ids(states=[pb.CHANGE_STATE_PROPOSED]) == [theirs, *reversed(mine)]
    assert ids(proposer="MAYA", resource=RESOURCE) == mine[::-1]
    assert ids(search="% GRÖSSE") == [theirs]
    assert [change.id for change in maya.list_inbox.all(page_size=2)] == mine[::-1]
    for bad in ({"page_token": "!"}, {"kind": "skil"}, {"resource": f"skil/{SKILL}"}):
        with refused("INVALID_ARGUMENT", next(iter(bad))):
            maya.list_changes(**bad)


def test_a_preview_shows_the_findings_and_files_nothing(company):
    ada = company.client("ada")
    weaker, before = draft(ada), len(events(ada))
    del weaker.playbook.guardrails[:]

    preview = ada.preview_change(draft=weaker)

    assert preview.parts[0].findings[0].kind == pb.FINDING_KIND_WEAKENING
    assert (preview.id, len(events(ada))) == ("", before)


def test_text_that_looks_like_a_template_is_stored_and_served_unchanged(company):
    guardrail = 'Keep {"a":{"b":1}}, {{x}}, %s and C:\\users.'

    promoted(company.client("maya"), guardrails=[guardrail])

    served = company.client("runtime").resolve(skill=SKILL)
    assert served.playbook.guardrails[-1] == guardrail
    assert guardrail in served.prompt


@pytest.mark.parametrize(("created", "asked"), [("客服", "客服"), ("cafe\u0301", "CAF\u00c9")])
def test_a_name_in_any_script_is_usable_everywhere(company, created, asked):
    ada = company.client("ada")
    content = {"skill": {"playbook": {"goal": "Help."}}}
    change_id = ada.propose(
        draft={"resource": f"skill/{created}", "content": content}, reason="New."
    ).change_id
    ada.approve_without_evals(change_id=change_id, reason="New.")
    ada.promote(change_id=change_id)

    assert ada.resolve(skill=asked).version == 1
    assert ada.list_revisions(resource=f"skill/{asked}").revisions[0].change_id == change_id
    assert ada.list_changes(resource=f"skill/{asked}").changes[0].id == change_id
    assert len(events(ada, resource=f"skill/{asked}")) == 4


def test_runtimes_and_agents_read_only_what_is_served_to_them(company):
    maya, runtime, agent = map(company.client, ("maya", "runtime", "support-agent"))
    promoted(maya)
    pending = proposed(maya)

    assert not runtime.get_revision(resource=RESOURCE).content.skill.evals
    assert agent.resolve(skill=SKILL).version == 2
    for read in (
        lambda: runtime.get_revision(resource=RESOURCE, version=1),
        lambda: runtime.get_change(change_id=pending),
        lambda: agent.get_change(change_id=pending),
        lambda: agent.resolve(skill="kb-writing"),
        lambda: company.client("ci").list_revisions(resource="agent/triage"),
    ):
        with refused("NOT_ALLOWED"):
            read()
    assert all(r.name.startswith("skill/") for r in company.client("ci").list_resources.all())


def test_a_scorecard_shows_pass_rate_cost_and_agreement_for_each_revision(company):
    ada = company.client("ada")
    promoted(ada)
    runs = [
        run("a", cost_usd=1, duration_seconds=2),
        run("b", verdict=pb.VERDICT_FAIL, cost_usd=3, duration_seconds=4),
        run("c", version=2),
    ]
    ada.report_runs(reports=[{"run": each} for each in runs])
    for run_id, verdict in [("a", pb.VERDICT_PASS), ("b", pb.VERDICT_FAIL), ("a", pb.VERDICT_FAIL)]:
        ada.label_run(run_id=run_id, verdict=verdict)

    newer, older = ada.list_scorecards(skill=SKILL).scorecards

    assert (newer.version, newer.runs, newer.labelled) == (2, 1, 0)
    assert (older.runs, older.passed, older.labelled, older.agreed) == (2, 1, 2, 1)
    assert (older.mean_cost_usd, older.mean_duration_seconds) == (2, 3)


def test_an_erased_payload_is_nowhere_in_the_database(company):
    ada = company.client("ada")
    ada.report_runs(reports=[{"run": run("a"), "payload": {"summary": "card 4242"}}])

    def tables_holding_it():
        view_rows(company.database_url)
        with psycopg.connect(company.database_url) as db:
            tables = db.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'playgate'"
            ).fetchall()
            return [
                t
                for (t,) in tables
                if "card 4242" in repr(db.execute(f"TABLE playgate.{t}").fetchall())
            ]

    assert tables_holding_it() == ["payloads"]
    ada.erase_run(run_id="a")
    assert tables_holding_it() == []
    assert ada.get_run(run_id="a").record.erased


def test_a_token_reset_shows_in_its_owners_inbox(company):
    ada = company.client("ada")

    token = ada.reset_tokens(name="maya", reason="Lost laptop.").token

    [notice] = ada.acting_as(token).list_inbox().notices
    assert notice.startswith("ada reset your tokens") and notice.endswith("Lost laptop.")


def test_a_revoked_token_ends_an_idle_watch_without_waiting_for_a_heartbeat(start_server):
    server = start_server(heartbeat_seconds=3600)
    ada, watch = server.client("ada"), server.client("runtime").watch()
    next(watch)

    ada.revoke_token(name="runtime", token_id=ada.get_principal(name="runtime").tokens[0].id)

    with refused("UNAUTHENTICATED"):
        next(watch)


def test_a_skill_can_name_only_files_that_were_uploaded(company):
    ada = company.client("ada")
    file = pb.File(path="a.txt", digest=ada.upload(b"hello"), size=5)
    content = ada.get_revision(resource=RESOURCE).content
    content.skill.files.extend([file, pb.File(path="b.txt", digest="0" * 64)])

    with refused("INVALID_ARGUMENT", r"files\[1\].*upload b.txt"):
        ada.propose(draft={"resource": RESOURCE, "content": content}, reason="Files.")
    with refused("NOT_FOUND"):
        company.client("runtime").download(SKILL, file.digest)


def test_an_inbox_of_long_reasons_comes_in_pages_that_any_client_can_receive(company):
    ada = company.client("ada")
    for number in range(60):
        content = pb.Content(persona=pb.Persona(voice="Calm."))
        draft = pb.Draft(resource=f"persona/p{number}", content=content)
        ada.propose(draft=draft, reason="🙂" * 20_000)

    first = ada.list_inbox(page_size=1000)
    rest = ada.list_inbox(page_size=1000, page_token=first.next_page_token)

    assert first.ByteSize() < 4 * 2**20
    assert len({change.id for change in (*first.changes, *rest.changes)}) == 60


def test_a_canarys_history_ends_at_its_tally_though_reports_come_late(company):
    ada, runtime = company.client("ada"), company.client("runtime")
    change_id = reviewed(ada)
    ada.start_canary(change_id=change_id, percent=50)

    versions = {}  # A run ends on the revision that it began on.

    def report(id, **fields):
        version = versions.setdefault(id, runtime.resolve(skill=SKILL, task_id=id).version)
        under = {"task_id": id, "canary_id": change_id, "canary_percent": 50}
        runtime.report_runs(reports=[{"run": run(id, version, **under, **fields)}])

    report("slow", status=pb.RUN_STATUS_RUNNING, timeout_seconds=0.001)
    report("outlives-it", status=pb.RUN_STATUS_RUNNING)
    until(lambda: ada.get_run(run_id="slow").record.overdue)
    ada.reject(change_id=change_id, reason="Too slow.")
    report("outlives-it")
    report("slow")

    [stage] = ada.get_change(change_id=change_id).canary.stages
    totals = ada.get_canary_history(change_id=change_id).points[-1].totals
    stage.ClearField("percent")
    for field in ("canary_unfinished", "canary_seconds", "live_seconds"):
        stage.ClearField(field)
    assert totals == stage and stage.canary_failures + stage.live_failures == 1
    assert not ada.get_run(run_id="outlives-it").record.counts
