"""How a machine's work enters the pipeline: as an ordinary proposal that waits for a person."""

from collections.abc import Sequence
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_cli.filing import Filing
from playgate_cli.session import Session
from playgate_cli.terminal import note, plain, yellow
from playgate_kernel.domain.pipeline.evidence import MAX_EVIDENCE


def propose(
    session: Session, draft: pb.Draft, reason: str, no_wait: bool, runs: Sequence[str] = ()
) -> dict[str, Any]:
    """Files and shows the change. Under --json it is given back, for the command's one answer."""
    origin = pb.Origin(machine_written=True, evidence=runs[:MAX_EVIDENCE])
    receipt = session.client.propose(draft=draft, reason=reason, origin=origin)
    change = pb.Change(id=receipt.change_id, state=receipt.state)
    if not session.json:
        Filing(session, no_wait).settle(receipt, "Filed")
    elif not no_wait:
        try:
            change = session.client.wait_for_evals(receipt.change_id)
        except PlaygateError as error:
            note(yellow(f"Change {change.id} is filed, but could not be followed. {error}"))
    return plain(change)
