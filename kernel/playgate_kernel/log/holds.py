"""Which executions have an executor connected, across all replicas."""

from typing import Any

from psycopg import Connection

from playgate_kernel.log.database import OUTAGE, Database, unavailable

_PATIENCE_SECONDS = 10


class Holds:
    """A hold is an advisory lock. It ends with its connection, so a crash frees it at once.

    For one thread.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection[Any] | None = None
        # Postgres would grant a connection the same lock twice, so our own holders are told apart.
        self._holders: dict[str, object] = {}

    def take(self, name: str, holder: object) -> bool:
        if name not in self._holders and self._call("pg_try_advisory_lock", name):
            self._holders[name] = holder
        return self._holders.get(name) is holder

    def confirm(self, name: str, holder: object) -> None:
        """Raises if the hold was lost with the connection."""
        if self._holders.get(name) is not holder:
            raise unavailable()
        self._call("sign", name)  # Any query will do.

    def release(self, name: str, holder: object) -> None:
        if self._holders.get(name) is holder:
            del self._holders[name]
            self._call("pg_advisory_unlock", name)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._holders = None, {}

    def _call(self, function: str, name: str) -> bool:
        try:
            self._connection = self._connection or self._database.connect()
            query = f"SELECT {function}(hashtextextended('playgate execution ' || %s, 0))"
            with self._database.watched(self._connection, _PATIENCE_SECONDS):
                [(succeeded,)] = self._connection.execute(query, [name])
        except OUTAGE:
            self.close()
            raise unavailable() from None
        return bool(succeeded)
