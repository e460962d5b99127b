"""Finds the change, skill or run that a name or an id prefix refers to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import kind_of
from playgate_cli import options
from playgate_cli.session import Session

UNREADABLE = (Reason.NOT_FOUND, Reason.NOT_ALLOWED)
_WHOLE_ID = 32


@contextmanager
def ignoring(*reasons: Reason) -> Iterator[None]:
    """Like `suppress`, for the refusals that have these reasons."""
    try:
        yield
    except PlaygateError as error:
        if error.reason not in reasons:
            raise


def change(session: Session, prefix: str) -> pb.Change:
    """The change. A caller who cannot read it but gave its whole id gets only that back.

    Their command then goes to the server, which judges it and records a refusal.
    """
    try:
        return session.client.get_change(change_id=prefix)
    except PlaygateError as error:
        if error.reason is Reason.NOT_ALLOWED and len(prefix) == _WHOLE_ID:
            return pb.Change(id=prefix)
        raise


def change_after(session: Session, receipt: pb.Receipt) -> pb.Change:
    """The change after a command. The command succeeded, so a failed read is not an error."""
    try:
        return session.client.get_change(change_id=receipt.change_id)
    except PlaygateError:
        return pb.Change(id=receipt.change_id, state=receipt.state)


def proposed(change: pb.Change) -> pb.Content:
    """What a change would make of its resource. Empty for a reader who gets only its outline."""
    return next((comparison.after for comparison in change.card.comparisons), pb.Content())


def skill_or_agent(session: Session, name: str, **which: Any) -> pb.GetRevisionResponse:
    """A revision of the skill with this name, or else of the agent."""
    resource = options.resource(name)
    if kind_of(resource) not in ("skill", "agent"):
        raise options.invalid(f"'{name}' has no playbook. Name a skill or an agent.")
    try:
        return session.client.get_revision(resource=resource, **which)
    except PlaygateError as error:
        if "/" in name or error.reason not in UNREADABLE:
            raise
        try:
            session.client.get_revision(resource=f"agent/{name}")
        except PlaygateError as as_agent:
            if (error.reason, as_agent.reason) != (Reason.NOT_FOUND, Reason.NOT_ALLOWED):
                raise error from None
            cure = "If you meant an agent, name its skill instead: you may not read agents."
            raise PlaygateError(error.reason, f"{error.message} {cure}") from None
    return session.client.get_revision(resource=f"agent/{name}", **which)


def skill(session: Session, name: str) -> pb.GetRevisionResponse:
    """The live revision of this skill, or of the only one that this agent holds."""
    found = skill_or_agent(session, name)
    if found.content.HasField("skill"):
        return found
    held = found.content.agent.skills
    if len(held) != 1:
        skills = f"{len(held)} skills: {', '.join(held)}" if held else "no skill"
        raise options.invalid(f"{found.revision.resource} holds {skills}. Name a skill instead.")
    return session.client.get_revision(resource=f"skill/{held[0]}")


def run_id(session: Session, prefix: str) -> str:
    """The run's whole id. One that the caller cannot read is left for the server to judge."""
    with ignoring(*UNREADABLE):
        return session.client.get_run(run_id=prefix).record.run.id
    return prefix
