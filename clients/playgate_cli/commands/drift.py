"""`drift`: tells where a folder of skills and what is live differ."""

from typing import Annotated

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_cli import terminal
from playgate_cli.card.evals import of_trial
from playgate_cli.filing import require_passes
from playgate_cli.options import SkillPaths, flag
from playgate_cli.session import Session
from playgate_cli.terminal import dim, hang, note, red, say
from playgate_client.describe import counted, short


def drift(
    session: Session,
    paths: SkillPaths,
    evals: Annotated[bool, flag("--evals", "Also run each live revision's cases.")] = False,
) -> None:
    """Compare a folder of skills with what is live.

    Exits 1 if they differ. It changes nothing.
    """
    from playgate_authoring.drift import find_drift

    notes: list[str] = []
    with terminal.stages() as progress:
        drifts = find_drift(session.client, paths, evals=evals, notes=notes, progress=progress)
    for text in notes:
        note(dim(text))
    for each in drifts:
        try:
            if each.results:
                require_passes([pb.Standing(case=r.case, outcome=r.outcome) for r in each.results])
        except PlaygateError as error:
            each.state = "failing" if each.state == "same" else each.state
            each.detail = ". ".join(filter(None, [each.detail, error.message]))
    drifted = [each for each in drifts if each.state != "same"]
    if session.json:
        rows = [
            vars(each)
            | {"path": str(each.path), "results": list(map(terminal.plain, each.results))}
            for each in drifts
        ]
        terminal.json({"skills": rows})
    else:
        for each in drifted:
            subject = f"skill/{each.name}: " if each.name else ""
            hang(red(each.state.ljust(11)), subject + each.detail)
            for result in each.results:
                if result.outcome != pb.OUTCOME_PASSED:
                    of_trial(result)
        states = ("different" if each.state == "differs" else each.state for each in drifts)
        say(f"{counted(states)}.")
        # Exporting over files that are waiting for review would undo their merge.
        if waiting := next((each for each in drifted if each.change_id), None):
            session.suggest("An import is still open", f"changes show {short(waiting.change_id)}")
        elif differing := next((each for each in drifted if each.state == "differs"), None):
            session.suggest("To get the live files", f"export skill/{differing.name}")
    if drifted:
        raise typer.Exit(1)
