"""Scores: which are taken, and which canaries they count for. Like runs, they are no events."""

from collections.abc import Iterator
from typing import NamedTuple

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold
from playgate_kernel.domain.access import authority, reading
from playgate_kernel.domain.access.holding import holders
from playgate_kernel.domain.canaries.tasks import Tasks, scores_of
from playgate_kernel.domain.kinds.signals import score_name_problems
from playgate_kernel.domain.lookup import find_change, find_resource, find_run
from playgate_kernel.domain.runs.reports import MAX_TASK_ID, may_report
from playgate_kernel.domain.state import State
from playgate_kernel.domain.streams import run_stream
from playgate_kernel.domain.wellformed import name_problems

MAX_SCORES_OF_A_TASK = 50


class Score(NamedTuple):
    """A score that has been checked. Names are in folded case."""

    skill: str
    task: str
    name: str
    passed: bool
    canaries: tuple[str, ...]


class Checked(NamedTuple):
    scores: dict[int, Score]
    refused: dict[int, PlaygateError]


def require_scorer(who: pb.Principal) -> None:
    if not (may_report(who) or pb.ROLE_SCORER in who.access.roles):
        raise authority.not_allowed(who, "report scores", "an admin; a runtime; an agent; a scorer")


def task_of(run: pb.Run) -> str:
    """What a run's scores are kept under. One with no task can still be scored by its id."""
    return run.task_id or run_stream(run.id)


def check(state: State, who: pb.Principal, request: pb.ReportScoresRequest) -> Checked:
    state.require(pb.RunRecord, {run_stream(s.run_id) for s in request.scores if s.run_id})
    checked = Checked({}, {})
    canaries: dict[str, tuple[str, ...]] = {}
    for index, score in enumerate(request.scores):
        try:
            refuse_any(_problems(score))
            skill, task = fold(score.skill), score.task_id
            if score.run_id:
                run = find_run(state, score.run_id).run
                skill, task = fold(run.skill), task_of(run)
            if skill not in canaries:
                canaries[skill] = _canaries_scored(state, who, f"skill/{skill}")
            passed = score.verdict == pb.VERDICT_PASS
            checked.scores[index] = Score(skill, task, fold(score.name), passed, canaries[skill])
        except PlaygateError as error:
            checked.refused[index] = error
    return checked


def _problems(score: pb.Score) -> Iterator[Problem]:
    if score.run_id:
        if score.skill or score.task_id:
            yield Problem("run_id", "cannot be given with a skill or a task; give one or the other")
    else:
        yield from name_problems("skill", score.skill)
        if not 0 < len(score.task_id) <= MAX_TASK_ID:
            yield Problem("task_id", f"must have 1 to {MAX_TASK_ID} characters; or give a run's id")
    yield from score_name_problems(score.name)
    if score.verdict not in (pb.VERDICT_PASS, pb.VERDICT_FAIL):
        yield Problem("verdict", "must be pass or fail")


def _canaries_scored(state: State, who: pb.Principal, skill: str) -> tuple[str, ...]:
    """The skill's own canary, and those of the agents that hold it."""
    if pb.ROLE_SCORER not in who.access.roles:
        reading.require_served(state, who, skill)
    resources = find_resource(state, skill), *holders(state, skill)
    canaries = tuple(each.canary.change_id for each in resources if each.canary.change_id)
    for change_id in canaries:
        if who.name in find_change(state, change_id).authors:
            doing = f"score the canary of change {change_id}, being among its authors"
            raise authority.not_allowed(who, doing, "any other runtime or scorer")
    return canaries


def enter(tasks: Tasks, score: Score) -> bool:
    """Whether it is the first of its name for its task under any canary."""
    keys = [(canary, score.task) for canary in score.canaries]
    for known in (scores_of(tasks.get(key)) for key in keys):
        if len(known) >= MAX_SCORES_OF_A_TASK and score.name not in known:
            raise PlaygateError(
                Reason.LIMIT_REACHED, f"The task has {MAX_SCORES_OF_A_TASK} scores already."
            )
    firsts = [tasks.score(key, score.name, score.passed) for key in keys]
    return any(firsts)
