"""What a change to a skill makes looser, for a reviewer to look at twice."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from playgate import v1 as pb
from playgate.cases import CaseFiles
from playgate.names import word_for
from playgate.steps import ordered
from playgate.templates import Form, Templates
from playgate_kernel.domain.kinds.findings import PROSE_CHANGED, Found, gained, words

_STEPS = "playbook.steps"
_INPUTS = "playbook.inputs"
_TEXT_TYPES = (pb.INPUT_TYPE_UNSPECIFIED, pb.INPUT_TYPE_STRING)


def skill_findings(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    detectors = playbook_findings, _reach, _scripts, case_findings
    return chain.from_iterable(detect(before, after) for detect in detectors)


def playbook_findings(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    old, new = before.playbook, after.playbook
    return chain(
        _prose(old, new),
        _steps(old, new),
        _order(old, new),
        _shell_forms(old, new),
        _inputs(old, new),
        _outputs(old, new),
    )


def _prose(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    for field, noun in ("guardrails", "guardrail"), ("approval_points", "approval point"):
        was, now = getattr(old, field)[:], getattr(new, field)[:]
        if was == now:
            continue
        kept = set(map(words, now))
        for text in dict.fromkeys(map(words, was)):
            if text and text not in kept:
                sentence = f"The {noun} {{}} was removed or reworded."
                yield Found(f"playbook.{field}", sentence, (text,))
    if old.instructions != new.instructions:
        for line in _lines(old.instructions) - _lines(new.instructions):
            sentence = "The line {} was removed or reworded."
            yield Found("playbook.instructions", sentence, (line,), PROSE_CHANGED)


def _steps(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    was, now = old.steps[:], {step.name: step for step in new.steps[:]}
    added = now.keys() - {step.name for step in was}
    # A step that is gone may be back under a new name, and must not shed a dependency that way.
    inherited = {name for each in added for name in now[each].requires}
    for step in was:
        if (kept := now.get(step.name)) == step:
            continue
        name = (step.name,)
        if kept is None:
            if _gated(step):
                yield Found(_STEPS, "The gated step {} was removed.", name)
            required = inherited if added else set(step.requires)
            kept = pb.Step()
        else:
            yield from _kept_step(step, kept)
            required = set(kept.requires)
        for other in step.requires:
            if other not in required:
                yield Found(_STEPS, "The step {} no longer requires {}.", (step.name, other))
        if step.script and kept.script != step.script:
            yield Found(_STEPS, "The step {} lost its check script {}.", (step.name, step.script))
        if step.output_schema and kept.output_schema != step.output_schema:
            yield Found(_STEPS, "The output schema of the step {} was dropped or changed.", name)


def _kept_step(old: pb.Step, new: pb.Step) -> Iterator[Found]:
    name = (old.name,)
    # A review comes after the step, so in place of a confirmation it lets the step run unasked.
    unasked = (old.gate, new.gate) == (pb.GATE_CONFIRM, pb.GATE_REVIEW)
    if unasked or (_gated(old) and new.gate < old.gate):
        was, now = (word_for(pb.Gate, step.gate or pb.GATE_NONE) for step in (old, new))
        yield Found(_STEPS, f"The gate of the step {{}} was lowered from {was} to {now}.", name)
    if old.call != new.call:
        yield Found(_STEPS, "The call that the step {} makes was changed.", name)
    if _gated(old) and words(old.do) != words(new.do):
        yield Found(_STEPS, "The gated step {} was reworded.", name, PROSE_CHANGED)


def _order(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    """A refused gate halts the run, so it guards every later step, required or not."""
    if not any(map(_gated, old.steps[:])):
        return
    place = {step.name: index for index, step in enumerate(ordered(new.steps))}
    last_gate, last_place = "", -1
    for step in ordered(old.steps):
        if step.name not in place:
            continue
        if place[step.name] < last_place:
            sentence = "The step {} now runs ahead of the gated step {}."
            yield Found(_STEPS, sentence, (step.name, last_gate))
        elif _gated(step):
            last_gate, last_place = step.name, place[step.name]


def _shell_forms(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    # By step, because a command that moves to another step may leave its gate behind.
    if b"{{shell:" not in new.SerializeToString():  # As in most playbooks.
        return
    for name, form in Counter(_commands(new)) - Counter(_commands(old)):
        yield Found(_STEPS, "The step {} has a new shell form: {}.", (name, form.text))


def _commands(playbook: pb.Playbook) -> list[tuple[str, Form]]:
    templates = Templates(playbook)
    return [
        (step.name, form)
        for step in playbook.steps
        for _, form in templates.forms(step)
        if form.kind == "shell"
    ]


def _inputs(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    if old.inputs == new.inputs:
        return
    now = {each.name: each for each in new.inputs}
    for was in old.inputs:
        name = (was.name,)
        kept = now.get(was.name)
        if kept is None:
            if any(_loosenings(was, pb.Input())):
                yield Found(_INPUTS, "The input {} was removed, and its limits with it.", name)
            continue
        for how in _loosenings(was, kept):
            yield Found(_INPUTS, f"The input {{}} {how}.", name)
        if was.HasField("default") and was.default != kept.default:
            sentence = "The default of the input {} is no longer {}."
            yield Found(_INPUTS, sentence, (was.name, was.default), PROSE_CHANGED)


def _loosenings(old: pb.Input, new: pb.Input) -> Iterator[str]:
    if old.required and not new.required:
        yield "is no longer required"
    elif old.required and new.HasField("default") and not old.HasField("default"):
        yield "now has a default, so it need not be given"
    # A list takes several of the values of which text took one.
    if old.type != new.type and (old.type not in _TEXT_TYPES or new.type == pb.INPUT_TYPE_ARRAY):
        yield "has another type"
    if old.enum and not (new.enum and set(new.enum) <= set(old.enum)):
        yield "allows more values"
    if old.HasField("min") and not (new.HasField("min") and new.min >= old.min):
        yield "allows smaller numbers"
    if old.HasField("max") and not (new.HasField("max") and new.max <= old.max):
        yield "allows larger numbers"


def _outputs(old: pb.Playbook, new: pb.Playbook) -> Iterator[Found]:
    if old.outputs == new.outputs:
        return
    required = {output.name for output in new.outputs if output.required}
    for output in old.outputs:
        if output.required and output.name not in required:
            yield Found("playbook.outputs", "The output {} is no longer required.", (output.name,))


def _reach(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    yield from gained(before, after, "tools", "tool")
    yield from gained(before, after, "calls", "callable skill")
    yield from gained(before, after, "permissions", "permission")
    if after.risk < before.risk:
        was, now = (word_for(pb.Risk, skill.risk) for skill in (before, after))
        yield Found("risk", f"The risk tier was lowered from {was} to {now}.", ())


def _scripts(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    if before.files == after.files:
        return
    old, new = ({file.path: file.digest for file in skill.files} for skill in (before, after))
    for path in dict.fromkeys(step.script for step in before.playbook.steps):
        if old.get(path) != new.get(path):
            yield Found("files", "The file of the check script {} was changed.", (path,))


def case_findings(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    if before.evals == after.evals:
        return
    now = {case.name: case for case in after.evals}
    for case in before.evals:
        if case.name not in now:
            yield Found("evals", "The case {} was removed.", (case.name,))
        elif now[case.name] != case:
            yield Found("evals", "The case {} was altered.", (case.name,))


def _gated(step: pb.Step) -> bool:
    return step.gate > pb.GATE_NONE


def _lines(text: str) -> Counter[str]:
    return Counter(filter(None, map(words, text.splitlines())))


def changed_inputs(before: pb.Skill, after: pb.Skill) -> Iterator[Found]:
    if before.case_sources != after.case_sources:
        old, new = CaseFiles(before), CaseFiles(after)
        for case in before.evals:
            if old.inputs_digest(case) != new.inputs_digest(case):
                yield Found("evals", "The input files of the case {} were altered.", (case.name,))
