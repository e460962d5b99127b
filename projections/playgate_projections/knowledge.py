"""Full-text search over the live knowledge items. Nothing pending ever enters this view."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate.names import base_of, fold
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.access.authority import not_allowed
from playgate_kernel.domain.access.holding import references
from playgate_kernel.domain.kinds.knowledge import drop_dead_links
from playgate_kernel.domain.lookup import content_of, find_live, require_enabled
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import resource_stream
from playgate_kernel.services.gateway import Caller
from playgate_projections import queries, search_terms
from playgate_projections.view import Rows, Table, View, gin

MAX_QUERY = 1_000

ITEM_ROWS = Table(
    "knowledge",
    pb.KnowledgeHit,
    {
        "base": ("text", lambda hit: fold(base_of(hit.resource))),
        "title": ("text", lambda hit: search_terms.indexed(hit.item.title)),
        "body": ("text", lambda hit: search_terms.indexed(hit.item.text)),
    },
    ["(base, key)", gin("words")],
    generated=[
        "words tsvector GENERATED ALWAYS AS"
        " (setweight(to_tsvector('english', title), 'A') || to_tsvector('english', body)) STORED"
    ],
)


def _fold(events: Sequence[pb.Event], rows: Rows[pb.KnowledgeHit]) -> None:
    events = [event for event in events if event.stream.startswith("resource/knowledge_item/")]
    rows.load(event.stream for event in events if event.stream_version > 1)
    for event in events:
        hit = None
        if not event.HasField("resource_retired"):
            revision = getattr(event, event.WhichOneof("payload") or "").revision
            item = content_of(revision).knowledge_item
            hit = pb.KnowledgeHit(resource=revision.resource, version=revision.version, item=item)
        rows.put(event.stream, hit)


KNOWLEDGE = View(
    "knowledge",
    2,
    ["revision_promoted", "revision_activated", "resource_retired"],
    [ITEM_ROWS],
    _fold,
)


def _tsquery(parameter: str) -> str:
    return f"websearch_to_tsquery('english', %({parameter})s)"


_FROM = (
    f"SELECT entity FROM {KNOWLEDGE.table_name(ITEM_ROWS)}"
    " WHERE base = ANY(%(bases)s) AND key <> ALL(%(disabled)s::text[])"
)
_WORDS = _tsquery("query")
_PAGE = "LIMIT %(limit)s OFFSET %(offset)s"
SEARCH = f"{_FROM} AND words @@ {_WORDS} ORDER BY ts_rank(words, {_WORDS}) DESC, key {_PAGE}"
_MEANINGFUL = """
    SELECT min(word) FROM unnest(%s::text[]) AS word, plainto_tsquery('english', word) AS stem
    WHERE numnode(stem) > 0 GROUP BY stem::text ORDER BY 1
"""
_MAX_NEAR_WORDS = 16
_LIST = f"{_FROM} ORDER BY base, key {_PAGE}"


def _entities(cursor: Cursor[Any], select: str, values: dict[str, Any]) -> list[bytes]:
    # The best plan depends on how common the words are, so it must not be kept.
    return [entity for (entity,) in cursor.execute(select, values, prepare=False).fetchall()]


def _near_matches(
    cursor: Cursor[Any], query: search_terms.Query, values: dict[str, Any]
) -> list[bytes]:
    """The items that have some of a question's words, those with the most first."""
    rows = cursor.execute(_MEANINGFUL, [query.words]).fetchall()
    words = {f"word{n}": f'"{word}"' for n, (word,) in enumerate(rows[:_MAX_NEAR_WORDS])}
    if len(words) < 2:
        return []
    matched = " + ".join(f"(words @@ {_tsquery(name)})::int" for name in words)
    select = (
        f"{_FROM} AND words @@ ({_tsquery('required')} && {_tsquery('enough')})"
        f" ORDER BY {matched} DESC, ts_rank(words, {_tsquery('any')}) DESC, key {_PAGE}"
    )
    any_word = " or ".join(words.values())
    any_two = " or ".join(map(" ".join, combinations(words.values(), 2)))
    values = values | words | {"required": query.required, "any": any_word}
    # Far fewer items have two of the words, and if they fill the page no other need be ranked.
    found = _entities(cursor, select, values | {"enough": any_two})
    is_full = len(found) == values["limit"]
    return found if is_full else _entities(cursor, select, values | {"enough": any_word})


class KnowledgeQueries(queries.ViewQueries):
    async def search_knowledge(
        self, caller: Caller, request: pb.SearchKnowledgeRequest
    ) -> pb.SearchKnowledgeResponse:
        if len(request.query) > MAX_QUERY:
            raise bad_field("query", f"is longer than {MAX_QUERY:,} characters; shorten it")
        size = queries.page_size(request)
        offset = queries.number_in(request.page_token) if request.page_token else 0
        select = SEARCH if request.query.strip() else _LIST
        query = search_terms.parsed(request.query)
        values = {
            "bases": sorted(_bases(caller.state, caller.identify(), request)),
            "disabled": list(map(resource_stream, caller.state.disabled())),
            "query": query.exact,
            "limit": size + 1,
            "offset": offset,
        }

        def read(cursor: Cursor[Any]) -> list[bytes]:
            found = _entities(cursor, select, values)
            if found or not query.words:
                return found
            is_past_the_end = offset and _entities(cursor, select, values | {"offset": 0})
            return [] if is_past_the_end else _near_matches(cursor, query, values)

        entities = await self.ask(caller, KNOWLEDGE, read, request.allow_stale)
        response = pb.SearchKnowledgeResponse()
        for entity in queries.fitting(entities[:size]):
            hit = response.hits.add()
            hit.MergeFromString(entity)
            drop_dead_links(caller.state, hit.resource, hit.item)
        if len(entities) > len(response.hits):
            response.next_page_token = queries.token_for(offset + len(response.hits))
        return response


def _bases(state: State, who: pb.Principal, request: pb.SearchKnowledgeRequest) -> set[str]:
    if not reading.may_search(who):
        raise not_allowed(who, "search knowledge", "a person; a runtime; an agent")
    allowed = reading.readable_bases(state, who)
    if (agent := reading.agent_meant(state, who, request.agent)).name:
        require_enabled(state, agent.name)
        allowed &= references(agent)
    asked = {fold(f"knowledge_base/{name}") for name in request.bases}
    for base in sorted(asked - allowed):
        require_enabled(state, base)
        if "knowledge_base" in reading.browsable_kinds(who):
            find_live(state, base)
        raise not_allowed(who, f"search {base[:160]}", "an agent granted it; a person")
    return asked or allowed
