"""Checks the content of proposed skills in a second process, while the audit goes on.

That is two fifths of an audit's work, and it needs nothing from the state but the skill itself.
"""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from playgate import v1 as pb
from playgate_kernel.audit.violations import Violation, hold_to
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import INVARIANTS, Memory, Step
from playgate_kernel.domain.streams import resource_stream
from playgate_models.children import Children

OF_CONTENT = [invariant for invariant in INVARIANTS if invariant.of_content]
_PAGE_BYTES = 4 * 2**20
_PAGES_AHEAD = 8

_Attempt = tuple[bytes, bytes]  # An event, and its skill as it was just before.
_Failure = tuple[int, str, str]


class ContentChecks:
    def __init__(self) -> None:
        self._thread, self._children = ThreadPoolExecutor(1), Children()
        self._page: list[_Attempt] = []
        self._page_bytes = 0
        self._sent: deque[Future[_Failure | None]] = deque()

    def takes(self, step: Step) -> bool:
        if step.happened not in OF_CONTENT[0].types or len(parts := step.fact.parts) != 1:
            return False
        return bool(parts[0].resource.startswith("skill/"))

    def add(self, step: Step, stored: bytes) -> None:
        skill = step.state.resource(step.fact.parts[0].resource).SerializeToString()
        self._page.append((stored, skill))
        self._page_bytes += len(stored) + len(skill)
        if self._page_bytes >= _PAGE_BYTES:
            self._send()
            self._collect(leaving=_PAGES_AHEAD)

    def finish(self) -> None:
        """Raises the first violation, which is earlier than any that the audit has met since."""
        try:
            if self._page:
                self._send()
            self._collect(leaving=0)
        finally:
            self._thread.shutdown(cancel_futures=True)
            self._children.end_idle()

    def _send(self) -> None:
        self._sent.append(self._thread.submit(self._children.run, 0, first_failure, self._page))
        self._page, self._page_bytes = [], 0

    def _collect(self, leaving: int) -> None:
        while len(self._sent) > leaving:
            if failure := self._sent[0].result():
                raise Violation(*failure)
            self._sent.popleft()


def first_failure(attempts: list[_Attempt]) -> _Failure | None:
    for stored, skill in attempts:
        event, resource, state = pb.Event.FromString(stored), pb.Resource.FromString(skill), State()
        state.rules = event.rules_version
        state.put(resource_stream(resource.name), resource)
        try:
            hold_to(OF_CONTENT, Step(state, pb.Principal(), event, Memory()))
        except Violation as violation:
            return violation.position, violation.check, violation.why
    return None
