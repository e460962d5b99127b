"""Which arm of each running canary a reported run is in."""

from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate.names import fold
from playgate.routing import on_canary
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.state import State

Arm = tuple[str, int, bool]  # A canary's id, its share then, and whether the task was on it.


class _Split(NamedTuple):
    shares: frozenset[int]  # All that the canary has had.
    live_version: int
    canary_version: int


class Router:
    """Looks each canary up once, for a whole batch of runs."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._splits: dict[tuple[str, str], _Split | None] = {}

    def arms_of(self, run: pb.Run) -> list[Arm]:
        """Its skill's comes first. Refuses a run that says that it was in the wrong arm."""
        arms, task_id = [], run.task_id
        if canary_id := run.canary_id:
            served = f"skill/{run.skill}", canary_id, run.canary_percent, run.version
            arms += self._arm(task_id, *served, ("run.canary_percent", "run.version"))
        for canary in run.canaries[:]:
            if fold(canary.resource) != fold(f"agent/{run.agent}"):
                raise bad_field("run.canaries[0].resource", "is not the run's agent")
            served = canary.resource, canary.change_id, canary.percent, canary.version
            fields = "run.canaries[0].percent", "run.canaries[0].version"
            arms += self._arm(task_id, *served, fields)
        return arms

    def _arm(
        self,
        task_id: str,
        resource: str,
        canary_id: str,
        percent: int,
        version: int,
        fields: tuple[str, str],
    ) -> list[Arm]:
        if (resource, canary_id) not in self._splits:
            self._splits[resource, canary_id] = self._split(resource, canary_id)
        if not (task_id and (split := self._splits[resource, canary_id])):
            return []
        if percent not in split.shares:
            raise bad_field(fields[0], "is not a share that this canary has had")
        is_on_canary = on_canary(canary_id, task_id, percent)
        if version != (due := split.canary_version if is_on_canary else split.live_version):
            raise bad_field(fields[1], f"is not {due}, which this task is routed to")
        return [(canary_id, percent, is_on_canary)]

    def _split(self, name: str, canary_id: str) -> _Split | None:
        resource, tally = self._state.resource(name), running(self._state, canary_id)
        if tally is None or resource.canary.change_id != canary_id:
            return None
        shares = frozenset(stage.percent for stage in tally.stages)
        return _Split(shares, resource.live.version, resource.canary.version)
