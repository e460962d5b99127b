"""Settling the conflicts of a rebase, from options or by asking."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_cli import keyboard, terminal
from playgate_cli.editor import run_editor
from playgate_cli.options import invalid, option
from playgate_cli.session import Session
from playgate_cli.terminal import bold, dim, hang, note, quoted, say
from playgate_client.describe import short

Mine = Annotated[
    list[str] | None, option("CONFLICT", "Keep the change's side of it. Repeatable.", "--mine")
]
Theirs = Annotated[
    list[str] | None, option("CONFLICT", "Keep the live side of it. Repeatable.", "--theirs")
]
OwnText = Annotated[
    list[str] | None,
    option("CONFLICT=FILE", "Put the file's text in its place. Repeatable.", "--text"),
]


def resolutions_from(mine: Mine, theirs: Theirs, texts: OwnText) -> Iterator[pb.Resolution]:
    for side, ids in (pb.SIDE_MINE, mine), (pb.SIDE_THEIRS, theirs):
        yield from (pb.Resolution(conflict_id=id, take=side) for id in ids or ())
    for each in texts or ():
        id, _, file = each.partition("=")
        if not file:
            raise invalid(f"--text takes CONFLICT=FILE, and not '{each}'.")
        yield pb.Resolution(conflict_id=id, text=_text_in(Path(file)))


def rebase_settling(session: Session, change_id: str, given: Sequence[pb.Resolution]) -> pb.Receipt:
    client = session.client
    try:
        return client.rebase(change_id=change_id, resolutions=given)
    except PlaygateError as error:
        if error.reason not in (Reason.MERGE_CONFLICT, Reason.CONTENT_CHANGED):
            raise
        refusal = error
    try:
        merge = client.preview_merge(change_id=change_id, resolutions=given)
    except PlaygateError as unreadable:
        # An agent may rebase its own change, but may not read the live side.
        raise refusal if unreadable.reason is Reason.NOT_ALLOWED else unreadable from None
    unsettled = [each for each in merge.conflicts if not each.HasField("resolution")]
    if unsettled and sys.stdin.isatty() and not (merge.unused or session.json):
        with redirect_stdout(sys.stderr):
            return _ask_and_rebase(session, change_id, given, unsettled)
    if not session.printed_json(merge):
        for conflict in unsettled:
            _show(conflict)
    if merge.unused:
        ids = ", ".join(each.conflict_id for each in merge.unused)
        raise PlaygateError(refusal.reason, f"There is no conflict {ids}. {refusal.message}")
    cure = "Repeat this with --mine CONFLICT, --theirs CONFLICT or --text CONFLICT=FILE for each."
    raise PlaygateError(refusal.reason, f"{refusal.message}\n{cure}", refusal.problems)


def _ask_and_rebase(
    session: Session,
    change_id: str,
    given: Sequence[pb.Resolution],
    conflicts: Sequence[pb.Conflict],
) -> pb.Receipt:
    """However it ends without a rebase, what was typed is kept, with the command that goes on."""
    folder, chosen = Path(tempfile.mkdtemp(prefix="playgate-rebase-")), list(given)
    keyboard.discard_typeahead()  # What was typed ahead answers nothing.
    try:
        for conflict in conflicts:
            chosen.append(_ask(conflict, folder))
        receipt = session.client.rebase(change_id=change_id, resolutions=chosen)
    except BaseException:
        if options := [_as_option(each, folder) for each in chosen]:
            session.suggest("To go on", " ".join(["changes rebase", short(change_id), *options]))
        if any(folder.iterdir()):
            note(f"What you typed is in {folder}.")
        else:
            folder.rmdir()
        raise
    shutil.rmtree(folder)
    return receipt


def _ask(conflict: pb.Conflict, folder: Path) -> pb.Resolution:
    _show(conflict)
    editable = "Mine, theirs or edit? [m/t/e]"
    while True:
        say(bold(editable if conflict.takes_text else "Mine or theirs? [m/t]"))
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt
        typed = line.strip().lower()
        if typed in ("m", "mine"):
            return pb.Resolution(conflict_id=conflict.id, take=pb.SIDE_MINE)
        if typed in ("t", "theirs"):
            return pb.Resolution(conflict_id=conflict.id, take=pb.SIDE_THEIRS)
        if typed in ("e", "edit") and conflict.takes_text:
            try:
                return pb.Resolution(conflict_id=conflict.id, text=_edited(conflict, folder))
            except PlaygateError as error:
                terminal.error(error.reason.name, error.message)


def _edited(conflict: pb.Conflict, folder: Path) -> str:
    marks = ("<<<<<<< mine", "=======", ">>>>>>> theirs")
    if not (path := folder / f"{conflict.id}.txt").exists():
        lines = marks[0], conflict.mine, marks[1], conflict.theirs, marks[2], ""
        path.write_bytes("\n".join(lines).encode())
    run_editor(path)
    text = _text_in(path)
    if {marks[0], marks[2]} & set(text.split("\n")):
        raise invalid("The text still has the lines that mark the two sides. Take them out.")
    return text


def _text_in(path: Path) -> str:
    from playgate_authoring.formats.syntax import read_text

    return read_text(path).removesuffix("\n")  # Editors add a last line end of their own accord.


def _as_option(resolution: pb.Resolution, folder: Path) -> str:
    id = resolution.conflict_id
    if not resolution.HasField("text"):
        return f"--mine {id}" if resolution.take == pb.SIDE_MINE else f"--theirs {id}"
    (path := folder / f"{id}.txt").write_bytes(f"{resolution.text}\n".encode())
    return f"--text {quoted(f'{id}={path}')}"


def _show(conflict: pb.Conflict) -> None:
    say(bold(f"Conflict {conflict.id}"), f"  {conflict.resource}: {conflict.place}")
    if conflict.before.strip():
        hang(dim("          "), dim(conflict.before))
    for side in "base", "mine", "theirs":
        text = getattr(conflict, side) if conflict.HasField(side) else dim("(nothing)")
        hang(bold(f"  {side:8}"), text)
    if conflict.after.strip():
        hang(dim("          "), dim(conflict.after))
    say()
