"""Ties an approval, promotion or rejection to the attempt that the reviewer actually read."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Annotated, TypeVar

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_cli import card, keyboard
from playgate_cli.options import invalid, is_number, number, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, say, yellow
from playgate_client.describe import short

R = TypeVar("R")
_ABOUT = "The attempt that you reviewed. Required if someone else amended or rebased the change."
Attempt = Annotated[int | None, number(_ABOUT, "--attempt")]
Attempts = Annotated[list[str] | None, option("[ID=]N", f"{_ABOUT} Repeatable.", "--attempt")]


def named_attempts(given: Sequence[str] | None) -> Callable[[pb.Change], int]:
    """Reads `--attempt [ID=]N`, and gives each change's attempt, or 0 if none is named."""
    by_prefix: dict[str, int] = {}
    for text in given or ():
        prefix, _, digits = text.lower().rpartition("=")
        if not is_number(digits):
            raise invalid(f"--attempt takes N or ID=N, where N is 1 or more, not '{text}'.")
        if by_prefix.setdefault(prefix, int(digits)) != int(digits):
            raise invalid("Two values of --attempt disagree. Give each change's as ID=N.")

    def attempt_of(change: pb.Change) -> int:
        fitting = [prefix for prefix in by_prefix if change.id.startswith(prefix)]
        return by_prefix[max(fitting, key=len)] if fitting else 0

    return attempt_of


def decide(
    session: Session, change: pb.Change, attempt: int | None, verb: str, send: Callable[[int], R]
) -> R:
    """Sends the decision. If the server needs the attempt and none was given, asks the user."""
    try:
        return send(attempt or 0)
    except PlaygateError as error:
        if error.reason is not Reason.ATTEMPT_REQUIRED:
            raise
        if not sys.stdin.isatty():
            read = session.command(f"changes show {short(change.id)}")
            cure = f"Read it with `{read}`, then repeat this with --attempt and the attempt shown."
            raise PlaygateError(error.reason, f"{error.message}\n{cure}") from None
    with redirect_stdout(sys.stderr):  # The answer may be piped, and the question must be seen.
        attempt = _ask(session, change.id, verb)
    return send(attempt)


def _ask(session: Session, change_id: str, verb: str) -> int:
    """The attempt that the person has now read and said yes to."""
    change, me = session.client.get_change(change_id=change_id), session.client.get_principal().name
    since = max((made.attempt for made in change.amendments[:-1] if made.by == me), default=1)
    say(yellow("Somebody else has amended or rebased this change. Here it is now."))
    card.summary(session, change)
    card.news(session, change, since)
    say()
    session.suggest("All of it", f"changes show {short(change.id)} --since {since} --full")
    keyboard.discard_typeahead()  # Earlier keystrokes must not count as an answer.
    say(bold(f"{verb} attempt {change.attempt} of change {short(change.id)}? [y/N]"))
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise PlaygateError(Reason.ATTEMPT_REQUIRED, "You did not say yes, so nothing was done.")
    return change.attempt
