"""Export, verify and report on the event log.

For auditors and admins.
"""

import csv
import io
import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_cli import terminal, times
from playgate_cli.options import TIME_FORMS, argument, flag, invalid, moment, option
from playgate_cli.session import Session
from playgate_cli.terminal import dim, green, note, say, yellow
from playgate_client.describe import count, short, word

T = TypeVar("T")
Export = Annotated[Path | None, argument("FILE", "An exported log. By default, the server's log.")]
_MAX_NOTE = 2**20
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def export(session: Session, file: Annotated[Path, argument("FILE", "Where to write.")]) -> None:
    """Write the whole log to one file, which `audit verify` checks offline."""
    from playgate_kernel.audit import exports

    with _log(session, None, "Exporting") as log:
        head = exports.write(file, log)
    if session.json:
        terminal.json({"position": str(head.position), "hash": head.hash.hex()})
    else:
        say(f"Wrote {count(head.position, 'event')} to {file}.")
        say(dim("Check it: "), f"playgate audit verify {terminal.quoted(str(file))}")


def checkpoint(session: Session) -> None:
    """Print a signed checkpoint of the log.

    Store it where admins cannot change it. `audit verify` uses it to detect a rewritten log.
    """
    signed = session.client.get_checkpoint()
    if not session.printed_json(signed):
        terminal.document(signed.note)
        note(dim("The server says that its public key is "), signed.public_key)
        note(dim("Before you trust that key, compare it with checkpoint.pub from its operator."))


def verify(
    session: Session,
    file: Export = None,
    notes: Annotated[
        list[Path] | None, option("FILE", "An earlier checkpoint. Repeatable.", "--checkpoint")
    ] = None,
    keys: Annotated[
        Path | None, option("FILE", "The public keys that you trust, one per line.", "--key")
    ] = None,
) -> None:
    """Check the log's hash chain, and that the rules allowed each event.

    If the log is not valid, the error names the first bad event.
    """
    from playgate_kernel.audit.checkpoints import Checkpoint
    from playgate_kernel.audit.notes import PublicKey
    from playgate_kernel.audit.verifier import Verifier

    if bool(notes) != bool(keys):
        raise invalid(
            "Give --checkpoint and --key together. Get the key, checkpoint.pub, from the server's "
            "operator: the server that is being checked cannot be trusted to supply it."
        )
    trusted = _read(keys, lambda text: list(map(PublicKey.parse, text.split()))) if keys else []
    checkpoints = [_read(path, lambda text: Checkpoint.open(text, trusted)) for path in notes or ()]
    with _log(session, file, "Verifying") as log:
        verified = Verifier(checkpoints).verify(log)
    if session.printed_json(verified):
        return
    say(
        green("Verified"), f" {count(verified.position, 'event')}, to {times.exact(verified.time)}."
    )
    say("The hash chain is intact, and the rules allowed every event.")
    say(dim("Last hash: "), verified.hash)
    if verified.checkpoint_position:
        say(f"Events 1 to {verified.checkpoint_position:,} are as they were when they were signed.")
    else:
        say(yellow("With no --checkpoint, a rewritten or truncated log would pass too."))


def report(
    session: Session,
    file: Export = None,
    since: Annotated[str, option("TIME", f"From {TIME_FORMS}.", "--since")] = "",
    until: Annotated[str, option("TIME", "Before this time.", "--until")] = "",
    as_csv: Annotated[bool, flag("--csv", "Print CSV, with nothing shortened.")] = False,
) -> None:
    """List promotions, waivers, self-approvals, weakenings, refusals and changes of access."""
    from playgate_kernel.audit.report import report

    start, end = (time and time.ToNanoseconds() for time in (moment(since), moment(until)))
    if start is not None and end is not None and start >= end:
        raise invalid("--since must be earlier than --until.")
    if as_csv and session.json:
        raise invalid("Give --csv or --json, not both.")
    with _log(session, file, "Reading") as log:
        found = report(log, start or 0, end)
    if as_csv:
        terminal.document(_csv(found))
    elif not session.printed_json(found):
        header = "position time topic subject change actor proposer approver evals canary detail"
        terminal.table(header.split(), map(_row, found.entries), "Nothing in that period.")
        if found.entries and sys.stdout.isatty():
            note(dim("Long details are cut to fit. --csv has them whole."))


@contextmanager
def _log(session: Session, file: Path | None, title: str) -> Iterator[Iterator[bytes]]:
    with terminal.progress(title) as show:
        log = _from_file(file, show) if file else _from_server(session, show)
        with closing(log):
            yield log


def _from_server(
    session: Session, show: Callable[[int, int], None]
) -> Generator[bytes, None, None]:
    batch = None
    for batch in session.client.stream_events(raw=True):
        yield from batch.stored
        show(batch.position, batch.head)
    if batch is None or batch.position < batch.head:
        raise PlaygateError(Reason.UNAVAILABLE, "The server sent only part of the log. Try again.")


def _from_file(path: Path, show: Callable[[int, int], None]) -> Generator[bytes, None, None]:
    from playgate_kernel.audit import exports

    with path.open("rb") as file:
        total = exports.promised(file)
        for done, stored in enumerate(exports.read(file)):
            if not done % 1000:
                show(done, total)
            yield stored


def _read(path: Path, parse: Callable[[str], T]) -> T:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_NOTE)
    try:
        return parse(text.rstrip("\n") + "\n")
    except ValueError as error:
        raise PlaygateError(Reason.NOT_VERIFIED, f"{path} {error}.") from None


def _row(entry: pb.AuditEntry) -> list[str]:
    outcomes = {
        "passed (stand-in)" if entry.stand_in else "passed": entry.cases_passed,
        "failed": entry.cases_failed,
        "not run": entry.cases_not_run,
    }
    return [
        str(entry.position),
        times.exact(entry.time),
        word(pb.AuditTopic, entry.topic),
        entry.subject + (f" v{entry.version}" if entry.version else ""),
        short(entry.change_id),
        entry.actor,
        entry.proposer,
        ", ".join(entry.approvers),
        ", ".join([*(f"{n} {outcome}" for outcome, n in outcomes.items() if n), *entry.checks]),
        word(pb.CanaryVerdict, entry.canary_verdict),
        entry.detail,
    ]


def _csv(found: pb.AuditReport) -> str:
    text, columns = io.StringIO(), [field.name for field in pb.AuditEntry.DESCRIPTOR.fields]
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(columns)
    for entry in found.entries:
        values = terminal.plain(entry) | {
            "topic": word(pb.AuditTopic, entry.topic),
            "version": entry.version or "",
            "approvers": " ".join(entry.approvers),
            "authors": " ".join(entry.authors),
            "checks": ", ".join(entry.checks),
            "canary_verdict": word(pb.CanaryVerdict, entry.canary_verdict),
        }
        writer.writerow(_cell(str(values[column])) for column in columns)
    return text.getvalue()


def _cell(text: str) -> str:
    """A spreadsheet may split on `;` whatever the quotes say, so no formula may follow one."""
    return _FORMULA.sub("'", terminal.one_line(text))


COMMANDS = {"export": export, "checkpoint": checkpoint, "verify": verify, "report": report}
