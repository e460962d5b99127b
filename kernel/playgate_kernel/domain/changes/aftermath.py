"""What is served now, for the card of a change that has been promoted or rejected."""

from playgate import v1 as pb
from playgate.sections import sections
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.state import State

# A rollback keeps these as they are, so they tell nothing unless they are all that changed.
_KEPT_BY_ROLLBACK = {"evals", "checks", "case_sources", "owners"}


def now_served(state: State, change: pb.Change, comparison: pb.Comparison) -> pb.NowServed:
    resource = state.resource(comparison.resource)
    live = resource.live
    is_replaced = change.HasField("promotion") and live.change_id not in ("", change.id)
    return pb.NowServed(
        version=live.version,
        change_id=live.change_id,
        disabled=resource.HasField("disabled"),
        rolled_back=is_replaced and _undoes(content_of(live), comparison),
    )


def _undoes(live: pb.Content, comparison: pb.Comparison) -> bool:
    """Whether every section that the change altered is again as it was before."""
    before, after, now = map(sections, (comparison.before, comparison.after, live))
    altered = {name for name in before if before[name] != after.get(name)}
    telling = altered - _KEPT_BY_ROLLBACK or altered
    return bool(telling) and all(now[name] == before[name] for name in telling)
