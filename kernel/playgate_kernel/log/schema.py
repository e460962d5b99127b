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
]


def lock_schema(connection: Connection[Any]) -> None:
    """Replicas that start together would otherwise race to create the same tables."""
    connection.execute("SET LOCAL lock_timeout = 0")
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


def migrate(connection: Connection[Any], to_format: int | None = None) -> None:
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
