"""The commands that work on resources of any kind."""

from typing import Annotated

from playgate import v1 as pb
from playgate.names import name_of
from playgate_cli import card, options, times
from playgate_cli.card import differences
from playgate_cli.filing import Filing
from playgate_cli.options import (
    MAX_NUMBER,
    Base,
    Full,
    Resource,
    Why,
    WrittenBy,
    argument,
    option,
)
from playgate_cli.session import Session
from playgate_cli.terminal import (
    Text,
    bold,
    cyan,
    dim,
    fields,
    green,
    hang,
    red,
    say,
    table,
    yellow,
)
from playgate_client import cards
from playgate_client.describe import act, approval, latest_act, short, word

_STATUS_COLOURS = {
    pb.REVISION_STATUS_LIVE: green,
    pb.REVISION_STATUS_CANARY: cyan,
    pb.REVISION_STATUS_REJECTED: red,
}


def propose(
    session: Session,
    filing: Filing,
    file: Annotated[str, argument("FILE", "Manifests, as YAML or JSON; - is standard input.")],
    reason: Why,
    module: Annotated[
        str, option("NAME", "File them as this module. By default, the file's name.", "--module")
    ] = "",
    only: Annotated[
        list[str] | None, option("FIELD", "Replace only this field, and keep the rest.", "--only")
    ] = None,
    base: Base = None,
    written_by: WrittenBy = None,
) -> None:
    """Propose any kind of resource from a YAML manifest.

    Several manifests in one file go live together, as a module.
    """
    from playgate_authoring import drafts

    draft = drafts.of_manifests(file, module, base)
    if only:
        draft.update_mask.paths.extend(only)
    filing.propose(draft, reason, options.origin(written_by), file)


def list_resources(
    session: Session,
    kind: Annotated[str, argument("KIND", "Such as skill or agent. By default, every kind.")] = "",
    search: Annotated[str, option("TEXT", "With these words in its name.", "--search")] = "",
    team: Annotated[str, option("NAME", "That this team owns.", "--team")] = "",
    uses: Annotated[str, option("KIND/NAME", "That refer to this.", "--uses")] = "",
    retired: Annotated[bool, options.flag("--retired", "What is retired instead.")] = False,
) -> None:
    """List what is live, most recently changed first."""
    refers_to = uses if "/" in uses else options.resource(uses)  # It may be a team.
    kind = kind and options.kind(kind)
    found = list(
        session.client.list_resources.all(
            kind=kind, search=search, team=team, refers_to=refers_to, retired=retired
        )
    )
    if session.printed_json(pb.ListResourcesResponse(resources=found)):
        return
    rows = [
        (
            bold(name_of(each.name) if kind else each.name),
            red(word(pb.ActKind, done.kind))
            if retired or each.HasField("disabled")
            else f"v{each.live.version}",
            cyan(
                f"v{each.canary.version} at {each.canary_percent}%" if each.canary_percent else ""
            ),
            ", ".join(each.owning_teams),
            dim(times.ago(done.time)),
            f"{word(pb.ActKind, done.kind)} by {done.by}",
            done.reason,
        )
        for each in found
        for done in [latest_act(each)]
    ]
    empty = "Nothing found. Add to the catalog with `playgate import` or `playgate propose`."
    if kind or search or team or uses or retired:
        empty = f"Nothing that is {'retired' if retired else 'live'} matches."
    table(("name", "live", "canary", "owners", "changed", "how", "why"), rows, empty)


def history(session: Session, resource: Resource) -> None:
    """List a resource's revisions.

    It shows who proposed, approved, promoted and rolled back each one.
    """
    resource = options.resource(resource)
    whole = session.client.list_revisions(resource=resource, page_size=200)
    if token := whole.next_page_token:
        whole.revisions.extend(
            session.client.list_revisions.all(resource=resource, page_token=token)
        )
        whole.ClearField("next_page_token")
    if session.printed_json(whole):
        return
    revisions = whole.revisions
    if whole.HasField("disabled"):
        hang(red("Disabled "), red(act(whole.disabled)))
        say()
    if not revisions:
        say(f"{resource} has no revisions. `playgate list` shows what is live.")
    for revision in revisions:
        colour = _STATUS_COLOURS.get(revision.status, dim)
        status = colour(word(pb.RevisionStatus, revision.status))
        say(bold(f"v{revision.version}"), "  ", status, "  ", dim(times.exact(revision.time)))
        facts: list[tuple[str, Text]] = [
            ("Why", revision.reason),
            ("Proposed", f"by {revision.proposer}, in change {short(revision.change_id)}"),
        ]
        for given in revision.approvals:
            waived = given.kind == pb.APPROVAL_KIND_WAIVER
            facts.append(("Approved", yellow(approval(given)) if waived else approval(given)))
        fields([*facts, *map(card.act, revision.acts)])
        say()
    if len(revisions) > 1:
        newest = f"{revisions[1].version} {revisions[0].version}"
        session.suggest("Compare two", f"diff {revisions[0].resource} {newest}")


def diff(
    session: Session,
    resource: Resource,
    first: Annotated[int, argument("A", "The revision to start from.", min=1, max=MAX_NUMBER)],
    second: Annotated[int, argument("B", "The one to compare it with.", min=1, max=MAX_NUMBER)],
    full: Full = False,
) -> None:
    """Show what differs between two revisions."""
    pair = session.client.compare_revisions(options.resource(resource), first, second)
    differences.complete(session, [pair], full)
    if session.printed_json(pair):
        return
    sections = cards.differences(pair, whole=full)
    if sections or pair.files:
        say(bold(pair.resource), dim(f"  v{first} → v{second}"))
        differences.show(sections, pair.files, full=full)
    else:
        say(f"v{first} and v{second} of {pair.resource} are the same.")


def retire(session: Session, filing: Filing, resource: Resource, reason: Why) -> None:
    """Propose taking a resource out of service."""
    draft = pb.Draft(resource=options.resource(resource), retire=True)
    filing.propose(draft, reason)


def rollback(
    session: Session,
    filing: Filing,
    resource: Resource,
    to: Annotated[int, options.number("The revision to bring back.", "--to")],
    reason: Why = "",
) -> None:
    """Propose going back to an earlier revision.

    A skill keeps the eval cases added since. In an incident, `playgate activate` skips the review.
    """
    filing.propose(pb.Draft(resource=options.resource(resource), restore=to), reason)
