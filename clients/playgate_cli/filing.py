"""What the commands that start evals have in common: file, wait, report and check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import kind_of
from playgate_cli import card
from playgate_cli.card import differences
from playgate_cli.options import Check, DryRun, Full, NoWait, Vouch, invalid
from playgate_cli.session import Session
from playgate_cli.terminal import bold, note, progress, say, yellow
from playgate_client.checks import holding
from playgate_client.describe import short

_UNMET = {
    pb.OUTCOME_FAILED: (Reason.EVALS_FAILED, "These cases failed"),
    pb.OUTCOME_NOT_RUN: (Reason.EVALS_NOT_RUN, "These cases could not be run"),
    pb.OUTCOME_PENDING: (Reason.EVALS_PENDING, "These cases are still running"),
}


@dataclass(frozen=True)
class Filing:
    """Its fields after the first are the options of every command that files a change."""

    session: Session
    no_wait: NoWait = False
    check: Check = False
    dry_run: DryRun = False
    full: Full = False
    vouch: Vouch = None

    def __post_init__(self) -> None:
        if self.check and self.no_wait:
            raise invalid("--check has to wait for the evals. Leave out --no-wait.")

    def propose(
        self,
        draft: pb.Draft,
        reason: str,
        origin: pb.Origin | None = None,
        file: str = "",
        blobs: dict[str, bytes] | None = None,
    ) -> None:
        if receipt := self.submit(draft, reason, origin, file, blobs):
            self.settle(receipt, "Filed")

    def submit(
        self,
        draft: pb.Draft,
        reason: str,
        origin: pb.Origin | None = None,
        file: str = "",
        blobs: dict[str, bytes] | None = None,
    ) -> pb.Receipt | None:
        """Proposes the draft, or in a dry run shows it.

        The files that it adds come from `blobs`, by digest, or else from beside `file`.
        """
        origin = origin or pb.Origin()
        origin.vouched.extend(self.vouch or ())
        if not self._prepare(draft, origin, file, blobs):
            return None
        return self.session.client.propose(draft=draft, reason=reason, origin=origin)

    def amend(self, change: pb.Change, draft: pb.Draft, reason: str, file: str) -> None:
        origin = pb.Origin(vouched=dict.fromkeys([*change.origin.vouched, *(self.vouch or ())]))
        if self.dry_run and not draft.HasField("base"):
            draft.base = change.parts[0].base
        if self._prepare(draft, origin, file):
            client = self.session.client
            receipt = client.amend(change_id=change.id, draft=draft, reason=reason, origin=origin)
            self.settle(receipt, "Amended")

    def _prepare(
        self, draft: pb.Draft, origin: pb.Origin, file: str, blobs: dict[str, bytes] | None = None
    ) -> bool:
        """Whether to go on and send the draft, whose files are then uploaded."""
        if self.check and self.dry_run:
            raise invalid(
                "--dry-run runs no evals here. To test a draft, use `playgate evals run`."
            )
        client, blobs, files = self.session.client, blobs or {}, []
        if file or blobs:
            from playgate_authoring import exporting

            blobs = blobs or exporting.files_beside(draft, Path(file))
            if self.dry_run:
                files = exporting.for_preview(blobs.values())
            else:
                exporting.upload_files(client, draft, blobs, origin.vouched)
        if self.dry_run:
            change = client.preview_change(draft=draft, origin=origin, files=files)
            differences.complete(self.session, change.card.comparisons, self.full, blobs)
            if not self.session.printed_json(change):
                card.preview(change, full=self.full)
        return not self.dry_run

    def settle(self, receipt: pb.Receipt, done: str) -> None:
        # Said before the wait, so that an interruption cannot lose the id.
        if not self.session.json:
            say(f"{done} change ", bold(short(receipt.change_id)), ".")
        try:
            change = self._wait(receipt.change_id)
        except PlaygateError as error:
            note(yellow(f"Change {receipt.change_id} is filed, but its status could not be read."))
            if self.check:
                raise
            note(str(error))
            self.session.printed_json(pb.Change(id=receipt.change_id, state=receipt.state))
            return
        if not self.session.printed_json(change):
            card.outcome(self.session, change)
        if self.check and (change.cases or any(map(_needs_cases, change.parts))):
            if not change.HasField("card"):
                message = (
                    "The change is filed, but --check needs its results, which agents cannot read."
                )
                raise PlaygateError(Reason.NOT_ALLOWED, message)
            require_evidence(change)

    def _wait(self, change_id: str) -> pb.Change:
        with progress("Running evals") as advance:
            for change in self.session.client.follow(change_id):
                advance(len(change.cases) - len(change.pending_cases), len(change.cases))
                if self.no_wait or not change.pending_cases:
                    break
        return change


def require_evidence(change: pb.Change) -> None:
    """Outside checks are reported later, so only one that has failed already counts against it."""
    held = holding(change)
    if failed := [s.case.name for s in held if s.outcome == pb.OUTCOME_FAILED]:
        raise PlaygateError(Reason.EVALS_FAILED, f"These checks failed: {', '.join(failed)}.")
    if change.card.standings or not any(part.checks for part in change.parts):
        require_passes(change.card.standings)


def require_passes(standings: Sequence[pb.Standing]) -> None:
    """Refuses unless there are cases and each passed, known failures aside."""
    if not standings:
        message = "There is no case to run. Add one with `playgate evals add`."
        raise PlaygateError(Reason.EVALS_NOT_RUN, message)
    excusable = any(standing.outcome == pb.OUTCOME_PASSED for standing in standings)
    judged = [s for s in standings if not (excusable and s.case.known_failure)]
    for outcome, (reason, text) in _UNMET.items():
        if names := [standing.case.name for standing in judged if standing.outcome == outcome]:
            raise PlaygateError(reason, f"{text}: {', '.join(names)}.")


def _needs_cases(part: pb.Part) -> bool:
    return kind_of(part.resource) == "skill" and part.scope != pb.SCOPE_RETIRE
