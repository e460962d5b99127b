"""Has the writer record what canaries' counts and standing orders call for."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import structlog

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_kernel.domain.canaries.counting import CountCanary
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.decide import decide
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.orders.carrying_out import FollowOrder
from playgate_kernel.domain.state import Missing, State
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
        with _logging_failure():  # The reports are safe, whatever happens here.
            for start in range(0, len(requests), AT_ONCE):
                await self._instruct(requests[start : start + AT_ONCE])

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
        on_canary = (each for each in requests if running(self._store.state, each.change_id))
        counts = [counts_key(each.change_id) for each in on_canary]
        unjudged, due = deque(requests), list[_Request]()

        def look(state: State) -> None:
            """Goes on where it stopped, when it is asked again after something was loaded."""
            state.require(pb.Counts, counts)
            while unjudged:
                with _logging_failure():
                    if decide(state, Command(unjudged[0]), now()).events:
                        due.append(unjudged[0])
                unjudged.popleft()

        await self._store.consult(look)
        for request in due:
            with _logging_failure():
                await self._store.writer.instruct(request)


@contextmanager
def _logging_failure() -> Iterator[None]:
    """One change's failure must not hold up another's verdict. The next round tries it again."""
    try:
        yield
    except Missing:
        raise
    except PlaygateError as error:
        structlog.get_logger().warning("count_put_off", cause=error.message)
    except Exception:
        structlog.get_logger().exception("count_failed")
