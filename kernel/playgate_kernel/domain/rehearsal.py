"""Asks a rule whether it would accept a command, with nothing recorded."""

from collections.abc import Callable
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.decision import Command, Decision
from playgate_kernel.domain.state import State


class WouldRecord(Exception):
    """Its argument is the type of the event."""


class Rehearsal(Decision):
    """Stops a rule at the point where it has passed all of its checks."""

    def __init__(self, state: State, actor: pb.Principal, now: int) -> None:
        super().__init__(state, actor, now, Command(None))

    def record(self, *args: Any, **payload: Any) -> None:
        raise WouldRecord(*payload)

    def option(
        self, action: pb.Action.ValueType, rule: Callable[[Decision, Any], object], subject: object
    ) -> pb.Option:
        try:
            rule(self, subject)
        except WouldRecord:
            pass
        except PlaygateError as error:
            return pb.Option(
                action=action,
                reason=error.reason.name,
                message=error.message,
                has_conflicts=error.reason is Reason.MERGE_CONFLICT and bool(error.problems),
            )
        return pb.Option(action=action, allowed=True)
