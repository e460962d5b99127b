"""What the rules know of the world at one position in the log."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from google.protobuf.message import Message
from rpds import HashTrieSet

from playgate import v1 as pb
from playgate.names import fold, name_of
from playgate.rules import RULES_VERSION
from playgate.states import OPEN, UNFINISHED
from playgate_kernel.domain.indexes import HOLDINGS, LABELS
from playgate_kernel.domain.messages import LEAP
from playgate_kernel.domain.streams import (
    RESTORE_STREAM,
    principal_stream,
    resource_stream,
    team_stream,
)
from playgate_kernel.sized_cache import SizedCache

E = TypeVar("E", bound=Message)
C = TypeVar("C", bound=Collection[Any])
# Adding to such a set makes a new one without copying the old, which can hold a whole company.
Keys: TypeAlias = "HashTrieSet[str]"

# Joins a key and a case, to ask for that much of a `Failures`.
ONE_CASE = "\n"
_NO_KEYS: Keys = HashTrieSet()
_ANSWER_BYTES, _BYTES_A_NAME = 8 * 2**20, 128

# What stays in memory. The rest is loaded from its stream when a rule asks for it.
RESIDENT: dict[type[Message], Callable[[Any], bool]] = {
    pb.Principal: lambda _: True,
    pb.Team: lambda _: True,
    pb.Webhook: lambda _: True,
    pb.Restore: lambda _: True,
    pb.SignOnSettings: lambda _: True,
    pb.LapseBounds: lambda _: True,
    pb.Resource: lambda _: True,
    pb.LastProposal: lambda _: True,
    pb.Change: lambda change: change.state in OPEN,
    pb.Execution: lambda execution: execution.state in UNFINISHED,
    pb.Tally: lambda tally: tally.percent > 0,
}


class Missing(Exception):
    """Rules never load anything. They name what they lack, and are run again once it is there."""

    def __init__(self, kind: type[Message], keys: Iterable[str]) -> None:
        self.kind, self.keys = kind, list(keys)


class Holding(NamedTuple):
    """How many open changes or executions a principal has, and their bytes."""

    entities: int = 0
    size: int = 0


class State:
    """Entities by type and key. They are replaced, never altered.

    A branch sees its parent and keeps its own writes, until the parent merges or forgets it.
    """

    def __init__(self, parent: "State | None" = None) -> None:
        self._parent = parent
        self._entities: dict[type[Message], dict[str, Any]] = defaultdict(dict)
        self._index: dict[str, Keys] = {}
        self._holdings: dict[tuple[type[Message], str], Holding] = {}
        self._answers: SizedCache[Any] | None = None  # Of `about_catalog`.
        # By key and then by case, whether it now fails. A replica writes these to Postgres, and
        # loads `Failures` from there. An audit has no database, so its state keeps them all.
        self.marks: dict[str, dict[str, bool]] = {}
        self.keeps_marks: bool = parent.keeps_marks if parent else True
        # The name and content of each live policy, as one value that its parse is cached under.
        self.policies: frozenset[tuple[str, bytes]] = parent.policies if parent else frozenset()
        self.fetched: set[str] = set()
        self.position: int = parent.position if parent else 0
        self.head_hash: bytes = parent.head_hash if parent else b""
        self.time: int = parent.time if parent else 0  # The log's, which never falls.
        self.clock: int = parent.clock if parent else 0  # As read for the latest event.
        self.set_back: int = parent.set_back if parent else 0  # As read after its last leap back.
        # The version of the rules to judge by. Only an audit sets an older one.
        self.rules: int = parent.rules if parent else RULES_VERSION

    def scalars(self) -> dict[str, object]:
        """All that a branch takes over from its parent."""
        return {name: value for name, value in vars(State(self)).items() if name[0] != "_"}

    def branch(self) -> "State":
        return State(self)

    def merge(self, branch: "State") -> None:
        is_root = self._parent is None
        for kind, entities in branch._entities.items():
            mine, stays = self._entities[kind], RESIDENT.get(kind)
            for key, entity in entities.items():
                if is_root and type(entity) is kind and not (stays and stays(entity)):
                    mine.pop(key, None)
                else:
                    mine[key] = entity
        for label, keys in branch._index.items():
            if is_root and not keys:
                self._index.pop(label, None)
            else:
                self._index[label] = keys
        self._holdings.update(branch._holdings)
        if not is_root or self.keeps_marks:
            for key, cases in branch.marks.items():
                for case, failing in cases.items():
                    self.mark(key, case, failing)
        self.policies = branch.policies
        self.position, self.head_hash, self.time = branch.position, branch.head_hash, branch.time
        self.clock, self.set_back = branch.clock, branch.set_back
        # Last, since another thread may have asked meanwhile.
        if branch._entities.get(pb.Resource):
            self._answers = None

    def move_clock(self, time: int, reading: int) -> None:
        fell_behind = time - reading > LEAP >= self.time - self.clock
        if fell_behind or reading < self.clock - LEAP:
            self.set_back = reading
        self.time, self.clock = time, reading

    def in_the_past(self, moment: int) -> int:
        """A time from a clock that ran ahead counts as the moment when it was corrected."""
        return self.set_back if moment > self.clock + LEAP else moment

    @property
    def held_for(self) -> str:
        """The temporary admin of a restore that has not been finished, if there is one."""
        restore = self.get(pb.Restore, RESTORE_STREAM)
        return restore.admin if restore else ""

    @property
    def held(self) -> bool:
        """While it is true, nothing may act by itself or be sent out."""
        return bool(self.held_for)

    def get(self, kind: type[E], key: str) -> E | None:
        entity = self.unfolded(kind, key)
        found: E | None = entity if entity is None or type(entity) is kind else entity.folded
        return found

    def unfolded(self, kind: type[Message], key: str) -> Any:
        """An entity, or what stands for it until its latest events are `folded` into it."""
        entities = self._entities.get(kind)
        if entities and (entity := entities.get(key)) is not None:
            return entity
        return None if self._parent is None else self._parent.unfolded(kind, key)

    def put_unfolded(self, kind: type[Message], key: str, stand_in: object) -> None:
        """Only for events that leave an entity resident, with the same labels and holding."""
        self._entities[kind][key] = stand_in

    def put(self, key: str, entity: Message) -> None:
        before = self.get(kind := type(entity), key)
        if holding_of := HOLDINGS.get(kind):
            for each, sign in ((before, -1), (entity, 1)):
                if each is not None and RESIDENT[kind](each):
                    owner, size = holding_of(each)
                    count, held = self.held_by(kind, owner)
                    self._holdings[kind, owner] = Holding(count + sign, held + sign * size)
        if labels_of := LABELS.get(kind):
            for label in labels_of(entity) ^ labels_of(before) if before else labels_of(entity):
                keys = self.labelled(label)
                self._index[label] = keys.remove(key) if key in keys else keys.insert(key)
        if key.startswith("resource/policy/") and isinstance(entity, pb.Resource):
            name, content = name_of(entity.name), entity.live.content
            others = frozenset(policy for policy in self.policies if policy[0] != name)
            self.policies = others | {(name, content)} if content else others
        self._entities[kind][key] = entity
        if kind is pb.Resource:
            self._answers = None

    def about_catalog(self, question: Callable[["State", str], C], name: str) -> C:
        """`question(self, name)`, which reads only resources. It is kept until one changes.

        A branch that wrote a resource has its own answers, so it must end before its parent moves.
        """
        if self._parent and not self._entities.get(pb.Resource):
            return self._parent.about_catalog(question, name)
        if (answers := self._answers) is None:
            answers = self._answers = SizedCache(_ANSWER_BYTES)
        answer: C | None = answers.get(key := (question, name, self.rules))
        if answer is None:
            answer = question(self, name)
            answers.put(key, answer, (len(answer) + 2) * _BYTES_A_NAME + len(name))
        return answer

    def own(self, kind: type[E]) -> dict[str, E]:
        """All resident entities of a type or, on a branch, those that the branch wrote."""
        held = self._entities[kind]
        if kind is not pb.Change:
            return held
        return {key: each if type(each) is kind else each.folded for key, each in held.items()}

    def own_unfolded(self, kind: type[Message]) -> dict[str, Any]:
        return self._entities[kind]

    def held_by(self, kind: type[Message], owner: str) -> Holding:
        if (held := self._holdings.get((kind, owner))) is None:
            return self._parent.held_by(kind, owner) if self._parent else Holding()
        return held

    def mark(self, key: str, case: str, failing: bool) -> None:
        if failing or self._parent is not None:
            self.marks.setdefault(key, {})[case] = failing
        elif key in self.marks:
            self.marks[key].pop(case, None)

    def failing(self, keys: Collection[str]) -> dict[str, set[str]]:
        """By key, the cases that are marked as failing."""
        if not self.keeps_marks:
            self.require(pb.Failures, keys)
        found = {}
        for key in keys:
            stored = self.get(pb.Failures, key)
            marks = dict.fromkeys(stored.cases if stored else (), True)
            for state in reversed(list(self._lineage())):
                marks.update(state.marks.get(key, ()))
            found[key] = {case for case, failing in marks.items() if failing}
        return found

    def fails(self, key: str, case: str) -> bool:
        """One case of what `failing` gives, without the cost of the others."""
        for state in self._lineage():
            if (marked := state.marks.get(key, {}).get(case)) is not None:
                return marked
        return not self.keeps_marks and self.find(pb.Failures, key + ONE_CASE + case) is not None

    def _lineage(self) -> Iterator["State"]:
        state: State | None = self
        while state is not None:
            yield state
            state = state._parent

    def labelled(self, label: str) -> Keys:
        """The keys of the entities that carry a label."""
        keys = self._index.get(label)
        if keys is None:
            return self._parent.labelled(label) if self._parent else _NO_KEYS
        return keys

    def require(self, kind: type[Message], streams: Iterable[str]) -> None:
        """Raises `Missing` unless each stream is in memory, or is known not to exist."""
        if absent := set(streams).difference(self._entities.get(kind, {})) - self.fetched:
            if self._parent is None:
                raise Missing(kind, absent)
            self._parent.require(kind, absent)

    def supply(self, missing: Missing, found: Mapping[str, Message]) -> None:
        """Gives a branch what a rule asked for. What was not found does not exist."""
        for key, entity in found.items():
            self.put(key, entity)
        self.fetched.update(missing.keys)

    def find(self, kind: type[E], stream: str) -> E | None:
        """Like `get`, for a stream that need not be resident."""
        if (entity := self.get(kind, stream)) is None:
            self.require(kind, [stream])
            return self.get(kind, stream)
        return entity

    def principal(self, name: str) -> pb.Principal | None:
        principal = self.get(pb.Principal, principal_stream(name))
        return None if principal is None or principal.removed else principal

    def token_holder(self, digest: str) -> pb.Principal | None:
        for key in self.labelled(f"token/{digest}"):
            return self.get(pb.Principal, key)
        return None

    def admins(self) -> list[pb.Principal]:
        return self._with_label(pb.Principal, "admin")

    def former_admins(self) -> list[pb.Principal]:
        return self._with_label(pb.Principal, "former admin")

    def people_of(self, team: str) -> list[pb.Principal]:
        """Its members, leads and admins."""
        return self._with_label(pb.Principal, f"in/{fold(team)}")

    def leaders_of(self, team: str) -> list[pb.Principal]:
        """Its leads and admins."""
        return self._with_label(pb.Principal, f"leads/{fold(team)}")

    def people_in_groups(self) -> list[pb.Principal]:
        return self._with_label(pb.Principal, "in groups")

    def unconfirmed_people(self) -> list[pb.Principal]:
        return self._with_label(pb.Principal, "unconfirmed")

    def people_known_as(self, issuer: str, subject: str) -> list[pb.Principal]:
        """One at most has not been removed."""
        return self._with_label(pb.Principal, f"identity/{issuer} {subject}")

    def has_people_outside(self, issuer: str) -> bool:
        """Whether anybody is not linked to this identity provider."""
        return len(self.labelled("person")) > len(self.labelled(f"linked/{issuer}"))

    def _with_label(self, kind: type[E], label: str) -> list[E]:
        found = (self.get(kind, key) for key in sorted(self.labelled(label)))
        return list(filter(None, found))

    def changes_with_orders(self) -> list[pb.Change]:
        return self._with_label(pb.Change, "ordered")

    def open_machine_written(self, proposer: str) -> int:
        return len(self.labelled(f"machine-written/{proposer}"))

    def team(self, name: str) -> pb.Team | None:
        team = self.get(pb.Team, team_stream(name))
        return None if team is None or team.removed else team

    def webhooks(self) -> list[pb.Webhook]:
        return self._with_label(pb.Webhook, "webhook")

    def resource(self, name: str) -> pb.Resource:
        """The resource, or an empty one if nothing of that name was ever served."""
        return self.get(pb.Resource, resource_stream(name)) or pb.Resource(name=name)

    def live_names(self, kind: Literal["persona", "knowledge_base"]) -> set[str]:
        return {key.removeprefix("resource/") for key in self.labelled(kind)}

    def disabled(self) -> set[str]:
        """The resources that are disabled, as KIND/NAME in folded case."""
        return {key.removeprefix("resource/") for key in self.labelled("disabled")}

    def executions_using(self, name: str) -> list[pb.Execution]:
        """The unfinished executions that are pinned to a skill, or that run for an agent."""
        return self._with_label(pb.Execution, f"executes/{fold(name)}")

    def declaring(self, team: str) -> list[str]:
        """The live resources that declare a team as an owner, as KIND/NAME in folded case."""
        return sorted(key.removeprefix("resource/") for key in self.labelled(f"owned/{fold(team)}"))

    def referrers(self, name: str) -> Iterator[pb.Resource]:
        """The resources whose live or canary revision refers to a resource or team."""
        for key in sorted(self.labelled(f"refers/{fold(name)}")):
            yield self.resource(key.removeprefix("resource/"))


class Reads:
    """Records what was read from a state, to tell whether a result is valid for another."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._answers: list[tuple[str, tuple[Any, ...], object]] = []

    def read(self, method: str, *arguments: Any) -> object:
        self._answers.append((method, arguments, answer := getattr(self.state, method)(*arguments)))
        return answer

    def hold_in(self, state: State) -> bool:
        return all(
            (now := getattr(state, method)(*arguments)) is answer or now == answer
            for method, arguments, answer in self._answers
            if method != "get" or arguments[0] in RESIDENT  # What is loaded is history.
        )
