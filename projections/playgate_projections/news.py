"""From an event to who should hear of it, and its sentence: for the inbox and for webhooks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.names import KERNEL, base_of, fold, kind_of, word_for
from playgate.times import when
from playgate_kernel.domain.access.roles import owned_by
from playgate_kernel.domain.apply import parse
from playgate_kernel.domain.evolve import replay
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import change_stream
from playgate_kernel.log.rows import by_column

# The events that can be news in an inbox, and then all that can be news.
INBOX_TOPICS = (
    "eval_recorded",
    "check_reported",
    "change_rejected",
    "canary_found_safe",
    "canary_held",
    "order_carried_out",
    "order_refused",
    "order_lapsed",
    "order_cancelled",
    "revision_activated",
    "resource_disabled",
    "resource_enabled",
)
_STEPS_TO_REVIEW = ("change_proposed", "change_amended", "eval_recorded", "check_reported")
_APPROVALS = ("change_approved", "change_approved_without_evals")
TOPICS = tuple({*INBOX_TOPICS, *_STEPS_TO_REVIEW, *_APPROVALS, "change_promoted", "gate_opened"})

_LONGEST_QUOTE = 500
_MAX_RESOURCES = 1000
_STREAMS_AT_ONCE = 32  # Each may hold megabytes of content.
_OBSTACLES = {
    pb.OBSTACLE_KIND_DISPUTED: "labels or other scores have failed too many of its runs",
    pb.OBSTACLE_KIND_COST: "it costs too much more than the live revision",
    pb.OBSTACLE_KIND_DURATION: "it is too much slower than the live revision",
    pb.OBSTACLE_KIND_UNEVEN_SCORING: "one arm is scored more often than the other",
}

Headline = tuple[str, str]  # A type of news, and its text.


def news_of(event: pb.Event, change: pb.Change, approved_next: bool = False) -> pb.News | None:
    """`change` is the one concerned, as it was just after the event.

    `approved_next` says that the kernel approved it in the same step.
    """
    happened = event.WhichOneof("payload") or ""
    fact, actor = getattr(event, happened), "The kernel" if event.actor == KERNEL else event.actor
    resources = event.resources[:_MAX_RESOURCES]
    if event.stream.startswith("change/"):
        # A model may have written a pending item's name, and programs read these messages.
        if change.state != pb.CHANGE_STATE_PROMOTED:
            resources = [base_of(name) if _is_item(name) else name for name in resources]
        named = f"change {change.id[:8]} to {resources[0]}"
        headline = _of_change(happened, fact, actor, change, named)
        if not (headline or approved_next) and _has_just_come_up_for_review(happened, fact, change):
            headline = _waiting(change, named)
    else:
        headline = _of_resource(happened, fact, actor, resources[0])
    if headline is None:
        return None
    giver = [fact.by] if happened.startswith("order_") else []
    people = {change.proposer, *change.authors, *(each.by for each in change.approvals), *giver}
    contents = list(map(content_of, change.parts)) if event.stream.startswith("change/") else []
    teams = {each.agent.team or each.knowledge_base.team for each in contents}
    teams.update(team for each in contents for team in each.owners)
    return pb.News(
        type=headline[0],
        text=headline[1],
        position=event.position,
        time=when(event),
        actor=event.actor,
        resources=dict.fromkeys(resources),
        change_id=change.id,
        gate_id=event.gate_opened.gate_id,
        people=sorted(people - {""}),
        teams=sorted(teams - {""}),
    )


def _of_change(
    happened: str, fact: Any, actor: str, change: pb.Change, named: str
) -> Headline | None:
    match happened:
        case "change_promoted":
            return "change.promoted", f"{actor} promoted {named}{_because(change.reason)}"
        case "change_rejected" if fact.HasField("tally"):
            text = f"{actor} rolled back the canary of {named}{_because(fact.reason)}"
            return "canary.rolled_back", text
        case "change_rejected":
            return "change.rejected", f"{actor} rejected {named}{_because(fact.reason)}"
        case "eval_recorded" if blocks(fact.result) and len(_failures(change)) == 1:
            return "evals.failed", f"The case {fact.result.case.name} failed for {named}."
        case "check_reported" if fact.result.outcome == pb.OUTCOME_FAILED:
            return "check.failed", f"The check {fact.result.name} failed for {named}."
        case "canary_found_safe":
            return "canary.safe", f"The canary of {named} is safe."
        case "canary_held":
            why = "; ".join(dict.fromkeys(_OBSTACLES[each.kind] for each in fact.tally.obstacles))
            how = "is no longer safe" if fact.withdrawn else "is held"
            return "canary.held", f"The canary of {named} {how}{_because(why and f'{why}.')}"
        case "order_carried_out":
            step = f"put on canary for {fact.percent}% of tasks" if fact.percent else "promoted"
            return "order.carried_out", f"On the order of {fact.by}, {named} was {step}."
        case "order_refused" | "order_lapsed" | "order_cancelled":
            end = happened.removeprefix("order_")
            how = "has lapsed" if end == "lapsed" else f"was {end}"
            why = fact.message if end == "refused" else fact.reason
            return f"order.{end}", f"The order of {fact.by} for {named} {how}{_because(why)}"
    return None


def _of_resource(happened: str, fact: Any, actor: str, name: str) -> Headline | None:
    match happened:
        case "revision_activated":
            replaced = f" in place of v{fact.replaced_version}" if fact.replaced_version else ""
            text = f"{actor} activated {name} v{fact.revision.version}{replaced}"
            return "resource.activated", text + _because(fact.reason)
        case "resource_disabled" | "resource_enabled":
            verb = happened.removeprefix("resource_")
            return f"resource.{verb}", f"{actor} {verb} {name}{_because(fact.reason)}"
        case "gate_opened":
            asked = (
                "allow a call of a tool" if fact.tool else f"{word_for(pb.Gate, fact.level)} a step"
            )
            return "gate.opened", f"A run of {name} waits for somebody to {asked}."
    return None


def _has_just_come_up_for_review(happened: str, fact: Any, change: pb.Change) -> bool:
    if happened in _APPROVALS:
        return bool(fact.needs_another)
    if happened not in _STEPS_TO_REVIEW or change.state != pb.CHANGE_STATE_PROPOSED:
        return False
    if change.pending_cases or _failures(change):
        return False
    if happened == "check_reported":
        return _has_passed_checks(change, change.check_results) and not _has_passed_checks(
            change, change.check_results[:-1]
        )
    return _has_passed_checks(change, change.check_results)


def _has_passed_checks(change: pb.Change, results: Sequence[pb.CheckResult]) -> bool:
    latest = {fold(each.name): each.outcome for each in results if each.attempt == change.attempt}
    required = (fold(name) for part in change.parts for name in part.checks)
    return all(latest.get(name) == pb.OUTCOME_PASSED for name in required)


def _waiting(change: pb.Change, named: str) -> Headline:
    wanted = "another approver" if change.approvals else "review"
    reason = "" if any(_is_item(part.resource) for part in change.parts) else change.reason
    text = f"{named[0].upper()}{named[1:]}, by {change.proposer}, waits for {wanted}"
    return "change.waits_for_review", text + _because(reason)


def _failures(change: pb.Change) -> list[pb.EvalResult]:
    return [each for each in change.results if each.eval_run == change.eval_run and blocks(each)]


def blocks(result: pb.EvalResult) -> bool:
    return result.outcome == pb.OUTCOME_FAILED and result.case.blocking


def _is_item(resource: str) -> bool:
    return kind_of(resource) == "knowledge_item"


def _because(reason: str) -> str:
    line = " ".join(reason.split())
    if not line:
        return "."
    return f": {line[:_LONGEST_QUOTE]}…" if len(line) > _LONGEST_QUOTE else f": {line}"


def news_in(cursor: Cursor[Any], events: Sequence[pb.Event]) -> list[pb.News]:
    """In order. It reads each change from the log, so the answer is the same at any later time."""
    by_change: dict[str, list[pb.Event]] = defaultdict(list)
    for event in events:
        by_change[_change_concerned(event)].append(event)
    found = [news_of(event, pb.Change()) for event in by_change.pop("", [])]
    for stream, history in _histories(cursor, by_change):
        change, done = None, 0
        approvals = {e.position for e in history if e.HasField("change_approved_automatically")}
        positions, newsworthy = (
            [each.position for each in history],
            set(_newsworthy_results(history)),
        )
        for event in by_change[stream]:
            if event.HasField("eval_recorded") and event.position not in newsworthy:
                continue  # Or each result would cost a copy of its change.
            past = history[done : bisect_right(positions, event.position)]
            change, done = replay(past, change), done + len(past)
            found.append(news_of(event, change, event.position + 1 in approvals))
    return sorted(filter(None, found), key=lambda news: news.position)


def _newsworthy_results(history: Sequence[pb.Event]) -> Iterator[int]:
    """The positions of each run's first blocking failure and last result. No other is news."""
    cases, left, has_failed = 0, 0, False
    for event in history:
        match happened := event.WhichOneof("payload"):
            case "change_proposed" | "change_amended":
                left = cases = len(getattr(event, happened).cases)
                has_failed = False
            case "evals_restarted":
                left, has_failed = cases, False
            case "eval_recorded":
                left, fails = left - 1, blocks(event.eval_recorded.result)
                if not left or (fails and not has_failed):
                    yield event.position
                has_failed |= fails


def _change_concerned(event: pb.Event) -> str:
    if event.stream.startswith("change/"):
        return event.stream
    change_id = (
        event.revision_activated.replaced_change_id
        or event.resource_disabled.change_id
        or event.resource_enabled.change_id
    )
    return change_id and change_stream(change_id)


def _histories(
    cursor: Cursor[Any], concerned: Mapping[str, Sequence[pb.Event]]
) -> Iterator[tuple[str, list[pb.Event]]]:
    """Of each change, only the events that the news of those concerned can depend on."""
    query = """
        SELECT originator_id, array_agg(state ORDER BY originator_version)
        FROM unnest(%b::text[], %b::bigint[], %b::bool[]) AS asked (stream, last, with_results)
        JOIN events ON originator_id = stream
        WHERE notification_id <= last + 1  -- An automatic approval follows its cause.
            AND topic NOT IN ('change_commented', 'canary_counted')
            AND (with_results OR topic <> 'eval_recorded')
        GROUP BY originator_id"""
    asked = [
        (stream, events[-1].position, any(map(_depends_on_results, events)))
        for stream, events in concerned.items()
    ]
    for start in range(0, len(asked), _STREAMS_AT_ONCE):
        columns = by_column(asked[start : start + _STREAMS_AT_ONCE])
        for stream, stored in cursor.execute(query, columns, binary=True).fetchall():
            yield stream, list(map(parse, stored))


def _depends_on_results(event: pb.Event) -> bool:
    if event.HasField("check_reported"):
        return event.check_reported.result.outcome != pb.OUTCOME_FAILED
    return event.HasField("eval_recorded")


def subjects_of(news: pb.News) -> list[str]:
    """What it is about, in the terms of `concerns_of`."""
    resources = (base_of(name) if _is_item(name) else name for name in news.resources)
    return sorted({fold(name) for name in (*resources, *(f"team/{team}" for team in news.teams))})


def concerns_of(state: State, teams: Sequence[str]) -> set[str]:
    """The teams themselves, and all that they own."""
    return {name for team in teams for name in (fold(f"team/{team}"), *owned_by(state, team))}
