"""What must hold between a change and the live catalog, each time the change moves on."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import base_of, fold, kind_of, name_of, word_for
from playgate.quoting import some
from playgate.states import OPEN
from playgate_kernel.domain.access.holding import closure, references
from playgate_kernel.domain.kinds.fields import Reference
from playgate_kernel.domain.kinds.table import references_of
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.state import State
from playgate_kernel.domain.wellformed import MAX_PROBLEMS


def require_state(change: pb.Change, doing: str, *states: pb.ChangeState.ValueType) -> None:
    if change.state not in states:
        now, *fit = (
            word_for(pb.ChangeState, state).replace("canary", "on canary")
            for state in (change.state, *states)
        )
        raise PlaygateError(
            Reason.WRONG_STATE,
            f"The change is {now}. It can be {doing} only while it is {' or '.join(fit)}.",
        )


def amended_by_others(change: pb.Change, who: pb.Principal) -> list[str]:
    return list(dict.fromkeys(each.by for each in change.amendments if each.by != who.name))


def require_attempt(change: pb.Change, who: pb.Principal, attempt: int) -> None:
    """Otherwise somebody could approve an amendment that arrived after they read the change."""
    if not attempt and change.state in OPEN and (others := amended_by_others(change, who)):
        raise PlaygateError(
            Reason.ATTEMPT_REQUIRED,
            f"{some(others)} amended or rebased this change, which is now at attempt "
            f"{change.attempt}. Read it, then name the attempt that you read: "
            "`--attempt N`, or `attempt` in the API.",
        )
    if attempt and attempt != change.attempt:
        raise PlaygateError(
            Reason.CONTENT_CHANGED,
            f"You read attempt {attempt}, but the change is now at attempt {change.attempt}. "
            "Read it again.",
        )


def stale_parts(state: State, change: pb.Change) -> list[pb.Part]:
    return [part for part in change.parts if is_stale(part, state.resource(part.resource).live)]


def is_stale(part: pb.Part, live: pb.Revision) -> bool:
    """An activation can bring a part's base back, but not the owners that it had."""
    return part.base != live.version or part.former_owners != live.owners


def require_live_base(state: State, change: pb.Change) -> None:
    for part in stale_parts(state, change):
        base, live = (
            f"revision {version}" if version else "no revision"
            for version in (part.base, state.resource(part.resource).live.version)
        )
        advice = "Rebase the change." if change.id else "Make the edit again on what is live."
        if base == live:
            raise PlaygateError(
                Reason.STALE_BASE,
                f"{part.resource} has changed owners since this was written. {advice}",
            )
        raise PlaygateError(
            Reason.STALE_BASE,
            f"This was written against {base} of {part.resource}, but {live} is live now. {advice}",
        )


def require_sound_references(state: State, parts: Sequence[pb.Part]) -> None:
    """Checks the catalog as it would be with all the parts applied."""
    for part in parts:
        if part.scope == pb.SCOPE_RETIRE:
            require_unused(state, part.resource)
    pending = {fold(part.resource): _needs(part) for part in parts}
    if any(pending.values()):
        missing = list(islice(_missing(state, pending), MAX_PROBLEMS))
        only_providers = all(kind == "provider" for kind, _ in missing)
        refuse_any(
            (problem for _, problem in missing),
            Reason.CAPABILITY_PROVIDER_UNCONFIGURED if only_providers else Reason.BAD_REFERENCE,
        )
        _require_no_cycle(state, pending)


def _needs(part: pb.Part) -> list[Reference]:
    content = content_of(part)
    owners = [("owners", f"team/{team}") for team in part.owners]
    if content.HasField("knowledge_item"):
        # An item needs its base to go live, but does not keep the base from being retired.
        return [("resource", fold(base_of(part.resource))), *owners]
    return references_of(content) + owners


def require_unused(state: State, name: str) -> None:
    if users := [resource.name for resource in state.referrers(name)]:
        raise PlaygateError(
            Reason.IN_USE, f"{name} is used by {some(users)}. Change or retire those first."
        )


def _missing(state: State, pending: Mapping[str, list[Reference]]) -> Iterator[tuple[str, Problem]]:
    """Each reference that leads nowhere, with the kind of what it names."""
    for name, needs in pending.items():
        for field, target in needs:
            kind, shown = kind_of(target), target[:160]
            if kind == "team":
                found, fault = bool(state.team(name_of(target))), "; ask an admin to add it"
            else:
                found = target in pending or state.resource(target).HasField("live")
                fault = ", which is not live; promote that first"
            if kind == "provider":
                fault = f"; an admin must run: playgate capabilities declare {name_of(target)}"
            if not found:
                yield kind, Problem(field, f"{name} needs {shown}{fault}")


def _require_no_cycle(state: State, pending: Mapping[str, list[Reference]]) -> None:
    graph = {name: [target for _, target in needs] for name, needs in pending.items()}
    for name in closure(state, [target for targets in graph.values() for target in targets]):
        graph.setdefault(name, sorted(references(state.resource(name))))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise PlaygateError(
            Reason.BAD_REFERENCE,
            f"These would refer to each other in a circle: {some(error.args[1])}. Break it.",
        ) from None
