"""The import of one skill: decide what to file, file it, and perhaps install it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import digest
from playgate.states import OPEN
from playgate_authoring.exporting import for_preview
from playgate_authoring.formats.skills import Blobs
from playgate_authoring.importing.history import WITHDRAWN, History
from playgate_authoring.importing.reconcile import as_files_see, combine, narrowest
from playgate_authoring.revisions import live_revision
from playgate_client import Client
from playgate_client.describe import short

_SCOPES = {
    pb.SCOPE_WHOLE: "the whole skill",
    pb.SCOPE_PLAYBOOK: "the playbook only",
    pb.SCOPE_CASES: "the cases only",
}


@dataclass(frozen=True)
class Request:
    client: Client
    importer: str
    reason: str
    source: str = ""
    base: int | None = None
    dry_run: bool = False
    install: bool = False
    wait: bool = True
    vouched: Sequence[str] = ()
    written_by: Sequence[str] = ()
    try_cases: bool = False

    def owns(self, change: pb.Change) -> bool:
        """Whether only this importer has proposed and amended the change."""
        if change.attempt > 1 and not change.amendments:  # A list leaves them out.
            change = self.client.get_change(change_id=change.id)
        return {change.proposer, *(each.by for each in change.amendments)} == {self.importer}

    def origin(self, **fields: Any) -> pb.Origin:
        first, *others = self.written_by or [""]
        return pb.Origin(
            written_by=first,
            also_written_by=others,
            source=self.source,
            vouched=self.vouched,
            **fields,
        )


@dataclass
class SkillImport:
    path: Path
    name: str = ""
    skill: pb.Skill = field(default_factory=pb.Skill)
    owners: list[str] = field(default_factory=list)  # As the files declare them.
    blobs: Blobs = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outcome: str = "unchanged"  # Or proposed, amended, installed, withdrawn, left or refused.
    detail: str = ""
    change: pb.Change | None = None  # The open change that holds the files, or its preview.
    error: PlaygateError | None = None
    new: bool = False
    location: str = ""  # Of its main file, in words that every clone of its repository shares.
    last_source: str = ""  # Where the files of its last promoted import came from.
    draft: pb.Draft | None = None
    uploads: dict[str, str] = field(default_factory=dict)  # By digest, the paths to store first.
    send: Callable[[], pb.Receipt] | None = None  # The command that `plan` has chosen.

    @property
    def resource(self) -> str:
        return f"skill/{self.name}"

    def refuse(self, error: PlaygateError) -> None:
        """Once there is a change, the error stops what was to follow, and the change stands."""
        self.outcome, self.error = self.outcome if self.change else "refused", error

    def plan(self, request: Request, history: History) -> None:
        """Chooses the narrowest change, unless there is nothing new to decide on."""
        held = pb.Content(skill=self.skill, owners=self.owners).SerializeToString()
        import_digest = digest(held)
        self.blobs[import_digest] = held
        self.new, self.last_source = not history.promoted, history.last_source
        if history.retirement and history.retirement.state in OPEN:
            self.withdraw(request, history.retirement, "the skill is back in the folder")
        if request.base is None and (last := history.imported_with(import_digest)):
            detail = f"the files are as they were imported for v{history.version(last)}"
            return self._skip(request, history, detail)
        if request.base is None and self._was_proposed(request, history, import_digest):
            return None

        live = self._live(request, history)
        self.new = live is None
        version = live.revision.version if live else 0
        try:
            skill = self._merged(request, history, live.content.skill if live else None)
        except PlaygateError as error:
            if error.reason is not Reason.MERGE_CONFLICT:
                raise
            raise self._conflict(error, version) from None
        scope, owners = pb.SCOPE_WHOLE, self._new_owners(request, history, live)
        if live and not owners:
            fetch = partial(self._fetch, request)
            scope, skill = narrowest(
                self.name, live.content.skill, skill, fetch, live.content.owners
            )
        if not scope:
            return self._skip(request, history, f"v{version} already has everything in the files")
        content = pb.Content(skill=skill)
        content_digest = digest(content.SerializeToString())
        if request.base is None and (past := history.live_since_import_with(content_digest)):
            detail = f"the files hold v{history.version(past)}, which was replaced on purpose"
            return self._skip(request, history, detail)
        if self._was_proposed(request, history, content_digest):
            return None

        self.detail = "a new skill" if self.new else _SCOPES[scope]
        draft = pb.Draft(resource=self.resource, base=version, content=content)
        draft.content.owners.extend(owners)
        if scope == pb.SCOPE_PLAYBOOK:
            draft.playbook.CopyFrom(skill.playbook)
        return self._prepare(request, history, draft, import_digest)

    def _new_owners(
        self, request: Request, history: History, live: pb.GetRevisionResponse | None
    ) -> list[str]:
        """None unless the files have changed them, so that a change made in Playgate stands."""
        if not (live and self.owners):
            return self.owners
        known = [live.content.owners]
        if history.last_import and request.base is None:
            held = self._fetch(request, history.last_import.origin.import_digest)
            known.append(pb.Content.FromString(held).owners)
        return [] if any(self.owners == list(each) for each in known) else self.owners

    def _was_proposed(self, request: Request, history: History, wanted: str) -> bool:
        if change := history.open_with(wanted):
            self.change, self.detail = change, "already proposed"
        elif change := history.rejected_with(wanted):
            self._skip(request, history, f"it was rejected as change {short(change.id)}")
        return change is not None

    def _skip(self, request: Request, history: History, why: str) -> None:
        self.detail = self.detail if self.outcome == "withdrawn" else why
        self.withdraw(request, history.own_proposal, why)

    def withdraw(self, request: Request, change: pb.Change | None, why: str) -> None:
        if change and request.owns(change):
            self.outcome = "withdrawn"
            self.detail = f"the files no longer hold change {short(change.id)}; {why}"
            if not request.dry_run:
                request.client.reject(change_id=change.id, reason=WITHDRAWN)

    def _live(self, request: Request, history: History) -> pb.GetRevisionResponse | None:
        if not history.promoted or request.base == 0:
            return None
        if live := live_revision(request.client, self.resource):
            return live
        message = "the skill was retired. Remove its files, or bring it back with `--base 0`."
        raise PlaygateError(Reason.MERGE_CONFLICT, message)

    def _fetch(self, request: Request, wanted: str) -> bytes:
        if wanted not in self.blobs:
            self.blobs[wanted] = request.client.download(self.name, wanted)
        return self.blobs[wanted]

    def _imported(self, request: Request, change: pb.Change) -> pb.Skill:
        return pb.Content.FromString(self._fetch(request, change.origin.import_digest)).skill

    def _merged(self, request: Request, history: History, live: pb.Skill | None) -> pb.Skill:
        """The files' changes since the last import, with every edit made here in the meantime."""
        merged = partial(combine, fetch=partial(self._fetch, request), blobs=self.blobs)

        def onto(revision: pb.Skill | None, files: pb.Skill) -> pb.Skill:
            if revision is None:
                return files
            if request.base:
                then = request.client.get_revision(resource=self.resource, version=request.base)
                return merged(as_files_see(then.content.skill, files), revision, files)
            if history.last_import:
                return merged(self._imported(request, history.last_import), revision, files)
            return merged(as_files_see(revision, files), revision, files)

        whole, own = onto(live, self.skill), history.own_proposal
        if not own or own.attempt == 1 or request.base is not None:
            return whole
        # Whatever sets our open proposal apart from the files it came from was amended by hand.
        (compared,) = request.client.get_change(change_id=own.id).card.comparisons
        before = compared.before.skill if compared.HasField("before") else None
        return merged(onto(before, self._imported(request, own)), compared.after.skill, whole)

    def _conflict(self, error: PlaygateError, version: int) -> PlaygateError:
        places = "; ".join(f"{place} ({path})" for path, place in error.problems)
        message = (
            f"Changed both in the files and in Playgate: {places}. Bring the files up to date "
            f"(see `playgate export {self.resource}`), then import them with `--base {version}`."
        )
        return PlaygateError(Reason.MERGE_CONFLICT, message, error.problems)

    def _prepare(
        self, request: Request, history: History, draft: pb.Draft, import_digest: str
    ) -> None:
        client, own = request.client, history.own_proposal
        self.outcome = "amended" if own else "proposed"
        self.draft = draft
        if request.dry_run:
            files_at_hand = for_preview(self.blobs.values())
            self.change = client.preview_change(
                draft=draft, origin=request.origin(), files=files_at_hand
            )
            return
        skill = draft.content.skill
        files = (*skill.files, *skill.playbook_sources, *skill.case_sources)
        self.uploads = {file.digest: file.path for file in files if file.digest in self.blobs}
        self.uploads[import_digest] = "the skill as it was read"

        origin = request.origin(import_digest=import_digest, location=self.location)
        if own:
            send = partial(client.amend, change_id=own.id)
        else:
            # Two jobs that import at once choose the same id, so only one of them files.
            newest = history.changes[0].id if history.changes else ""
            request_id = digest(f"import {self.resource} {import_digest} {newest}".encode())
            send = partial(client.propose, request_id=request_id)
        self.send = partial(send, draft=draft, reason=request.reason, origin=origin)

    def submit(self) -> None:
        if not self.send:
            return
        try:
            receipt = self.send()
        except PlaygateError as error:
            if error.reason not in (Reason.REQUEST_ID_REUSED, Reason.NO_CHANGE):
                raise
            self.outcome, self.detail = "unchanged", "another import has just filed it"
            return
        self.change = pb.Change(id=receipt.change_id, state=receipt.state)

    def settle(self, request: Request) -> None:
        """Waits for the evals, and installs a new skill if that was asked."""
        if self.change and request.dry_run and request.try_cases:
            self.change = self._tried(request, self.change)
        if not self.change or request.dry_run:
            return
        client, install = request.client, request.install and self.new
        if install or (request.wait and (self.skill.evals or not self.new)):
            self.change = client.wait_for_evals(self.change.id)
        if not install:
            return
        change = self.change
        as_read = [each.after.skill for each in change.card.comparisons] == [self.skill]
        if not as_read and not request.owns(change):
            message = "somebody else has amended it, so it needs an ordinary review."
            raise PlaygateError(Reason.CONTENT_CHANGED, message)
        if change.state == pb.CHANGE_STATE_PROPOSED:
            client.approve_without_evals(
                change_id=change.id, attempt=change.attempt, reason=request.reason
            )
        receipt = client.promote(change_id=change.id, attempt=change.attempt)
        change.state = receipt.state
        self.outcome, self.detail = "installed", f"live as v{receipt.version}"

    def _tried(self, request: Request, change: pb.Change) -> pb.Change:
        """The preview with its cases' results. A change that is open already has its own."""
        if not self.draft:
            return request.client.wait_for_evals(change.id)
        if change.cases:
            skill = self.draft.content.skill
            bundled = {file.digest for file in (*skill.files, *skill.case_sources)}
            files = for_preview(data for key, data in self.blobs.items() if key in bundled)
            trial = request.client.try_evals(draft=self.draft, files=files)
            change.results.extend(
                sorted((each.result for each in trial), key=lambda r: r.case.name)
            )
            del change.card.standings[:], change.pending_cases[:]
            for result in change.results:
                change.card.standings.add(
                    case=result.case, outcome=result.outcome, stand_in=result.stand_in
                )
        return change
