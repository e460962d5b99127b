"""How an audit says that an event cannot be trusted."""

from collections.abc import Iterable

from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.step import Invariant, Step


class Violation(PlaygateError):
    """The first event that cannot be trusted, and the check that it fails."""

    def __init__(self, position: int, check: str, why: str) -> None:
        super().__init__(Reason.NOT_VERIFIED, f"Event {position} fails `{check}`. {why}")
        self.position, self.check, self.why = position, check, why


def violation_from(error: Exception, position: int, check: str) -> Violation:
    if isinstance(error, PlaygateError):
        return Violation(position, check, error.message)
    # The rules are not written for events that they never make.
    return Violation(position, check, f"It is malformed: {error!r:.200}")


def hold_to(invariants: Iterable[Invariant], step: Step) -> None:
    for invariant in invariants:
        if invariant.since <= step.state.rules:
            try:
                invariant.check(step)
            except Exception as error:
                raise violation_from(error, step.event.position, invariant.name) from error
