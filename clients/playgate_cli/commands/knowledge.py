"""Search, import and review knowledge items."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import name_of
from playgate_authoring import bulk, knowledge
from playgate_cli import card, lookup, options, terminal
from playgate_cli.deciding import Attempts, decide, named_attempts
from playgate_cli.options import Limit, Vouch, Why, argument, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, excerpt, hang, quoted, say, yellow
from playgate_client.describe import counted, short

Base = Annotated[str, argument("BASE", "The knowledge base's name.")]
Proposer = Annotated[str, option("NAME", "Only items that NAME proposed.", "--proposer")]
Until = Annotated[str, option("TIME", "Skip items proposed or amended after this time.", "--until")]
_ERRORS_SHOWN = 20


def search(
    session: Session,
    query: Annotated[
        str, argument("QUERY", 'Words, "a phrase", a or b, -excluded. Omit it to list all.')
    ] = "",
    bases: Annotated[list[str] | None, option("NAME", "Only in this base.", "--base")] = None,
    agent: Annotated[str, option("NAME", "Only what this agent can find.", "--agent")] = "",
    limit: Limit = None,
) -> None:
    """Search the promoted items, best match first."""
    found = session.client.search_knowledge.all(query=query, bases=bases, agent=agent)
    hits = options.limited(session, found, limit, "first")
    if session.printed_json(pb.SearchKnowledgeResponse(hits=hits)):
        return
    for hit in hits:
        say(bold(name_of(hit.resource)), dim(f" v{hit.version}"))
        _show(hit.item, most=400)
    if not hits:
        say("Nothing found. The search covers only promoted items in live knowledge bases.")


def import_items(
    session: Session,
    base: Base,
    paths: Annotated[
        list[str], argument("PATH...", "Markdown, text, YAML or JSON files, or folders of them.")
    ],
    reason: Why,
    vouch: Vouch = None,
) -> None:
    """Propose items from files, skipping any that are already live, pending or rejected."""
    from playgate_authoring.formats.knowledge import read_items

    client, items = session.client, read_items(map(Path, paths))
    is_person = client.get_principal().kind == pb.PRINCIPAL_KIND_PERSON
    with terminal.stages() as progress:
        results = knowledge.import_items(client, base, items, reason, progress, vouched=vouch or ())
    _summarise(session, results)
    if is_person and not session.json:
        session.suggest("Read what is pending", f"knowledge pending {quoted(base)}")


def pending(session: Session, base: Base, proposer: Proposer = "", limit: Limit = None) -> None:
    """Show the items that wait for review or promotion, oldest first, with their text."""
    waiting = knowledge.item_changes(session.client, base, proposer=proposer)
    waiting.sort(key=lambda change: change.eval_time.ToNanoseconds())
    shown = options.limited(session, waiting, limit, "oldest")
    changes = [session.client.get_change(change_id=change.id) for change in shown]
    if session.printed_json(pb.ListChangesResponse(changes=changes)):
        return
    for change in changes:
        part, by = change.parts[0], f"  {short(change.id)}  by {change.proposer}  "
        model = yellow("  written by a model" if change.origin.machine_written else "")
        say(bold(name_of(part.resource)), dim(by), card.state(change), model)
        for finding in part.findings:
            hang(yellow("  ! "), yellow(finding.text))
        if part.scope == pb.SCOPE_RETIRE:
            hang("  ", yellow("It would be retired."))
        _show(lookup.proposed(change).knowledge_item)
    if not changes:
        say("Nothing is pending.")
        return
    # The time keeps out whatever is proposed or amended after the reader has looked.
    these = f"{quoted(base)} --until {shown[-1].eval_time.ToJsonString()}"
    these += f" --proposer {quoted(proposer)}" if proposer else ""
    amended = (change for change in changes if change.attempt > 1)
    these += "".join(f" --attempt {short(change.id)}={change.attempt}" for change in amended)
    session.suggest("Approve these", f"knowledge review {these}")
    session.suggest("Then promote them", f"knowledge promote {these}")


def review(
    session: Session,
    base: Base,
    proposer: Proposer = "",
    until: Until = "",
    attempts: Attempts = None,
) -> None:
    """Approve a base's proposed items. Agents see them only once they are promoted."""

    def approve(change: pb.Change, attempt: int) -> str:
        receipt = session.client.approve(change_id=change.id, attempt=attempt)
        return "approved" if receipt.state == pb.CHANGE_STATE_REVIEWED else "need another approver"

    _decide(
        session, base, [pb.CHANGE_STATE_PROPOSED], proposer, until, attempts, "Approve", approve
    )


def promote(
    session: Session,
    base: Base,
    proposer: Proposer = "",
    until: Until = "",
    attempts: Attempts = None,
) -> None:
    """Make a base's reviewed items live."""

    def make_live(change: pb.Change, attempt: int) -> str:
        session.client.promote(change_id=change.id, attempt=attempt)
        return "promoted"

    _decide(
        session, base, [pb.CHANGE_STATE_REVIEWED], proposer, until, attempts, "Promote", make_live
    )


def reject(
    session: Session,
    base: Base,
    reason: Why,
    proposer: Proposer = "",
    until: Until = "",
    attempts: Attempts = None,
) -> None:
    """Reject a base's proposed and reviewed items."""

    def close(change: pb.Change, attempt: int) -> str:
        session.client.reject(change_id=change.id, attempt=attempt, reason=reason)
        return "rejected"

    _decide(session, base, knowledge.PENDING, proposer, until, attempts, "Reject", close)


def _decide(
    session: Session,
    base: str,
    states: Sequence[pb.ChangeState.ValueType],
    proposer: str,
    until: str,
    attempts: list[str] | None,
    verb: str,
    step: Callable[[pb.Change, int], str],
) -> None:
    """Calls `step` on each matching change, oldest first. `step` returns a word for the summary."""
    changes = knowledge.item_changes(session.client, base, states, proposer, options.moment(until))
    changes.reverse()
    attempt_of = named_attempts(attempts)
    with terminal.stages() as progress:
        results = bulk.for_each(verb, changes, lambda c: step(c, attempt_of(c)), progress)
    for place, (change, result) in enumerate(zip(changes, results, strict=True)):
        if isinstance(result, PlaygateError) and result.reason is Reason.ATTEMPT_REQUIRED:
            try:  # Now one at a time, since each may take a question.
                results[place] = decide(session, change, None, verb, partial(step, change))
            except PlaygateError as error:
                results[place] = error
    names = [f"{name_of(change.parts[0].resource)} ({short(change.id)})" for change in changes]
    _summarise(session, dict(zip(names, results, strict=True)))


def _summarise(session: Session, results: Mapping[str, str | PlaygateError]) -> None:
    counts = Counter(each if isinstance(each, str) else "refused" for each in results.values())
    refused = [
        {"name": name, "reason": result.reason.name, "message": result.message}
        for name, result in results.items()
        if isinstance(result, PlaygateError)
    ]
    for each in refused[:_ERRORS_SHOWN]:
        terminal.error(each["reason"], f"{each['name']}: {each['message']}")
    if session.json:
        terminal.json({"counts": counts, "refused": refused})
    else:
        say(f"{counted(counts.elements()) or 'Nothing to do'}.")
    if refused:
        raise typer.Exit(1)


def _show(item: pb.KnowledgeItem, most: int | None = None) -> None:
    cut = item.text[:most] + ("…" if most and len(item.text) > most else "")
    for text in filter(None, (item.title, cut.strip())):
        excerpt(text)
    for link in item.links:
        say(dim(f"  {link.type} → {link.item}"))
    say()


COMMANDS = {
    "search": search,
    "import": import_items,
    "pending": pending,
    "review": review,
    "promote": promote,
    "reject": reject,
}
