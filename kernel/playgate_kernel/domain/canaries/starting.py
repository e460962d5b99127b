"""Starting a canary, and changing its share."""

from collections.abc import Iterator, Sequence

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold, kind_of
from playgate.signals import DEFAULT_COST_FACTOR, DEFAULT_TOLERANCE
from playgate_kernel.domain.access.holding import closure
from playgate_kernel.domain.canaries.tallies import tally_of
from playgate_kernel.domain.canaries.verdict import ALPHA
from playgate_kernel.domain.changes.approvals import Approvals
from playgate_kernel.domain.changes.release import releasable, revisions_of
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, remembers, rule
from playgate_kernel.domain.kinds.signals import (
    loosenings,
    probability_problems,
    signal_problems,
    with_defaults,
)
from playgate_kernel.domain.kinds.table import references_of
from playgate_kernel.domain.lookup import (
    base_content,
    content_of,
    find_change,
    open_change,
    spec_of,
)
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.orders import terms
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, breach, invariant, require, require_same
from playgate_kernel.domain.streams import resource_stream

MAX_COST_FACTOR = 1_000_000


@rule(pb.StartCanaryRequest)
def start_canary(decision: Decision, request: pb.StartCanaryRequest) -> None:
    change = find_change(decision.state, request.change_id)
    running, order = tally_of(decision.state, change), terms.canary_order(request)
    percent = request.ramp[0] if request.ramp else request.percent
    if order and running:
        percent = percent or running.percent
    refuse_any([*_share_problems(percent), *_setting_problems(request, running)])
    if order and running and running.percent == percent:
        releasable(decision.state, decision.actor, change, request.attempt, "canary")
        decision.receipt.version = change.parts[0].version
    else:
        set_share(decision, change, percent, request)
    if order:
        terms.give(decision, change, order)
    elif change.order.ramp:  # Or the ramp would undo what a person has just decided.
        terms.cancel(decision, change, "The share was set by hand.")


def set_share(
    decision: Decision, change: pb.Change, percent: int, request: pb.StartCanaryRequest
) -> None:
    state, part = decision.state, change.parts[0]
    permission, approvals = releasable(state, decision.actor, change, request.attempt, "canary")
    _require_routable(state, part)
    if (running := tally_of(state, change)) and running.percent == percent:
        raise PlaygateError(Reason.NO_CHANGE, f"The canary is at {percent}% already.")
    started = _settings(state, part, request, running)
    approvals.on_release(decision.actor, decision.now, "canary").refuse()
    revision = revisions_of(decision, change, approvals)[part.resource]
    started.percent, started.version, started.authority = percent, revision.version, permission
    decision.record_on(change, canary_started=started)
    canaried = pb.RevisionCanaried(revision=revision, percent=percent)
    decision.record(resource_stream(part.resource), [part.resource], revision_canaried=canaried)
    decision.receipt.version = revision.version


def _require_routable(state: State, part: pb.Part) -> None:
    kinds = ("skill", "agent") if state.rules >= 2 else ("skill",)
    if not (kind_of(part.resource) in kinds and part.base and part.scope != pb.SCOPE_RETIRE):
        raise PlaygateError(
            Reason.WRONG_STATE,
            "Only a change to a live skill or agent can have a canary. Promote this one.",
        )
    if kind_of(part.resource) == "agent" and not all(
        _holds_a_skill(state, content) for content in (base_content(state, part), content_of(part))
    ):
        raise PlaygateError(
            Reason.WRONG_STATE,
            f"A canary compares runs of an agent's skills, so {part.resource} must hold a skill "
            "both before and after the change. Promote this change instead.",
        )


def _holds_a_skill(state: State, agent: pb.Content) -> bool:
    held = closure(state, (name for _, name in references_of(agent)))
    return any(kind_of(name) == "skill" for name in held)


def _settings(
    state: State, part: pb.Part, request: pb.StartCanaryRequest, running: pb.Tally | None
) -> pb.CanaryStarted:
    """What is fixed when a canary starts."""
    asked = running or request
    tolerance = asked.tolerance or DEFAULT_TOLERANCE
    settings = pb.CanaryStarted(alpha=asked.alpha or ALPHA, tolerance=tolerance)
    if state.rules >= 2:
        settings.cost_factor = asked.cost_factor or DEFAULT_COST_FACTOR
        if running:
            settings.signals.extend(score.signal for score in running.signals)
        else:
            declared = spec_of(base_content(state, part)).signals
            settings.signals.extend(_signals(declared, request.signals, tolerance))
    return settings


def _signals(
    declared: Sequence[pb.Signal], given: Sequence[pb.Signal], tolerance: float
) -> list[pb.Signal]:
    """Whoever starts a canary can add to what the live revision declares, but not ease it."""
    signals = {signal.name: signal for signal in map(with_defaults, declared)}
    for index, signal in enumerate(given):
        known = signals.get(name := fold(signal.name))
        signals[name] = with_defaults(_overridden(known, signal) if known else signal, tolerance)
        refuse_any(
            Problem(f"signals[{index}]", f"{how} than the live revision declares; change that")
            for how in (loosenings(known, signals[name]) if known else ())
        )
    refuse_any(signal_problems(list(signals.values())))
    return list(signals.values())


def _overridden(known: pb.Signal, given: pb.Signal) -> pb.Signal:
    (merged := copy(known)).MergeFrom(given)
    merged.name = known.name
    return merged


def _share_problems(percent: int) -> Iterator[Problem]:
    if not 1 <= percent <= terms.MAX_SHARE:
        yield Problem("percent", "must be from 1 to 50; for more, promote the change")


def _setting_problems(asked: pb.StartCanaryRequest, running: pb.Tally | None) -> Iterator[Problem]:
    yield from probability_problems("alpha", asked.alpha)
    yield from probability_problems("tolerance", asked.tolerance)
    if asked.cost_factor and not 1 <= asked.cost_factor <= MAX_COST_FACTOR:
        yield Problem("cost_factor", f"must be from 1 to {MAX_COST_FACTOR:,}")
    yield from signal_problems(asked.signals)
    if running is None:
        return
    fixed = "cannot change while the canary runs; leave it out"
    for field in ("alpha", "tolerance", "cost_factor"):
        if getattr(asked, field) not in (0, getattr(running, field)):
            yield Problem(field, fixed)
    signals = {score.signal.name: score.signal for score in running.signals}
    for index, signal in enumerate(asked.signals):
        if not (known := signals.get(fold(signal.name))) or _overridden(known, signal) != known:
            yield Problem(f"signals[{index}]", fixed)


@folds(pb.Change, "canary_started")
def _canary_started(change: pb.Change, fact: pb.CanaryStarted, event: pb.Event) -> None:
    change.state = pb.CHANGE_STATE_CANARY
    change.parts[0].version = fact.version
    change.canary.percent = fact.percent
    change.canary.verdict = change.canary.verdict or pb.CANARY_VERDICT_INCONCLUSIVE


@remembers("canary_started")
def _open_stage(state: State, event: pb.Event) -> None:
    change_id, started = open_change(state, event).id, event.canary_started
    first = pb.Tally(
        verdict=pb.CANARY_VERDICT_INCONCLUSIVE,
        signals=[pb.ScoreTally(signal=signal) for signal in started.signals],
    )
    tally = copy(state.get(pb.Tally, change_id) or first)
    tally.percent, tally.alpha, tally.tolerance = started.percent, started.alpha, started.tolerance
    tally.cost_factor = started.cost_factor
    if all(stage.percent != started.percent for stage in tally.stages):
        tally.stages.add(percent=started.percent)
        for score in tally.signals:
            score.stages.add(percent=started.percent)
            score.settled.add(percent=started.percent)
    state.put(change_id, tally)


@invariant(1, "canary_started")
def canary_serves_the_change(step: Step) -> None:
    started, part = step.fact, step.change.parts[0]
    _require_routable(step.state, part)
    require(started.alpha and started.tolerance, "It has no alpha or no tolerance.")
    asked = pb.StartCanaryRequest(
        alpha=started.alpha,
        tolerance=started.tolerance,
        cost_factor=started.cost_factor,
        signals=started.signals,
    )
    running = tally_of(step.state, step.change)
    for field, text in (*_share_problems(started.percent), *_setting_problems(asked, running)):
        raise breach(f"Its {field} {text}.")
    settings = _settings(step.state, part, asked, running)
    require_same("The canary", started, settings, "signals", "cost_factor")
    revision = revisions_of(step, step.change, Approvals(step.state, step.change))[part.resource]
    require_same("The canary", started, revision, "version")
    canaried = pb.RevisionCanaried(revision=revision, percent=started.percent)
    step.owe(part.resource, revision_canaried=canaried)
