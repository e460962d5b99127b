"""Skills' bundled files. They stand beside the log, by digest, and never change."""

from collections.abc import Iterable
from typing import Any

from psycopg import Cursor

from playgate.errors import PlaygateError, Reason
from playgate.names import digest

CHUNK_BYTES = 2**20
LEAST_BYTES = 4096  # What a smaller file counts as, so that their number is bounded too.

# In one order, or two uploads of the same files could each wait for the other.
_STORE = """
    WITH stored AS (
        INSERT INTO files SELECT * FROM unnest(%b::text[], %b::bytea[]) ORDER BY 1
        ON CONFLICT DO NOTHING RETURNING greatest(octet_length(content), %s) AS bytes
    ), added AS (SELECT coalesce(sum(bytes), 0) AS bytes FROM stored)
    INSERT INTO uploads SELECT %s, (now() AT TIME ZONE 'UTC')::date, bytes FROM added
    ON CONFLICT (principal) DO UPDATE SET day = excluded.day,
        bytes = excluded.bytes + CASE WHEN uploads.day = excluded.day THEN uploads.bytes ELSE 0 END
    RETURNING (SELECT bytes FROM added), bytes
"""


def store(
    files: list[bytearray], principal: str, daily_bytes: int, cursor: Cursor[Any]
) -> list[str]:
    """Files can never be deleted, so the quota is on what is added in a day."""
    keys = [digest(bytes(content)) for content in files]
    with cursor.connection.transaction():
        [(added, today)] = cursor.execute(_STORE, [keys, files, LEAST_BYTES, principal])
        if added and today > daily_bytes:
            raise PlaygateError(
                Reason.LIMIT_REACHED,
                f"{principal} would have uploaded over {daily_bytes >> 20:,} MiB of new files "
                "today. Go on after midnight UTC, or have PLAYGATE_DAILY_UPLOAD_MIB raised.",
            )
    return keys


def sizes(digests: Iterable[str], cursor: Cursor[Any]) -> dict[str, int]:
    query = "SELECT digest, octet_length(content) FROM files WHERE digest = ANY(%s)"
    return dict(cursor.execute(query, [list(digests)]).fetchall())


def whole(key: str, cursor: Cursor[Any]) -> bytes:
    query = "SELECT content FROM files WHERE digest = %s"
    for (data,) in cursor.execute(query, [key], binary=True):
        return bytes(data)
    raise LookupError(key)


def chunk(key: str, start: int, cursor: Cursor[Any]) -> tuple[bytes, int]:
    """With the size of the whole file."""
    query = """
        SELECT substring(content FROM %s::integer FOR %s::integer), octet_length(content)
        FROM files WHERE digest = %s"""
    for data, size in cursor.execute(query, [start + 1, CHUNK_BYTES, key]):
        return bytes(data), size
    raise PlaygateError(Reason.NOT_FOUND, "No file has that digest.")
