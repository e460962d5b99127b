"""Reports of runs: which are taken, what the kernel makes of them, and which count for a canary.

Nothing here records an event. Runs are kept beside the log.
"""

from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from operator import attrgetter
from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import NAME_RULE, fold, is_name, name_of
from playgate_kernel.domain.access import authority, reading, roles
from playgate_kernel.domain.canaries.arms import Router
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.canaries.tasks import TaskKey, Tasks
from playgate_kernel.domain.lookup import WHOLE_ID, content_of, find_revision
from playgate_kernel.domain.messages import SECOND, copy, nanoseconds, timestamp
from playgate_kernel.domain.state import Missing, State
from playgate_kernel.domain.wellformed import require_known_fields

MAX_BATCH = 1000
MAX_RUN_BYTES = 256 * 2**10
MAX_PAYLOAD_BYTES = 2 * 2**20
MAX_TASK_ID = 512
MAX_MEASURE = 10**9
DEFAULT_TIMEOUT_SECONDS = 15 * 60
_STATUSES = frozenset(pb.RunStatus.values()) - {pb.RUN_STATUS_UNSPECIFIED}
_MEASURES = "duration_seconds", "timeout_seconds", "cost_usd"
_measures_of = attrgetter(*_MEASURES)
_REVISION = attrgetter("run.skill", "run.version")
_VERDICTS = frozenset(pb.Verdict.values())


def may_report(who: pb.Principal) -> bool:
    return roles.is_agent(who) or roles.is_admin(who) or pb.ROLE_RUNTIME in who.access.roles


def require_reporter(who: pb.Principal) -> None:
    if not may_report(who):
        raise authority.not_allowed(who, "report runs", "an admin; a runtime; an agent")


class Used(NamedTuple):
    """What judging a run needs of its revision, which is read once for a whole batch."""

    skill: str
    change_id: str
    required_outputs: frozenset[str]

    @classmethod
    def of(cls, revision: pb.Revision) -> "Used":
        outputs = content_of(revision).skill.playbook.outputs
        required = frozenset(output.name for output in outputs if output.required)
        return cls(name_of(revision.resource), revision.change_id, required)

    def judge(self, report: pb.RunRecord | pb.RunReported) -> None:
        """A run has failed, whatever it claims, unless it completed with the required outputs."""
        run = report.run
        run.skill, report.on_canary = self.skill, run.canary_id == self.change_id
        if run.status == pb.RUN_STATUS_RUNNING:
            run.ClearField("verdict")
            return
        if run.status != pb.RUN_STATUS_COMPLETED:
            fault = "It did not complete."
        elif self.required_outputs and (
            lacking := self.required_outputs.difference(run.outputs[:])
        ):
            fault = f"It lacks required outputs: {', '.join(sorted(lacking))}."
        else:
            return
        report.overruled = fault if run.verdict in (pb.VERDICT_PASS, pb.VERDICT_PARTIAL) else ""
        run.verdict = pb.VERDICT_FAIL


class Checked(NamedTuple):
    """A batch of reports: the good ones as records, by their index, and the refusals."""

    records: dict[int, pb.RunRecord]
    payloads: dict[int, bytes]
    refused: dict[int, PlaygateError]


def check(state: State, who: pb.Principal, request: pb.ReportRunsRequest, now: int) -> Checked:
    """All that can be said of reports without the runs that are stored already."""
    reports = request.reports[:]
    revisions = _revisions_used(state, who, map(_REVISION, reports))
    template = pb.RunRecord(reporter=who.name, time=timestamp(now)).SerializeToString()
    checked, is_agent = Checked({}, {}, {}), roles.is_agent(who)
    # As members of one message they share one block of memory, which is much quicker.
    new_record = pb.ListRunsResponse().runs.add
    for index, report in enumerate(reports):
        try:
            size, run = require_known_fields(report), report.run
            if report.HasField("payload"):
                checked.payloads[index] = report.payload.SerializeToString()
            if problems := list(_problems(run, checked.payloads.get(index), size)):
                refuse_any(problems)
            if isinstance(used := revisions[run.skill, run.version], PlaygateError):
                raise used
            (record := new_record()).MergeFromString(template)
            record.run.CopyFrom(run)
            if is_agent:
                if run.agent and fold(run.agent) != fold(who.name):
                    doing = "report another agent's run"
                    raise authority.not_allowed(who, doing, "that agent; a runtime")
                record.run.agent = who.name
            used.judge(record)
            checked.records[index] = record
        except PlaygateError as error:
            checked.refused[index] = error
    return checked


def _revisions_used(
    state: State, who: pb.Principal, used: Iterable[tuple[str, int]]
) -> dict[tuple[str, int], Used | PlaygateError]:
    """Asks for all that a batch needs at once, not for one thing after another."""
    found: dict[tuple[str, int], Used | PlaygateError] = {}
    missing: list[str] = []
    for skill, version in set(used):
        try:
            reading.require_served(state, who, f"skill/{skill}")
            found[skill, version] = Used.of(find_revision(state, f"skill/{skill}", version))
        except PlaygateError as error:
            found[skill, version] = error
        except Missing as absent:
            missing += absent.keys
    if missing:
        raise Missing(pb.Event, missing)
    return found


def _problems(run: pb.Run, payload: bytes | None, report_bytes: int) -> Iterator[Problem]:
    """Names each field, because `shape_problems` would cost more than all the rest of a report."""
    if not is_name(run.id):
        yield Problem("run.id", f"must be {NAME_RULE}")
    if (agent := run.agent) and not is_name(agent):
        yield Problem("run.agent", f"must be {NAME_RULE}")
    if len(task_id := run.task_id) > MAX_TASK_ID or "\0" in task_id:
        yield Problem("run.task_id", f"is longer than {MAX_TASK_ID} characters, or holds U+0000")
    if (canary_id := run.canary_id) and not WHOLE_ID.fullmatch(canary_id):
        yield Problem("run.canary_id", "must be the whole id that the skill was resolved with")
    if (others := run.canaries) and (
        len(others) > 1 or not WHOLE_ID.fullmatch(others[0].change_id)
    ):
        yield Problem("run.canaries", "can hold only the canary that its agent was resolved with")
    status, verdict = run.status, run.verdict
    if status not in _STATUSES:
        yield Problem("run.status", "is required: running, completed, failed or timed out")
    if verdict not in _VERDICTS or (status == pb.RUN_STATUS_COMPLETED and not verdict):
        yield Problem("run.verdict", "is required of a completed run: pass, partial or fail")
    for measure in _measures_of(run):
        if not 0 <= measure <= MAX_MEASURE:
            yield from measure_problems("run.", run, *_MEASURES)
            break
    for step in run.steps[:]:
        if not isfinite(step.duration_seconds):
            yield Problem("run.steps", "each duration must be a finite number")
            break
    for each in run.checks[:]:
        if each.verdict not in _VERDICTS or not all(map(isfinite, each.scores)):
            yield Problem("run.checks", "each verdict must be a known one, and each score finite")
            break
    if report_bytes > MAX_RUN_BYTES and run.ByteSize() > MAX_RUN_BYTES:
        yield Problem("run", "is over 256 KiB; long text belongs in the payload")
    if payload is not None:
        if status == pb.RUN_STATUS_RUNNING:
            yield Problem("payload", "comes with a run's end, not its start")
        if len(payload) > MAX_PAYLOAD_BYTES:
            yield Problem("payload", "is over 2 MiB; shorten it")


def measure_problems(path: str, message: object, *fields: str) -> Iterator[Problem]:
    for field in fields:
        if not 0 <= getattr(message, field) <= MAX_MEASURE:
            yield Problem(path + field, f"must be from 0 to {MAX_MEASURE:,}")


class Ledger:
    """Enters checked reports among the runs that are stored already. `changed` is the result."""

    def __init__(self, state: State, stored: Mapping[str, pb.RunRecord], tasks: Tasks) -> None:
        self.stored, self.tasks = stored, tasks
        self.changed: dict[str, pb.RunRecord] = {}
        self._state, self._position = state, tasks.now
        self._router = Router(state)

    def get(self, run_id: str) -> pb.RunRecord | None:
        return self.changed.get(run_id) or self.stored.get(run_id)

    def enter(self, record: pb.RunRecord) -> bool:
        """Whether the report is news. One that is sent again is not."""
        run = record.run
        if known := self.get(run_id := run.id):
            if not _continues(known, record):
                return False
            record.position, record.reporter = known.position, known.reporter
            record.label, record.labelled_by = known.label, known.labelled_by
            record.labels.extend(known.labels)
            # A report that comes too late mends the record, but its canary has counted a time-out.
            record.late = known.overdue
            record.counts = known.counts and (record.late or self._is_running(run.canary_id))
            record.counted_in.extend(known.counted_in)
            self.amend(record)
            return True
        if run.canary_id or run.canaries:
            self._claim_tasks(record)
        record.position = self._position = self._position + 1
        self.changed[run_id] = record
        return True

    def _claim_tasks(self, record: pb.RunRecord) -> None:
        run = record.run
        for canary_id, percent, on_canary in self._router.arms_of(run):
            if self.tasks.claim((canary_id, run.task_id), record, percent, on_canary):
                if canary_id == run.canary_id:
                    record.counts = True
                else:
                    record.counted_in.append(canary_id)

    def amend(self, record: pb.RunRecord) -> None:
        """Takes a run that is known as it now is. The counts of a canary that is over stay."""
        self.changed[record.run.id] = record
        for canary_id in filter(self._is_running, counted_in(record)):
            self.tasks.follow((canary_id, record.run.task_id), record)

    def end_overdue(self, known: pb.RunRecord) -> None:
        """A revision that crashes its runs must not look healthy."""
        run = (record := copy(known)).run
        run.status, run.verdict = pb.RUN_STATUS_TIMED_OUT, pb.VERDICT_FAIL
        run.duration_seconds = run.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
        record.overdue, record.counts = True, known.counts and self._is_running(run.canary_id)
        record.time.CopyFrom(timestamp(self.tasks.now))
        self.amend(record)

    def _is_running(self, canary_id: str) -> bool:
        return running(self._state, canary_id) is not None


def _continues(known: pb.RunRecord, report: pb.RunRecord) -> bool:
    if known.executed and not report.executed:
        raise PlaygateError(
            Reason.WRONG_STATE, f"Run {known.run.id} is an execution, which ends only by its steps."
        )
    if identity(known.run) != identity(report.run):
        raise PlaygateError(
            Reason.ALREADY_EXISTS, f"Another run has the id {known.run.id}. Pick a new id."
        )
    is_open = known.overdue or known.run.status == pb.RUN_STATUS_RUNNING
    return is_open and report.run.status != pb.RUN_STATUS_RUNNING


def identity(run: pb.Run) -> object:
    skill = run.skill, run.version, run.canary_id, run.canary_percent
    return run.agent, run.task_id, skill, run.canaries[:]


def tasks_of(runs: Iterable[pb.Run]) -> Iterator[TaskKey]:
    for run in runs:
        if canary_id := run.canary_id:
            yield canary_id, run.task_id
        if others := run.canaries:  # A valid run has one at most.
            yield others[0].change_id, run.task_id


def counted_in(record: pb.RunRecord) -> list[str]:
    """The ids of the canaries that a run counts in."""
    others = record.counted_in[:]
    return [record.run.canary_id, *others] if record.counts else others


def due_time(record: pb.RunRecord) -> int:
    timeout = record.run.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    return nanoseconds(record.time) + int(timeout * SECOND)
