"""Claims on evals, so that two replicas do not both pay for them."""

from collections.abc import Iterable
from typing import Any

from psycopg import Connection

from playgate_kernel.log.database import OUTAGE, Database


class Leases:
    """A lease is an advisory lock. It ends with its connection, so a crash frees it at once."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection[Any] | None = None
        self._held: set[str] = set()

    def renew(self, keep: set[str], wanted: Iterable[str], limit: int) -> set[str]:
        """Lets go of all but `keep`, and gives those of `wanted` that it then won."""
        try:
            for name in self._held - keep:
                self._call("pg_advisory_unlock", name)
            self._held &= keep
            won: set[str] = set()
            for name in wanted:
                if len(keep) + len(won) < limit and self._call("pg_try_advisory_lock", name):
                    won.add(name)
            self._held |= won
            return won
        except OUTAGE:
            self.close()
            raise

    def _call(self, function: str, name: str) -> bool:
        self._connection = self._connection or self._database.connect()
        query = f"SELECT {function}(hashtextextended('playgate evals ' || %s, 0))"
        [(succeeded,)] = self._connection.execute(query, [name])
        return bool(succeeded)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._held = None, set()
