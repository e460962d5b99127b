"""Show, edit and propose a skill's playbook."""

from pathlib import Path
from typing import Annotated

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import fold, name_of
from playgate.rollback import left_by_playbook_rollback
from playgate_cli import lookup, terminal
from playgate_cli.commands.playbook_show import Version, show
from playgate_cli.filing import Filing
from playgate_cli.options import (
    Base,
    Skill,
    Why,
    WrittenBy,
    argument,
    invalid,
    number,
    option,
    origin,
)
from playgate_cli.session import Session
from playgate_cli.terminal import dim, note, quoted, yellow
from playgate_client.describe import short


def export(
    session: Session,
    name: Skill,
    version: Version = None,
    change_id: Annotated[
        str, option("ID", "The playbook that this change proposes, to amend it.", "--change")
    ] = "",
) -> None:
    """Print a playbook as YAML, to edit and pass to `playbook propose`.

    The YAML records which revision it came from.
    """
    from playgate_authoring.formats.documents import write_playbook

    if version and change_id:
        raise invalid("--version and --change each choose a playbook. Give only one.")
    if change_id:
        base, content = _proposed(session, name, change_id)
    else:
        found = lookup.skill(session, name)
        if version:
            found = session.client.get_revision(resource=found.revision.resource, version=version)
        base, content = found.revision.version, found.content
    if session.json:
        terminal.json({"base": base} | terminal.plain(content.skill.playbook, defaults=False))
    else:
        terminal.document(write_playbook(content.skill.playbook, base))


def _proposed(session: Session, name: str, change_id: str) -> tuple[int, pb.Content]:
    change = session.client.get_change(change_id=change_id)
    part, content = change.parts[0], lookup.proposed(change)
    named = fold(name_of(part.resource)) == fold(name.removeprefix("skill/"))
    if content.HasField("skill") and (
        named or lookup.skill(session, name).revision.resource == part.resource
    ):
        return part.base, content
    raise invalid(f"Change {short(change.id)} holds no playbook of {name} that you can read.")


def edit(
    session: Session,
    filing: Filing,
    name: Skill,
    reason: Annotated[
        str, option("TEXT", "The reason. You are asked if you omit it.", "--reason")
    ] = "",
) -> None:
    """Edit a playbook in $EDITOR, and propose the result.

    If the proposal fails, your edit is kept in a file.
    """
    import tempfile

    from playgate_authoring import drafts
    from playgate_authoring.formats.documents import write_playbook
    from playgate_cli.editor import run_editor

    found = lookup.skill(session, name)
    resource = found.revision.resource
    original = write_playbook(found.content.skill.playbook, found.revision.version).encode()
    with tempfile.NamedTemporaryFile(prefix="playbook-", suffix=".yaml", delete=False) as file:
        file.write(original)
    path, receipt = Path(file.name), None
    try:
        run_editor(path)
        if path.read_bytes() == original:
            raise PlaygateError(Reason.NO_CHANGE, "The playbook was not edited. Nothing was filed.")
        draft = drafts.of_playbook(resource, file.name)
        if not draft.HasField("base"):
            draft.base = found.revision.version
        if not (reason or filing.dry_run):
            reason = _ask_why()
        receipt = filing.submit(draft, reason)
    finally:
        if receipt or not path.exists() or path.read_bytes() == original:
            path.unlink(missing_ok=True)
        else:
            words = f"playbook propose {name_of(resource)} {quoted(file.name)} --reason REASON"
            note(yellow("Your edit is kept. To file it: "), session.command(words))
    if receipt:
        filing.settle(receipt, "Filed")


def _ask_why() -> str:
    try:
        return str(typer.prompt("Why this change?", prompt_suffix=" ", err=True))
    except typer.Abort:
        note()
        raise invalid(
            "No reason was given, so nothing was filed. Say why, with --reason."
        ) from None


def propose(
    session: Session,
    filing: Filing,
    name: Skill,
    file: Annotated[str, argument("FILE", "The playbook, as YAML or JSON; - is standard input.")],
    reason: Why,
    base: Base = None,
    written_by: WrittenBy = None,
    in_run: Annotated[str, option("ID", "For an agent: the run that it is in.", "--run")] = "",
    evidence: Annotated[
        list[str] | None, option("ID", "A run to cite as evidence. Repeatable.", "--evidence")
    ] = None,
) -> None:
    """Propose a new playbook for a skill, and run its evals."""
    from playgate_authoring import drafts

    draft = drafts.of_playbook(lookup.skill(session, name).revision.resource, file, base)
    cited = [lookup.run_id(session, prefix) for prefix in evidence or ()]
    filing.propose(draft, reason, origin(written_by, run_id=in_run, evidence=cited))


def rollback(
    session: Session,
    filing: Filing,
    name: Skill,
    to: Annotated[int, number("The revision whose playbook to bring back.", "--to")],
    reason: Why = "",
) -> None:
    """Propose going back to the playbook of an earlier revision.

    The skill's tools, files and cases stay as they are. To restore the whole revision, use
    `playgate rollback`.
    """
    live = lookup.skill(session, name)
    resource = live.revision.resource
    # Printed first, because it also explains a NO_CHANGE refusal.
    with lookup.ignoring(*lookup.UNREADABLE):
        older = session.client.get_revision(resource=resource, version=to).content
        if left := ", ".join(left_by_playbook_rollback(live.content, older)):
            note(yellow(f"This leaves the {left} of v{live.revision.version} as they are."))
            whole = session.command(f"rollback {quoted(resource)} --to {to}")
            note(dim(f"To bring back all of v{to}: "), whole)
    filing.propose(pb.Draft(resource=resource, rollback_to=to), reason)


COMMANDS = {"show": show, "export": export, "edit": edit, "propose": propose, "rollback": rollback}
