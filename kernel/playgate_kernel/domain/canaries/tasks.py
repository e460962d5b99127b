"""What a canary knows of each task. Its counts are the sum of what each task adds to them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from playgate import v1 as pb
from playgate.signals import COUNTS, LABELS
from playgate_kernel.domain.canaries.tallies import running
from playgate_kernel.domain.messages import SECOND, copy, nanoseconds
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import counts_key

TaskKey = tuple[str, str]  # A canary's id and a task's.
# A canary's id; a score's name, or none for failures; whether only settled tasks count; a share.
CountsKey = tuple[str, str, bool, int]
Sums = dict[CountsKey, dict[str, float]]  # What to add to each field of a `Stage`.
_VERDICT = attrgetter("verdict")


class Tasks:
    """Enters runs and scores, in any order, among the stored tasks. `changed` is the result."""

    def __init__(self, state: State, stored: Mapping[TaskKey, pb.CanaryTask], now: int) -> None:
        self.stored, self.now = stored, now
        self.changed: dict[TaskKey, pb.CanaryTask] = {}
        self.signals = cache(partial(_signals_of, state))

    def get(self, key: TaskKey) -> pb.CanaryTask:
        return self.changed.get(key) or self.stored.get(key) or pb.CanaryTask()

    def _edit(self, key: TaskKey) -> pb.CanaryTask:
        if (task := self.changed.get(key)) is None:
            known, position = self.stored.get(key), self.now + len(self.changed)
            task = self.changed[key] = copy(known) if known else pb.CanaryTask(position=position)
        return task

    def claim(self, key: TaskKey, record: pb.RunRecord, percent: int, on_canary: bool) -> bool:
        """Whether this is the task's first run, and so the one that counts."""
        if (known := self.changed.get(key) or self.stored.get(key)) and known.run_id:
            return False
        task = self._edit(key)
        task.run_id, task.percent, task.on_canary = record.run.id, percent, on_canary
        self.follow(key, record)
        return True

    def follow(self, key: TaskKey, record: pb.RunRecord) -> None:
        """Takes the outcome of the task's counted run, as it now stands."""
        if (status := (run := record.run).status) == pb.RUN_STATUS_RUNNING:
            return
        task, has_passed = self._edit(key), run.verdict == pb.VERDICT_PASS
        task.end_time = task.end_time or nanoseconds(record.time)
        task.failed = record.late or not has_passed
        task.judged = status == pb.RUN_STATUS_COMPLETED and (
            run.verdict_given or not has_passed or any(map(_VERDICT, run.checks[:]))
        )
        task.cost_usd, task.seconds = run.cost_usd, run.duration_seconds
        if record.label:
            for names in task.passed_scores, task.failed_scores:
                names[:] = [name for name in names if name != LABELS]
            self.score(key, LABELS, all(each.verdict == pb.VERDICT_PASS for each in record.labels))
        if self.signals(key[0]):
            self.settle(key)

    def score(self, key: TaskKey, name: str, passed: bool) -> bool:
        """Whether it is the task's first score of that name."""
        if name in scores_of(self.get(key)):
            return False
        task = self._edit(key)
        (task.passed_scores if passed else task.failed_scores).append(name)
        return True

    def settle(self, key: TaskKey) -> None:
        if waiting := self._settle_times(key):
            self._edit(key).settled.extend(n for n, time in waiting.items() if time <= self.now)

    def due(self, key: TaskKey) -> int | None:
        """When the task next settles for a signal, if it has yet to."""
        return min(self._settle_times(key).values(), default=None) if self.signals(key[0]) else None

    def _settle_times(self, key: TaskKey) -> dict[str, int]:
        task = self.get(key)
        return {
            signal.name: task.end_time + int(signal.settle_seconds * SECOND)
            for signal in self.signals(key[0])
            if task.end_time and signal.name not in task.settled
        }

    def sums(self) -> Sums:
        """How the counts move from the stored tasks to the changed ones."""
        sums: Sums = defaultdict(lambda: dict.fromkeys(COUNTS, 0))
        for key, task in self.changed.items():
            signals = self.signals(key[0])
            if known := self.stored.get(key):
                _add(sums, key[0], known, signals, -1)
            _add(sums, key[0], task, signals, 1)
        return sums


def _signals_of(state: State, canary_id: str) -> list[pb.Signal]:
    return [score.signal for score in (running(state, canary_id) or pb.Tally()).signals]


def as_counts(rows: Iterable[tuple[CountsKey, Mapping[str, Any]]]) -> dict[str, pb.Counts]:
    """Totals as the rules read them, by `counts_key`."""
    found: dict[str, pb.Counts] = defaultdict(pb.Counts)
    scores: dict[tuple[str, str], pb.ScoreTally] = {}
    for (canary, name, settled, percent), fields in rows:
        counts = found[counts_key(canary)]
        stages = counts.stages
        if name:
            if (score := scores.get((canary, name))) is None:
                score = scores[canary, name] = counts.scores.add(signal=pb.Signal(name=name))
            stages = score.settled if settled else score.stages
        stages.add(percent=percent, **fields)
    return found


def scores_of(task: pb.CanaryTask) -> dict[str, bool]:
    """Whether the task has failed, for each name that it has a score of."""
    return dict.fromkeys(task.passed_scores[:], False) | dict.fromkeys(task.failed_scores[:], True)


class _Fields(NamedTuple):
    """What one arm's counts are called in a `Stage`."""

    runs: str
    failures: str
    cost_usd: str
    seconds: str
    unscored: str


_LIVE, _CANARY = (
    _Fields(*(f"{arm}_{name}" for name in _Fields._fields)) for arm in ("live", "canary")
)


def _add(
    sums: Sums, canary: str, task: pb.CanaryTask, signals: Sequence[pb.Signal], sign: int
) -> None:
    if not task.run_id:
        return
    arm, percent = _CANARY if task.on_canary else _LIVE, task.percent
    own = sums[canary, "", False, percent]
    if not task.end_time:
        own["canary_unfinished"] += sign if task.on_canary else 0
        return
    _count(own, arm, task.failed, sign)
    own[arm.cost_usd] += sign * task.cost_usd
    own[arm.seconds] += sign * task.seconds
    scores = scores_of(task) if task.passed_scores or task.failed_scores else {}
    if task.judged or scores.keys() - {LABELS}:
        own["judged"] += sign
    if scores and task.on_canary and not task.failed:
        undeclared = set(task.failed_scores).difference(signal.name for signal in signals)
        own["canary_disputed"] += sign if undeclared else 0
    for name, failed in scores.items():
        _count(sums[canary, name, False, percent], arm, failed, sign)
    for name in task.settled[:]:
        if name in scores:
            _count(sums[canary, name, True, percent], arm, scores[name], sign)
        else:
            sums[canary, name, True, percent][arm.unscored] += sign


def _count(stage: dict[str, float], arm: _Fields, failed: bool, sign: int) -> None:
    stage[arm.runs] += sign
    stage[arm.failures] += sign if failed else 0
