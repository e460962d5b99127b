"""What an agent is served, and which agents are served a resource. Canaries count in both."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps

from playgate import v1 as pb
from playgate.names import base_of, fold, kind_of
from playgate_kernel.domain.state import C, State


def remembered(question: Callable[[State, str], C]) -> Callable[[State, str], C]:
    """For a walk of the catalog. One card can ask hundreds of times, of a thousand agents."""
    return wraps(question)(lambda state, name: state.about_catalog(question, name))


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


@remembered
def holders(state: State, name: str) -> Sequence[pb.Resource]:
    """The agents that refer to a resource, themselves or through anything else."""
    found: dict[str, pb.Resource] = {}
    waiting = [name]
    while waiting:
        for referrer in state.referrers(waiting.pop()):
            if referrer.name not in found:
                found[referrer.name] = referrer
                if state.rules >= 2:
                    waiting.append(referrer.name)
    return tuple(each for each in found.values() if kind_of(each.name) == "agent")


def reached_agents(state: State, name: str) -> list[pb.Resource]:
    """The agents that a change to a resource makes a difference to."""
    itself = [state.resource(name)] if kind_of(name) == "agent" else []
    return [*itself, *holders(state, base_of(name) if kind_of(name) == "knowledge_item" else name)]
