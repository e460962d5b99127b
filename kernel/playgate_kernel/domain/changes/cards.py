"""A change as one reader sees it: what differs, how its cases stand, and what they can do next."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from playgate import v1 as pb
from playgate.checks import applying
from playgate.names import kind_of, name_of
from playgate.quoting import some
from playgate.states import CLOSED, OPEN
from playgate_kernel.domain.access import authority
from playgate_kernel.domain.access.holding import reached_agents
from playgate_kernel.domain.access.reading import (
    browsable_kinds,
    can_browse,
    require_reader,
    responds_to,
)
from playgate_kernel.domain.access.roles import owning_teams
from playgate_kernel.domain.canaries import tallies
from playgate_kernel.domain.changes import checks
from playgate_kernel.domain.changes.actions import UNITS_PER_PART, options
from playgate_kernel.domain.changes.aftermath import now_served
from playgate_kernel.domain.changes.approvals import Approvals, awaited_teams
from playgate_kernel.domain.changes.cases import standings, uncovered
from playgate_kernel.domain.changes.comparisons import compared, since
from playgate_kernel.domain.changes.integrity import amended_by_others, stale_parts
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.kinds import knowledge
from playgate_kernel.domain.kinds.detection import with_current_findings
from playgate_kernel.domain.lookup import base_content, content_of, find_change
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.domain.wellformed import MAX_REMARK

MAX_CARD_BYTES = 15 * 2**20  # Under the 16 MiB that the SDK accepts.
_MAX_UNREAD = 2_000


def outline(change: pb.Change) -> pb.Change:
    """A change without its bulk, as lists show it."""
    cut_to_outline(slim := copy(change))
    return slim


def cut_to_outline(change: pb.Change) -> None:
    for field in "cases", "results", "comments", "amendments", "check_results", "rules_version":
        change.ClearField(field)
    for part in change.parts[:]:
        _drop_bulk(part)


def _drop_bulk(part: pb.Part) -> None:
    part.ClearField("content")
    part.ClearField("file_facts")


def card_of(
    state: State, who: pb.Principal, now: int, change_id: str, since_attempt: int
) -> pb.Change:
    require_reader(who, change := find_change(state, change_id))
    return with_card(state, who, now, change, since_attempt)


def with_card(
    state: State, who: pb.Principal, now: int, change: pb.Change, since_attempt: int = 0
) -> pb.Change:
    """The files' diffs are left to the service, which can read them."""
    if not can_browse(who, change):
        if any(kind_of(part.resource) == "knowledge_item" for part in change.parts):
            # Not even its proposer's other runs may read what a model wrote, in a name or a reason.
            return pb.Change(
                id=change.id,
                state=change.state,
                proposer=change.proposer,
                attempt=change.attempt,
                stream_version=change.stream_version,
            )
        # An agent follows its own proposal, but never sees what the cases expect.
        shown = outline(change)
        for part in shown.parts:
            del part.findings[:]
        if responds_to(who, change) and (tally := tallies.current_tally(state, change)):
            shown.canary.CopyFrom(tally)
        return shown
    spend(UNITS_PER_PART * len(change.parts) + len(change.comments) / 4)
    cases = standings(state, change)  # First, as all before it is done again once it has loaded.
    shown = copy(with_current_findings(state, change))
    if tally := tallies.current_tally(state, change):
        shown.canary.CopyFrom(tally)
    card = shown.card
    for part in shown.parts:
        card.comparisons.append(
            compared(part.resource, base_content(state, part), content_of(part))
        )
        _drop_bulk(part)
    reached = (agent for part in change.parts for agent in reached_agents(state, part.resource))
    card.reached_agents.extend(sorted({name_of(agent.name) for agent in reached}))
    _add_owners(state, change, card)
    if change.state in CLOSED:
        card.now_served.extend(now_served(state, change, each) for each in card.comparisons)
    else:
        shown.stale = bool(stale_parts(state, change))
    card.attempt_required = bool(amended_by_others(change, who))
    card.standings.extend(cases)
    card.unread_files.extend(islice(_unread_files(change, card), _MAX_UNREAD))
    if "skill" not in browsable_kinds(who):
        _hide_skills_cases(shown)
    card.checks.extend(checks.checks_for_reader(state, who, change))
    card.options.extend(options(state, who, now, change))
    card.notes.extend(_notes(state, change, card))
    if since_attempt:
        del card.comparisons[:]
        card.comparisons.extend(since(state, who, change, since_attempt))
    if shown.ByteSize() > MAX_CARD_BYTES:
        _shorten(shown)
    return shown


def _unread_files(change: pb.Change, card: pb.Card) -> Iterator[str]:
    if change.pending_cases:
        return
    current = (result for result in change.results if result.attempt == change.attempt)
    read = {(result.case.resource, path) for result in current for path in result.files_read}
    for comparison in card.comparisons:
        for file in comparison.files:
            is_new = file.field == "files" and file.after.digest not in ("", file.before.digest)
            if is_new and (comparison.resource, file.path) not in read:
                yield f"{comparison.resource}: {file.path}"


def _hide_skills_cases(shown: pb.Change) -> None:
    """Reading an agent's change gives no right to read the cases of its skills."""
    for result in shown.results:
        if result.case.agent:
            for field in ("asked", "expected", "got", "detail", "transcript", "files_read"):
                result.ClearField(field)


def _models_used(change: pb.Change) -> Iterator[str]:
    latest = (result for result in change.results if result.eval_run == change.eval_run)
    used = sorted({result.model for result in latest if result.got and not result.stand_in})
    if names := dict.fromkeys(name for joined in used for name in joined.split(", ") if name):
        yield f"The cases ran on {some(list(names))}."


def _add_owners(state: State, change: pb.Change, card: pb.Card) -> None:
    teams = (team for part in change.parts for team in owning_teams(state, part.resource))
    card.owning_teams.extend(sorted(set(teams)))
    if change.state in OPEN and not (approvals := Approvals(state, change)).suffice():
        given = approvals.standing
        row = authority.waivers if uncovered(change) else authority.approvers
        people = authority.permitted_people(state, change, row)
        done = {each.by for each in given} if approvals.missing() else ()
        card.approvers.extend(name for name in people if name not in done)
        card.awaited_teams.extend(awaited_teams(state, change, given))


def _shorten(shown: pb.Change) -> None:
    """Cuts the longest texts first, so that no flood hides a short comment or an outcome."""
    texts: list[tuple[Any, str]] = [(comment, "text") for comment in shown.comments]
    texts += product(shown.results, ("asked", "expected", "got", "detail"))
    texts += product(shown.check_results, ("detail",))
    for result in shown.results:
        del result.transcript[:], result.files_read[:]
    most = MAX_REMARK
    while most and shown.ByteSize() > MAX_CARD_BYTES:
        most //= 2
        for holder, field in texts:
            if len(text := getattr(holder, field)) > most:
                setattr(holder, field, text[:most] + "…")
    if shown.ByteSize() > MAX_CARD_BYTES:
        for comparison in shown.card.comparisons:
            del comparison.files[:]
        shown.card.notes.append("Too many files changed to list. Export the change to read them.")
    shown.card.notes.append(
        f"Comments and results are cut short at {most:,} characters, and transcripts are left out. "
        "The log has them whole."
    )


def _notes(state: State, change: pb.Change, card: pb.Card) -> Iterator[str]:
    for part, comparison in zip(change.parts, card.comparisons, strict=True):
        before, after = comparison.before, comparison.after
        if change.rules_version < 2 and after.HasField("skill"):
            if before.skill.files != after.skill.files:
                yield f"The bundled files of {part.resource} changed. Evals do not see them."
        elif after.HasField("agent") and not (before.agent.evals or after.agent.evals):
            on_skills = any(case.agent == part.resource for case in change.cases)
            uncovered_part = "prompt" if on_skills else "prompt or model"
            yield f"Evals do not cover the {uncovered_part} of {part.resource}."
        elif after.agent.graph.nodes:
            yield f"The cases of {part.resource} see its own prompt, and not its graph's."
        if after.skill.evals and all(c.HasField("should_trigger") for c in after.skill.evals):
            yield f"{part.resource} has only trigger tests, which see nothing but its description."
        for link in after.knowledge_item.links if change.state in OPEN else ():
            if not knowledge.leads_somewhere(state, part.resource, link):
                yield f"{part.resource} links to {link.item}. Agents see that once it is live."
        if part.scope == pb.SCOPE_CASES:
            tests = "cases or checks" if applying(part) else "cases"
            yield f"Only the {tests} of {part.resource} change, so their results do not block."
        if after.HasField("persona"):
            yield f"A runtime can add {part.resource} to any agent's prompt."
    if with_current_findings(state, change) != change:
        yield "An earlier release filed this, with fewer checks. Rebase it to inspect its files."
    if change.rules_version >= 2:
        yield from _models_used(change)
    for skill in uncovered(change):
        yield f"{skill} has no case to run, so only an admin can approve this, without evals."
    if any(standing.stand_in for standing in card.standings):
        yield "The demo's scripted stand-in passed these cases. No model has seen them."
    if change.state in OPEN:
        for part in stale_parts(state, change):
            yield f"{part.resource} has moved on since this was written. It needs a rebase."
        approvals = Approvals(state, change)
        if wanting := approvals.missing():
            yield wanting.message
        elif change.state != pb.CHANGE_STATE_PROPOSED and approvals.lapsed_checks():
            yield "Its outside checks have changed since it was approved, and block its release."
        elif change.state != pb.CHANGE_STATE_PROPOSED and not approvals.suffice():
            yield "Its approval has lapsed. It must be approved again."
