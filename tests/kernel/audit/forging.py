"""What somebody with write access to the database could do to a log."""

from collections import Counter
from hashlib import sha256

import pytest

from playgate import routing
from playgate import v1 as pb
from playgate.rules import RULES_VERSION
from playgate_kernel.audit.verifier import Verifier
from playgate_kernel.audit.violations import Violation


def rechained(events):
    """The events as a log whose positions, stream versions and hashes are all in order."""
    log, versions = [], Counter()
    for position, event in enumerate(events, start=1):
        versions[event.stream] += 1
        event.position, event.stream_version = position, versions[event.stream]
        event.previous_hash = sha256(log[-1]).digest() if log else b""
        log.append(event.SerializeToString())
    return log


def append(world, actor, stream, resources=(), **payload):
    """Adds an event without asking the rules, and gives it."""
    if stream.startswith("change/"):
        resources = [part.resource for part in world.change(stream.partition("/")[2]).parts]
    event = pb.Event(actor=actor, stream=stream, resources=resources, **payload)
    event.time.CopyFrom(world.events[-1].time)
    event.rules_version = RULES_VERSION
    world.events.append(event)
    return event


def last(world, happened):
    return next(event for event in reversed(world.events) if event.HasField(happened))


def caught(log, checkpoints=()):
    with pytest.raises(Violation) as raised:
        Verifier(checkpoints).verify(log)
    return raised.value.position, raised.value.check


def run_under(change_id, number, verdict=pb.VERDICT_PASS, **fields):
    """A run of `tickets`, whose revision 2 is on canary for half of the tasks."""
    task = f"t-{number}"
    return pb.Run(
        id=f"r-{number}",
        task_id=task,
        skill="tickets",
        version=2 if routing.on_canary(change_id, task, 50) else 1,
        canary_id=change_id,
        canary_percent=50,
        **{"status": pb.RUN_STATUS_COMPLETED, "verdict": verdict, **fields},
    )


def plain_run(name="r"):
    return pb.Run(
        id=name, skill="tickets", version=1, status=pb.RUN_STATUS_COMPLETED, verdict=pb.VERDICT_PASS
    )
