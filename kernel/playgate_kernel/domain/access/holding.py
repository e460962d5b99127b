"""What an agent is served, and which agents are served a resource. Canaries count in both."""

from collections.abc import Iterable

from playgate import v1 as pb
from playgate.names import base_of, fold, kind_of
from playgate_kernel.domain.state import State


def references(resource: pb.Resource) -> set[str]:
    """What its live and canary revisions refer to directly."""
    return {*resource.live.refers_to, *resource.canary.refers_to}


def closure(state: State, names: Iterable[str]) -> set[str]:
    """The resources named, and all that they refer to, directly or not."""
    found: set[str] = set()
    waiting = [fold(name) for name in names]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += references(state.resource(name))
    return found


def holders(state: State, name: str) -> list[pb.Resource]:
    """The agents that refer to a resource, themselves or through anything else."""
    found: dict[str, pb.Resource] = {}
    waiting = [name]
    while waiting:
        for referrer in state.referrers(waiting.pop()):
            if referrer.name not in found:
                found[referrer.name] = referrer
                if state.rules >= 2:
                    waiting.append(referrer.name)
    return [resource for resource in found.values() if kind_of(resource.name) == "agent"]


def reached_agents(state: State, name: str) -> list[pb.Resource]:
    """The agents that a change to a resource makes a difference to."""
    itself = [state.resource(name)] if kind_of(name) == "agent" else []
    return itself + holders(state, base_of(name) if kind_of(name) == "knowledge_item" else name)
