"""The tables that hold what cannot be rebuilt, and the steps that bring a store up to date."""

from typing import Any

from psycopg import Connection

from playgate.errors import PlaygateError, Reason

# A store's format is the number of steps that it has had. Add steps; never edit one.
MIGRATIONS = [
    """
    CREATE TABLE events (
        notification_id bigint PRIMARY KEY CHECK (notification_id > 0),
        -- Each event needs the one before it, so Postgres itself refuses a gap.
        previous_id bigint GENERATED ALWAYS AS (nullif(notification_id - 1, 0)) STORED
            REFERENCES events,
        originator_id text COLLATE "C" NOT NULL,
        originator_version bigint NOT NULL,
        topic text NOT NULL,
        state bytea NOT NULL,
        hash bytea GENERATED ALWAYS AS (sha256(state)) STORED,
        -- Set on a command's last event, so that a retry finds the first outcome.
        request_key bytea,
        request_digest bytea,
        receipt bytea,
        UNIQUE (originator_id, originator_version)
    ) WITH (toast_tuple_target = 8160);
    CREATE UNIQUE INDEX ON events (request_key) WHERE request_key IS NOT NULL;
    CREATE INDEX ON events (notification_id) WHERE topic = 'attempt_refused';

    CREATE TABLE files (digest text PRIMARY KEY, content bytea NOT NULL);
    ALTER TABLE files ALTER content SET STORAGE EXTERNAL;
    CREATE TABLE payloads (
        stream text, version bigint, salted bytea NOT NULL, PRIMARY KEY (stream, version)
    );

    CREATE FUNCTION refuse_to_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE EXCEPTION 'playgate.% is append-only', TG_TABLE_NAME; END $$;
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
        EXECUTE FUNCTION refuse_to_rewrite();
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON files
        EXECUTE FUNCTION refuse_to_rewrite();

    CREATE TABLE keys (name text PRIMARY KEY, secret bytea NOT NULL);

    CREATE TABLE snapshot (type text NOT NULL, key text NOT NULL, entity bytea NOT NULL)
        WITH (toast_tuple_target = 8160);
    CREATE TABLE views (
        name text,
        version integer,
        position bigint NOT NULL DEFAULT 0,
        failure text NOT NULL DEFAULT '',
        tables text[] NOT NULL,
        PRIMARY KEY (name, version)
    );
    """,
    """
    -- Older replicas must add no run to the log while the runs are copied from it.
    LOCK TABLE events IN ACCESS EXCLUSIVE MODE;
    CREATE TABLE runs (
        position bigint NOT NULL UNIQUE,
        nanosecond bigint NOT NULL,
        due bigint,  -- When a counted run that has not ended times out.
        version integer NOT NULL,
        verdict smallint NOT NULL,
        executed boolean NOT NULL,
        has_payload boolean NOT NULL,
        id text COLLATE "C" PRIMARY KEY,
        skill text COLLATE "C" NOT NULL,
        agent text COLLATE "C" NOT NULL,
        canaries text COLLATE "C",  -- Those that it counts in, with spaces between.
        record bytea NOT NULL
    );
    CREATE INDEX ON runs (skill, position);
    CREATE INDEX ON runs (verdict, skill, position) WHERE verdict <> 1;
    CREATE INDEX ON runs (agent, position) WHERE agent <> '';
    CREATE INDEX ON runs (due) WHERE due IS NOT NULL;
    CREATE INDEX ON runs (position) WHERE has_payload;
    CREATE TABLE cited_runs (id text COLLATE "C" PRIMARY KEY);
    CREATE TABLE scorecards (
        skill text, version bigint, agent text, runs bigint, passed bigint, partial bigint,
        labelled bigint, agreed bigint, total_duration_seconds float8, total_cost_usd float8,
        PRIMARY KEY (skill, version, agent)
    );
    CREATE INDEX ON scorecards (agent);
    CREATE TABLE canary_tasks (
        position bigint NOT NULL,
        end_time bigint NOT NULL,
        due bigint,  -- When it next settles for a signal.
        on_canary boolean NOT NULL,
        failed boolean NOT NULL,
        canary text COLLATE "C",
        task text COLLATE "C",
        run text COLLATE "C" NOT NULL,
        record bytea NOT NULL,
        PRIMARY KEY (canary, task)
    );
    CREATE INDEX ON canary_tasks (position);
    CREATE INDEX ON canary_tasks (canary, due) WHERE due IS NOT NULL;
    CREATE TABLE canary_counts (
        canary text, name text, settled boolean, percent bigint,
        canary_runs bigint, canary_failures bigint, live_runs bigint, live_failures bigint,
        canary_unfinished bigint, canary_disputed bigint, judged bigint,
        canary_cost_usd float8, live_cost_usd float8, canary_seconds float8, live_seconds float8,
        canary_unscored bigint, live_unscored bigint,
        PRIMARY KEY (canary, name, settled, percent)
    );
    CREATE TABLE scores (
        position bigint NOT NULL,  -- Its run's or, while it waits for one, when it came.
        version integer,
        passed boolean NOT NULL,
        skill text COLLATE "C",
        task text COLLATE "C",
        name text COLLATE "C",
        scorer text NOT NULL,
        run text COLLATE "C",
        PRIMARY KEY (skill, task, name, version)
    );
    CREATE INDEX ON scores (position);
    CREATE INDEX ON scores (skill) WHERE version = 0;
    CREATE TABLE scored_skills (skill text COLLATE "C" PRIMARY KEY, position bigint NOT NULL);
    CREATE TABLE task_runs (
        position bigint NOT NULL,
        version integer NOT NULL,
        skill text COLLATE "C",
        task text COLLATE "C",
        run text COLLATE "C" NOT NULL,
        PRIMARY KEY (skill, task, version)
    );
    CREATE INDEX ON task_runs (position);
    CREATE TABLE score_totals (
        skill text COLLATE "C", version integer, name text COLLATE "C", scored bigint,
        passed bigint, PRIMARY KEY (skill, version, name)
    );
    DROP TABLE IF EXISTS view_runs_1, view_scorecards_1, view_runs_2, view_scorecards_2,
        view_runs_2_next, view_scorecards_2_next;
    DELETE FROM views WHERE name = 'runs';

    CREATE TABLE views_tracking (application_name text PRIMARY KEY, notification_id bigint);
    INSERT INTO views_tracking SELECT name || ' ' || version, position FROM views;
    ALTER TABLE views DROP COLUMN position;
    DROP INDEX events_notification_id_idx;
    DELETE FROM snapshot;
    ALTER TABLE snapshot ADD PRIMARY KEY (type, key);
    CREATE TABLE failed_prompts (
        key text COLLATE "C", "case" text COLLATE "C", PRIMARY KEY (key, "case")
    );
    CREATE TABLE uploads (principal text PRIMARY KEY, day date NOT NULL, bytes bigint NOT NULL);
    CREATE TABLE webhook_cursors (webhook bigint PRIMARY KEY, delivery bytea NOT NULL);
    CREATE TABLE paced_clock (one boolean PRIMARY KEY CHECK (one), nanosecond bigint NOT NULL);
    INSERT INTO paced_clock VALUES (true, extract(epoch FROM now()) * 1e9);
    """,
    """
    LOCK TABLE runs IN SHARE MODE;
    -- A scorecard's runs all lie between these, so a list of them need not read past others.
    ALTER TABLE scorecards
        ADD first_position bigint NOT NULL DEFAULT 0, ADD last_position bigint NOT NULL DEFAULT 0;
    -- An older replica would not widen them. With this error, it has its caller try again.
    CREATE FUNCTION refuse_older_replica() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE EXCEPTION 'only a newer release may add runs' USING ERRCODE = '55000'; END $$;
    CREATE TRIGGER newer_only BEFORE INSERT ON runs
        WHEN (current_setting('playgate.keeps_spans', true) IS DISTINCT FROM 'on')
        EXECUTE FUNCTION refuse_older_replica();
    INSERT INTO scorecards
    SELECT skill, version, agent, 0, 0, 0, 0, 0, 0, 0, min(position), max(position)
    FROM runs GROUP BY 1, 2, 3 ON CONFLICT (skill, version, agent) DO UPDATE
    SET first_position = excluded.first_position, last_position = excluded.last_position;
    """,
]


def lock_schema(connection: Connection[Any]) -> None:
    """Replicas that start together would otherwise race to create the same tables."""
    connection.execute("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0")
    connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('playgate schema', 0))")


def stored_format(connection: Connection[Any]) -> int:
    """0 if the database holds no store."""
    if connection.execute("SELECT to_regclass('playgate.migrations')").fetchone() == (None,):
        return 0
    done = connection.execute("SELECT FROM migrations").rowcount
    require_known(done)
    return done


def require_known(format: int) -> None:
    if format > len(MIGRATIONS):
        raise PlaygateError(
            Reason.SERVER_OUTDATED,
            f"The store has format {format}, and this release knows only up to "
            f"{len(MIGRATIONS)}. Upgrade Playgate.",
        )


def migrate(connection: Connection[Any], to_format: int | None = None) -> int:
    """Gives the format that the store had."""
    with connection.transaction():
        lock_schema(connection)
        # IF NOT EXISTS would still ask for the right to create schemas, which a role may lack.
        if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'playgate'").rowcount:
            connection.execute("CREATE SCHEMA playgate")
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (format integer PRIMARY KEY)")
        done = stored_format(connection)
        for number, step in enumerate(MIGRATIONS[done:to_format], start=done + 1):
            connection.execute(step)
            connection.execute("INSERT INTO migrations VALUES (%s)", [number])
    return done
