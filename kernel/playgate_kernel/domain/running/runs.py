"""Runs: the evidence of how revisions do. Reporting, labelling and erasing them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, bad_field, refuse_any
from playgate.names import NAME_RULE, fold, is_name
from playgate.states import UNFINISHED
from playgate_kernel.domain.access import authority, reading, roles
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.lookup import (
    WHOLE_ID,
    content_of,
    find_execution,
    find_revision,
    find_run,
)
from playgate_kernel.domain.running.outcomes import (
    is_first_under_canary,
    is_running,
    record_end,
    task_stream,
)
from playgate_kernel.domain.state import Missing, execution_stream, run_stream
from playgate_kernel.domain.wellformed import shape_problems

MAX_BATCH = 1000
MAX_RUN_BYTES = 256 * 2**10
MAX_PAYLOAD_BYTES = 2 * 2**20
MAX_TASK_ID = 512
MAX_MEASURE = 10**9


class _Used(NamedTuple):
    """What judging a run needs of its revision, which is read once for a whole batch."""

    resource: str
    change_id: str
    required_outputs: frozenset[str]


def require_reporter(who: pb.Principal) -> None:
    if not roles.is_agent(who):
        authority.require_role(who, "report runs", pb.ROLE_RUNTIME)


def report_runs(decision: Decision, request: pb.ReportRunsRequest) -> None:
    require_reporter(decision.actor)
    if len(request.reports) > MAX_BATCH:
        raise bad_field("reports", f"holds more than {MAX_BATCH:,} runs; split the batch")
    runs = [report.run for report in request.reports]
    revisions = _revisions_used(decision, runs)
    for index, (report, run) in enumerate(zip(request.reports, runs, strict=True)):
        try:
            refuse_any(shape_problems(report) or _report_problems(report))
            revision = revisions[run.skill, run.version]
            if isinstance(revision, PlaygateError):
                raise revision
            digest = decision.command.payload_digests[index]
            _report(decision, pb.RunReported(run=run, payload_digest=digest), revision)
        except PlaygateError as error:
            refused = decision.receipt.refused_runs
            refused.add(index=index, reason=error.reason.name, message=error.message)


def report_execution(decision: Decision, run: pb.Run, revision: pb.Revision) -> None:
    """The start or end of an execution's run, which no caller can report."""
    decision.state.require(pb.Task, [task_stream(run)] if run.canary_id else [])
    _report(decision, pb.RunReported(run=run, executed=True), _used(revision))


def _revisions_used(
    decision: Decision, runs: Sequence[pb.Run]
) -> dict[tuple[str, int], _Used | PlaygateError]:
    """Asks for all that a batch needs at once, not for one thing after another."""
    state = decision.state
    state.require(pb.RunRecord, [run_stream(run.id) for run in runs])
    state.require(pb.Task, [task_stream(run) for run in runs if run.canary_id])
    found: dict[tuple[str, int], _Used | PlaygateError] = {}
    missing = []
    for skill, version in {(run.skill, run.version) for run in runs}:
        try:
            reading.require_served(state, decision.actor, f"skill/{skill}")
            found[skill, version] = _used(find_revision(state, f"skill/{skill}", version))
        except PlaygateError as error:
            found[skill, version] = error
        except Missing as absent:
            missing += absent.events
    if missing:
        raise Missing(events=missing)
    return found


def _used(revision: pb.Revision) -> _Used:
    outputs = content_of(revision).skill.playbook.outputs
    required = frozenset(output.name for output in outputs if output.required)
    return _Used(revision.resource, revision.change_id, required)


def _report_problems(report: pb.RunReport) -> Iterator[Problem]:
    run = report.run
    if not is_name(run.id):
        yield Problem("run.id", f"must be {NAME_RULE}")
    if run.agent and not is_name(run.agent):
        yield Problem("run.agent", f"must be {NAME_RULE}")
    if len(run.task_id) > MAX_TASK_ID:
        yield Problem("run.task_id", f"is longer than {MAX_TASK_ID} characters")
    if run.canary_id and not WHOLE_ID.fullmatch(run.canary_id):
        yield Problem("run.canary_id", "must be the whole id that the skill was resolved with")
    if not run.status:
        yield Problem("run.status", "is required: running, completed, failed or timed out")
    if run.status == pb.RUN_STATUS_COMPLETED and not run.verdict:
        yield Problem("run.verdict", "is required of a completed run: pass, partial or fail")
    yield from measure_problems("run.", run, "duration_seconds", "timeout_seconds", "cost_usd")
    if run.ByteSize() > MAX_RUN_BYTES:
        yield Problem("run", "is over 256 KiB; long text belongs in the payload")
    if not report.HasField("payload"):
        return
    if run.status == pb.RUN_STATUS_RUNNING:
        yield Problem("payload", "comes with a run's end, not its start")
    if report.payload.ByteSize() > MAX_PAYLOAD_BYTES:
        yield Problem("payload", "is over 2 MiB; shorten it")


def measure_problems(path: str, message: object, *fields: str) -> Iterator[Problem]:
    for field in fields:
        if not 0 <= getattr(message, field) <= MAX_MEASURE:
            yield Problem(path + field, f"must be from 0 to {MAX_MEASURE:,}")


def _report(decision: Decision, fact: pb.RunReported, revision: _Used) -> None:
    state, who, run = decision.state, decision.actor, fact.run
    run.skill = revision.resource.removeprefix("skill/")
    fact.on_canary = run.canary_id == revision.change_id
    if roles.is_agent(who):
        if run.agent and fold(run.agent) != fold(who.name):
            raise authority.not_allowed(who, "report another agent's run", "that agent; a runtime")
        run.agent = who.name

    known = state.get(pb.RunRecord, run_stream(run.id))
    if known and known.executed and not fact.executed:
        raise PlaygateError(
            Reason.WRONG_STATE, f"Run {run.id} is an execution, which ends only by its steps."
        )
    if known and identity(known.run) != identity(run):
        raise PlaygateError(
            Reason.ALREADY_EXISTS, f"Another run has the id {run.id}. Pick a new id."
        )
    running = run.status == pb.RUN_STATUS_RUNNING
    if known and (running or not (known.overdue or known.run.status == pb.RUN_STATUS_RUNNING)):
        return
    if known:
        # A report that comes too late mends the record, but the canary has counted a time-out.
        fact.counts = known.counts and not known.overdue and is_running(state, run.canary_id)
    elif is_first_under_canary(state, fact):
        fact.counts = True
        claimed = pb.TaskClaimed(run_id=run.id)
        decision.record(task_stream(run), [revision.resource], task_claimed=claimed)

    if running:
        run.ClearField("verdict")
        decision.record(run_stream(run.id), [revision.resource], run_started=fact)
        return
    if fault := _fault(run, revision):
        fact.overruled = fault if run.verdict in (pb.VERDICT_PASS, pb.VERDICT_PARTIAL) else ""
        run.verdict = pb.VERDICT_FAIL
    record_end(decision, fact)


def identity(run: pb.Run) -> object:
    return run.agent, run.task_id, run.skill, run.version, run.canary_id, run.canary_percent


def _fault(run: pb.Run, revision: _Used) -> str:
    """Why a run has failed, whatever it claims."""
    if run.status != pb.RUN_STATUS_COMPLETED:
        return "It did not complete."
    lacking = revision.required_outputs and revision.required_outputs.difference(run.outputs)
    return f"It lacks required outputs: {', '.join(sorted(lacking))}." if lacking else ""


def label_run(decision: Decision, request: pb.LabelRunRequest) -> None:
    reading.require_person(decision.actor, "label a run")
    if not request.verdict:
        raise bad_field("verdict", "is required: pass, partial or fail")
    run = find_run(decision.state, request.run_id).run
    if run.status == pb.RUN_STATUS_RUNNING:
        raise PlaygateError(Reason.WRONG_STATE, "The run has not ended. Label it when it has.")
    labelled = pb.RunLabelled(verdict=request.verdict)
    decision.record(run_stream(run.id), [f"skill/{run.skill}"], run_labelled=labelled)


def erase_run(decision: Decision, request: pb.EraseRunRequest) -> None:
    authority.require_role(decision.actor, "erase a run's payload")
    record = find_run(decision.state, request.run_id)
    run_id, resources = record.run.id, [f"skill/{record.run.skill}"]
    if record.erased or not (record.payload_digest or record.executed):
        raise PlaygateError(Reason.NO_CHANGE, "The run has no payload to erase.")
    if record.executed:
        if find_execution(decision.state, run_id).state in UNFINISHED:
            raise PlaygateError(
                Reason.WRONG_STATE,
                "The run's next steps need its text. Stop it first, with `playgate runs stop`.",
            )
        decision.record(execution_stream(run_id), resources, execution_erased=pb.RunErased())
    decision.record(run_stream(run_id), resources, run_erased=pb.RunErased())
