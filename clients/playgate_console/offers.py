"""What the server says that the visitor could do with a resource."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from playgate import v1 as pb
from playgate_console.visit import Visit

_ONCE_LIVE = (pb.REVISION_STATUS_SUPERSEDED, pb.REVISION_STATUS_RETIRED)
_IN_AN_INCIDENT = (
    pb.ACTION_ACTIVATE_PREVIOUS,
    pb.ACTION_ACTIVATE,
    pb.ACTION_DISABLE,
    pb.ACTION_ENABLE,
)


@dataclass(frozen=True)
class Offers:
    options: Sequence[pb.Option]

    def of(self, action: pb.Action.ValueType) -> pb.Option:
        return next(option for option in self.options if option.action == action)

    def allow(self, *actions: pb.Action.ValueType) -> bool:
        return any(option.allowed and option.action in actions for option in self.options)

    @property
    def in_an_incident(self) -> bool:
        return self.allow(*_IN_AN_INCIDENT)

    def versions(self, action: pb.Action.ValueType) -> list[int]:
        return [each.version for each in self.options if each.allowed and each.action == action]


async def offers_for(visit: Visit, resource: str, revisions: Iterable[pb.Revision] = ()) -> Offers:
    versions = [each.version for each in revisions if each.status in _ONCE_LIVE]
    return Offers((await visit.client.list_options(resource=resource, versions=versions)).options)
