"""An index of the log's events by actor, type, resource and change."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import EVENT_TYPES, fold
from playgate_kernel.domain.runs.logged import REPORTS
from playgate_projections.view import Rows, Table, View

_BLOCK = 1024  # A row holds one term's positions in a stretch of the log this long.
_BLOCKS_AT_ONCE = 64
_DIGITS = 12  # Of the block's number, which ends a key.

# Reports of runs are no decisions, and are most of a log that was written under rules 1.
UNINDEXED = frozenset({*REPORTS, "task_claimed"})

Wanted = Sequence[Collection[str]]  # An event must have one of the terms of each filter.

INDEX_ROWS = Table("event_index", pb.Positions)


def terms_of(event: pb.Event) -> set[str]:
    happened = event.WhichOneof("payload")
    terms = {f"actor {fold(event.actor)}", f"type {happened}"}
    for resource in event.resources[:]:
        terms.add(f"resource {fold(resource)}")
    if change_id := _change_of(event, happened):
        terms.add(f"change {change_id}")
    return terms


def _change_of(event: pb.Event, happened: str | None) -> str:
    if (stream := event.stream).startswith("change/"):
        return stream.removeprefix("change/")
    match happened:
        case "revision_canaried" | "revision_promoted":
            return str(getattr(event, happened).revision.change_id)
        case "revision_withdrawn" | "resource_retired" | "attempt_refused":
            return str(getattr(event, happened).change_id)
    return ""


def _key(term: str, position: int) -> str:
    return f"{term} {position // _BLOCK:0{_DIGITS}x}"


def _fold(events: Sequence[pb.Event], rows: Rows[pb.Positions]) -> None:
    for number, (block, its_events) in enumerate(groupby(events, _block_of)):
        added = defaultdict(list)
        for event in its_events:
            position = event.position
            for term in terms_of(event):
                added[term].append(position)
        suffix = _key("", block * _BLOCK)
        if number == 0:  # Only the block in which these events begin can have rows already.
            rows.load(term + suffix for term in added)
        for term, positions in added.items():
            row = rows.get(key := term + suffix) or pb.Positions()
            row.positions.extend(positions)
            rows.put(key, row)


def _block_of(event: pb.Event) -> int:
    return event.position // _BLOCK


EVENT_INDEX = View("event_index", 2, set(EVENT_TYPES) - UNINDEXED, [INDEX_ROWS], _fold)
_TABLE = EVENT_INDEX.table_name(INDEX_ROWS)


def find(
    cursor: Cursor[Any], wanted: Wanted, after: int, until: int, most: int, *, backwards: bool
) -> tuple[list[int], int]:
    """The first or the last positions that match, in that order, and how far that list is complete.

    Forwards, the search goes on after that position. Backwards, it goes on from it.
    """
    blocks = _shared_blocks(cursor, wanted, after, until, backwards)
    keys = [_key(term, block) for block in blocks for terms in wanted for term in terms]
    query = f"SELECT key, entity FROM {_TABLE} WHERE key = ANY(%b)"
    rows = dict(cursor.execute(query, [keys], prepare=False, binary=True).fetchall())

    def in_block(terms: Collection[str], block: int) -> set[int]:
        stored = b"".join(rows.get(_key(term, block), b"") for term in terms)
        return set(pb.Positions.FromString(stored).positions)  # Joined messages merge.

    found: list[int] = []
    for block in blocks:
        shared = set.intersection(*(in_block(terms, block) for terms in wanted))
        found += sorted((each for each in shared if after < each <= until), reverse=backwards)
        if len(found) >= most:
            return found[:most], found[most - 1] - 1 if backwards else found[most - 1]
    if backwards:
        return found, max(after, blocks[-1] - 1) if len(blocks) == _BLOCKS_AT_ONCE else after
    return found, min(until, blocks[-1] + _BLOCK - 1) if len(blocks) == _BLOCKS_AT_ONCE else until


def _shared_blocks(
    cursor: Cursor[Any], wanted: Wanted, after: int, until: int, backwards: bool
) -> list[int]:
    """The first position of each block in which every filter has a match. It reads only keys."""
    of_term = f"SELECT right(key, {_DIGITS}) FROM {_TABLE} WHERE key BETWEEN %s AND %s"
    of_filters = (f"({' UNION '.join([of_term] * len(terms))})" for terms in wanted)
    order = "DESC" if backwards else "ASC"
    query = f"{' INTERSECT '.join(of_filters)} ORDER BY 1 {order} LIMIT {_BLOCKS_AT_ONCE}"
    bounds = [_key(term, end) for terms in wanted for term in terms for end in (after + 1, until)]
    # A plan that was made while the table was tiny would go on reading all of it.
    return [int(block, 16) * _BLOCK for (block,) in cursor.execute(query, bounds, prepare=False)]
