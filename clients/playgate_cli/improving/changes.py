"""Follows a change that a machine has written."""

from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_cli.filing import Filing
from playgate_cli.session import Session
from playgate_cli.terminal import note, plain, yellow


def follow(session: Session, receipt: pb.Receipt, no_wait: bool) -> dict[str, Any]:
    """Shows the change. Under --json it is given back, for the command's one answer."""
    change = pb.Change(id=receipt.change_id, state=receipt.state)
    if not session.json:
        Filing(session, no_wait).settle(receipt, "Filed")
    elif not no_wait:
        try:
            change = session.client.wait_for_evals(receipt.change_id)
        except PlaygateError as error:
            note(yellow(f"Change {change.id} is filed, but its status could not be read. {error}"))
    return plain(change)
