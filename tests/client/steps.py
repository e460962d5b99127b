"""Short ways of moving the demo company's support skill through the pipeline."""

import socket
from contextlib import contextmanager

from playgate import routing
from playgate import v1 as pb
from playgate_client import PlaygateError

SKILL = "ticket-support"
RESOURCE = f"skill/{SKILL}"


def draft(client, guardrail):
    playbook = client.get_revision(resource=RESOURCE).content.skill.playbook
    playbook.guardrails.append(guardrail)
    return pb.Draft(resource=RESOURCE, playbook=playbook)


def approved(admin, what):
    change_id = admin.propose(draft=what, reason="To try it.").change_id
    admin.wait_for_evals(change_id)
    admin.approve_without_evals(change_id=change_id, reason="Any case that can run has passed.")
    return change_id


def promote(admin, guardrail="Never guess."):
    return admin.promote(change_id=approved(admin, draft(admin, guardrail)))


def start_canary(admin, percent, guardrail="Never guess."):
    change_id = approved(admin, draft(admin, guardrail))
    return admin.start_canary(change_id=change_id, percent=percent)


def activate(admin, version):
    return admin.activate(resource=RESOURCE, version=version, reason="To try it.")


def tasks(change_id, percent, *, on_canary, count):
    """Task ids in one arm. The change's id is random, so fixed ids would land anywhere."""
    found, number = [], 0
    while len(found) < count:
        number += 1
        if routing.on_canary(change_id, f"t-{number}", percent) == on_canary:
            found.append(f"t-{number}")
    return found


def refusal(call, *args, **fields):
    try:
        call(*args, **fields)
    except PlaygateError as error:
        return error
    raise AssertionError("It was not refused.")


@contextmanager
def dead_address():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
