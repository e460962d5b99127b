"""A change's canary and its standing order."""

from functools import partial

from playgate import v1 as pb
from playgate_cli.session import Session
from playgate_cli.terminal import Styled, fields, green, hang, heading, red, say, table, yellow
from playgate_client import canaries, cards, describe

_VERDICT_COLOURS: dict[int, partial[Styled]] = {
    pb.CANARY_VERDICT_SAFE: green,
    pb.CANARY_VERDICT_HARM: red,
}


def show(tally: pb.Tally) -> None:
    if not tally.percent:
        return
    seen = describe.totals(tally)
    shares = " then ".join(f"{stage.percent}%" for stage in tally.stages)
    heading("Canary", f"{tally.percent}% of tasks")
    fields(
        [
            ("Shares", shares if len(tally.stages) > 1 else ""),
            ("Signals", "\n".join(canaries.signal(score.signal) for score in tally.signals)),
            ("Cost limit", canaries.cost_limit(tally)),
            ("Canary failures", describe.rate(seen.canary_failures, seen.canary_runs)),
            ("Live failures", describe.rate(seen.live_failures, seen.live_runs)),
            ("Unfinished", f"{seen.canary_unfinished:,}" if seen.canary_unfinished else ""),
            ("Verdict", _VERDICT_COLOURS.get(tally.verdict, yellow)(describe.verdict(tally))),
        ]
    )
    cautions(tally)
    if rows := list(canaries.rows(tally)):
        say()
        table(("", "canary", "live"), rows, "")


def cautions(tally: pb.Tally) -> None:
    for text in canaries.cautions(tally):
        hang(yellow("  ! "), yellow(text))


def order(session: Session, change: pb.Change) -> None:
    if change.HasField("order"):
        heading("Standing order")
        text = canaries.order_status(change)
        hang("  ", red(text) if change.order.refusal else text)
        if pb.ACTION_CANCEL_ORDER in cards.open_to_reader(change):
            session.suggest("  To cancel", f"changes cancel-order {describe.short(change.id)}")
