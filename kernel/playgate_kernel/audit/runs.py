"""The invariants of runs. Only those that count towards a canary's verdict are kept in memory."""

from playgate import v1 as pb
from playgate_kernel.audit.step import Step, invariant, require, require_kernel
from playgate_kernel.domain.access import authority, reading
from playgate_kernel.domain.running import outcomes, runs
from playgate_kernel.domain.state import execution_stream, run_stream

REPORTS = ("run_started", "run_ended")


@invariant(1, *REPORTS, "task_claimed")
def reporter_is_a_runtime(step: Step) -> None:
    if step.event.run_ended.overdue:
        require_kernel(step)
        record = step.state.get(pb.RunRecord, step.event.stream)
        require(record and outcomes.due_time(record) <= step.now, "The run was not overdue.")
        require(step.fact.run.verdict == pb.VERDICT_FAIL, "An overdue run has failed.")
    elif not _comes_of_an_execution(step):
        runs.require_reporter(step.actor)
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
    if not fact.counts:
        return
    require(step.event.stream == run_stream(run.id), "The run is not its stream's.")
    require(outcomes.is_running(step.state, run.canary_id), "Its canary is not running.")
    if step.event.stream_version == 1:
        claim = step.memory.previous
        require(
            (claim.stream, claim.task_claimed.run_id) == (outcomes.task_stream(run), run.id)
            and claim.stream_version == 1
            and outcomes.is_first_under_canary(step.state, fact),
            "It is not its task's first run under that canary.",
        )
    else:
        started = step.state.get(pb.RunRecord, step.event.stream)
        require(
            started
            and step.happened == "run_ended"
            and runs.identity(started.run) == runs.identity(run),
            "It does not end a counted run.",
        )
    tried = step.state.resource(f"skill/{run.skill}").canary.version
    require(fact.on_canary == (run.version == tried), "It is counted in the wrong arm.")


@invariant(1, "run_labelled")
def label_is_a_persons(step: Step) -> None:
    reading.require_person(step.actor, "label a run")


@invariant(1, "run_erased", "execution_erased")
def erasure_is_an_admins(step: Step) -> None:
    authority.require_role(step.actor, "erase a run's payload")
