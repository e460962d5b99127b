"""Read, review and release changes."""

from functools import partial
from itertools import chain
from typing import Annotated

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.states import OPEN
from playgate_cli import card, conflicts, lookup, options, terminal, times
from playgate_cli.card import actions, differences
from playgate_cli.commands import releasing
from playgate_cli.deciding import Attempt, Attempts, decide, named_attempts
from playgate_cli.filing import Filing
from playgate_cli.gating import print_gates
from playgate_cli.options import (
    Base,
    ChangeId,
    Check,
    Full,
    Limit,
    NoWait,
    Why,
    argument,
    flag,
    number,
    option,
)
from playgate_cli.session import Session
from playgate_cli.terminal import Styled, Text, bold, dim, hang, red, say, table, yellow
from playgate_client.cards import flags, forward, open_to_reader
from playgate_client.describe import short, word

_HEADER = ("id", "state", "resource", "by", "when")


def inbox(session: Session, limit: Limit = None) -> None:
    """List what is waiting for you, and your notifications."""
    first = session.client.list_inbox(page_size=200)
    token = first.next_page_token
    found = chain(first.changes, session.client.list_inbox.all(page_token=token) if token else ())
    changes = options.limited(session, found, limit)
    waiting = pb.ListInboxResponse(
        changes=changes, gates=first.gates, notices=first.notices, news=first.news
    )
    if session.printed_json(waiting):
        return
    for notice in waiting.notices:
        hang(yellow("! "), yellow(notice))
    if waiting.news:
        say(bold("News"))
        for news in waiting.news:
            hang(dim(f"  {times.ago(news.time):>10}  "), news.text)
        say()
    if waiting.gates:
        print_gates(session, waiting.gates)
        if not waiting.changes:
            return
        say()
    rows = [(*_row(change), _steps(change), _why(change)) for change in waiting.changes]
    empty = "Nothing else is waiting for you." if waiting.news else "Nothing is waiting for you."
    table((*_HEADER, "you can", "why"), rows, empty)
    if waiting.changes:
        say()
        session.suggest("Read one", f"changes show {short(waiting.changes[0].id)}")


def list_changes(
    session: Session,
    states: Annotated[
        list[str] | None, option("STATE", f"One of: {options.choices(pb.ChangeState)}.", "--state")
    ] = None,
    only_open: Annotated[bool, flag("--open", "Only changes that are still open.")] = False,
    resource: Annotated[str, option("[KIND/]NAME", "Only for this resource.", "--resource")] = "",
    kind: Annotated[str, option("KIND", "Only for this kind of resource.", "--kind")] = "",
    proposer: Annotated[str, option("NAME", "Only those proposed by NAME.", "--proposer")] = "",
    search: Annotated[
        str, option("TEXT", "Search reasons, resource names and ids.", "--search")
    ] = "",
    limit: Limit = None,
) -> None:
    """List changes, newest first."""
    wanted = [options.choice(pb.ChangeState, state) for state in states or ()]
    found = session.client.list_changes.all(
        states=[*wanted, *OPEN] if only_open else wanted,
        resource=options.resource_filter(resource),
        kind=kind and options.kind(kind),
        proposer=proposer,
        search=search,
    )
    changes = options.limited(session, found, limit)
    if not session.printed_json(pb.ListChangesResponse(changes=changes)):
        rows = [(*_row(change), _why(change)) for change in changes]
        table((*_HEADER, "why"), rows, "No changes found. `playgate playbook edit` proposes one.")


def _row(change: pb.Change) -> tuple[Text, ...]:
    when = dim(times.ago(change.propose_time))
    resource = change.parts[0].resource
    return bold(short(change.id)), card.state(change), resource, change.proposer, when


def _steps(change: pb.Change) -> str:
    steps = forward(change) or open_to_reader(change)
    reports = dict.fromkeys(f"check {s.case.name}" for s in change.card.checks if s.awaits_reader)
    return ", ".join([*reports, *(word(pb.Action, action) for action in steps)])


def _why(change: pb.Change) -> Styled:
    if not (found := flags(change)):
        return Styled(change.reason)
    text = f"({', '.join(flag.text for flag in found)}) {change.reason}"
    return red(text) if any(flag.tone == "bad" for flag in found) else Styled(text)


def show(
    session: Session,
    change_id: ChangeId,
    full: Full = False,
    since: Annotated[
        int | None, number("Also show what is new since this attempt.", "--since")
    ] = None,
) -> None:
    """Show a change: its diff, warnings, eval results and canary, and what you can do next."""
    since_in_json = since if session.json and since else 0
    change = session.client.get_change(change_id=change_id, since_attempt=since_in_json)
    differences.complete(session, change.card.comparisons, full)
    if not session.printed_json(change):
        card.show(session, change, since=since or 0, full=full)


def rerun(
    session: Session, change_id: ChangeId, no_wait: NoWait = False, check: Check = False
) -> None:
    """Run a proposed change's evals again."""
    filing = Filing(session, no_wait, check)
    change = lookup.change(session, change_id)
    filing.settle(session.client.rerun_evals(change_id=change.id), "Restarted the evals of")


def amend(
    session: Session,
    filing: Filing,
    change_id: ChangeId,
    file: Annotated[str, argument("FILE", "A playbook or a manifest; - is standard input.")],
    reason: Annotated[str, option("TEXT", "Replace the change's reason.")] = "",
    base: Base = None,
) -> None:
    """Replace a change's content. Its evals and review start again."""
    from playgate_authoring import drafts

    change = session.client.get_change(change_id=change_id)
    part, proposed = change.parts[0], lookup.proposed(change)
    whole = part.scope != pb.SCOPE_PLAYBOOK
    draft = drafts.of_either(part.resource, file, base, whole=whole)
    if whole and draft.HasField("playbook") and proposed.HasField("skill"):
        # A playbook on its own would drop the tools and cases that the change also brings.
        proposed.skill.playbook.CopyFrom(draft.playbook)
        draft.content.CopyFrom(proposed)
    filing.amend(change, draft, reason, file)


def rebase(
    session: Session,
    change_id: ChangeId,
    mine: conflicts.Mine = None,
    theirs: conflicts.Theirs = None,
    text: conflicts.OwnText = None,
    no_wait: NoWait = False,
    check: Check = False,
) -> None:
    """Merge a change onto the live revision and settle conflicts. Evals and review start again."""
    filing = Filing(session, no_wait, check)
    given = list(conflicts.resolutions_from(mine, theirs, text))
    receipt = conflicts.rebase_settling(session, lookup.change(session, change_id).id, given)
    filing.settle(receipt, "Rebased")


def comment(
    session: Session, change_id: ChangeId, text: Annotated[str, argument("TEXT", "What to say.")]
) -> None:
    """Comment on a change."""
    receipt = session.client.add_comment(change_id=lookup.change(session, change_id).id, text=text)
    if not session.printed_json(lookup.change_after(session, receipt)):
        say("Commented on change ", bold(short(receipt.change_id)), ".")


def review(
    session: Session,
    change_ids: Annotated[list[str], argument("ID...", "The changes' ids, or unique prefixes.")],
    note: Annotated[str, option("TEXT", "A note to record with the approval.", "--note")] = "",
    attempts: Attempts = None,
    waiver: Annotated[
        str | None,
        option(
            "REASON",
            "Approve although some cases could not run. For admins and team admins.",
            "--without-evals",
        ),
    ] = None,
) -> None:
    """Approve one or more changes.

    If one is refused, the others are still approved.
    """
    client, attempt_of, approved, refused = session.client, named_attempts(attempts), [], []

    def approve(change_id: str, attempt: int) -> pb.Receipt:
        if waiver is None:
            return client.approve(change_id=change_id, attempt=attempt, note=note)
        why = f"{waiver} ({note})" if waiver.strip() and note else waiver
        return client.approve_without_evals(change_id=change_id, attempt=attempt, reason=why)

    for prefix in change_ids:
        try:
            change = lookup.change(session, prefix)
            send = partial(approve, change.id)
            receipt = decide(session, change, attempt_of(change), "Approve", send)
        except PlaygateError as error:
            if len(change_ids) == 1:
                raise
            refused.append(PlaygateError(error.reason, f"{prefix}: {error.message}"))
            continue
        approved.append(lookup.change_after(session, receipt))
        if not session.json:
            now = approved[-1]
            waits = now.state == pb.CHANGE_STATE_PROPOSED
            outlook = ("needs another approval",) if waits else ("is ", card.state(now))
            say("Approved change ", bold(short(now.id)), ". It ", *outlook, ".")
            actions.suggest(session, now)
    several = pb.ListChangesResponse(changes=approved)
    session.printed_json(several if len(change_ids) > 1 else approved[0])
    for refusal in refused[:-1]:
        terminal.error(refusal.reason.name, refusal.message)
    if refused:
        raise refused[-1]


def reject(session: Session, change_id: ChangeId, reason: Why, attempt: Attempt = None) -> None:
    """Reject a change, and stop its canary if it has one."""
    change = lookup.change(session, change_id)
    send = partial(session.client.reject, change_id=change.id, reason=reason)
    receipt = decide(session, change, attempt, "Reject", lambda read: send(attempt=read))
    if not session.printed_json(lookup.change_after(session, receipt)):
        say("Rejected change ", bold(short(receipt.change_id)), ".")


COMMANDS = {
    "list": list_changes,
    "show": show,
    "comment": comment,
    "rerun": rerun,
    "amend": amend,
    "rebase": rebase,
    "review": review,
    "canary": releasing.canary,
    "promote": releasing.promote,
    "cancel-order": releasing.cancel_order,
    "reject": reject,
}
