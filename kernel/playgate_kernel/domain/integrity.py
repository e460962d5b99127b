"""What must hold between a change and the live catalog, each time the change moves on."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold, kind_of, name_of
from playgate_kernel.domain.kinds import Reference, references_of
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.reading import closure
from playgate_kernel.domain.state import State


def require_state(change: pb.Change, doing: str, *states: pb.ChangeState.ValueType) -> None:
    if change.state not in states:
        now, *fit = (
            pb.ChangeState.Name(state)
            .removeprefix("CHANGE_STATE_")
            .lower()
            .replace("canary", "on canary")
            for state in (change.state, *states)
        )
        raise PlaygateError(
            Reason.WRONG_STATE,
            f"The change is {now}. It can be {doing} only while it is {' or '.join(fit)}.",
        )


def require_attempt(change: pb.Change, attempt: int) -> None:
    if attempt and attempt != change.attempt:
        raise PlaygateError(
            Reason.CONTENT_CHANGED,
            f"You read attempt {attempt}, but the change is now at attempt {change.attempt}. "
            "Read it again.",
        )


def stale_parts(state: State, change: pb.Change) -> list[pb.Part]:
    return [
        part for part in change.parts if part.base != state.resource(part.resource).live.version
    ]


def require_live_base(state: State, change: pb.Change) -> None:
    for part in stale_parts(state, change):
        base, live = (
            f"revision {version}" if version else "no revision"
            for version in (part.base, state.resource(part.resource).live.version)
        )
        cure = "Rebase the change." if change.id else "Make the edit again on what is live."
        raise PlaygateError(
            Reason.STALE_BASE,
            f"This was written against {base} of {part.resource}, but {live} is live now. {cure}",
        )


def require_sound_references(state: State, parts: Sequence[pb.Part]) -> None:
    """Checks the catalog as it would be with all the parts applied."""
    for part in parts:
        if part.scope == pb.SCOPE_RETIRE:
            require_unused(state, part.resource)
    pending = {fold(part.resource): references_of(content_of(part)) for part in parts}
    if any(pending.values()):
        refuse_any(_dangling(state, pending), Reason.BAD_REFERENCE)
        _require_no_cycle(state, pending)


def require_unused(state: State, name: str) -> None:
    if users := [resource.name for resource in state.referrers(name)]:
        raise PlaygateError(
            Reason.IN_USE, f"{name} is used by {some(users)}. Change or retire those first."
        )


def some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(name[:160] for name in names[:10]) + rest


def _dangling(state: State, pending: Mapping[str, list[Reference]]) -> Iterator[Problem]:
    for name, references in pending.items():
        for field, target in references:
            if kind_of(target) == "team":
                if not state.team(name_of(target)):
                    yield Problem(field, f"{name} names {target[:160]}; ask an admin to add it")
            elif target not in pending and not state.resource(target).HasField("live"):
                yield Problem(
                    field, f"{name} names {target[:160]}, which is not live; promote that first"
                )


def _require_no_cycle(state: State, pending: Mapping[str, list[Reference]]) -> None:
    graph = {name: [target for _, target in references] for name, references in pending.items()}
    for name in closure(state, [target for targets in graph.values() for target in targets]):
        resource = state.resource(name)
        graph.setdefault(name, [*resource.live.refers_to, *resource.canary.refers_to])
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise PlaygateError(
            Reason.BAD_REFERENCE,
            f"These would refer to each other in a circle: {some(error.args[1])}. Break it.",
        ) from None
