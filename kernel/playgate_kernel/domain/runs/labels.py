"""What people decide about a run: their own verdict on it, and erasing its payload."""

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field
from playgate.states import UNFINISHED
from playgate_kernel.domain.access import authority, reading
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.lookup import find_execution, find_run
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.step import Step, invariant
from playgate_kernel.domain.streams import execution_stream, run_stream


@rule(pb.LabelRunRequest)
def label_run(decision: Decision, request: pb.LabelRunRequest) -> None:
    reading.require_person(decision.actor, "label a run")
    if not request.verdict:
        raise bad_field("verdict", "is required: pass, partial or fail")
    run = find_run(decision.state, request.run_id).run
    if run.status == pb.RUN_STATUS_RUNNING:
        raise PlaygateError(Reason.WRONG_STATE, "The run has not ended. Label it when it has.")
    labelled = pb.RunLabelled(verdict=request.verdict)
    decision.record(run_stream(run.id), [f"skill/{run.skill}"], run_labelled=labelled)


@rule(pb.EraseRunRequest)
def erase_run(decision: Decision, request: pb.EraseRunRequest) -> None:
    authority.require_role(decision.actor, "erase a run's payload")
    record = find_run(decision.state, request.run_id)
    run_id, resources = record.run.id, [f"skill/{record.run.skill}"]
    if record.erased or record.payload_pruned or not (record.payload_digest or record.executed):
        raise PlaygateError(Reason.NO_CHANGE, "The run has no payload to erase.")
    if record.executed:
        if find_execution(decision.state, run_id).state in UNFINISHED:
            raise PlaygateError(
                Reason.WRONG_STATE,
                "The run's next steps need its text. Stop it first, with `playgate runs stop`.",
            )
        decision.record(execution_stream(run_id), resources, execution_erased=pb.RunErased())
    decision.record(run_stream(run_id), resources, run_erased=pb.RunErased())


@folds(pb.RunRecord, "run_labelled")
def _labelled(record: pb.RunRecord, fact: pb.RunLabelled, event: pb.Event) -> None:
    record.label, record.labelled_by = fact.verdict, event.actor
    others = [copy(label) for label in record.labels if label.by != event.actor]
    del record.labels[:]
    record.labels.extend([*others, pb.Label(by=event.actor, verdict=fact.verdict)])


@folds(pb.RunRecord, "run_erased")
def _run_erased(record: pb.RunRecord, fact: pb.RunErased, event: pb.Event) -> None:
    record.erased = True


@folds(pb.Execution, "execution_erased")
def _execution_erased(execution: pb.Execution, fact: pb.RunErased, event: pb.Event) -> None:
    execution.erased = True


@invariant(1, "run_labelled")
def label_is_a_persons(step: Step) -> None:
    reading.require_person(step.actor, "label a run")


@invariant(1, "run_erased", "execution_erased")
def erasure_is_an_admins(step: Step) -> None:
    authority.require_role(step.actor, "erase a run's payload")
