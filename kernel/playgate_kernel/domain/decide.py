"""The one way into the rules: a state and a command give events, or a refusal."""

from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.access.authority import authenticate, store_is_held
from playgate_kernel.domain.decision import THE_KERNEL, Command, Decision
from playgate_kernel.domain.declarations import RULES
from playgate_kernel.domain.directory.lapses import record_lapses
from playgate_kernel.domain.directory.refusals import record_refusal
from playgate_kernel.domain.orders.terms import record_cancellations
from playgate_kernel.domain.state import State


def decide(state: State, command: Command, now: int) -> Decision:
    """Leaves `state` as it is. Raises `Missing` if the rule needs something that is not loaded."""
    decision = Decision(state, THE_KERNEL, now, command)
    rule = RULES[type(command.request)]
    record_lapses(decision)
    try:
        if command.credential is not None:
            decision.actor = authenticate(decision.state, command.credential, now)
        elif state.held and not rule.while_held:
            raise store_is_held()
        rule.decide(decision, command.request)
        record_cancellations(decision)
    except PlaygateError as refusal:
        decision = Decision(state, decision.actor, now, command)
        record_lapses(decision)
        decision.refusal = refusal
        if refusal.reason is Reason.NOT_ALLOWED and rule.watched:
            record_refusal(decision, rule.watched, refusal)
    decision.receipt.position = decision.state.position
    return decision
