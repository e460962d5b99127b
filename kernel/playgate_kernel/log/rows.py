"""Writing many rows in one statement."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from psycopg import Cursor

Row = Sequence[Any]

_WIDENED = {
    "first_position": "least(old.first_position, excluded.first_position)",
    "last_position": "greatest(old.last_position, excluded.last_position)",
}


class Table:
    """A row holds the key's columns, and then the others. Each is given with its type."""

    def __init__(self, name: str, key: Mapping[str, str], columns: Mapping[str, str]) -> None:
        every = {**key, **columns}
        self._types = list(every.values())
        self._copy = f"COPY {name} ({', '.join(every)}) FROM STDIN (FORMAT BINARY)"
        self._update = f"""
            UPDATE {name} AS old SET {", ".join(f"{each} = new.{each}" for each in columns)}
            FROM {unnest(self._types)} AS new ({", ".join(every)})
            WHERE {" AND ".join(f"old.{each} = new.{each}" for each in key)}"""

    def insert(self, cursor: Cursor[Any], rows: Sequence[Row]) -> None:
        if rows:
            with cursor.copy(self._copy) as copy:
                copy.set_types(self._types)
                for row in rows:
                    copy.write_row(row)

    def update(self, cursor: Cursor[Any], rows: Sequence[Row]) -> None:
        if rows:
            cursor.execute(self._update, by_column(rows), prepare=False)


def add(
    cursor: Cursor[Any],
    table: str,
    key: Mapping[str, str],
    columns: Sequence[str],
    sums: Mapping[Any, Iterable[float]],
    span: Sequence[int] = (),
) -> None:
    """Adds to running totals. Do it last: every writer wants these rows, and holds them.

    With a `span`, each row's `first_position` and `last_position` are widened to take it in.
    """
    if not sums:
        return
    # In one order, or two writers could each wait for the other.
    rows = [(*at, *map(float, sums[at]), *span) for at in sorted(sums)]
    types = [*key.values(), *["float8"] * len(columns), *["int8"] * len(span)]
    updates = {name: f"old.{name} + excluded.{name}" for name in columns}
    updates |= _WIDENED if span else {}
    cursor.execute(
        f"""INSERT INTO {table} AS old ({", ".join((*key, *updates))})
        SELECT * FROM {unnest(types)} ON CONFLICT ({", ".join(key)}) DO UPDATE
        SET {", ".join(f"{name} = {value}" for name, value in updates.items())}""",
        by_column(rows),
    )


def unnest(types: Iterable[str]) -> str:
    return f"unnest({', '.join(f'%b::{each}[]' for each in types)})"


def by_column(rows: Iterable[Row]) -> list[list[Any]]:
    return list(map(list, zip(*rows, strict=True)))
