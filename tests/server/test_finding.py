"""Searching and filtering changes, the catalog and runs."""

import random
from functools import partial
from types import SimpleNamespace

import pytest

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_projections import changes as changes_view
from playgate_projections import event_index, queries
from playgate_projections.catalog import LIVE_ROWS
from playgate_projections.text_search import condition
from playgate_projections.view import Rows
from tests.support import changes, kinds
from tests.support.store import connect

REASONS = ["Refund 100% of it", "a_b c\\d", "返金の上限を変更", "Größe matters", "decade of cafe"]


def test_a_search_of_changes_finds_words_parts_of_words_and_ids(company):
    ci = company.client("ci")
    ids = {
        reason: ci.propose(draft=changes.draft(ci), reason=reason).change_id for reason in REASONS
    }

    def found(search, **filters):
        return [change.reason for change in ci.list_changes.all(search=search, **filters)]

    for search, expected in [
        ("IT refund", REASONS[:1]),
        ("efun", REASONS[:1]),
        ("%", REASONS[:1]),
        ("_", REASONS[1:2]),
        ("c\\d", REASONS[1:2]),
        ("上限\u3000返", REASONS[2:3]),
        ("GRÖSSE ticket support", REASONS[3:4]),
        ("cafe", REASONS[4:]),
        ("refund matters", []),
        (ids[REASONS[2]], REASONS[2:3]),
        (f" {ids[REASONS[3]][:8].upper()} ", REASONS[3:4]),
    ]:
        assert found(search) == expected, search
    assert found(" ") == found("")
    assert found("", resource="Ticket-Support", proposer="ci") == REASONS[::-1]
    assert len(company.client("tom").list_changes(resource="triage").changes) == 1
    assert not found("", resource="triage")  # It may not read agents.
    with pytest.raises(PlaygateError, match="search"):
        found("x" * 1001)


def test_the_catalog_is_searched_by_words_and_filtered_by_its_owners(company):
    ada = company.client("ada")
    ada.create_team(name="empty")
    shared = kinds.item()
    shared.owners.append("sales")
    given = {"knowledge_item/faq/plain": kinds.item(), "knowledge_item/faq/shared": shared}
    for resource, content in (kinds.GIVEN | given | kinds.samples("text")).items():
        kinds.install(ada, resource, content)

    def found(**filters):
        return [each.name for each in ada.list_resources.all(**filters)]

    for search in ("ticket support", "SUPPORT ticket", "skill/ticket-support", "cket"):
        assert found(search=search) == ["skill/ticket-support"]
    assert found(search="tool/sample") == ["tool/sample"]
    owners = {each.name: each.owning_teams for each in ada.list_resources.all()}
    assert owners["skill/customer-lookup"] == ["sales", "support"]
    assert owners["knowledge_item/faq/shared"] == ["sales", "support"]
    for team in ("support", "Sales", "empty"):
        assert found(team=team) == [name for name in owners if team.lower() in owners[name]]
    with pytest.raises(PlaygateError, match="no team 'slaes'"):
        found(team="slaes")


def test_runs_are_counted_by_verdict_under_every_filter(company):
    changes.promoted(ada := company.client("ada"))
    chance, verdicts = random.Random(1), (pb.VERDICT_PASS, pb.VERDICT_PARTIAL, pb.VERDICT_FAIL)
    runs = [
        pb.Run(
            id=f"run-{number}",
            skill=changes.SKILL,
            version=chance.choice([1, 2]),
            agent=chance.choice(["", "support-agent"]),
            status=pb.RUN_STATUS_RUNNING,
        )
        for number in range(40)
    ]
    for ending in ([], runs[:35]):
        for run in ending:
            run.status, run.verdict = pb.RUN_STATUS_COMPLETED, chance.choice(verdicts)
        assert not ada.report_runs(reports=[{"run": run} for run in runs]).refused_runs
    ada.label_run(run_id="run-0", verdict=pb.VERDICT_FAIL)

    def counted(totals, some):
        expected = [sum(run.verdict == verdict for run in some) for verdict in verdicts]
        assert [totals.passed, totals.partial, totals.failed] == expected
        assert totals.runs == sum(expected)

    ask = partial(ada.list_runs, with_totals=True, page_size=1, verdict=pb.VERDICT_FAIL)
    runs = [record.run for record in ada.list_runs.all()]  # With the demo's own.
    assert len(runs) >= 40
    counted(ask().totals, runs)
    counted(ask(skill="none").totals, [])
    counted(
        ask(agent="agent/Support-Agent").totals, [r for r in runs if r.agent == "support-agent"]
    )
    cards = ada.list_scorecards(skill=changes.SKILL).scorecards
    assert [card.version for card in cards] == [2, 1]
    for card in cards:
        its_runs = [run for run in runs if (run.skill, run.version) == (card.skill, card.version)]
        counted(card, its_runs)
        counted(ask(skill=f"skill/{changes.SKILL}", version=card.version).totals, its_runs)


def rows_read(db, read):
    """How many rows Postgres takes from tables to answer the statements that `read` makes."""
    plans = []

    def execute(query, values, **options):
        plans.append(db.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", values).fetchone()[0])
        return db.execute(query, values, **options)

    def within(node):
        own = sum(count for name, count in node.items() if name.startswith("Rows Removed"))
        own += node["Actual Rows"] if "Relation Name" in node else 0
        return own * node["Actual Loops"] + sum(map(within, node.get("Plans", ())))

    read(SimpleNamespace(execute=execute))
    return sum(within(plan["Plan"]) for [plan] in plans)


def filled(db, table, name, entities):
    table.create(db.cursor(), name)
    rows = Rows(db.cursor(), table, name)
    for key, entity in entities:
        rows.put(key, entity)
    rows.flush()
    table.index(db.cursor(), name)
    db.execute(f"ANALYZE {name}")


@pytest.fixture
def db(empty_database):
    with connect(empty_database()) as connection:
        connection.execute("CREATE SCHEMA playgate")
        yield connection


def test_a_search_reads_little_of_a_large_table(db):
    chance, size = random.Random(1), 10_000
    many = [
        pb.Change(
            id=chance.randbytes(16).hex(),
            position=n,
            reason="Better." if n != 7 else "A rare refund.",
            parts=[{"resource": f"skill/skill-{n % 2000}"}],
        )
        for n in range(size)
    ]
    filled(db, changes_view.CHANGE_ROWS, "changes", ((each.id, each) for each in many))
    live = (pb.Resource(name=f"skill/skill-{n}", position=n) for n in range(size))
    filled(db, LIVE_ROWS, "live", ((each.name, each) for each in live))

    def reading(table, filters):
        page = pb.ListChangesRequest()
        return rows_read(db, partial(queries.rows, table, "position", "entity", page, filters))

    for search in ("no such words", "refund", "better", "skill-1234", many[3].id[:8]):
        assert reading("changes", changes_view.searching(search)) < 200, search
        assert reading("live", dict([condition(search)])) < 200, search
    assert reading("changes", dict([condition("zz")])) == size  # Too short for the index.


def test_a_filter_of_the_log_reads_little_of_a_large_index(db):
    blocks = range(1, 1000)  # A million events.
    terms = {f"actor {name}": blocks for name in ("ada", *range(20))}
    terms |= {"type tokens_reset": [3], "resource skill/a": blocks[::100]}
    rows = (
        (f"{term} {block:012x}", pb.Positions(positions=[block * 1024]))
        for term, its_blocks in terms.items()
        for block in its_blocks
    )
    filled(
        db, event_index.INDEX_ROWS, event_index.EVENT_INDEX.table_name(event_index.INDEX_ROWS), rows
    )
    find = partial(event_index.find, after=0, until=1024_000, most=51, backwards=True)

    assert find(db, [["actor ada"], ["type tokens_reset"]]) == ([3 * 1024], 0)
    for wanted in (["resource skill/a", "resource agent/a"], ["type tokens_reset"]):
        assert rows_read(db, partial(find, wanted=[wanted])) < 100, wanted
    # At worst, one key for each block of the log.
    assert rows_read(db, partial(find, wanted=[["actor ada"]])) < len(blocks) + 100
