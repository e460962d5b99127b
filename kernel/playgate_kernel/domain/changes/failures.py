"""Prompts that failed a case or were rejected, so that filing one again hides nothing."""

from collections import defaultdict
from collections.abc import Iterable

from playgate import v1 as pb
from playgate.checks import has_checks, lists_check, reference
from playgate.names import digest, fold
from playgate_kernel.domain.changes.progress import progress_of
from playgate_kernel.domain.declarations import marks
from playgate_kernel.domain.lookup import open_change
from playgate_kernel.domain.state import State

_EVER = ""  # A marker among a prompt's cases: it has failed or been rejected. Never cleared.


def prompt_keys(part: pb.Part) -> list[str]:
    """Its own key, then those under which earlier rules remembered the same playbook."""
    digests = part.prompt_digest or part.digest, *part.earlier_prompt_digests[:]
    return [f"{fold(part.resource)}@{each}" for each in digests]


def failing_cases(state: State, change: pb.Change) -> set[str]:
    """What its prompts have failed, and what it carries, under its id, from earlier attempts."""
    keys = [key for part in change.parts for key in prompt_keys(part)]
    keys += {_model_key(case) for case in change.cases if case.agent}
    return _failing(state, change.id, *keys)


def with_failures(changes: Iterable[pb.Change], state: State) -> State:
    """Asks at once for what `failing_cases` would ask of each change to a single resource."""
    tried = (each for each in changes if len(each.parts) == 1 and (each.cases or has_checks(each)))
    keys = [key for each in tried for key in (each.id, *prompt_keys(each.parts[0]))]
    state.require(pb.Failures, keys)
    return state


def _model_key(case: pb.CaseRef) -> str:
    """For a skill's case on an agent's new model. The case's digest covers the skill."""
    return f"{fold(case.agent)}@model/{digest(case.model.encode())}"


def live_has_passed(state: State, case: pb.CaseRef) -> bool:
    """One pass of an untried case lasts, or a proposer could try until the live revision slips."""
    return state.fails(_live_key(case), fold(case.name))


def _live_key(case: pb.CaseRef) -> str:
    """Unlike other keys, this one lists cases that were passed."""
    return f"{fold(case.resource)}@live"


def has_failed_before(state: State, part: pb.Part) -> bool:
    """Whether its prompt has ever failed a case or been rejected."""
    return any(state.failing(prompt_keys(part)).values())


def _failing(state: State, *keys: str) -> set[str]:
    return set().union(*state.failing(keys).values()) - {_EVER}


@marks("eval_recorded")
def _remember_result(state: State, event: pb.Event) -> None:
    result = event.eval_recorded.result
    if result.outcome == pb.OUTCOME_NOT_RUN and result.attempt == 1 and not result.live_outcome:
        return  # It says nothing new, and there is no earlier attempt to carry a failure from.
    progress, case = progress_of(state, event.stream), result.case
    assert progress is not None
    keys = [_model_key(case)] if case.agent else prompt_keys(progress.parts[case.resource])
    _remember(state, progress.base, keys, case.digest, result.outcome)
    if result.live_outcome == pb.OUTCOME_PASSED:
        state.mark(_live_key(case), fold(case.name), failing=True)


@marks("check_reported")
def _remember_check(state: State, event: pb.Event) -> None:
    change, result = open_change(state, event), event.check_reported.result
    for part in change.parts:
        if lists_check(part, result.name):
            check = reference(part, result.name).digest
            _remember(state, change, prompt_keys(part), check, result.outcome)


def _remember(state: State, change: pb.Change, keys: list[str], case: str, outcome: int) -> None:
    key, *earlier = keys
    carried = [change.id] if change.attempt > 1 else []
    if outcome == pb.OUTCOME_PASSED:
        for cleared in (key, *earlier, *carried):
            state.mark(cleared, case, failing=False)
    elif outcome == pb.OUTCOME_FAILED or (carried and state.fails(change.id, case)):
        _mark_failing(state, key, [_EVER, case])


@marks("change_amended")
def _carry_failures(state: State, event: pb.Event) -> None:
    change = open_change(state, event)
    _mark_failing(state, change.id, failing_cases(state, change))


@marks("change_rejected")
def _remember_rejection(state: State, event: pb.Event) -> None:
    change = open_change(state, event)
    # A case's digest is of one resource, so there is no need to copy it to a module's others.
    resource_of = {result.case.digest: result.case.resource for result in change.results}
    carried = defaultdict(list)
    for case in _failing(state, change.id) if change.attempt > 1 else ():
        carried[resource_of.get(case)].append(case)
    for part in change.parts:
        if part.prompt_digest and part.scope != pb.SCOPE_CASES:
            cases = [_EVER, *carried[part.resource], *carried[None]]
            _mark_failing(state, prompt_keys(part)[0], cases)
            # The last key leaves out the files: a rejected playbook stays so beside other files.
            _mark_failing(state, prompt_keys(part)[-1], [_EVER])


def _mark_failing(state: State, key: str, cases: Iterable[str]) -> None:
    for case in cases:
        state.mark(key, case, failing=True)
