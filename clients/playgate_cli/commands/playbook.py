"""Show, edit and propose a skill's playbook."""

from pathlib import Path
from typing import Annotated, Any

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import fold, name_of
from playgate.rollback import left_by_playbook_rollback
from playgate_cli import lookup, terminal
from playgate_cli.filing import Filing
from playgate_cli.options import (
    MAX_POSITION,
    Base,
    Skill,
    Why,
    WrittenBy,
    argument,
    invalid,
    moment,
    number,
    option,
    origin,
)
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, fields, note, quoted, say, yellow
from playgate_client import describe
from playgate_client.describe import short, word

Version = Annotated[int | None, number("Use this revision instead of the live one.", "--version")]


def show(
    session: Session,
    name: Annotated[str, argument("SKILL|AGENT", "A skill, or an agent.")],
    version: Version = None,
    task: Annotated[str, option("ID", "Show what this task gets during a canary.", "--task")] = "",
    at: Annotated[
        str, option("POSITION|TIME", "What was live at a position in the log, or a time.", "--at")
    ] = "",
) -> None:
    """Show the prompt that a runtime gets. For an agent, show its own and its skills'."""
    if sum(map(bool, (version, task, at))) > 1:
        raise invalid("--version, --task and --at each choose a revision. Give only one.")
    then = _when(at)
    found = lookup.skill_or_agent(session, name, version=version, **then)
    if found.content.HasField("skill"):
        past = version or at or found.HasField("disabled")
        skill = _resolved(found) if past else _served(session, found.revision.resource, task)
        if not session.printed_json(skill):
            _show_skill(skill, _status(found) if past else _canary_status(skill))
        return
    if task:
        resource = found.revision.resource
        routed = session.client.resolve_agent(agent=name_of(resource), task_id=task)
        found = session.client.get_revision(resource=resource, version=routed.version)
    agent = found.content.agent
    held = [f"skill/{name}" for name in agent.skills]
    if at:
        skills = [_resolved(session.client.get_revision(resource=r, **then)) for r in held]
    else:
        skills = []
        for resource in held:
            with lookup.ignoring(Reason.DISABLED):  # The agent goes without it.
                skills.append(_served(session, resource, task))
    if session.json:
        about = {"name": name_of(found.revision.resource), "version": found.revision.version}
        terminal.json(about | terminal.plain(agent) | {"skills": list(map(terminal.plain, skills))})
        return
    say(bold(f"{found.revision.resource} v{found.revision.version}"), "  ", dim(_status(found)))
    fields([("Team", agent.team), ("Skills", ", ".join(agent.skills) or "none")])
    say()
    if len(skills) < len(held):
        say(dim("Its skills that are disabled are left out. `playgate list skill` shows them."))
        say()
    say(agent.prompt.rstrip() or dim("It has no prompt of its own."))
    for skill in skills:
        say()
        _show_skill(skill, "live then" if at else _canary_status(skill))


def _when(at: str) -> dict[str, Any]:
    if not at.isdecimal():
        return {"at_time": moment(at)}
    if len(at) > 19 or int(at) > MAX_POSITION:
        raise invalid("--at is beyond any position in a log. See `playgate events`.")
    return {"at_position": int(at)}


def _served(session: Session, resource: str, task: str) -> pb.ResolvedSkill:
    return session.client.resolve(skill=name_of(resource), task_id=task)


def _resolved(found: pb.GetRevisionResponse) -> pb.ResolvedSkill:
    from playgate.prompt import render

    skill, revision = found.content.skill, found.revision
    shared = pb.ResolvedSkill.DESCRIPTOR.fields_by_name
    return pb.ResolvedSkill(
        name=name_of(revision.resource),
        version=revision.version,
        digest=revision.digest,
        prompt=render(skill, rules=revision.rules_version),
        **{field.name: value for field, value in skill.ListFields() if field.name in shared},
    )


def _status(found: pb.GetRevisionResponse) -> str:
    status = word(pb.RevisionStatus, found.revision.status)
    if found.HasField("disabled") and found.revision.status == pb.REVISION_STATUS_LIVE:
        return f"disabled {describe.act(found.disabled)}"
    is_served = found.revision.status in (pb.REVISION_STATUS_LIVE, pb.REVISION_STATUS_CANARY)
    return status if is_served else f"now {status}"


def _canary_status(skill: pb.ResolvedSkill) -> str:
    canary = f"change {short(skill.canary_id)} is on canary for {skill.canary_percent}% of tasks"
    arm = "canary" if skill.on_canary else "live"
    return f"{arm}; {canary}" if skill.canary_id else arm


def _show_skill(skill: pb.ResolvedSkill, status: str) -> None:
    say(bold(f"skill/{skill.name} v{skill.version}"), "  ", dim(status))
    fields(
        [
            ("Tools", ", ".join(skill.tools)),
            ("Calls", ", ".join(skill.calls)),
            ("Permissions", ", ".join(skill.permissions)),
            ("Risk", word(pb.Risk, skill.risk)),
            ("Files", ", ".join(file.path for file in skill.files)),
        ]
    )
    say()
    say(skill.prompt.rstrip())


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
