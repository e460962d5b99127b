"""Arguments and options that several commands take, and how their values are read."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated, Any, TypeVar

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from playgate import v1 as pb
from playgate.errors import invalid as invalid
from playgate.names import KINDS
from playgate.spans import SPAN, seconds_in
from playgate_cli.session import Session
from playgate_cli.terminal import dim, note
from playgate_client.describe import word

T = TypeVar("T")
MAX_NUMBER = 2**32 - 1
MAX_POSITION = 2**63 - 1
TIME_FORMS = "a time such as 2027-01-31 or 2027-01-31T09:30Z, or a span such as 30m, 12h or 7d"
_SCREENFUL = 50


# `frame` converts the values, and heeds only those of typer's checks that these functions set.
def argument(metavar: str, about: str, min: int | None = None, max: int | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=about, show_default=False, min=min, max=max)


def option(metavar: str, about: str, *flags: str, callback: Any = None) -> Any:
    return typer.Option(*flags, metavar=metavar, help=about, show_default=False, callback=callback)


def number(about: str, *flags: str, least: int = 1, most: int = MAX_NUMBER) -> Any:
    return typer.Option(*flags, metavar="N", help=about, show_default=False, min=least, max=most)


def probability(metavar: str, about: str, name: str) -> Any:
    def checked(value: float | None) -> float | None:
        if value is not None and not 0 < value < 1:
            raise invalid(f"{name} cannot be {value:g}. Give a number above 0 and below 1.")
        return value

    return option(metavar, about, name, callback=checked)


def flag(name: str, about: str) -> Any:
    return typer.Option(name, help=about)


ChangeId = Annotated[str, argument("ID", "The change's id, or a unique prefix of it.")]
Resource = Annotated[
    str, argument("KIND/NAME", "The resource, such as agent/support. NAME alone means a skill.")
]
Skill = Annotated[str, argument("SKILL|AGENT", "A skill, or an agent that has only one skill.")]
SkillPaths = Annotated[
    list[str], argument("PATH...", "A skill's folder or file, or a folder of skills.")
]
Why = Annotated[str, option("TEXT", "The reason, which is recorded in the log.", "--reason")]
Base = Annotated[
    int | None,
    number("The revision that your edit is based on; 0 for a new resource.", "--base", least=0),
]
WrittenBy = Annotated[
    list[str] | None, option("NAME", "Record this person as an author of the change. Repeatable.")
]
DryRun = Annotated[bool, flag("--dry-run", "Preview the change without proposing it.")]
NoWait = Annotated[bool, flag("--no-wait", "Do not wait for the evals.")]
Check = Annotated[bool, flag("--check", "Exit 1 unless the evals pass.")]
Full = Annotated[bool, flag("--full", "Show long diffs in full.")]
Vouch = Annotated[
    list[str] | None,
    option(
        "FINGERPRINT", "Allow text that was wrongly flagged as a secret. Repeatable.", "--vouch"
    ),
]
Secrets = Annotated[
    list[str] | None,
    option("NAME", "An environment variable that holds a secret. Repeatable.", "--secret"),
]
Limit = Annotated[
    int | None, number(f"How many to list: {_SCREENFUL} by default, or all with --json.", "--limit")
]


def origin(written_by: Sequence[str] | None, **fields: Any) -> pb.Origin:
    first, *others = list(filter(None, written_by or ())) or [""]
    return pb.Origin(written_by=first, also_written_by=others, **fields)


def pairs(flag: str, given: Iterable[str] | None) -> list[tuple[str, str]]:
    """The values of a repeatable option of the form NAME=VALUE."""
    found = []
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise invalid(f"{flag} takes NAME=VALUE, not '{text}'.")
        found.append((name, value))
    return found


def is_number(text: str) -> bool:
    """Whether it could be the number of a revision or an attempt."""
    return text.isdecimal() and len(text) < 11 and 1 <= int(text) <= MAX_NUMBER


def kind(text: str) -> str:
    """A kind of resource, from its singular or plural."""
    singular = text.lower().replace("-", "_")
    for spelling in (singular, singular.removesuffix("s"), singular.removesuffix("ies") + "y"):
        if spelling in KINDS:
            return spelling
    raise invalid(f"'{text}' is not a kind of resource. Use one of: {', '.join(KINDS)}.")


def resource(text: str) -> str:
    sort, slash, name = text.partition("/")
    return f"{kind(sort)}/{name}" if slash else text and f"skill/{text}"


def resource_filter(text: str) -> str:
    """In a filter, a bare name means that name in any kind."""
    return resource(text) if "/" in text else text


def choices(enum: Any) -> str:
    return ", ".join(word(enum, value) for value in enum.values() if value)


def choice(enum: Any, text: str) -> Any:
    """The enum value with this short name. No name means unspecified."""
    for value in enum.values():
        if word(enum, value) == text.lower():
            return value
    raise invalid(f"'{text}' is not one of: {choices(enum)}.")


def moment(text: str, *, ahead: bool = False) -> Timestamp | None:
    """A time, local unless it names a zone. A span counts back from now, or ahead."""
    if not text:
        return None
    time = Timestamp()
    try:
        if SPAN.fullmatch(text):
            length = timedelta(seconds=seconds_in(text))
            time.FromDatetime(datetime.now(UTC) + (length if ahead else -length))
        else:
            time.FromDatetime(datetime.fromisoformat(text).astimezone(UTC))
    except (ValueError, OverflowError):
        raise invalid(f"'{text}' is not {TIME_FORMS}.") from None
    return time


def limited(
    session: Session, items: Iterable[T], limit: int | None, end: str = "newest"
) -> list[T]:
    """The first items of a list that may be long, with a remark if there are more."""
    if limit is None and session.json:
        return list(items)
    most = limit or _SCREENFUL
    taken = list(islice(items, most + 1))
    if len(taken) > most:
        note(dim(f"Showing the {end} {most:,}. Raise --limit for more."))
    return taken[:most]
