"""How an event changes its stream's entity. Events hold conclusions, so no fold judges."""

from collections.abc import Iterable
from itertools import groupby
from operator import methodcaller
from typing import Any

from playgate import v1 as pb
from playgate_kernel.domain.declarations import AFTER_EACH, AFTER_RUN, FOLDS
from playgate_kernel.domain.messages import copy

_HAPPENED = methodcaller("WhichOneof", "payload")


def evolve(entity: Any, event: pb.Event) -> Any:
    """The entity after the event, as a new message. Before its first event an entity is None."""
    after = replay([event], entity)
    # An overwritten field's old bytes stay in memory until the message is copied.
    return copy(after) if type(after) is pb.Resource else after


def replay(events: Iterable[pb.Event], entity: Any = None) -> Any:
    """The same for several events of one stream, with one copy for them all."""
    return fold_into(None if entity is None else copy(entity), events)


def fold_into(entity: Any, events: Iterable[pb.Event]) -> Any:
    """Like `replay`, but alters the entity, which therefore must be the caller's own."""
    for happened, group in groupby(events, _HAPPENED):
        kind, change = FOLDS[happened]
        entity, finish = kind() if entity is None else entity, AFTER_EACH.get(kind)
        for event in (run := list(group)):
            change(entity, getattr(event, happened), event)
            if finish:
                finish(entity, event)
            entity.stream_version = event.stream_version
        if finish_run := AFTER_RUN.get(happened):
            finish_run(entity, run)
    return entity
