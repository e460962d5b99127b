"""A command, and the decision that a rule builds up for it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import KERNEL
from playgate_kernel.domain.apply import apply
from playgate_kernel.domain.effort import BUDGET, OverBudget, spend, within
from playgate_kernel.domain.messages import copy, timestamp
from playgate_kernel.domain.state import Reads, State
from playgate_kernel.domain.streams import change_stream, entity_type

M = TypeVar("M", bound=Message)

THE_KERNEL = pb.Principal(name=KERNEL)
_UNITS_AN_EVENT = 5


class Deferred(Exception):
    """A rule needs work that is too costly for the writer. It is run again once that is done."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


class Worked(NamedTuple):
    arguments: tuple[Any, ...]
    outcome: Any  # What the function gave, or its refusal.
    reads: Reads


@dataclass(frozen=True, slots=True)
class Command:
    """A request, with everything about it that rules cannot work out for themselves."""

    request: Any
    credential: str | None = None  # The digest of the caller's token; None for the kernel itself.
    fresh: str = ""  # Random hex: the digest of a new token, or the source of a new id.
    payload_digest: str = ""  # Of the request's payload, if it has one.
    file_facts: Mapping[str, pb.FileFacts] = field(default_factory=dict)  # By digest.
    # What has been done for it away from the writer. With None, nothing is deferred.
    worked: Mapping[Callable[..., Any], Worked] | None = None
    max_token_lifetime: int | None = None  # The operator's cap, in nanoseconds.
    files: Mapping[str, bytes] = field(default_factory=dict)  # What a rebase merges, by digest.
    # On a server with no model, gives the result of a case's trial.
    without_model: Callable[[Any], pb.EvalResult] | None = None


class Decision:
    """Collects a rule's events. Each takes effect at once on `state`, a branch of its own.

    A rule makes all of its checks before it records anything.
    """

    def __init__(self, state: State, actor: pb.Principal, now: int, command: Command) -> None:
        self.state = state.branch()
        self.actor = actor
        # The real clock, which may be behind the log. Rules 1 went by the log's time.
        self.now = now if state.rules >= 2 else max(now, state.time)
        self.time = timestamp(self.now)
        self.command = command
        self.events: list[tuple[pb.Event, bytes]] = []
        self.receipt = pb.Receipt()
        self.refusal: PlaygateError | None = None

    def work_out(self, function: Callable[..., M], *arguments: Any) -> M:
        """Gives `function(state, *arguments)`, for work whose cost the caller controls."""
        if (worked := self.command.worked) is None:
            return function(self.state, *arguments)
        if (done := worked.get(function)) is None:
            try:
                return within(BUDGET, function, self.state, *arguments)
            except OverBudget:
                raise Deferred(function, arguments) from None
        if done.arguments != arguments or not done.reads.hold_in(self.state):
            raise Deferred(function, arguments)
        if isinstance(done.outcome, PlaygateError):
            raise done.outcome
        outcome: M = copy(done.outcome)
        return outcome

    def record(
        self, stream: str, resources: Iterable[str] = (), actor: str = "", **payload: Any
    ) -> None:
        entity = self.state.unfolded(entity_type(stream), stream)
        is_behind = self.now < self.state.time
        stored = pb.Event(
            position=self.state.position + 1,
            time=timestamp(self.state.time) if is_behind else self.time,
            clock_time=self.time if is_behind else None,
            actor=actor or self.actor.name,
            request_id=getattr(self.command.request, "request_id", ""),
            stream=stream,
            stream_version=entity.stream_version + 1 if entity else 1,
            rules_version=self.state.rules,
            previous_hash=self.state.head_hash,
            resources=resources,
            **payload,
        ).SerializeToString()
        spend(_UNITS_AN_EVENT)
        # Applying the bytes, not the message, keeps out an event that could not be read again.
        self.events.append((apply(self.state, stored), stored))

    def record_on(self, change: pb.Change, actor: str = "", **payload: Any) -> pb.Change:
        """Records an event of a change, and gives the change as it then is."""
        stream = change_stream(change.id)
        self.record(stream, [part.resource for part in change.parts], actor, **payload)
        after = self.state.get(pb.Change, stream)
        assert after is not None
        if not actor:
            self.receipt.change_id, self.receipt.state = after.id, after.state
        return after
