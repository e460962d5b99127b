"""Report runs, read them, and see how each revision does."""

from typing import Annotated, Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.steps import label as step_label
from playgate_cli import lookup, options, times
from playgate_cli.commands.reporting import report
from playgate_cli.options import Limit, argument, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import (
    Styled,
    bold,
    dim,
    excerpt,
    fields,
    green,
    hang,
    heading,
    red,
    say,
    table,
    yellow,
)
from playgate_client.describe import rate, short, verdicts, word

Id = Annotated[str, argument("ID", "The run's id, or a unique prefix of it.")]
_VERDICTS = f"One of: {options.choices(pb.Verdict)}."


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
    whose: dict[str, Any] = {"skill": skill, "version": version or 0, "agent": agent}
    records = options.limited(session, session.client.list_runs.all(**whose, verdict=wanted), limit)
    totals = session.client.list_runs(**whose, page_size=1, with_totals=True).totals
    if session.printed_json(pb.ListRunsResponse(runs=records, totals=totals)):
        return
    rows = [
        (
            bold(record.run.id),
            f"{record.run.skill} v{record.run.version}{' (canary)' if record.on_canary else ''}",
            word(pb.RunStatus, record.run.status),
            _verdict(record.run.verdict),
            ", ".join(f"{each.by}: {word(pb.Verdict, each.verdict)}" for each in record.labels),
            dim(times.ago(record.time)),
            record.run.task_id,
        )
        for record in records
    ]
    empty = "No runs found. Runtimes report them, and so does `playgate runs report FILE`."
    if wanted or totals.runs or any(whose.values()):
        empty = "No run matches."
    table(("id", "skill", "status", "verdict", "labels", "when", "task"), rows, empty)
    if totals.runs:
        say()
        say(dim(f"In all, {verdicts(totals)}."))


def show(session: Session, run_id: Id) -> None:
    """Show a run, with its steps, checks and payload."""
    answer = session.client.get_run(run_id=run_id)
    if session.printed_json(answer):
        return
    record, run = answer.record, answer.record.run
    status = word(pb.RunStatus, run.status)
    if record.overdue:
        status += " (no report came in time)"
    say(bold(f"Run {run.id}"), f"  {status}  ", _verdict(run.verdict))
    arm = "on the canary" if record.on_canary else "on the live revision"
    pruned = "deleted because of its age" if record.payload_pruned else ""
    canary = f"change {short(run.canary_id)}, {arm}, {'' if record.counts else 'not '}counted"
    labels = [f"{word(pb.Verdict, each.verdict)}, by {each.by}" for each in record.labels]
    scores = [f"{each.name}: {word(pb.Verdict, each.verdict)}" for each in answer.scores]
    others = [
        f"change {short(each.change_id)}, on {each.resource} v{each.version}, "
        + ("counted" if each.change_id in record.counted_in else "not counted")
        for each in run.canaries
    ]
    fields(
        [
            ("Skill", f"{run.skill} v{run.version}"),
            ("Agent", run.agent),
            ("Task", run.task_id),
            ("Reported", f"by {record.reporter}, {times.exact(record.time)}"),
            ("Steps", _progress(session, run.id) if record.executed else ""),
            ("Overruled", yellow(record.overruled)),
            ("Label", "\n".join(labels)),
            ("Scores", ", ".join(scores)),
            ("Canary", "\n".join([canary, *others] if run.canary_id else others)),
            ("Took", f"{run.duration_seconds:,.2f} s" if run.duration_seconds else ""),
            ("Cost", f"${run.cost_usd:,.4f}" if run.cost_usd else ""),
            ("Outputs", ", ".join(run.outputs)),
            ("Uses", ", ".join(f"{used.resource} v{used.version}" for used in run.uses)),
            ("Payload", yellow("erased" if record.erased else pruned)),
        ]
    )
    _work(run)
    _payload(answer.payload)


def _progress(session: Session, run_id: str) -> str:
    execution = session.client.get_execution(execution_id=run_id)
    text = word(pb.ExecutionState, execution.state)
    if execution.done < len(execution.steps):
        text += f" at {step_label(execution.steps[execution.done])}"
    if execution.state in (pb.EXECUTION_STATE_WAITING, pb.EXECUTION_STATE_REFUSED):
        text += f", gate {short(execution.gate.id)}"
    return text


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
            excerpt(entry.text)


def label(
    session: Session, run_id: Id, verdict: Annotated[str, argument("VERDICT", _VERDICTS)]
) -> None:
    """Give your own verdict on a run."""
    chosen = options.choice(pb.Verdict, verdict)
    run_id = lookup.run_id(session, run_id)
    if not session.printed_json(session.client.label_run(run_id=run_id, verdict=chosen)):
        say("Labelled run ", bold(run_id), " ", _verdict(chosen), ".")


def score(
    session: Session,
    name: Annotated[str, option("NAME", "What was judged, such as thumbs.", "--name")],
    verdict: Annotated[str, option("VERDICT", "Either pass or fail.", "--verdict")],
    skill: Annotated[str, option("NAME", "The skill that served the task.", "--skill")] = "",
    task: Annotated[str, option("ID", "The task.", "--task")] = "",
    run: Annotated[str, option("ID", "In place of those two, a run's whole id.", "--run")] = "",
) -> None:
    """Report how a task turned out. The first score of a name for a task counts."""
    given = pb.Score(
        skill=skill.removeprefix("skill/"),
        task_id=task,
        run_id=run,
        name=name,
        verdict=options.choice(pb.Verdict, verdict),
    )
    receipt = session.client.report_scores(scores=[given])
    for refusal in receipt.refused_runs:
        raise PlaygateError(Reason[refusal.reason], refusal.message)
    if session.printed_json(receipt):
        return
    subject = f"run {run}" if run else f"task {task}"
    if receipt.repeated_scores:
        say("There is a score ", bold(name), f" for {subject} already. The first one counts.")
    else:
        say(f"Scored {subject} ", _verdict(given.verdict), " for ", bold(name), ".")


def stop(
    session: Session,
    run_id: Id,
    note: Annotated[str, option("TEXT", "Why. It is erased with the run.", "--note")] = "",
) -> None:
    """Call off a run that `playgate run` or an executor started. It counts as failed."""
    run_id = lookup.run_id(session, run_id)
    payload = pb.ExecutionPayload(note=note)
    if not session.printed_json(
        session.client.stop_execution(execution_id=run_id, payload=payload)
    ):
        say("Stopped run ", bold(run_id), ". A tool call that is under way still finishes.")


def erase(session: Session, run_id: Id) -> None:
    """Delete a run's payload for good. For admins."""
    run_id = lookup.run_id(session, run_id)
    if not session.printed_json(session.client.erase_run(run_id=run_id)):
        say("Erased the payload of run ", bold(run_id), ". Its verdict and counts stay.")


def scorecard(session: Session, skill: Annotated[str, argument("SKILL", "The skill.")]) -> None:
    """Show how each revision of a skill has done."""
    cards = list(session.client.list_scorecards.all(skill=skill.removeprefix("skill/")))
    if session.printed_json(pb.ListScorecardsResponse(scorecards=cards)):
        return
    rows = [
        (
            bold(f"v{card.version}"),
            rate(card.passed, card.runs),
            f"{card.partial:,}",
            f"{card.failed:,}",
            f"{card.mean_duration_seconds:,.2f} s",
            f"${card.mean_cost_usd:,.4f}",
            rate(card.agreed, card.labelled),
        )
        for card in cards
    ]
    header = (
        "revision",
        "passed",
        "partial",
        "failed",
        "mean time",
        "mean cost",
        "labels that agree",
    )
    table(header, rows, f"No run of {skill} has ended yet.")
    scored = [
        (bold(f"v{card.version}"), each.name, rate(each.passed, each.scored))
        for card in cards
        for each in card.scores
    ]
    if scored:
        say()
        table(("revision", "score", "passed"), scored, "")


def _verdict(verdict: pb.Verdict.ValueType) -> Styled:
    colour = {pb.VERDICT_PASS: green, pb.VERDICT_FAIL: red}.get(verdict, yellow)
    return colour(word(pb.Verdict, verdict))


COMMANDS = {
    "report": report,
    "list": list_runs,
    "show": show,
    "label": label,
    "score": score,
    "stop": stop,
    "erase": erase,
    "scorecard": scorecard,
}
