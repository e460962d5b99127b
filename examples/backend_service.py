"""A backend service: proposes one more guardrail, and follows the change to its end.

Set PLAYGATE_SERVER, and PLAYGATE_TOKEN to the token of `ci` in the demo company. While it waits,
review and promote the change as `maya`.
"""

import sys

from playgate import v1 as pb
from playgate_client import Client, PlaygateError

SKILL = "skill/ticket-support"

try:
    with Client() as playgate:
        live = playgate.get_revision(resource=SKILL)
        playbook = live.content.skill.playbook
        playbook.guardrails.append("Never ask for a password.")
        receipt = playgate.propose(
            draft=pb.Draft(resource=SKILL, base=live.revision.version, playbook=playbook),
            reason="A customer was asked for their password.",
        )
        for change in playgate.follow(receipt.change_id):
            state = pb.ChangeState.Name(change.state).removeprefix("CHANGE_STATE_").lower()
            print(f"{change.id} {state}, cases running: {len(change.pending_cases)}", flush=True)
except PlaygateError as error:
    sys.exit(f"error: {error}")
