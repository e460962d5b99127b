"""The `changes` commands that release one: `canary`, `promote` and `cancel-order`."""

from functools import partial
from typing import Annotated

from playgate import v1 as pb
from playgate.spans import seconds_in
from playgate_cli import lookup, options, times
from playgate_cli.card import canary as canary_card
from playgate_cli.deciding import Attempt, decide
from playgate_cli.options import (
    ChangeId,
    flag,
    number,
    option,
)
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, hang, say
from playgate_client.canary_options import read_ramp, read_signal
from playgate_client.describe import short, verdict


def canary(
    session: Session,
    change_id: ChangeId,
    percent: Annotated[
        int | None, number("The percentage of tasks that get the change.", "--percent", most=50)
    ] = None,
    ramp: Annotated[
        str, option("N,N…", "Raise the percentage in steps, such as 5,25,50. Replaces --percent.")
    ] = "",
    hold: Annotated[
        str, option("SPAN", "The minimum time at each step; 30m by default with --ramp.")
    ] = "",
    promote_when_safe: Annotated[
        bool, flag("--promote-when-safe", "Promote it in your name once the canary is safe.")
    ] = False,
    signals: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Also judge it by this score. You can append `,tolerance=D`, `,settle=SPAN` and "
            "`,unscored=pass`. Repeatable.",
            "--signal",
        ),
    ] = None,
    cost_factor: Annotated[
        float | None,
        option("X", "Allow up to X times the live revision's mean cost or duration; 2 by default."),
    ] = None,
    alpha: Annotated[
        float | None,
        options.probability(
            "P", "The accepted risk of a wrong verdict; 0.05 by default.", "--alpha"
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        options.probability(
            "D", "The accepted rise in the failure rate; 0.05 by default.", "--tolerance"
        ),
    ] = None,
    attempt: Attempt = None,
) -> None:
    """Try an approved change on a percentage of real tasks.

    Run it again to change the percentage. A canary that does harm is rejected automatically.
    """
    if not (percent or ramp or promote_when_safe):
        raise options.invalid("Give the share with --percent, or several with --ramp.")
    if cost_factor == 0:  # To the API, 0 would mean the default.
        raise options.invalid("--cost-factor must be 1 or more.")
    change = lookup.change(session, change_id)
    start = partial(
        session.client.start_canary,
        change_id=change.id,
        percent=percent or 0,
        ramp=read_ramp(ramp),
        hold_seconds=seconds_in(hold) if hold else None,
        promote_when_safe=promote_when_safe,
        signals=list(map(read_signal, signals or ())),
        cost_factor=cost_factor or 0,
        alpha=alpha or 0,
        tolerance=tolerance or 0,
    )
    receipt = decide(session, change, attempt, "Canary", lambda read: start(attempt=read))
    change = lookup.change_after(session, receipt)
    if not session.printed_json(change):
        share = percent or (read_ramp(ramp) or [change.canary.percent])[0]
        serving = f" as v{receipt.version} to {share}% of tasks."
        say("Serving change ", bold(short(change.id)), serving, " If it does harm, it is rejected.")
        session.suggest("Watch its verdict", f"changes show {short(change.id)}")
        canary_card.order(session, change)


def promote(
    session: Session,
    change_id: ChangeId,
    at: Annotated[
        str,
        option("TIME", "Promote it later, in your name: at a time, or after a span such as 2h."),
    ] = "",
    attempt: Attempt = None,
) -> None:
    """Make an approved change live, now or later."""
    time = options.moment(at, ahead=True)
    change = lookup.change(session, change_id)
    send = partial(session.client.promote, change_id=change.id, promote_time=time)
    receipt = decide(session, change, attempt, "Promote", lambda read: send(attempt=read))
    change = lookup.change_after(session, receipt)
    if session.printed_json(change):
        return
    if time:
        say("Change ", bold(short(change.id)), f" is to be promoted at {times.exact(time)}.")
        session.suggest("To cancel", f"changes cancel-order {short(change.id)}")
        return
    say("Promoted change ", bold(short(change.id)), ".")
    for part in change.parts:
        now = " is retired." if part.scope == pb.SCOPE_RETIRE else f" v{part.version} is live."
        say("  ", bold(part.resource), now)
    if change.canary.percent:
        hang(dim("  Canary: "), verdict(change.canary))
        canary_card.cautions(change.canary)


def cancel_order(session: Session, change_id: ChangeId) -> None:
    """Cancel a change's ramp or scheduled promotion.

    Its canary keeps running at the current percentage.
    """
    receipt = session.client.cancel_order(change_id=lookup.change(session, change_id).id)
    if not session.printed_json(lookup.change_after(session, receipt)):
        say("Cancelled the standing order of change ", bold(short(receipt.change_id)), ".")
