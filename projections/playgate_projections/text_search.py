"""Finds the rows whose text holds every word of a search, whole or as part of a longer word.

Postgres's `pg_trgm` is not on every server, so a row carries its own trigrams: each three bytes in
a row of its words, as a number. They narrow the search through an index, and `LIKE` decides it.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from playgate.errors import bad_field
from playgate.names import fold

MAX_SEARCH = 1_000
# They are stored as text, because psycopg takes a microsecond for each member of an array.
_AS_ARRAY = "string_to_array(trigrams, ' ')::int[]"
# Rows come often and have many trigrams, so these go in by the batch. Every search reads the batch.
INDEX = f"USING gin (({_AS_ARRAY})) WITH (gin_pending_list_limit = 64)"
_WILDCARDS = re.compile(r"[\\%_]")


def columns(text_of: Callable[[Any], str]) -> dict[str, tuple[str, Callable[[Any], object]]]:
    """For a `Table`. The text must be in folded case."""
    return {"words": ("text", text_of), "trigrams": ("text", lambda row: _trigrams(text_of(row)))}


def condition(search: str) -> tuple[str, tuple[object, ...]]:
    """SQL and its values, of which there are none if the search is blank."""
    if len(search) > MAX_SEARCH:
        raise bad_field("search", f"is over {MAX_SEARCH:,} characters; give a few words")
    text = fold(search)
    patterns = ["%" + _WILDCARDS.sub(r"\\\g<0>", word) + "%" for word in set(text.split())]
    if trigrams := _trigrams(text):
        return f"words LIKE ALL(%s) AND {_AS_ARRAY} @> %s::int[]", (
            patterns,
            list(map(int, trigrams.split())),
        )
    # Asked for no trigram at all, the index would be read whole.
    return "words LIKE ALL(%s)", (patterns,) if patterns else ()


def _trigrams(text: str) -> str:
    return " ".join(filter(None, map(_of_word, dict.fromkeys(text.split()))))


@lru_cache(maxsize=2**12)
def _of_word(word: str) -> str:
    data = word.encode()
    return " ".join(str(int.from_bytes(data[at : at + 3])) for at in range(len(data) - 2))
