"""What each case asked, expected and got."""

from playgate import v1 as pb
from playgate_cli.terminal import Text, bold, dim, fields, green, heading, red, say, yellow
from playgate_client.cards import CaseReport, cases
from playgate_client.describe import STAND_IN, answerer, outcomes, transcript, word

_UNREAD_SHOWN = 10
_MARKS = {
    pb.OUTCOME_PASSED: ("✓", green),
    pb.OUTCOME_FAILED: ("✗", red),
    pb.OUTCOME_PENDING: ("…", dim),
}


def of_change(change: pb.Change, *, brief: bool = False) -> None:
    """Every case with all its results. Brief leaves out the details of passes."""
    standings = change.card.standings
    if standings or change.results:
        heading("Evals", outcomes(standing.outcome for standing in standings))
    for case in cases(change):
        if case.applies or not brief:
            _show(case, details=not (brief and case.outcome == pb.OUTCOME_PASSED))
    if unread := change.card.unread_files:
        heading("Changed files that no case read")
        for file in unread[:_UNREAD_SHOWN] if brief else unread:
            say("  ", file)
        if brief and len(unread) > _UNREAD_SHOWN:
            say(dim(f"  and {len(unread) - _UNREAD_SHOWN:,} more"))


def of_trial(result: pb.EvalResult) -> None:
    scripted = result.stand_in and result.outcome != pb.OUTCOME_NOT_RUN
    _show(CaseReport(result.case.name, result.outcome, [STAND_IN] if scripted else [], [result]))


def headline(name: str, outcome: pb.Outcome.ValueType, said: str, remarks: list[str]) -> None:
    mark, colour = _MARKS.get(outcome, ("○", yellow))
    aside = yellow(f"  ({'; '.join(remarks)})" if remarks else "")
    say(colour(f"  {mark} "), bold(name), "  ", colour(said), aside)


def _show(case: CaseReport, *, details: bool = True) -> None:
    headline(case.name, case.outcome, word(pb.Outcome, case.outcome), case.remarks)
    fields(_details(case) if details else [], indent=6)


def _details(case: CaseReport) -> list[tuple[str, Text]]:
    """The result that stands, and then every try, so that a lucky pass shows."""
    stands, results = case.stands, case.results
    rows: list[tuple[str, Text]] = []
    if stands:
        rows += [
            ("asked", stands.asked),
            ("expected", stands.expected),
            ("did", transcript(stands)),
            ("read", ", ".join(stands.files_read)),
            ("got", stands.got),
            ("why", stands.detail),
            ("model", dim(answerer(stands))),
        ]
    if len(results) > bool(stands):
        rows.append(("tries", "\n".join(_try(result, result is stands) for result in results)))
    return rows


def _try(result: pb.EvalResult, shown: bool) -> str:
    text = f"attempt {result.attempt}, run {result.eval_run}: {word(pb.Outcome, result.outcome)}"
    if shown or result.outcome == pb.OUTCOME_PASSED:
        return f"{text} (stand-in)" if result.stand_in else text
    return f"{text}\n  why: {_flat(result.detail)}" + (
        result.got and f"\n  got: {_flat(result.got)}"
    )


def _flat(text: str) -> str:
    return " ".join(text.split())
