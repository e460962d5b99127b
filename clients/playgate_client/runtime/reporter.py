"""Sends run reports and scores in batches, off the tasks' path."""

import logging
import multiprocessing
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_client.forks import process
from playgate_client.session import Session, new_id
from playgate_client.wire import BlockingWire, finish

log = logging.getLogger("playgate")

FLUSH_SECONDS = 10.0

_BATCH_REPORTS = 1000
_BATCH_BYTES = 4 << 20
_GATHER_SECONDS = 0.25
_CALL_SECONDS = 15
_CONFIRM_SECONDS = 2
_RUNNING = pb.RUN_STATUS_RUNNING
_OUTAGE_CODES = ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED")

# Whether it is a score, and its bytes, so that the bound on bytes is a true one.
_Encoded = tuple[bool, bytes]


class ReportCounts(NamedTuple):
    """What became of a runtime's reports. A run under a canary makes two: its start and its end."""

    waiting: int
    recorded: int
    refused: int
    dropped: int


class Reporter:
    def __init__(self, session: Session, max_reports: int, max_bytes: int) -> None:
        wire = BlockingWire(session.wire.endpoint, interruptible=True)
        self._session = Session(wire, session.token, _CALL_SECONDS)
        self._max_reports, self._max_bytes = max_reports, max_bytes
        self._queue: deque[_Encoded] = deque()
        self._bytes = self._accepted = self._settled = self._refused = self._dropped = 0
        self._abandoned = 0
        self._send_now = self._closed = False
        self._is_stuck = self._is_delaying_exit = self._has_delayed_exit = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="playgate-report", daemon=True)
        self._thread.start()

    @property
    def counts(self) -> ReportCounts:
        with self._changed:
            recorded = self._settled - self._refused - self._abandoned
            dropped = self._dropped + self._abandoned
            return ReportCounts(self._accepted - self._settled, recorded, self._refused, dropped)

    def add(self, report: pb.RunReport | pb.Score) -> None:
        encoded = report.SerializeToString()
        with self._changed:
            waiting = self._accepted - self._settled
            full = waiting >= self._max_reports or self._bytes + len(encoded) > self._max_bytes
            if not (full or self._closed):
                self._queue.append((isinstance(report, pb.Score), encoded))
                self._accepted += 1
                self._bytes += len(encoded)
                # A start must get out before the run has a chance to crash the process.
                urgent = isinstance(report, pb.RunReport) and report.run.status == _RUNNING
                self._send_now |= urgent or len(self._queue) >= _BATCH_REPORTS
                if self._send_now or len(self._queue) == 1:
                    self._changed.notify_all()
                if not self._is_delaying_exit and multiprocessing.parent_process():
                    self._start_delaying_exit()
                return
            self._dropped += 1
            dropped = self._dropped
        if dropped.bit_count() == 1:  # At 1, 2, 4 and so on, so as not to flood the log.
            why = "the reporting buffer is full" if full else "the runtime is closed"
            log.error("Dropped a run report, %d so far, because %s.", dropped, why)

    @property
    def needs_confirming(self) -> bool:
        """Whether the process might end without waiting for its reports.

        A forked child may leave by `os._exit`, and a pool kills its daemonic workers.
        """
        return not self._is_stuck and (
            process.is_forked or multiprocessing.current_process().daemon
        )

    def confirm(self) -> None:
        # So that an outage holds up one task, and not each of them.
        self._is_stuck = not self.flush(_CONFIRM_SECONDS)

    def flush(self, timeout: float) -> bool:
        with self._changed:
            target = self._accepted
            self._send_now = bool(self._queue)
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._settled >= target, timeout)

    def close(self, timeout: float) -> None:
        self.flush(0 if self._has_delayed_exit else timeout)
        with self._changed:
            self._closed = True
            self._abandoned += self._accepted - self._settled
            self._settled = self._accepted
            self._queue.clear()
            self._changed.notify_all()
        if dropped := self.counts.dropped:
            log.error("The runtime closed with %d run reports dropped or unconfirmed.", dropped)
        finish(self._session.wire.close())

    def _start_delaying_exit(self) -> None:
        """A worker of `multiprocessing` skips `atexit`, but waits for threads like this one."""
        try:
            threading.Thread(target=self._delay_exit, name="playgate-exit", daemon=False).start()
        except RuntimeError as error:
            log.debug("The interpreter is exiting, so `atexit` will send the report. %s", error)
        else:
            self._is_delaying_exit = True

    def _delay_exit(self) -> None:
        with self._changed:
            while self._accepted > self._settled:
                if threading.main_thread().is_alive():
                    self._changed.wait(_GATHER_SECONDS)
                elif not self.flush(FLUSH_SECONDS):
                    log.error("Exiting with %d run reports unconfirmed.", self.counts.waiting)
                    self._has_delayed_exit = True
                    break
            self._is_delaying_exit = False

    def _work(self) -> None:
        while batch := self._gather():
            refused = 0
            if runs := [pb.RunReport.FromString(data) for is_score, data in batch if not is_score]:
                refused += self._send(pb.ReportRunsRequest(request_id=new_id(), reports=runs), runs)
            if scores := [pb.Score.FromString(data) for is_score, data in batch if is_score]:
                request = pb.ReportScoresRequest(request_id=new_id(), scores=scores)
                refused += self._send(request, scores)
            with self._changed:
                if self._closed:
                    return
                self._is_stuck = self._has_delayed_exit = False
                self._refused += refused
                self._settled += len(batch)
                self._bytes -= sum(len(data) for _, data in batch)
                self._changed.notify_all()

    def _gather(self) -> list[_Encoded]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
            self._changed.wait_for(lambda: self._send_now or self._closed, _GATHER_SECONDS)
            batch: list[_Encoded] = []
            size = 0
            while self._queue and len(batch) < _BATCH_REPORTS:
                size += len(self._queue[0][1])
                if batch and size > _BATCH_BYTES:  # So a report too large to send fails alone.
                    break
                batch.append(self._queue.popleft())
            self._send_now = bool(self._queue)
            return batch

    def _send(self, request: Message, sent: Sequence[pb.RunReport | pb.Score]) -> int:
        """Tries until the server has decided, and gives the number that it refused."""
        warned = False
        while not self._closed:
            try:
                receipt: pb.Receipt = finish(self._session.call(request))
            except ValueError as error:  # The channel is closed, by the runtime or for a fork.
                log.debug("A batch of run reports was not sent. %s", error)
            except PlaygateError as error:
                if error.reason.code not in _OUTAGE_CODES:
                    log.error("%d run reports were refused. %s", len(sent), error)
                    return len(sent)
                if not (warned or self._closed):
                    log.warning("Run reports are waiting for the server. %s", error)
                    warned = True
                with self._changed:
                    self._changed.wait_for(lambda: self._closed, 0.5)
            else:
                for each in receipt.refused_runs:
                    what = _describe(sent[each.index])
                    log.error("%s was refused. %s: %s", what, each.reason, each.message)
                return len(receipt.refused_runs)
        return 0


def _describe(report: pb.RunReport | pb.Score) -> str:
    if isinstance(report, pb.Score):
        return f"The score {report.name!r} of task {report.task_id!r}"
    return f"Run {report.run.id}"
