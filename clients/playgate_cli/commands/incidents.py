"""The commands for an incident, which act at once and without a review."""

from typing import Annotated

from playgate import v1 as pb
from playgate.names import kind_of
from playgate_cli import options, terminal
from playgate_cli.options import MAX_NUMBER, Resource, Why, argument
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, say


def activate(
    session: Session,
    resource: Resource,
    revision: Annotated[
        str,
        argument(
            "N|previous",
            "A revision that was live before. `previous` skips any that was rolled back.",
        ),
    ],
    reason: Why,
) -> None:
    """Switch back to an earlier revision now, without review.

    For admins, operators and the admins of the teams that own the resource. A responder can go
    back to `previous`.
    """
    resource, previous = options.resource(resource), revision.lower() == "previous"
    if not (previous or options.is_number(revision)):
        raise options.invalid(
            f"'{revision}' is not a revision. Give a number from 1 to {MAX_NUMBER}, or `previous`."
        )
    receipt = session.client.activate(
        resource=resource,
        version=0 if previous else int(revision),
        previous=previous,
        reason=reason,
    )
    if not session.printed_json(receipt):
        _report(resource, receipt, "v{version} is live again.")
        session.suggest("See its history", f"history {terminal.quoted(resource)}")


def disable(session: Session, resource: Resource, reason: Why) -> None:
    """Stop serving a resource now, without review.

    For admins, operators, responders and the admins of the teams that own the resource.
    """
    resource = options.resource(resource)
    receipt = session.client.disable(resource=resource, reason=reason)
    if not session.printed_json(receipt):
        _report(resource, receipt, "is disabled.")
        session.suggest(
            "Serve it again (a responder cannot)",
            f"enable {terminal.quoted(resource)} --reason TEXT",
        )


def enable(session: Session, resource: Resource, reason: Why) -> None:
    """Serve a disabled resource again.

    For the people who may disable it.
    """
    resource = options.resource(resource)
    receipt = session.client.enable(resource=resource, reason=reason)
    if not session.printed_json(receipt):
        _report(resource, receipt, "is enabled, at v{version}.")


def _report(resource: str, receipt: pb.Receipt, wording: str) -> None:
    for act in receipt.acts:
        say(bold(act.resource), " ", wording.format(version=act.version))
    if kind_of(resource) == "module":
        say(dim("Its other parts, policies included, are as they were."))
