"""How a step and an execution end."""

from collections.abc import Mapping
from dataclasses import dataclass

from playgate import v1 as pb


class StepFailed(Exception):
    """Ends the execution for good. After any other exception, it can be resumed."""


@dataclass(frozen=True)
class Outcome:
    execution: pb.Execution
    outputs: Mapping[str, str]  # Of the skill's own steps that are done, by name and in order.

    @property
    def output(self) -> str:
        """The output of the last step that is done."""
        return next(reversed(list(self.outputs.values())), "")


class Halted(Exception):
    """The run has ended without passing. The message says why."""

    def __init__(self, why: str, outcome: Outcome) -> None:
        super().__init__(why)
        self.outcome = outcome
