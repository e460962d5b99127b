"""Replays a log, and stops at the first event that the rules could not have written."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import islice

from google.protobuf.message import DecodeError

from playgate import v1 as pb
from playgate.names import EVENT_TYPES, KERNEL
from playgate.rules import RULES_VERSION
from playgate.times import when
from playgate_kernel.audit.checkpoints import Checkpoint
from playgate_kernel.audit.contents import ContentChecks
from playgate_kernel.audit.violations import Violation, hold_to, violation_from
from playgate_kernel.domain.apply import apply_parsed
from playgate_kernel.domain.changes import proposals
from playgate_kernel.domain.changes.progress import base_of
from playgate_kernel.domain.decision import THE_KERNEL
from playgate_kernel.domain.declarations import FOLDS
from playgate_kernel.domain.directory.identities import can_sign_in
from playgate_kernel.domain.directory.lapses import require_lapses_recorded
from playgate_kernel.domain.directory.restores import require_hold_kept
from playgate_kernel.domain.messages import SECOND, nanoseconds, timestamp
from playgate_kernel.domain.runs import logged
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import INVARIANTS, Memory, Step, breach, require, require_same
from playgate_kernel.domain.streams import entity_type

_INVARIANTS_OF = {name: [each for each in INVARIANTS if name in each.types] for name in EVENT_TYPES}

SHORT_LOG = 10_000  # Events. A second process would not pay for its start.
_YEAR_10000 = 253402300800 * SECOND


class Verifier:
    """Its memory grows with what is live or open, and by a digest for each revision."""

    def __init__(
        self, checkpoints: Iterable[Checkpoint] = (), watch: Callable[[Step], None] | None = None
    ) -> None:
        self.state = State()
        self.state.rules = 1
        self._checkpoints = sorted(set(checkpoints), reverse=True)
        self._watch = watch  # Is shown each event that holds, plain run reports aside.
        self._memory = Memory()
        self._vouched = 0
        self._contents: ContentChecks | None = None

    def verify(self, log: Iterable[bytes]) -> pb.Verification:
        events = iter(log)
        # A watcher is shown only events that have passed every check, so those cannot lag.
        for stored in events if self._watch else islice(events, SHORT_LOG):
            self.check(stored)
        self._contents = ContentChecks()
        try:
            for stored in events:
                self.check(stored)
        finally:
            contents, self._contents = self._contents, None
            contents.finish()
        state = self.state
        if not state.position or self._memory.owed:
            raise Violation(state.position + 1, "complete", "It is missing: the log stops short.")
        if self._checkpoints:
            vouched = self._checkpoints[0].position
            why = f"It is missing, though a checkpoint shows that the log had reached {vouched}."
            raise Violation(state.position + 1, "checkpoint", why)
        return pb.Verification(
            position=state.position,
            hash=state.head_hash.hex(),
            time=timestamp(state.clock),
            checkpoint_position=self._vouched,
        )

    def check(self, stored: bytes) -> None:
        state = self.state
        position = state.position + 1
        try:
            event = pb.Event.FromString(stored)
        except DecodeError:
            raise Violation(position, "readable", "Its bytes are not an event.") from None
        if event.position != position:
            why = f"It is missing or out of place: event {event.position} stands there."
            raise Violation(position, "position", why)
        if event.previous_hash != state.head_hash:
            why = f"Its hash is not the one that event {position} holds. One of them was altered."
            raise Violation(max(position - 1, 1), "chain", why)
        if not state.time <= (time := nanoseconds(event.time)) < _YEAR_10000:
            why = "It is earlier than the event before it, or its time is not a date."
            raise Violation(position, "time-order", why)
        if event.rules_version != self.state.rules:
            self._change_rules(event)
        if event.HasField("clock_time") and not (
            state.rules >= 2 and 0 <= nanoseconds(event.clock_time) < time == state.time
        ):
            why = "It has a `clock_time`, which only an event whose clock was behind the log has."
            raise Violation(position, "time-order", why)

        if self._is_plain_report(event):
            state.position, state.head_hash = position, sha256(stored).digest()
            state.move_clock(time, time)
        else:
            self._replay(event, stored)
        self._memory.previous = event
        while self._checkpoints and self._checkpoints[-1].position == position:
            self._compare(self._checkpoints.pop())

    def _change_rules(self, event: pb.Event) -> None:
        if event.rules_version > RULES_VERSION:
            why = f"It claims rules {event.rules_version}. If a newer release wrote it, upgrade."
            raise Violation(event.position, "rules-version", why)
        if event.rules_version < self.state.rules:
            why = f"It goes back to rules {event.rules_version}, so it would escape newer checks."
            raise Violation(event.position, "rules-version", why)
        self.state.rules = event.rules_version
        self._memory.reporters.clear()

    def _is_plain_report(self, event: pb.Event) -> bool:
        """Under rules 1, most of a log is runs that change nothing, from known reporters."""
        happened = event.WhichOneof("payload")
        if happened not in logged.REPORTS or event.actor not in self._memory.reporters:
            return False
        fact, stream = getattr(event, happened), event.stream
        return stream.startswith("run/") and not (
            fact.counts or fact.overdue or self._memory.owed or stream in self._memory.counted_runs
        )

    def _replay(self, event: pb.Event, stored: bytes) -> None:
        check = "envelope"
        try:
            step = self._step(event)
            if self.state.held:
                check = "hold"
                require_hold_kept(step)
            check = "lapse-comes-first"
            require_lapses_recorded(step)
            if step.owed:
                check = "consequence"
                _require_owed(step, step.owed)
            invariants = _INVARIANTS_OF[step.happened]
            if self._contents and self._contents.takes(step):
                self._contents.add(step, stored)
                invariants = [each for each in invariants if not each.of_content]
            hold_to(invariants, step)
            check = "envelope"
            _require_resources(step)
            after = self.state.branch()
            apply_parsed(after, event, stored)
        except Violation:
            raise
        except Exception as error:
            raise violation_from(error, event.position, check) from error
        if self._watch:
            self._watch(step)
        self.state.merge(after)
        if event.stream.startswith("principal/"):
            self._memory.reporters.clear()

    def _step(self, event: pb.Event) -> Step:
        happened = event.WhichOneof("payload")
        if happened is None:
            raise breach("It is of no known type.")
        kind = entity_type(event.stream) if "/" in event.stream else None
        if kind is not FOLDS[happened].entity:
            raise breach("It is in the wrong sort of stream.")
        entity = self.state.unfolded(kind, event.stream)
        # Closed changes and ended runs are forgotten, and their versions with them.
        if entity is not None or kind in (
            pb.Principal,
            pb.Team,
            pb.Webhook,
            pb.Resource,
            pb.Restore,
            pb.SignOnSettings,
        ):
            due = getattr(entity, "stream_version", 0) + 1
            require(event.stream_version == due, f"Its stream version should be {due}.")
        actor = THE_KERNEL if event.actor == KERNEL else self.state.principal(event.actor)
        is_able = actor is THE_KERNEL or (actor and can_sign_in(actor, nanoseconds(when(event))))
        if actor is None or actor.name != event.actor or not is_able:
            raise breach(f"Nobody could sign in as {event.actor[:140]!r} then.")
        return Step(self.state, actor, event, self._memory)

    def _compare(self, checkpoint: Checkpoint) -> None:
        if checkpoint.hash != self.state.head_hash:
            why = (
                "Its hash is not the one that was signed. The history was rewritten somewhere "
                f"from event {self._vouched + 1} to here, or this is another log."
            )
            raise Violation(checkpoint.position, "checkpoint", why)
        self._vouched = checkpoint.position


def _require_owed(step: Step, owed: pb.Event) -> None:
    happened = owed.WhichOneof("payload") or ""
    whose = owed.resources[0] if owed.resources else owed.stream
    require(step.happened == happened, f"The next event had to be a {happened} of {whose}.")
    require_same("It", step.event, owed, "stream", "actor", "resources")
    # An audit keeps no old content, so an activation's own invariant compares the rest.
    if happened != "revision_activated":
        require_same("It", step.event, owed, happened)


def _require_resources(step: Step) -> None:
    """Or a change could hide from whoever filters the log by resource."""
    holder = step.fact if step.happened in proposals.ATTEMPTS else None
    if not holder and (held := step.state.unfolded(pb.Change, step.event.stream)):
        holder = base_of(held)
    if holder:
        named = [part.resource for part in holder.parts]
        require(step.event.resources == named, "It does not name its change's resources.")
