"""Runs a trial on the models that it is meant for, among what is live around it."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import PlaygateError, Reason
from playgate.names import fold, kind_of, name_of
from playgate.prompt import render
from playgate.quoting import quote
from playgate_kernel.domain.access.holding import closure, holders
from playgate_kernel.domain.changes.trials import Trial
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.messages import copy
from playgate_kernel.domain.state import State
from playgate_kernel.log import files
from playgate_kernel.store import Store
from playgate_models.evals.runner import (
    MAX_FILES_READ,
    MAX_TEXT,
    NO_MODEL,
    not_run,
    obstacle,
    run_case,
)
from playgate_models.evals.setting import Load, Setting
from playgate_models.evals.triggers import MAX_NEIGHBOURS
from playgate_models.model import Models, capped


class Side(NamedTuple):
    setting: Setting
    models: list[str]  # As agents name them. One that the operator has not named means the default.


class Prepared(NamedTuple):
    ref: pb.CaseRef
    case: pb.Case
    proposed: Side
    live: Side | None  # For an untried case.


def prepare(state: State, trials: Iterable[Trial], rules: int) -> Iterator[Prepared]:
    subjects: dict[tuple[str, str], _Subject] = {}
    for trial in trials:
        key = trial.ref.resource, trial.ref.agent
        subject = subjects[key] = subjects.get(key) or _Subject(state, trial, rules)
        yield Prepared(trial.ref, trial.case, *subject.sides(trial))


class _Subject:
    """What the trials of one skill or agent share, worked out only if one of them needs it."""

    def __init__(self, state: State, first: Trial, rules: int) -> None:
        self._state, self._ref, self._content, self._rules = state, first.ref, first.content, rules
        self._proposed = self._side(first.content, first.rules, self._models(first.ref.model))

    def sides(self, trial: Trial) -> tuple[Side, Side | None]:
        def for_case(side: Side) -> Side:
            setting = replace(side.setting, home=trial.home if self._rules >= 2 else pb.Skill())
            if trial.case.HasField("should_trigger"):
                setting = replace(setting, neighbours=self._neighbours)
            if trial.case.mocks:
                setting = replace(setting, declared=self._declared(setting.skill, trial.case))
            return side._replace(setting=setting)

        return for_case(self._proposed), for_case(self._live) if trial.ref.untried else None

    def _side(self, content: pb.Content, rules: int, models: list[str]) -> Side:
        skill = copy(as_skill(content))
        del skill.evals[:], skill.case_sources[:]
        if self._rules < 2:
            del skill.files[:]  # Its failures are remembered against its prompt alone.
        prompt = content.agent.prompt if content.HasField("agent") else render(skill, rules=rules)
        for kit in content.agent.toolkits:
            skill.tools.extend(self._live_content(f"toolkit/{kit}").toolkit.tools)
        return Side(Setting(prompt, skill, skill, name=name_of(self._ref.resource)), models)

    @cached_property
    def _live(self) -> Side:
        live = self._state.resource(self._ref.resource).live
        present = self._live_content(self._ref.agent).agent.model if self._ref.agent else ""
        return self._side(content_of(live), live.rules_version, self._models(present))

    def _models(self, agents_model: str) -> list[str]:
        if self._ref.agent:
            return [agents_model]
        if self._content.HasField("agent"):
            return [self._content.agent.model]
        return sorted({agent.model for agent in self._holders}) or [""]

    @cached_property
    def _holders(self) -> list[pb.Agent]:
        return [content_of(each.live).agent for each in holders(self._state, self._ref.resource)]

    @cached_property
    def _neighbours(self) -> dict[str, pb.Playbook]:
        held = (f"skill/{name}" for agent in self._holders for name in agent.skills)
        others = closure(self._state, held) - {fold(self._ref.resource)}
        return {
            name_of(name): self._live_content(name).skill.playbook
            for name in sorted(others)[:MAX_NEIGHBOURS]
            if kind_of(name) == "skill"
        }

    def _declared(self, skill: pb.Skill, case: pb.Case) -> dict[str, pb.Tool]:
        names = map(fold, (*skill.tools, *(mock.tool for mock in case.mocks)))
        return {name: self._live_content(f"tool/{name}").tool for name in names}

    def _live_content(self, resource: str) -> pb.Content:
        return content_of(self._state.resource(resource).live)


def stored_files(store: Store, unstored: Mapping[str, bytes] | None = None) -> Load:
    async def load(digest: str) -> bytes:
        if unstored and digest in unstored:
            return unstored[digest]
        try:
            return await store.query(partial(files.whole, digest))
        except LookupError:
            message = "It has not been uploaded. Send it with the draft."
            raise PlaygateError(Reason.NOT_FOUND, message) from None

    return load


def without_model(trial: Trial) -> pb.EvalResult:
    result = not_run(trial.case, obstacle(trial.case, trial.home) or NO_MODEL)
    result.case.CopyFrom(trial.ref)
    return result


async def run(models: Models | None, prepared: Prepared, load: Load) -> pb.EvalResult:
    ref, case = prepared.ref, prepared.case
    if models and ref.model and ref.model not in models.named:
        why = (
            f"The operator has not named the model {quote(ref.model)}, so the server may not use "
            "it. Have it added to PLAYGATE_MODELS, and re-run the evals."
        )
        return not_run(case, why)
    result = await _on_each(models, prepared.proposed, case, load)
    if prepared.live == prepared.proposed:  # As when only the cases change.
        result.live_outcome = result.outcome
    elif prepared.live and result.outcome == pb.OUTCOME_FAILED:
        result.live_outcome = (await _on_each(models, prepared.live, case, load)).outcome
    return result


async def _on_each(models: Models | None, side: Side, case: pb.Case, load: Load) -> pb.EvalResult:
    """It passes only if it passes on every model. The worst result speaks for them all."""
    setting = replace(side.setting, load=load)
    if models is None:
        return await run_case(None, setting, case)
    chosen = dict.fromkeys(models.named.get(name, models.default) for name in side.models)
    results = await asyncio.gather(*(run_case(m, setting, case, models.judge) for m in chosen))
    order = [pb.OUTCOME_FAILED, pb.OUTCOME_NOT_RUN, pb.OUTCOME_PASSED]
    worst = copy(min(results, key=lambda result: order.index(result.outcome)))
    if len(results) > 1:
        if worst.detail and worst.model:
            worst.detail = capped(f"On {worst.model}: {worst.detail}", MAX_TEXT)
        worst.model = capped(", ".join(each.model for each in results if each.model), MAX_TEXT)
        worst.input_tokens = min(sum(each.input_tokens for each in results), 2**32 - 1)
        worst.output_tokens = min(sum(each.output_tokens for each in results), 2**32 - 1)
        read = sorted({path for each in results for path in each.files_read})
        worst.files_read[:] = read[:MAX_FILES_READ]
    return worst
