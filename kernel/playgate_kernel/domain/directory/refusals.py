"""The record of who tried to decide something without the authority."""

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.times import when
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import Watched, folds
from playgate_kernel.domain.directory.tokens import principal_of
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.streams import principal_stream

REFUSALS_PER_MINUTE = 10


def record_refusal(decision: Decision, watched: Watched, refusal: PlaygateError) -> None:
    who, request = decision.actor, decision.command.request
    if who.refusal_minute == decision.time.seconds // 60 and who.refusals >= REFUSALS_PER_MINUTE:
        return
    refused = pb.AttemptRefused(
        action=watched.action, change_id=getattr(request, "change_id", ""), message=refusal.message
    )
    resources = watched.resources(decision.state, request)
    decision.record(principal_stream(who.name), resources, attempt_refused=refused)


@folds(pb.Principal, "attempt_refused")
def _refused(principal: pb.Principal, fact: pb.AttemptRefused, event: pb.Event) -> None:
    minute = when(event).seconds // 60
    principal.refusals = principal.refusals + 1 if minute == principal.refusal_minute else 1
    principal.refusal_minute = minute


@invariant(1, "attempt_refused")
def refusal_is_the_actors(step: Step) -> None:
    require(
        principal_of(step).name == step.event.actor,
        "The refusal is recorded under an account other than the actor's.",
    )
