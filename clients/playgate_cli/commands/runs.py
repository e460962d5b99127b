"""Report runs, read them, and see how each revision does."""

from collections.abc import Iterator
from typing import Annotated

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_cli import lookup, options, times
from playgate_cli.options import Limit, argument, invalid, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import (
    Styled,
    bold,
    dim,
    fields,
    green,
    hang,
    heading,
    red,
    say,
    table,
    yellow,
)
from playgate_client.describe import count, rate, short, word

Id = Annotated[str, argument("ID", "The run's id, or a unique prefix of it.")]
_VERDICTS = f"One of: {options.choices(pb.Verdict)}."
_BATCH_RUNS, _BATCH_BYTES = 1000, 3 << 20


def report(
    session: Session,
    file: Annotated[str, argument("FILE", "Runs as YAML or JSON, or a validation_report.json.")],
    skill: Annotated[str, option("NAME", "The skill, if the file names none.", "--skill")] = "",
    version: Annotated[int | None, number("Its revision, likewise.", "--version")] = None,
    agent: Annotated[str, option("NAME", "The agent, likewise.", "--agent")] = "",
    task: Annotated[str, option("ID", "The task, likewise.", "--task")] = "",
) -> None:
    """Record runs. A bad one is refused by its place in the file, and the rest are kept."""
    reports = _read(file)
    for run in (each.run for each in reports):
        run.skill, run.version = run.skill or skill, run.version or version or 0
        run.agent, run.task_id = run.agent or agent, run.task_id or task
    if not any(each.run.skill and each.run.version for each in reports):
        raise invalid(f"{file} does not say which revision ran. Give --skill and --version.")
    receipt, sent = pb.Receipt(), 0
    for batch in _batches(reports):
        answer = session.client.report_runs(reports=batch)
        for refused in answer.refused_runs:
            refused.index += sent
        receipt.MergeFrom(answer)
        sent += len(batch)
    kept = sent - len(receipt.refused_runs)
    if not session.printed_json(receipt):
        say(f"Recorded {count(kept, 'run')}.")
        if kept:
            session.suggest("See them", "runs list")
    if refusals := receipt.refused_runs:
        lines = (f"run {r.index + 1} of the file ({r.reason}): {r.message}" for r in refusals)
        reason = Reason.__members__.get(refusals[0].reason, Reason.INVALID_ARGUMENT)
        raise PlaygateError(reason, "\n".join([f"{len(refusals)} of {sent} refused.", *lines]))


def _read(file: str) -> list[pb.RunReport]:
    from playgate_cli.drafts import first_keys
    from playgate_cli.formats import documents, read_report

    nodes = documents.read_documents(file)
    keys = first_keys(nodes)
    if "overall_passed" in keys or "stages" in keys:
        return [read_report(file)]
    if keys & {"run", "payload"}:
        return documents.parse_messages(nodes, file, pb.RunReport)
    return [pb.RunReport(run=run) for run in documents.parse_messages(nodes, file, pb.Run)]


def _batches(reports: list[pb.RunReport]) -> Iterator[list[pb.RunReport]]:
    batch: list[pb.RunReport] = []
    size = 0
    for each in reports:
        if batch and (len(batch) == _BATCH_RUNS or size + each.ByteSize() > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += each.ByteSize()
    yield batch


def list_runs(
    session: Session,
    skill: Annotated[str, option("NAME", "Of this skill.", "--skill")] = "",
    version: Annotated[int | None, number("On this revision of it.", "--version")] = None,
    agent: Annotated[str, option("NAME", "By this agent.", "--agent")] = "",
    verdict: Annotated[str, option("VERDICT", _VERDICTS, "--verdict")] = "",
    limit: Limit = None,
) -> None:
    """List runs, newest first."""
    wanted = options.choice(pb.Verdict, verdict)
    found = session.client.list_runs.all(
        skill=skill.removeprefix("skill/"), version=version or 0, agent=agent, verdict=wanted
    )
    records = options.limited(session, found, limit)
    if session.printed_json(pb.ListRunsResponse(runs=records)):
        return
    rows = [
        (
            bold(record.run.id),
            f"{record.run.skill} v{record.run.version}" + " (canary)" * record.on_canary,
            word(pb.RunStatus, record.run.status),
            _verdict(record.run.verdict),
            _verdict(record.label),
            dim(times.ago(record.time)),
            record.run.task_id,
        )
        for record in records
    ]
    empty = "No runs found. Runtimes report them, and so does `playgate runs report FILE`."
    table(("id", "skill", "status", "verdict", "label", "when", "task"), rows, empty)


def show(session: Session, run_id: Id) -> None:
    """Show a run, with its steps, checks and payload."""
    answer = session.client.get_run(run_id=run_id)
    if session.printed_json(answer):
        return
    record, run = answer.record, answer.record.run
    status = word(pb.RunStatus, run.status) + " (no report came in time)" * record.overdue
    say(bold(f"Run {run.id}"), f"  {status}  ", _verdict(run.verdict))
    arm = "on the canary" if record.on_canary else "on the live revision"
    canary = f"change {short(run.canary_id)}, {arm}, {'' if record.counts else 'not '}counted"
    label = f"{word(pb.Verdict, record.label)}, by {record.labelled_by}"
    fields(
        [
            ("Skill", f"{run.skill} v{run.version}"),
            ("Agent", run.agent),
            ("Task", run.task_id),
            ("Reported", f"by {record.reporter}, {times.exact(record.time)}"),
            ("Overruled", yellow(record.overruled)),
            ("Label", label if record.label else ""),
            ("Canary", run.canary_id and canary),
            ("Took", f"{run.duration_seconds:,.2f} s" if run.duration_seconds else ""),
            ("Cost", f"${run.cost_usd:,.4f}" if run.cost_usd else ""),
            ("Outputs", ", ".join(run.outputs)),
            ("Uses", ", ".join(f"{used.resource} v{used.version}" for used in run.uses)),
            ("Payload", yellow("erased" * record.erased)),
        ]
    )
    _work(run)
    _payload(answer.payload)


def _work(run: pb.Run) -> None:
    if run.steps:
        say()
        steps = [
            (step.name, str(step.retries), str(step.errors), f"{step.duration_seconds:,.2f} s")
            for step in run.steps
        ]
        table(("step", "retries", "errors", "took"), steps, "")
    if run.checks:
        say()
        checks = [
            (check.name, _verdict(check.verdict), " → ".join(f"{s:g}" for s in check.scores))
            for check in run.checks
        ]
        table(("check", "verdict", "scores"), checks, "")


def _payload(payload: pb.RunPayload) -> None:
    for field, value in payload.ListFields():
        heading(field.name.replace("_", " ").capitalize())
        for entry in [pb.NamedText(text=value)] if isinstance(value, str) else value:
            if entry.name:
                hang("  ", entry.name)
            hang(dim("  │ "), entry.text, repeat=True)


def label(
    session: Session, run_id: Id, verdict: Annotated[str, argument("VERDICT", _VERDICTS)]
) -> None:
    """Give your own verdict on a run."""
    chosen = options.choice(pb.Verdict, verdict)
    run_id = lookup.run_id(session, run_id)
    if not session.printed_json(session.client.label_run(run_id=run_id, verdict=chosen)):
        say("Labelled run ", bold(run_id), " ", _verdict(chosen), ".")


def erase(session: Session, run_id: Id) -> None:
    """Delete a run's payload for good. For admins."""
    run_id = lookup.run_id(session, run_id)
    if not session.printed_json(session.client.erase_run(run_id=run_id)):
        say("Erased the payload of run ", bold(run_id), ". Its verdict and counts stay in the log.")


def scorecard(session: Session, skill: Annotated[str, argument("SKILL", "The skill.")]) -> None:
    """Show how each revision of a skill has done."""
    cards = list(session.client.list_scorecards.all(skill=skill.removeprefix("skill/")))
    if session.printed_json(pb.ListScorecardsResponse(scorecards=cards)):
        return
    rows = [
        (
            bold(f"v{card.version}"),
            rate(card.passed, card.runs),
            f"{card.mean_duration_seconds:,.2f} s",
            f"${card.mean_cost_usd:,.4f}",
            rate(card.agreed, card.labelled),
        )
        for card in cards
    ]
    header = ("revision", "passed", "mean time", "mean cost", "labels that agree")
    table(header, rows, f"No run of {skill} has ended yet.")


def _verdict(verdict: pb.Verdict.ValueType) -> Styled:
    colour = {pb.VERDICT_PASS: green, pb.VERDICT_FAIL: red}.get(verdict, yellow)
    return colour(word(pb.Verdict, verdict))


COMMANDS = {
    "report": report,
    "list": list_runs,
    "show": show,
    "label": label,
    "erase": erase,
    "scorecard": scorecard,
}
