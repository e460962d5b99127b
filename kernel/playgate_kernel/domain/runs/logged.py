"""The runs that are events: those of executions and, under rules 1, every reported run."""

from playgate import v1 as pb
from playgate.times import when
from playgate_kernel.domain.canaries.arms import Router
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, remembers
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.runs import reports
from playgate_kernel.domain.runs.reports import Used
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel
from playgate_kernel.domain.streams import execution_stream, run_stream

REPORTS = ("run_started", "run_ended")


def report_execution(decision: Decision, run: pb.Run, revision: pb.Revision) -> None:
    """The start or end of an execution's run, which no caller can report."""
    fact = pb.RunReported(run=run, executed=True)
    Used.of(revision).judge(fact)
    happened = "run_started" if run.status == pb.RUN_STATUS_RUNNING else "run_ended"
    decision.record(run_stream(run.id), [revision.resource], "", **{happened: fact})


@folds(pb.RunRecord, *REPORTS)
def _reported(record: pb.RunRecord, fact: pb.RunReported, event: pb.Event) -> None:
    record.run.CopyFrom(fact.run)
    record.time.CopyFrom(when(event))
    record.position = record.position or event.position
    record.reporter = record.reporter or event.actor
    record.late = record.overdue
    record.counts = record.counts if record.late else fact.counts
    record.overruled = fact.overruled
    record.on_canary = fact.on_canary
    record.overdue = fact.overdue
    record.executed = record.executed or fact.executed
    record.payload_digest = fact.payload_digest


@folds(pb.Task, "task_claimed")
def _task_claimed(task: pb.Task, fact: pb.TaskClaimed, event: pb.Event) -> None:
    """Its stream's existence is all that it says."""


@remembers(*REPORTS)
def _count_in_tally(state: State, event: pb.Event) -> None:
    """Only rules 1 counted runs in the log."""
    has_ended = event.HasField("run_ended")
    fact = event.run_ended if has_ended else event.run_started
    if not fact.counts:
        return
    run, tally = fact.run, state.get(pb.Tally, fact.run.canary_id)
    assert tally is not None
    state.put(run.canary_id, tally := copy(tally))
    stage = next(stage for stage in tally.stages if stage.percent == run.canary_percent)
    failed = run.verdict != pb.VERDICT_PASS
    if not has_ended:
        stage.canary_unfinished += fact.on_canary
    elif fact.on_canary:
        stage.canary_runs += 1
        stage.canary_failures += failed
        stage.canary_unfinished -= event.stream_version > 1
    else:
        stage.live_runs += 1
        stage.live_failures += failed


@invariant(2, *REPORTS, "task_claimed")
def logged_run_is_an_execution(step: Step) -> None:
    require(
        step.happened in REPORTS and _comes_of_an_execution(step),
        "It logs a run that belongs to no execution.",
    )
    require(
        not (step.fact.counts or step.fact.overdue),
        "It counts a run for a canary, which no logged run does now.",
    )


@invariant(1, *REPORTS, "task_claimed")
def reporter_is_a_runtime(step: Step) -> None:
    if step.event.run_ended.overdue:
        require_kernel(step)
        record = step.memory.counted_runs.get(step.event.stream)
        require(record and reports.due_time(record) <= step.now, "The run was not overdue.")
        require(
            step.fact.run.verdict == pb.VERDICT_FAIL,
            "Its run is overdue, but is not marked as failed.",
        )
    elif not _comes_of_an_execution(step):
        reports.require_reporter(step.actor)
        step.memory.reporters.add(step.event.actor)


def _comes_of_an_execution(step: Step) -> bool:
    """Then its actor is whoever started or ended the execution, and has been checked as that."""
    run_id = step.fact.run_id if step.happened == "task_claimed" else step.fact.run.id
    stream = execution_stream(run_id)
    if step.happened == "run_ended":
        return step.follows("execution_ended", stream)
    execution = step.state.get(pb.Execution, stream)
    return execution is not None and execution.started_by == step.event.actor


@invariant(1, *REPORTS)
def counted_run_was_routed(step: Step) -> None:
    fact, run = step.fact, step.fact.run
    started = step.memory.counted_runs.pop(step.event.stream, None)
    if not fact.counts:
        return
    require(step.event.stream == run_stream(run.id), "Its run's id does not match its stream.")
    require(running(step.state, run.canary_id), "Its canary is not running.")
    if step.event.stream_version == 1:
        claim = step.memory.previous
        require(
            claim.stream == f"task/{run.canary_id}/{run.task_id}"
            and (claim.task_claimed.run_id, claim.stream_version) == (run.id, 1)
            and run.canary_id in [arm[0] for arm in Router(step.state).arms_of(run)]
            and started is None,
            "It is not its task's first run under that canary.",
        )
    else:
        require(
            started
            and step.happened == "run_ended"
            and reports.identity(started.run) == reports.identity(run),
            "It does not end a counted run.",
        )
    tried = step.state.resource(f"skill/{run.skill}").canary.version
    require(fact.on_canary == (run.version == tried), "It is counted in the wrong arm.")
    if step.happened == "run_started":
        step.memory.counted_runs[step.event.stream] = evolve(None, step.event)
