"""What prompts have failed. It is kept for ever, so it lies beside the log and not in memory."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate_kernel.domain.state import ONE_CASE
from playgate_kernel.log.rows import by_column

_LOAD = """
    SELECT key, "case" FROM failed_prompts WHERE key = ANY(%b::text[])
    UNION ALL SELECT key || %b || "case", "case" FROM failed_prompts
    JOIN unnest(%b::text[], %b::text[]) AS asked (key, "case") USING (key, "case")
"""
_WRITE = """
    WITH marks AS (
        SELECT * FROM unnest(%b::text[], %b::text[], %b::boolean[]) AS marks (key, "case", failing)
    ), cleared AS (
        DELETE FROM failed_prompts
        WHERE (key, "case") IN (SELECT key, "case" FROM marks WHERE NOT failing)
    )
    INSERT INTO failed_prompts SELECT key, "case" FROM marks WHERE failing ON CONFLICT DO NOTHING
"""


def load(keys: Collection[str], cursor: Cursor[Any]) -> dict[str, pb.Failures]:
    single = [key.split(ONE_CASE) for key in keys if ONE_CASE in key]
    values = list(keys), ONE_CASE, [key for key, _ in single], [case for _, case in single]
    found: dict[str, pb.Failures] = defaultdict(pb.Failures)
    for key, case in cursor.execute(_LOAD, values).fetchall():
        found[key].cases.append(case)
    return found


def write(marks: Mapping[str, Mapping[str, bool]], cursor: Cursor[Any]) -> None:
    if rows := [(key, *mark) for key, cases in marks.items() for mark in cases.items()]:
        cursor.execute(_WRITE, by_column(rows))
