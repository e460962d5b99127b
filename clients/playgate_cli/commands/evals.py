"""Add eval cases to a skill, or run them."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

import typer

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import Reason
from playgate.names import kind_of
from playgate_cli import lookup, options, terminal
from playgate_cli.card import evals
from playgate_cli.filing import Filing, require_passes
from playgate_cli.options import Check, Skill, Why, argument, invalid, option, pairs
from playgate_cli.session import Session
from playgate_cli.terminal import progress, say
from playgate_client.describe import outcomes


def _repeated(metavar: str, about: str, flag: str) -> Any:
    return option(metavar, f"{about} Repeatable.", flag)


def add(
    session: Session,
    filing: Filing,
    skill: Skill,
    ask: Annotated[str, option("TEXT", "What the model is asked.", "--ask")] = "",
    name: Annotated[
        str, option("NAME", "The case's name. By default, taken from --ask.", "--name")
    ] = "",
    expect: Annotated[
        list[str] | None,
        _repeated("TOOL[:TARGET]", "A step that the plan must include.", "--expect"),
    ] = None,
    match: Annotated[
        str,
        option("HOW", "prefix: the plan starts with those steps. contains: it has them anywhere."),
    ] = "",
    contains: Annotated[
        list[str] | None, _repeated("TEXT", "The answer must contain this.", "--contains")
    ] = None,
    lacks: Annotated[
        list[str] | None, _repeated("TEXT", "The answer must not contain this.", "--not-contains")
    ] = None,
    regex: Annotated[
        list[str] | None, _repeated("PATTERN", "The answer must match this.", "--regex")
    ] = None,
    criterion: Annotated[
        list[str] | None,
        _repeated("TEXT", "A judge model must find this true of the answer.", "--criterion"),
    ] = None,
    calls: Annotated[
        list[str] | None, _repeated("TOOL", "The model must call this tool.", "--calls")
    ] = None,
    avoids: Annotated[
        list[str] | None, _repeated("TOOL", "The model must not call this tool.", "--not-calls")
    ] = None,
    reads: Annotated[
        list[str] | None,
        _repeated("PATH", "The model must read this file of the skill.", "--reads"),
    ] = None,
    mocks: Annotated[
        list[str] | None, _repeated("TOOL=TEXT", "What the mocked tool returns.", "--mock")
    ] = None,
    inputs: Annotated[
        list[str] | None, _repeated("NAME=VALUE", "One of the playbook's inputs.", "--input")
    ] = None,
    triggers: Annotated[
        bool | None,
        typer.Option("--triggers/--not-triggers", help="Whether the model should pick this skill."),
    ] = None,
    file: Annotated[str, option("FILE", "Take the cases from this file instead.", "--file")] = "",
    reason: Why = "",
) -> None:
    """Propose a new eval case for a skill or `agent/NAME`: a question, and what to expect."""
    steps = (step.partition(":") for step in expect or ())
    case = pb.Case(
        name=name or "-".join(re.findall(r"[^\W_]+", ask.lower())[:6])[:64],
        ask=ask,
        expect=[pb.PlanStep(tool=tool.strip(), target=target.strip()) for tool, _, target in steps],
        match=options.choice(pb.Match, match),
        checks=[
            *(pb.Check(contains=text) for text in contains or ()),
            *(pb.Check(contains=text, negate=True) for text in lacks or ()),
            *(pb.Check(regex=pattern) for pattern in regex or ()),
            *(pb.Check(criterion=text) for text in criterion or ()),
            *(pb.Check(called=pb.CallMatch(tool=tool)) for tool in calls or ()),
            *(pb.Check(called=pb.CallMatch(tool=tool), negate=True) for tool in avoids or ()),
            *(pb.Check(read=path) for path in reads or ()),
        ],
        mocks=[pb.Mock(tool=tool, returns=[text]) for tool, text in pairs("--mock", mocks)],
        inputs=[pb.NamedText(name=key, text=text) for key, text in pairs("--input", inputs)],
        should_trigger=triggers,
    )
    if file and case != pb.Case():
        raise invalid("--file supplies complete cases. Leave out --ask and the other case options.")
    if not (file or (ask and (case.expect or case.checks or triggers is not None))):
        raise invalid("Give --ask with --expect or a check such as --contains, or give --file.")
    live = _live(session, skill)
    holder, cases, blobs = deepcopy(as_skill(live.content)), [case], dict[str, bytes]()
    if file:
        from playgate_authoring.formats.case_inputs import read_cases_into

        notes: list[str] = []
        cases, blobs = read_cases_into(holder, file, notes)
        for text in notes:
            terminal.note(text)
    draft = pb.Draft(resource=live.revision.resource)
    if len(cases) == 1 and not blobs:
        draft.add_case.CopyFrom(cases[0])
    else:
        draft.base = live.revision.version
        spec = getattr(draft.content, kind_of(draft.resource))
        spec.evals.extend([*holder.evals, *cases])
        spec.case_sources.extend(holder.case_sources)
        draft.update_mask.paths.extend(["evals", "case_sources"])
    named = f"the case {cases[0].name}" if len(cases) == 1 else f"{len(cases)} cases"
    filing.propose(draft, reason or f"Add {named}", blobs=blobs)


def _live(session: Session, name: str) -> pb.GetRevisionResponse:
    """An agent's bare name stands for its only skill, as in other commands."""
    is_agent = name.startswith("agent/")
    return session.client.get_revision(resource=name) if is_agent else lookup.skill(session, name)


def run(
    session: Session,
    skill: Skill,
    file: Annotated[
        str, argument("FILE", "A playbook or a manifest. By default, the live revision.")
    ] = "",
    check: Check = False,
) -> None:
    """Run the eval cases of a skill or `agent/NAME`, without proposing a change."""
    draft = _trial(session, skill, file)
    results, files = [], []
    if file:
        from playgate_authoring import exporting

        files = exporting.for_preview(exporting.files_beside(draft, Path(file)).values())
    with progress("Running evals") as advance:
        for ended in session.client.try_evals(draft=draft, files=files):
            results.append(ended.result)
            advance(len(results), ended.total)
    results.sort(key=lambda result: result.case.name)
    if session.json:
        terminal.json({"results": list(map(terminal.plain, results))})
    else:
        for result in results:
            evals.of_trial(result)
        say()
        say(f"{outcomes(result.outcome for result in results)}. Nothing was filed.")
    if check:
        require_passes(list(map(_standing, results)))


def _standing(result: pb.EvalResult) -> pb.Standing:
    standing = pb.Standing(case=result.case, outcome=result.outcome)
    standing.case.known_failure |= result.live_outcome == pb.OUTCOME_FAILED
    return standing


def _trial(session: Session, skill: str, file: str) -> pb.Draft:
    if not file:
        return pb.Draft(resource=_live(session, skill).revision.resource)
    from playgate_authoring import drafts

    resource = options.resource(skill)  # A manifest may bring a skill that is not live yet.
    with lookup.ignoring(Reason.NOT_FOUND):
        resource = _live(session, skill).revision.resource
    return drafts.of_either(resource, file, whole=False)


COMMANDS = {"add": add, "run": run}
