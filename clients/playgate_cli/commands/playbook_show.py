"""`playbook show`: the prompt that a runtime gets, now or in the past."""

from typing import Annotated, Any

from playgate import v1 as pb
from playgate.errors import Reason
from playgate.names import name_of
from playgate_cli import lookup, terminal
from playgate_cli.options import (
    MAX_POSITION,
    argument,
    invalid,
    moment,
    number,
    option,
)
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, fields, say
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
