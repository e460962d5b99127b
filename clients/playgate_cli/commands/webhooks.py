"""Send notifications to Slack or your own services.

For admins.
"""

import sys
from typing import Annotated

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.news import NEWS_TYPES
from playgate_cli import options, times
from playgate_cli.options import argument, option
from playgate_cli.session import Session
from playgate_cli.terminal import Text, bold, green, hang, quoted, red, say, table, yellow
from playgate_client.describe import count, word

Name = Annotated[str, argument("NAME", "The webhook.")]


def add(
    session: Session,
    name: Name,
    url: Annotated[str, argument("URL", "HTTPS, or HTTP on loopback; - is standard input.")],
    teams: Annotated[
        list[str] | None,
        option("TEAM", "Only for what this team owns or uses. Repeatable.", "--team"),
    ] = None,
    types: Annotated[
        list[str] | None,
        option(
            "TYPE", f"Only this type of notification: {', '.join(NEWS_TYPES)}. Repeatable.", "--on"
        ),
    ] = None,
    format: Annotated[
        str, option("FORMAT", "cloudevents, the default, or slack.", "--format")
    ] = "",
) -> None:
    """Add a webhook. It receives notifications from now on."""
    chosen = options.choice(pb.WebhookFormat, format)
    added = session.client.add_webhook(
        name=name,
        url=sys.stdin.readline() if url == "-" else url,
        teams=teams,
        types=[each.removeprefix("playgate.") for each in types or ()],
        format=chosen,
    )
    if session.printed_json(added):
        return
    say("Added the webhook ", bold(name), ".")
    if chosen != pb.WEBHOOK_FORMAT_SLACK:
        say("Its receiver verifies messages with this secret, which is shown only now:")
        say(added.secret)
    session.suggest("Try it", f"webhooks test {quoted(name)}")


def list_webhooks(session: Session) -> None:
    """List the webhooks and their delivery status."""
    answer = session.client.list_webhooks()
    if session.printed_json(answer):
        return
    rows = [
        (
            bold(each.name),
            _status(each.delivery, answer.head),
            each.origin or "unknown",
            word(pb.WebhookFormat, each.format),
            ", ".join(each.teams) or "all",
            ", ".join(each.types) or "all",
        )
        for each in answer.webhooks
    ]
    empty = "No webhooks yet. Add one with `playgate webhooks add NAME URL`."
    table(("name", "status", "to", "format", "teams", "on"), rows, empty)
    for each in answer.webhooks:
        if (delivery := each.delivery).failures:
            say()
            again = "" if delivery.stopped else f" Next try: {times.exact(delivery.retry_time)}."
            hang(red(f"{each.name}: "), f"{delivery.error}{again}")
            session.suggest("Once the cause is fixed", f"webhooks test {quoted(each.name)}")


def _status(delivery: pb.Delivery, head: int) -> Text:
    if delivery.stopped:
        return red("stopped")
    if delivery.failures:
        return red(f"failing ({count(delivery.failures, 'time')})")
    lag = head - delivery.position
    return yellow(f"{count(lag, 'event')} behind") if lag > 0 else green("current")


def test(session: Session, name: Name) -> None:
    """Send a test message. If it is accepted, deliveries that had failed resume at once."""
    answer = session.client.test_webhook(name=name)
    if not answer.accepted:
        raise PlaygateError(Reason.UNAVAILABLE, f"The test message failed. {answer.error}")
    if not session.printed_json(answer):
        say(green("✓ "), bold(name), " accepted the test message.")


def remove(session: Session, name: Name) -> None:
    """Remove a webhook, and erase its URL and secret."""
    receipt = session.client.remove_webhook(name=name)
    if not session.printed_json(receipt):
        say("Removed the webhook ", bold(name), ".")


COMMANDS = {"add": add, "list": list_webhooks, "test": test, "remove": remove}
