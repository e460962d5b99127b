"""Has the writer record what canaries' counts and standing orders call for."""

from collections.abc import Collection, Sequence
from functools import partial

import structlog

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_kernel.domain.canaries.counting import CountCanary
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.orders.carrying_out import FollowOrder
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import counts_key
from playgate_kernel.log.batch import now
from playgate_kernel.store import Store

AT_ONCE = 50  # Changes that are judged with one query, in one turn of the event loop.

_Request = CountCanary | FollowOrder


class Judge:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._round: list[_Request] = []  # What is left of it.

    async def count(self, canaries: Collection[str]) -> None:
        """For canaries whose counts have just moved."""
        requests = list(map(CountCanary, canaries))
        try:
            for start in range(0, len(requests), AT_ONCE):
                await self._instruct(requests[start : start + AT_ONCE])
        except PlaygateError as error:  # The reports are safe, and the rounds will try again.
            structlog.get_logger().warning("count_put_off", cause=error.message)
        except Exception:
            structlog.get_logger().exception("count_failed")

    async def go_round(self) -> None:
        """Looks at the next few canaries and orders, so that the cost is the same however many."""
        if not self._round:
            state = self._store.state
            ordered = [change.id for change in state.changes_with_orders()]
            # Following an order counts its canary first.
            others = sorted(state.own(pb.Tally).keys() - ordered)
            self._round = [*map(CountCanary, others), *map(FollowOrder, ordered)]
        requests, self._round = self._round[:AT_ONCE], self._round[AT_ONCE:]
        await self._instruct(requests)

    async def _instruct(self, requests: Sequence[_Request]) -> None:
        """Troubles the writer only where there is something to record."""
        for request in await self._store.consult(partial(_with_events, requests)):
            await self._store.writer.instruct(request)


def _with_events(requests: Sequence[_Request], state: State) -> list[_Request]:
    on_canary = (each.change_id for each in requests if running(state, each.change_id))
    state.require(pb.Counts, map(counts_key, on_canary))
    return [each for each in requests if decide(state, Command(each), now()).events]
