"""The inbox's news reads no more of a change's history than it needs."""

from playgate import v1 as pb
from playgate_projections import news
from playgate_projections.inbox import REVIEW_QUEUE
from playgate_projections.view import Rows
from tests.support import changes
from tests.support.store import connect

CASES = 30


def news_from(url, batches):
    """Folds the batches into new tables, and gives the types of the news in them."""
    with connect(url) as connection, connection.transaction(force_rollback=True):
        cursor = connection.cursor()
        for table in REVIEW_QUEUE.tables:
            table.create(cursor, f"trial_{table.name}")
        for batch in batches:
            tables = [Rows(cursor, table, f"trial_{table.name}") for table in REVIEW_QUEUE.tables]
            REVIEW_QUEUE.fold(batch, *tables)
            for rows in tables:
                rows.flush()
        stored = cursor.execute("SELECT entity FROM trial_news ORDER BY position")
        return [pb.News.FromString(entity).type for (entity,) in stored]


def test_failures_that_arrive_one_by_one_do_not_each_read_those_before(company, monkeypatch):
    ada, resource = company.client("ada"), f"skill/{changes.SKILL}"
    content = ada.get_revision(resource=resource).content
    content.skill.playbook.goal = "Fail."
    for number in range(CASES):
        content.skill.evals.add(name=f"c{number}", ask="Go.", expect=[{"tool": "draft"}])
    draft = pb.Draft(resource=resource, content=content)
    change_id = ada.wait_for_evals(ada.propose(draft=draft, reason="To test.").change_id).id
    ada.add_comment(change_id=change_id, text="Once more.")
    ada.rerun_evals(change_id=change_id)
    ada.wait_for_evals(change_id)
    ada.reject(change_id=change_id, reason="It fails.")
    log, read = changes.events(ada, types=REVIEW_QUEUE.topics), []
    told = ["evals.failed", "evals.failed", "change.rejected"]
    assert [each.type for each in reversed(ada.list_inbox().news)] == told
    assert news_from(company.database_url, [log]) == told

    def parse(stored):
        read.append((event := pb.Event.FromString(stored)).WhichOneof("payload"))
        return event

    monkeypatch.setattr(news, "parse", parse)
    assert news_from(company.database_url, ([event] for event in log)) == told
    assert CASES < read.count("eval_recorded") < 3 * CASES
    assert "change_commented" not in read
