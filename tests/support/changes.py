"""Steps that many tests take in the demo company."""

from contextlib import closing
from itertools import count

from playgate import v1 as pb

SKILL = "ticket-support"
TICKET = {"inputs": [{"name": "ticket", "text": "t-1001"}]}
_serial = count()


def draft(client, skill=SKILL, **sections):
    """The live playbook with a new measure, which weakens nothing and passes the skill's case."""
    playbook = client.resolve(skill=skill).playbook
    playbook.MergeFrom(pb.Playbook(**sections or {"measures": [f"Measure {next(_serial)}."]}))
    return pb.Draft(resource=f"skill/{skill}", playbook=playbook)


def proposed(client, **edit):
    return client.propose(draft=draft(client, **edit), reason="To test.").change_id


def reviewed(client, **edit):
    client.wait_for_evals(change_id := proposed(client, **edit))
    client.approve(change_id=change_id)
    return change_id


def promoted(client, **edit):
    client.promote(change_id=(change_id := reviewed(client, **edit)))
    return change_id


def at_a_gate(client):
    """The ids of a new execution, and of the gate at which it waits to call a tool."""
    execution_id = client.start_execution(skill=SKILL, payload=TICKET).execution_id
    with closing(client.hold_execution(execution_id=execution_id)) as news:
        next(each for each in news if each.HasField("execution"))
        asked = {"tool": "draft", "payload": {"summary": "May I?"}}
        return execution_id, client.open_gate(execution_id=execution_id, epoch=1, **asked).gate_id


def events(client, **filters):
    return [event for page in client.stream_events(**filters) for event in page.events]
