"""One replica's way into the store: the log, its cached state, the writer, and SQL for queries."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from psycopg import Connection, Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_kernel.aside import Aside
from playgate_kernel.domain.apply import apply
from playgate_kernel.domain.decision import Deferred
from playgate_kernel.domain.declarations import events_of
from playgate_kernel.domain.effort import BUDGET, OverBudget, within
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.evidence.following import Evidence, import_logged_runs
from playgate_kernel.log import failed_prompts
from playgate_kernel.log.batch import Submission
from playgate_kernel.log.cache import StateCache
from playgate_kernel.log.database import Database
from playgate_kernel.log.events import Log, head, scan
from playgate_kernel.log.pool import Pool
from playgate_kernel.log.schema import migrate
from playgate_kernel.log.shares import ACCOUNT
from playgate_kernel.log.writer import Writer

T = TypeVar("T")

QUERY_THREADS = 8
_MAX_DEFERRALS = 5
_BRIEF_SECONDS = 0.002


class Store:
    def __init__(self, database: Database, max_commands: int, max_queries: int) -> None:
        self.database = database
        self.log = Log(database, Evidence())
        self.cache = StateCache()
        self.writer = Writer(self.log, self.cache, max_commands)
        self.query = Pool(database, "queries", QUERY_THREADS, max_queries, QUERY_THREADS // 2).run
        self._paused_until: dict[str, float] = {}
        self.aside = Aside(self.log, max_queries)
        self.max_token_lifetime: int | None = None  # In nanoseconds.
        self.daily_upload_bytes = 0  # What one principal may add to the stored files.
        self.has_model = True

    @property
    def state(self) -> State:
        return self.cache.state

    async def consult(self, question: Callable[[State], T], on: State | None = None) -> T:
        """Asks the rules something without changing anything, loading what they lack.

        `on` is a branch of the state that holds what several questions will need.
        """
        branch = (on or self.state).branch()
        while True:
            try:
                return question(branch)
            except Missing as missing:
                await self.query(partial(self.log.load, branch, missing))

    async def work_out(
        self, function: Callable[..., T], *args: object, on: State | None = None
    ) -> T:
        """Like `consult`, for a question whose cost the caller controls: `function(state, *args)`.

        If it proves costly it is asked in a child process, so it and its arguments are pickled.
        """
        who = ACCOUNT.get()

        def here(state: State) -> T:
            began = time.thread_time()
            try:
                return within(BUDGET, function, state, *args)
            finally:
                if (took := time.thread_time() - began) > _BRIEF_SECONDS:
                    self._paused_until[who] = time.monotonic() + 2 * took

        # Even within the budget, one principal's questions get a third of the loop at most.
        while (rest := self._paused_until.get(who, 0) - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        with suppress(OverBudget):
            return await self.consult(here, on)
        return await self.aside.ask(on or self.state, function, *args)

    async def submit(self, submission: Submission, *, urgent: bool = False) -> pb.Receipt:
        """Commits a caller's command, doing away from the writer whatever its rule defers."""
        for _ in range(_MAX_DEFERRALS):
            try:
                return await self.writer.submit(submission, urgent=urgent)
            except Deferred as deferred:
                done = {deferred.function: await self.aside.work_out(self.state, deferred)}
            worked = {**(submission.command.worked or {}), **done}
            submission = replace(submission, command=replace(submission.command, worked=worked))
        raise PlaygateError(
            Reason.OVERLOADED, "The data that the request depends on kept changing. Try again."
        )


def upgrade(connection: Connection[Any]) -> None:
    """Creates a store or brings it up to this release, in one transaction."""
    with connection.transaction():
        if migrate(connection) == 1:
            import_logged_runs(connection.cursor(binary=True))
            import_failed_prompts(connection.cursor(binary=True))


def import_failed_prompts(cursor: Cursor[Any]) -> None:
    """Format 1 worked them out from the log, and kept them in memory."""
    state, position, until = State(), 0, head(cursor)
    while position < until:
        page, position = scan(cursor, position, until, events_of(pb.Change))
        branch = state.branch()
        for stored in page:
            apply(branch, stored)
        state.merge(branch)
    failed_prompts.write(state.marks, cursor)
