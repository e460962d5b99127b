import psycopg

from playgate_projections import runner
from playgate_projections.registry import VIEWS


def view_rows(database_url):
    """Every row of every view, once each has reached the head."""
    with psycopg.connect(database_url, autocommit=True, options="-c search_path=playgate") as db:
        for view in VIEWS:
            runner.require_running(runner.catch_up(db.cursor(), view, deadline=float("inf")))
        return {
            table.name: db.execute(
                f"SELECT * FROM {view.table_name(table)} ORDER BY key"
            ).fetchall()
            for view in VIEWS
            for table in view.tables
        }
