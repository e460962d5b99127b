"""Which arm of each running canary a reported run is in."""

from functools import cache, partial
from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate.names import fold
from playgate.routing import on_canary
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.state import State

Arm = tuple[str, int, bool]  # A canary's id, its share then, and whether the task was on it.
# The fields that give a run's share and version.
_OF_SKILL = "run.canary_percent", "run.version"
_OF_AGENT = "run.canaries[0].percent", "run.canaries[0].version"


class _Split(NamedTuple):
    canary_id: str
    shares: frozenset[int]  # All that the canary has had.
    live_version: int
    canary_version: int


class Router:
    """Looks each canary up once, for a whole batch of runs."""

    def __init__(self, state: State) -> None:
        self._split = cache(partial(_split, state))

    def arms_of(self, run: pb.Run) -> list[Arm]:
        """Its skill's comes first. Refuses a run that says that it was in the wrong arm."""
        arms, task_id, canary_id = [], run.task_id, run.canary_id
        if task_id and canary_id and (split := self._split(f"skill/{run.skill}", canary_id)):
            arms.append(_arm(split, task_id, run.canary_percent, run.version, _OF_SKILL))
        for canary in run.canaries[:]:
            if fold(canary.resource) != fold(f"agent/{run.agent}"):
                raise bad_field("run.canaries[0].resource", "is not the run's agent")
            if task_id and (split := self._split(canary.resource, canary.change_id)):
                arms.append(_arm(split, task_id, canary.percent, canary.version, _OF_AGENT))
        return arms


def _split(state: State, name: str, canary_id: str) -> _Split | None:
    resource, tally = state.resource(name), running(state, canary_id)
    if tally is None or resource.canary.change_id != canary_id:
        return None
    shares = frozenset(stage.percent for stage in tally.stages)
    return _Split(canary_id, shares, resource.live.version, resource.canary.version)


def _arm(split: _Split, task_id: str, percent: int, version: int, fields: tuple[str, str]) -> Arm:
    if percent not in split.shares:
        raise bad_field(fields[0], "is not a share that this canary has had")
    is_on_canary = on_canary(split.canary_id, task_id, percent)
    if version != (due := split.canary_version if is_on_canary else split.live_version):
        raise bad_field(fields[1], f"is not {due}, which this task is routed to")
    return split.canary_id, percent, is_on_canary
