"""What each case asked, expected and got."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from playgate import v1 as pb
from playgate_cli.terminal import Text, bold, dim, fields, green, heading, red, say, yellow
from playgate_client.describe import word

_STAND_IN = "by the stand-in, not a model"
_MARKS = {
    pb.OUTCOME_PASSED: ("✓", green),
    pb.OUTCOME_FAILED: ("✗", red),
    pb.OUTCOME_PENDING: ("…", dim),
}


def tally(outcomes: Iterable[int]) -> str:
    counts = sorted(Counter(outcomes).items())
    return ", ".join(f"{number} {word(pb.Outcome, outcome)}" for outcome, number in counts)


def of_change(change: pb.Change, *, brief: bool = False) -> None:
    """Every case with all its results. Brief leaves out the details of passes."""
    standings = change.card.standings
    if not standings and not change.results:
        return
    heading("Evals", tally(standing.outcome for standing in standings))
    history: dict[tuple[str, str], list[pb.EvalResult]] = defaultdict(list)
    for result in change.results:
        history[result.case.resource, result.case.digest].append(result)
    waived = {name for given in change.approvals for name in given.waived}
    for standing in standings:
        case = standing.case
        results = history.pop((case.resource, case.digest), [])
        remarks = {
            _STAND_IN: standing.stand_in,
            "known failure": case.known_failure,
            "does not block": not case.blocking,
            "waived": case.name in waived,
            "carried over from an earlier try": standing.carried,
        }
        name = f"{case.resource}: {case.name}" if len(change.parts) > 1 else case.name
        _title(name, standing.outcome, [text for text, applies in remarks.items() if applies])
        if not (brief and standing.outcome == pb.OUTCOME_PASSED):
            fields(_details(results, standing.outcome), indent=6)
    for results in () if brief else history.values():
        _title(results[-1].case.name, results[-1].outcome, ["no longer applies"])
        fields(_details(results, results[-1].outcome), indent=6)


def of_trial(result: pb.EvalResult) -> None:
    scripted = result.stand_in and result.outcome != pb.OUTCOME_NOT_RUN
    _title(result.case.name, result.outcome, [_STAND_IN] * scripted)
    fields(_details([result], result.outcome), indent=6)


def _title(name: str, outcome: pb.Outcome.ValueType, remarks: list[str]) -> None:
    mark, colour = _MARKS.get(outcome, ("○", yellow))
    aside = yellow(f"  ({'; '.join(remarks)})" if remarks else "")
    say(colour(f"  {mark} "), bold(name), "  ", colour(word(pb.Outcome, outcome)), aside)


def _details(results: Sequence[pb.EvalResult], outcome: int) -> list[tuple[str, Text]]:
    """The result that stands, and then every try, so that a lucky pass shows."""
    stands = next((result for result in reversed(results) if result.outcome == outcome), None)
    rows: list[tuple[str, Text]] = []
    if stands:
        tokens = f", {stands.input_tokens:,} tokens in, {stands.output_tokens:,} out"
        rows += [
            ("asked", stands.asked),
            ("expected", stands.expected),
            ("got", stands.got),
            ("why", stands.detail),
            ("model", dim("" if stands.stand_in else stands.model + tokens * bool(stands.got))),
        ]
    if len(results) > bool(stands):
        rows.append(("tries", "\n".join(_try(result, result is stands) for result in results)))
    return rows


def _try(result: pb.EvalResult, shown: bool) -> str:
    text = f"attempt {result.attempt}, run {result.eval_run}: {word(pb.Outcome, result.outcome)}"
    if shown or result.outcome == pb.OUTCOME_PASSED:
        return text + " (stand-in)" * result.stand_in
    return f"{text}\n  why: {_flat(result.detail)}" + (
        result.got and f"\n  got: {_flat(result.got)}"
    )


def _flat(text: str) -> str:
    return " ".join(text.split())
