"""Access from groups ends when its person has not signed in for a set time.

Every decision first records the lapses that are due. So no other rule needs to know of them, and
an approval or a standing order counts for nothing from that very moment.
"""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.names import KERNEL
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, remembers, rule
from playgate_kernel.domain.directory.identities import is_permanent_admin, refresh_access
from playgate_kernel.domain.directory.tokens import principal_of
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.messages import LEAP, nanoseconds, timestamp
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, breach, invariant, require, require_kernel
from playgate_kernel.domain.streams import principal_stream

_BOUNDS = "sign_on/lapses"


def _is_over(signed_in: int, lapses: int, now: int) -> bool:
    # A sign-in under a clock that ran ahead would otherwise last until that date.
    return lapses <= now or signed_in > now + LEAP


def _span(person: pb.Principal) -> tuple[int, int]:
    return nanoseconds(person.identity.sign_in_time), nanoseconds(person.identity.lapse_time)


def _bounds(state: State) -> tuple[int, int] | None:
    bounds = state.get(pb.LapseBounds, _BOUNDS)
    if bounds is None or not bounds.HasField("first_lapse_time"):
        return None
    return nanoseconds(bounds.last_sign_in_time), nanoseconds(bounds.first_lapse_time)


def any_due(state: State, now: int) -> bool:
    bounds = _bounds(state)
    return bounds is not None and _is_over(*bounds, now) and not state.held


def record_lapses(decision: Decision) -> None:
    if not any_due(decision.state, decision.now):
        return
    # The latest first, so that the bounds are worked out again only at either end.
    people = sorted(decision.state.people_in_groups(), key=_span, reverse=True)
    due = [person for person in people if _is_over(*_span(person), decision.now)]
    for person in due[1:] + due[:1]:
        stream = principal_stream(person.name)
        decision.record(stream, actor=KERNEL, access_lapsed=pb.AccessLapsed())


@dataclass(frozen=True)
class RecordLapses:
    """Sent on a timer, so that lapses are recorded even when no other command arrives."""


@rule(RecordLapses)
def only_record_lapses(decision: Decision, command: RecordLapses) -> None:
    """Nothing more is needed: `decide` records due lapses before every rule."""


@folds(pb.Principal, "access_lapsed")
def _lapsed(person: pb.Principal, fact: pb.AccessLapsed, event: pb.Event) -> None:
    person.identity.ClearField("groups")
    person.identity.ClearField("from_groups")
    if not is_permanent_admin(person):
        del person.tokens[:]
    refresh_access(person, event)


@remembers("signed_in", "access_lapsed", "groups_reapplied", "identity_linked", "principal_removed")
def _keep_bounds(state: State, event: pb.Event) -> None:
    before = state.get(pb.Principal, event.stream) or pb.Principal()
    after, bounds = evolve(before, event), _bounds(state)
    if not (before.identity.groups or after.identity.groups):
        return
    spans = [_span(after)] if after.identity.groups else []
    signed_in, lapses = _span(before)
    if bounds and signed_in != bounds[0] and lapses != bounds[1]:
        spans.append(bounds)
    else:
        spans += [_span(each) for each in state.people_in_groups() if each.name != before.name]
    kept = pb.LapseBounds()
    if spans:
        kept.last_sign_in_time.CopyFrom(timestamp(max(start for start, _ in spans)))
        kept.first_lapse_time.CopyFrom(timestamp(min(end for _, end in spans)))
    state.put(_BOUNDS, kept)


@invariant(1, "access_lapsed")
def lapse_is_due(step: Step) -> None:
    require_kernel(step)
    person = principal_of(step)
    require(
        person.identity.groups and _is_over(*_span(person), step.now),
        "The person's access from groups had not expired.",
    )


def require_lapses_recorded(step: Step) -> None:
    """An audit asks this of every event."""
    if any_due(step.state, step.now) and step.happened not in ("access_lapsed", "store_restored"):
        raise breach("Somebody's access had expired, and that was not recorded before this event.")
