"""Which cases apply to a change, and what each is tried on."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from playgate import v1 as pb
from playgate.cases import CaseFiles, as_skill, can_pass, seen_digest
from playgate.names import digest, fold, kind_of
from playgate.prompt import render
from playgate_kernel.domain.access.holding import closure
from playgate_kernel.domain.effort import spend
from playgate_kernel.domain.lookup import base_content, content_of, find_revision
from playgate_kernel.domain.state import State


class Trial(NamedTuple):
    ref: pb.CaseRef
    case: pb.Case
    content: pb.Content  # The skill or agent to try it on.
    home: pb.Skill  # The revision that the case comes from, which gives its input files.
    rules: int  # Those that word the prompt.


def by_digest(resource: str, holder: pb.Skill, rules: int) -> dict[str, pb.Case]:
    """A case with other input files is another case."""
    name, files = fold(resource).encode(), CaseFiles(holder)
    found = {}
    spend(len(holder.evals) + len(holder.case_sources))
    for case in holder.evals:
        inputs = files.inputs_digest(case) if rules >= 2 and holder.case_sources else ""
        found[digest(name + b"\0" + case.SerializeToString() + inputs.encode())[:32]] = case
    return found


def is_evaluated(part: pb.Part) -> bool:
    return bool(part.prompt_digest)


def untried_cases(revision: pb.Revision, rules: int) -> Collection[str]:
    """Those that 0.1.0 stored and could not run, and that no promoted revision has answered."""
    if rules < 2 or revision.rules_version >= 2:
        return set(revision.untried_cases[:])
    cases = by_digest(revision.resource, content_of(revision).skill, rules)
    return {key for key, case in cases.items() if case.needs}


def trials_of(state: State, parts: Sequence[pb.Part]) -> Iterator[Trial]:
    """Those that are due for parts that are filed now."""
    for part in filter(is_evaluated, parts):
        yield from _own(state, part, state.rules)
        if part.base and _has_new_model(state, part):
            held = closure(state, (f"skill/{name}" for name in content_of(part).agent.skills))
            for skill in sorted(held):
                yield from _held(state, parts, part, skill, state.resource(skill).live.version)


def filed_trials(state: State, change: pb.Change, part: pb.Part) -> Iterator[Trial]:
    """A part's trials as they were filed, though an agent's skills may have moved on since."""
    if is_evaluated(part):
        yield from _own(state, part, change.rules_version)
    if kind_of(part.resource) == "agent":
        held = {(ref.resource, ref.version) for ref in change.cases if ref.agent == part.resource}
        for skill, version in sorted(held):
            yield from _held(state, change.parts, part, skill, version)


def _has_new_model(state: State, part: pb.Part) -> bool:
    if kind_of(part.resource) != "agent":
        return False
    return content_of(part).agent.model != base_content(state, part).agent.model


def _own(state: State, part: pb.Part, rules: int) -> Iterator[Trial]:
    content, cases_only = content_of(part), part.scope == pb.SCOPE_CASES
    live = state.resource(part.resource).live
    known, untried = set(live.known_failures[:]), untried_cases(live, rules)
    model = content.agent.model if _has_new_model(state, part) else ""
    # The base's cases apply whatever the proposal does with them, so it cannot ease its checks.
    homes = [content] if cases_only else [base_content(state, part), content]
    if part.scope == pb.SCOPE_PLAYBOOK:  # It has just the base's cases.
        del homes[1]
    seen: set[str] = set()
    unrun: set[str] = set()
    for home in map(as_skill, homes):
        # An import can now make more of a case that could not run. Its successor is untried too.
        succeeded = set(unrun)
        for key, case in by_digest(part.resource, home, rules).items():
            if key in seen:
                continue
            seen.add(key)
            if key in untried or (rules >= 2 and not can_pass(case)):
                unrun.add(case.name)
            ref = pb.CaseRef(
                resource=part.resource,
                name=case.name,
                digest=key,
                blocking=not cases_only and key not in known,
                known_failure=key in known,
                model=model,
                untried=(key in untried or case.name in succeeded) and can_pass(case),
            )
            yield Trial(ref, case, content, home, rules)


def _held(
    state: State, parts: Sequence[pb.Part], agent: pb.Part, skill: str, version: int
) -> Iterator[Trial]:
    """A skill's cases on the new model of an agent that holds it."""
    part, rules = next((p for p in parts if fold(p.resource) == fold(skill)), None), state.rules
    if part is None:
        if not version:
            return
        revision = find_revision(state, skill, version)
        part = pb.Part(resource=revision.resource, content=revision.content)
        rules = revision.rules_version
    model, tried = content_of(agent).agent.model, content_of(part).skill
    shown = seen_digest(render(tried, rules=rules), tried.files)
    for trial in _own(state, part, state.rules):
        ref = trial.ref
        ref.digest = digest(f"{ref.digest}\0{shown}\0{fold(agent.resource)}\0{model}".encode())[:32]
        ref.blocking = not ref.known_failure
        ref.agent, ref.model, ref.version = agent.resource, model, version
        yield trial._replace(rules=rules)
