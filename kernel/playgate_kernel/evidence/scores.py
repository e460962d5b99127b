"""Scores, and their totals on scorecards.

A score names a task, but runs are not indexed by task, which would slow every report. So a score
waits, at version 0, while the runs of its skill alone are indexed in the background.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import fold
from playgate_kernel.domain.messages import SECOND
from playgate_kernel.domain.runs import scores
from playgate_kernel.domain.state import State
from playgate_kernel.evidence import counts
from playgate_kernel.log.batch import now
from playgate_kernel.log.rows import by_column, unnest

_INDEXED_AT_ONCE = 5000
# A run is numbered by the clock before it is committed, so the latest are looked over again.
_OVERLAP = 30 * SECOND

# `(SELECT true …) IS NULL` is a look-up for each row. For NOT EXISTS, Postgres may read the table.
_KEEP = f"""
    INSERT INTO scores (skill, task, name, passed, version, position, scorer)
    SELECT skill, task, name, passed, 0, %s, %s
    FROM {unnest(["text", "text", "text", "bool", "bool"])}
        AS new (skill, task, name, passed, is_first)
    WHERE is_first OR (
        SELECT true FROM scores WHERE (skill, task, name) = (new.skill, new.task, new.name) LIMIT 1
    ) IS NULL
    ORDER BY skill, task, name ON CONFLICT DO NOTHING RETURNING skill, task, name"""
_IN_THE_WAY = f"""
    SELECT DISTINCT skill FROM scores JOIN {unnest(["text"] * 3)} AS new (skill, task, name)
    USING (skill, task, name) WHERE version = 0"""
_INDEX = f"""
    INSERT INTO task_runs AS old (skill, task, version, run, position)
    SELECT %s, * FROM {unnest(["text", "int4", "text", "int8"])}
    ON CONFLICT (skill, task, version) DO UPDATE
    SET (run, position) = (excluded.run, excluded.position)
    WHERE old.position < excluded.position"""
# The latest run before the score or, failing that, the first one after it. It is written as a
# look-up for each score, since on stale statistics Postgres plans a join that is quadratic.
_MATCH = """
    WITH found AS (
        SELECT s.ctid AS place, nearest.* FROM scores AS s, LATERAL (
            SELECT t.run, t.version, t.position FROM task_runs AS t
            WHERE (t.skill, t.task) = (s.skill, s.task) AND (
                SELECT true FROM scores
                WHERE (skill, task, name, version) = (s.skill, s.task, s.name, t.version)
            ) IS NULL
            ORDER BY t.position > s.position, abs(t.position - s.position) LIMIT 1
        ) AS nearest
        WHERE s.skill = %s AND s.version = 0 AND {}
    ), matched AS (
        UPDATE scores AS s SET (run, version, position) = (f.run, f.version, f.position)
        FROM found AS f WHERE s.ctid = f.place
        RETURNING s.skill, s.version, s.name, s.passed
    )
    INSERT INTO score_totals AS old (skill, version, name, scored, passed)
    SELECT skill, version, name, count(*), count(*) FILTER (WHERE passed)
    FROM matched GROUP BY skill, version, name
    ON CONFLICT (skill, version, name) DO UPDATE
    SET scored = old.scored + excluded.scored, passed = old.passed + excluded.passed"""
_NEWS = "(s.position > %s OR s.task = ANY(%b::text[]))"


def write(
    cursor: Cursor[Any], state: State, scorer: str, checked: scores.Checked
) -> tuple[int, set[str]]:
    """Gives how many scores were their task's first, and the canaries whose counts have moved."""
    keys = [(canary, score.task) for score in checked.scores.values() for canary in score.canaries]
    tasks = counts.open_tasks(cursor, state, keys, now(), to_score=True)
    rows: dict[tuple[str, ...], tuple[Any, ...]] = {}
    for index, score in checked.scores.items():
        try:
            is_first = scores.enter(tasks, score)
            rows.setdefault(score[:3], (*score[:4], is_first))
        except PlaygateError as error:
            checked.refused[index] = error
    if not rows:
        return 0, set()
    firsts = {key for key, row in rows.items() if row[-1]}
    # A task that is run again under a later canary is scored anew. Its old score makes way.
    if firsts:
        for (skill,) in cursor.execute(_IN_THE_WAY, by_column(firsts), prepare=False).fetchall():
            match(skill, cursor)
    kept = cursor.execute(_KEEP, [tasks.now, scorer, *by_column(rows.values())], prepare=False)
    return len(firsts.union(kept)), counts.TaskRows(tasks).write(cursor)


def waiting_skills(cursor: Cursor[Any]) -> list[str]:
    return [row[0] for row in cursor.execute("SELECT DISTINCT skill FROM scores WHERE version = 0")]


def match(skill: str, cursor: Cursor[Any], *, only_news: bool = False) -> None:
    """Gives each waiting score of a skill the run of its task, if there is one.

    A score whose run never comes waits for good. `only_news` spares a reader trying those again.
    """
    query = "SELECT FROM scores WHERE skill = %s AND version = 0 LIMIT 1"
    if not cursor.execute(query, [skill]).rowcount:
        return
    after: int | None = 0
    while after is not None:
        with cursor.connection.transaction():
            began, tasks, after = _index_runs(skill, after, cursor)
            if after is not None:
                only_news = False
            elif only_news:
                cursor.execute(_MATCH.format(_NEWS), [skill, began, tasks], prepare=False)
            else:
                cursor.execute(_MATCH.format("true"), [skill], prepare=False)


def _index_runs(skill: str, after: int, cursor: Cursor[Any]) -> tuple[int, list[str], int | None]:
    """Gives where it began, the runs' tasks, and where to go on from if there are more.

    It locks the skill's scores' totals.
    """
    [(indexed,)] = cursor.execute(
        """INSERT INTO scored_skills AS old VALUES (%s, 0)
        ON CONFLICT (skill) DO UPDATE SET position = old.position RETURNING position""",
        [skill],
    )
    lasting = now() - _OVERLAP
    rows = cursor.execute(
        f"""SELECT position, record FROM runs WHERE skill = %s AND position > %s
        AND (SELECT true FROM task_runs WHERE task_runs.position = runs.position LIMIT 1) IS NULL
        ORDER BY position LIMIT {_INDEXED_AT_ONCE}""",
        [skill, began := max(after, min(indexed, lasting))],
        prepare=False,
    ).fetchall()
    latest = {}
    for position, record in rows:
        run = pb.RunRecord.FromString(record).run
        latest[scores.task_of(run), run.version] = run.id, position
    if latest:
        cursor.execute(_INDEX, [skill, *by_column((*key, *run) for key, run in latest.items())])
    last: int | None = rows[-1][0] if len(rows) == _INDEXED_AT_ONCE else None
    update = "UPDATE scored_skills SET position = %s WHERE skill = %s"
    cursor.execute(update, [min(last or lasting, lasting), skill])
    return began, [task for task, _ in latest], last


def of_run(run: pb.Run, cursor: Cursor[Any]) -> list[pb.Score]:
    query = """
        SELECT name, passed, version FROM scores
        WHERE skill = %s AND task = %s AND version IN (0, %s) ORDER BY name"""
    values = (skill := fold(run.skill)), scores.task_of(run), run.version
    rows = cursor.execute(query, values).fetchall()
    if any(version == 0 for *_, version in rows):
        match(skill, cursor, only_news=True)
        rows = cursor.execute(query, values).fetchall()
    return [
        pb.Score(
            skill=run.skill,
            task_id=run.task_id,
            name=name,
            verdict=pb.VERDICT_PASS if passed else pb.VERDICT_FAIL,
        )
        for name, passed, version in rows
        if version == run.version
    ]


def totals(
    skill: str, versions: Sequence[int], cursor: Cursor[Any]
) -> dict[int, list[pb.ScoreTotal]]:
    match(skill, cursor, only_news=True)
    query = """
        SELECT version, name, scored, passed FROM score_totals
        WHERE skill = %s AND version = ANY(%s) ORDER BY name"""
    found = defaultdict(list)
    for version, name, scored, passed in cursor.execute(query, [skill, versions]):
        found[version].append(pb.ScoreTotal(name=name, scored=scored, passed=passed))
    return found
