"""Which runs count towards a canary, and what their outcomes do to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import bad_field
from playgate.names import KERNEL
from playgate.routing import on_canary
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.lookup import (
    find_change,
)
from playgate_kernel.domain.messages import SECOND, copy, nanoseconds
from playgate_kernel.domain.pipeline.release import record_rejection
from playgate_kernel.domain.pipeline.verdict import judge
from playgate_kernel.domain.state import State, run_stream

DEFAULT_TIMEOUT_SECONDS = 15 * 60


def task_stream(run: pb.Run) -> str:
    return f"task/{run.canary_id}/{run.task_id}"


def is_running(state: State, canary_id: str) -> bool:
    tally = state.get(pb.Tally, canary_id)
    return tally is not None and tally.percent > 0


def is_first_under_canary(state: State, fact: pb.RunReported) -> bool:
    run = fact.run
    if not (run.canary_id and run.task_id and (tally := state.get(pb.Tally, run.canary_id))):
        return False
    resource = state.resource(f"skill/{run.skill}")
    if resource.canary.change_id != run.canary_id:
        return False
    if all(stage.percent != run.canary_percent for stage in tally.stages):
        raise bad_field("run.canary_percent", "is not a share that this canary has had")
    routed = on_canary(run.canary_id, run.task_id, run.canary_percent)
    version = (resource.canary if routed else resource.live).version
    if run.version != version:
        raise bad_field("run.version", f"is not {version}, which this task is routed to")
    return state.get(pb.Task, task_stream(run)) is None


def record_end(decision: Decision, fact: pb.RunReported) -> None:
    decision.record(run_stream(fact.run.id), [f"skill/{fact.run.skill}"], run_ended=fact)
    if not fact.counts:
        return
    tally = decision.state.get(pb.Tally, fact.run.canary_id)
    assert tally is not None
    judged = judge(tally)
    if judged.verdict == tally.verdict:
        return
    change = find_change(decision.state, fact.run.canary_id)
    if judged.verdict == pb.CANARY_VERDICT_HARM:
        record_rejection(
            decision, change, "Its canary fails more often than the live revision.", KERNEL
        )
    else:
        decision.record_on(change, KERNEL, canary_found_safe=pb.CanaryFoundSafe(tally=judged))


@dataclass(frozen=True)
class EndOverdueRuns:
    """The canary monitor's command: a revision that crashes its runs must not look healthy."""

    run_ids: Sequence[str]


def due_time(record: pb.RunRecord) -> int:
    timeout = record.run.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    return nanoseconds(record.time) + int(timeout * SECOND)


def end_overdue_runs(decision: Decision, command: EndOverdueRuns) -> None:
    for run_id in command.run_ids:
        record = decision.state.get(pb.RunRecord, run_stream(run_id))
        if (
            record
            and record.run.status == pb.RUN_STATUS_RUNNING
            and due_time(record) <= decision.now
        ):
            run = copy(record.run)
            run.status, run.verdict = pb.RUN_STATUS_TIMED_OUT, pb.VERDICT_FAIL
            run.duration_seconds = run.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
            counts = record.counts and is_running(decision.state, run.canary_id)
            fact = pb.RunReported(run=run, on_canary=record.on_canary, counts=counts, overdue=True)
            record_end(decision, fact)
