"""What it means for the rest of the catalog that a resource is disabled."""

from collections.abc import Set

from playgate import v1 as pb
from playgate.names import fold, kind_of
from playgate_kernel.domain.access.holding import references
from playgate_kernel.domain.kinds.tools import provider_of
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State


def marked(resource: pb.Resource, disabled: Set[str]) -> pb.Resource:
    """The resource as it is served: an agent or a skill goes on without what is disabled."""
    if not disabled or not (missing := references(resource) & disabled):
        return resource
    served = copy(resource)
    served.disabled_references.extend(sorted(missing))
    return served


def disabled_for_call(state: State, agent: pb.Resource, skill: str, tool: str) -> str:
    """The disabled resource, if there is one, that keeps an agent from calling a tool."""
    if not (disabled := state.disabled()):
        return ""
    own = fold(f"tool/{tool}")
    needed = [agent.name, skill, own, f"provider/{provider_of(tool)}"]
    kits = [name for name in sorted(references(agent)) if kind_of(name) == "toolkit"]
    granting = [kit for kit in kits if own in state.resource(kit).live.refers_to]
    if own not in references(agent) and disabled.issuperset(granting):
        needed += granting
    return next((name for name in needed if fold(name) in disabled), "")
