"""A restore undoes removals and rollbacks, so the store is held until they have been repeated.

Meanwhile it answers only a temporary admin, and the kernel does nothing by itself.
"""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import KERNEL
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory.tokens import new_token
from playgate_kernel.domain.messages import DAY, timestamp
from playgate_kernel.domain.step import Step, invariant, require, require_kernel
from playgate_kernel.domain.streams import RESTORE_STREAM, principal_stream

TOKEN_LIFETIME = DAY
_AUTOMATIC_EVENTS = frozenset(
    {
        "eval_recorded",
        "change_approved_automatically",
        "canary_started",
        "canary_counted",
        "canary_found_safe",
        "canary_held",
        "order_carried_out",
        "change_promoted",
        "token_issued",
        "signed_in",
        "login_collected",
        "token_exchanged",
    }
)


@dataclass(frozen=True)
class RecordRestore:
    """From someone who can write to the database, as is `FinishRestore`."""

    hold: bool


@dataclass(frozen=True)
class FinishRestore:
    pass


@rule(RecordRestore, while_held=True)
def record_restore(decision: Decision, command: RecordRestore) -> None:
    if decision.state.held:  # The backup was taken during an earlier hold.
        finish_restore(decision, FinishRestore())
    if not command.hold:
        decision.record(RESTORE_STREAM, store_restored=pb.StoreRestored())
        return
    expiry = timestamp(decision.now + TOKEN_LIFETIME)
    token = new_token(decision, pb.IssueTokenRequest(expire_time=expiry))
    admin = pb.PrincipalCreated(
        name=f"restore-{token.id[:8]}",
        kind=pb.PRINCIPAL_KIND_PERSON,
        access=pb.Access(roles=[pb.ROLE_ADMIN]),
        token=token,
    )
    decision.record(RESTORE_STREAM, store_restored=pb.StoreRestored(admin=admin.name))
    decision.record(principal_stream(admin.name), principal_created=admin)


@rule(FinishRestore, while_held=True)
def finish_restore(decision: Decision, command: FinishRestore) -> None:
    if not (name := decision.state.held_for):
        raise PlaygateError(Reason.WRONG_STATE, "The store is not held, so it is open already.")
    if decision.state.principal(name):
        decision.record(principal_stream(name), principal_removed=pb.PrincipalRemoved())
    decision.record(RESTORE_STREAM, restore_finished=pb.RestoreFinished())


@folds(pb.Restore, "store_restored")
def _restored(restore: pb.Restore, fact: pb.StoreRestored, event: pb.Event) -> None:
    restore.admin, restore.position = fact.admin, event.position


@folds(pb.Restore, "restore_finished")
def _finished(restore: pb.Restore, fact: pb.RestoreFinished, event: pb.Event) -> None:
    restore.admin = ""


@invariant(1, "store_restored", "restore_finished")
def server_recorded_the_restore(step: Step) -> None:
    require_kernel(step)
    state = step.state
    require(
        step.event.stream == RESTORE_STREAM and state.rules >= 2,
        "It is not in the restore stream, or claims rules that had no restores.",
    )
    if step.happened == "store_restored":
        taken = state.get(pb.Principal, principal_stream(step.fact.admin))
        require(not (state.held or taken), "The store is held already, or its admin is not new.")
    else:
        require(state.held, "The store was not held.")
        require(not state.principal(state.held_for), "The temporary admin remains.")


def require_hold_kept(step: Step) -> None:
    """What an audit asks of every event while the store is held."""
    actor = step.event.actor
    is_allowed = actor == KERNEL and step.happened not in _AUTOMATIC_EVENTS
    require(
        is_allowed or actor == step.state.held_for,
        "The store was held after a restore, so only the temporary admin could act.",
    )
