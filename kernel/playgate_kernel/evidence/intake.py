"""Takes reports of runs, and scores. It writes them without the log's lock or its writer."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import structlog
from psycopg import Cursor, Rollback

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field
from playgate.names import digest
from playgate_kernel.domain.messages import SECOND
from playgate_kernel.domain.runs import reports, scores
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import run_stream
from playgate_kernel.evidence import counts, tables
from playgate_kernel.evidence import scores as score_tables
from playgate_kernel.evidence.judging import Judge
from playgate_kernel.log import payloads
from playgate_kernel.log.batch import now
from playgate_kernel.log.failures import stopping
from playgate_kernel.log.pool import Pool
from playgate_kernel.log.waiting import Outcome, Queue, settle
from playgate_kernel.store import Store

WRITERS = 4  # One checks while the others wait for Postgres.
_BATCH_REQUESTS = 256
_BATCH_BYTES = 2**17
_WORTH_A_GUESS = 200  # Runs in a batch.
_WARY_SECONDS = 600
# A run that ends just in time still needs a moment for its report to arrive.
_REPORTING_GRACE = SECOND

Unparsed = Callable[[], pb.ReportRunsRequest]


class _Reports(NamedTuple):
    who: pb.Principal
    parse: Unparsed

    def read(self) -> pb.ReportRunsRequest:
        if len((request := self.parse()).reports) > reports.MAX_BATCH:
            why = f"holds more than {reports.MAX_BATCH:,} runs; split the batch"
            raise bad_field("reports", why)
        return request


class Intake:
    def __init__(self, store: Store, max_waiting: int) -> None:
        self._store = store
        self._queue: Queue[_Reports] = Queue("batches of runs", max_waiting)
        self._pool = Pool(store.database, "runs", WRITERS, max_waiting + WRITERS)
        # Threads that compute at once lose a third of their time in swapping the interpreter.
        self._computing = threading.Lock()
        self._needed_look_up = -math.inf  # When a large batch last did.
        self._judge = Judge(store)

    async def report(self, who: pb.Principal, request: Unparsed, size: int) -> pb.Receipt:
        """Answers once the runs are durable, and any verdict that they bring about is recorded."""
        reports.require_reporter(who)
        receipt = await self._queue.put(_Reports(who, request), size)
        receipt.position = self._store.state.position
        return receipt

    async def score(self, who: pb.Principal, request: pb.ReportScoresRequest) -> pb.Receipt:
        """Answers as `report` does."""
        scores.require_scorer(who)
        if len(request.scores) > reports.MAX_BATCH:
            raise bad_field("scores", f"holds more than {reports.MAX_BATCH:,}; split the batch")
        receipt, canaries = await self._pool.run(partial(self._write_scores, who, request))
        await self._judge.count(canaries)
        receipt.position = self._store.state.position
        return receipt

    async def run(self) -> None:
        try:
            await asyncio.gather(*(self._work() for _ in range(WRITERS)))
        finally:
            self._queue.close()

    async def monitor(self) -> None:
        """Does what the passing of time calls for, and what a replica that died left undone."""
        if self._store.state.held:
            return
        while await self._pool.run(partial(_end_overdue, self._store.state)):
            pass
        state = self._store.state
        while await self._pool.run(partial(counts.settle, state, now())):
            pass
        await self._judge.go_round()

    async def _work(self) -> None:
        while True:
            while not (taken := self._queue.take(_BATCH_REQUESTS, _BATCH_BYTES)):
                self._queue.arrived.clear()
                await self._queue.arrived.wait()
            outcomes: Sequence[Outcome] = [stopping()] * len(taken)
            try:
                outcomes = await self._attempt([waiting.item for waiting in taken])
            finally:
                for waiting, outcome in zip(taken, outcomes, strict=True):
                    settle(waiting.answer, outcome)

    async def _attempt(self, batch: Sequence[_Reports]) -> Sequence[Outcome]:
        try:
            receipts, canaries = await self._pool.run(partial(self._write, batch))
        except Exception as error:
            if isinstance(error, PlaygateError) and (
                len(batch) == 1 or error.reason is not Reason.INVALID_ARGUMENT
            ):
                return [error] * len(batch)
            if len(batch) > 1:  # So that one caller's reports cannot fail another's.
                return [(await self._attempt([alone]))[0] for alone in batch]
            structlog.get_logger().exception("runs_failed")
            return [PlaygateError(Reason.INTERNAL, Reason.INTERNAL.meaning)]
        await self._judge.count(canaries)
        return receipts

    def _write(
        self, batch: Sequence[_Reports], cursor: Cursor[Any]
    ) -> tuple[list[pb.Receipt], set[str]]:
        state = self._store.state.branch()
        requests = [(reported.who, reported.read()) for reported in batch]
        runs = [report.run for _, request in requests for report in request.reports[:]]
        is_large = len(runs) >= _WORTH_A_GUESS

        def check(who: pb.Principal, request: pb.ReportRunsRequest, at: int) -> reports.Checked:
            question = partial(reports.check, who=who, request=request, now=at)
            return self._store.log.consult(state, question, cursor)

        def attempt(all_new: bool = False) -> tuple[list[pb.Receipt], set[str]]:
            ledger = tables.open_ledger(cursor, state, runs, at := now(), all_new=all_new)
            if is_large and ledger.stored:
                self._needed_look_up = time.monotonic()
            # All at one go. In two turns, the threads fall into step, and then all wait together.
            with self._computing:
                checked = [check(*each, at) for each in requests]
                invalid = sum(len(each.refused) for each in checked)
                kept = [row for each in checked for row in _enter(ledger, each)]
                rows = tables.RunRows(ledger)
            if all_new and sum(len(each.refused) for each in checked) > invalid:
                self._needed_look_up = time.monotonic()
                raise Rollback  # The ledger might have taken that run, had it known its start.
            payloads.write(cursor, kept)
            return [_receipt(each.refused) for each in checked], rows.write(cursor)

        # A wrong guess costs a second try, and Postgres logs an error, so it must be rare.
        if is_large and time.monotonic() > self._needed_look_up + _WARY_SECONDS:
            with tables.one_try(cursor):
                return attempt(all_new=True)
        return tables.in_transaction(cursor, attempt)

    def _write_scores(
        self, who: pb.Principal, request: pb.ReportScoresRequest, cursor: Cursor[Any]
    ) -> tuple[pb.Receipt, set[str]]:
        state = self._store.state.branch()

        def attempt() -> tuple[pb.Receipt, set[str]]:
            check = partial(scores.check, who=who, request=request)
            checked = self._store.log.consult(state, check, cursor)
            firsts, canaries = score_tables.write(cursor, state, who.name, checked)
            receipt = _receipt(checked.refused)
            receipt.repeated_scores = len(request.scores) - len(checked.refused) - firsts
            return receipt, canaries

        return tables.in_transaction(cursor, attempt)


def _enter(ledger: reports.Ledger, checked: reports.Checked) -> list[payloads.Row]:
    """Gives the payloads of the reports that are news."""
    with_payload = []
    for index, record in checked.records.items():
        try:
            if ledger.enter(record) and (payload := checked.payloads.get(index)):
                with_payload.append((record, payload))
        except PlaygateError as error:
            checked.refused[index] = error
    kept = []
    salted = payloads.salt([payload for _, payload in with_payload])
    for (record, _), payload in zip(with_payload, salted, strict=True):
        record.payload_digest = digest(payload)
        kept.append((run_stream(record.run.id), 1, payload))
    return kept


def _receipt(refused: Mapping[int, PlaygateError]) -> pb.Receipt:
    receipt = pb.Receipt()
    for index, refusal in sorted(refused.items()):
        receipt.refused_runs.add(index=index, reason=refusal.reason.name, message=refusal.message)
    return receipt


def _end_overdue(state: State, cursor: Cursor[Any]) -> bool:
    """Whether there were any."""
    moment = now()
    query = f"SELECT id FROM runs WHERE due <= %s LIMIT {reports.MAX_BATCH} FOR UPDATE SKIP LOCKED"
    with cursor.connection.transaction():
        rows = cursor.execute(query, [moment - _REPORTING_GRACE], prepare=False).fetchall()
        if not rows:
            return False
        ledger = tables.open_ledger(cursor, state, [pb.Run(id=row[0]) for row in rows], moment)
        for record in ledger.stored.values():
            ledger.end_overdue(record)
        tables.RunRows(ledger).write(cursor)
    return True
