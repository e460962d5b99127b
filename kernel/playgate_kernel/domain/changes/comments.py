"""Comments on a change, open or closed."""

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, refuse_any
from playgate.times import when
from playgate_kernel.domain.access import reading
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.lookup import find_change
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.wellformed import remark_problems

MAX_COMMENTS = 200  # Of one author on one change, so that nobody can use up another's room.


@rule(pb.AddCommentRequest)
def add_comment(decision: Decision, request: pb.AddCommentRequest) -> None:
    refuse_any(remark_problems("text", request.text))
    change = find_change(decision.state, request.change_id)
    reading.require_reader(decision.actor, change)
    if sum(comment.by == decision.actor.name for comment in change.comments) >= MAX_COMMENTS:
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"You have made {MAX_COMMENTS} comments on this change. That is the limit.",
        )
    decision.record_on(change, change_commented=pb.ChangeCommented(text=request.text))


@folds(pb.Change, "change_commented")
def _commented(change: pb.Change, fact: pb.ChangeCommented, event: pb.Event) -> None:
    change.comments.add(by=event.actor, text=fact.text, time=when(event))


@invariant(1, "change_commented")
def commenter_can_read(step: Step) -> None:
    if change := step.state.get(pb.Change, step.event.stream):
        reading.require_reader(step.actor, change)
    else:
        require(step.event.stream_version > 1, "There is no such change.")
