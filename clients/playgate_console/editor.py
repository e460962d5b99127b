"""Editing a resource into a draft, trying and previewing it, and filing it.

The draft travels in the form, so the console stores nothing. The script keeps a copy of the form in
the browser, which is what survives a reload.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, bad_field, refuse_any
from playgate.names import NAME_RULE, is_name, kind_of, name_of
from playgate_client.cards import vouchable
from playgate_console import catching_up, conflicts, faults, forms, text_files
from playgate_console.catalog import resource_of
from playgate_console.drafts import Draft, new_key, vouched_in
from playgate_console.visit import Visit, go_to


async def edit(visit: Visit) -> Response:
    if visit.posting and visit["do"] != "fix":  # That begins a draft, from a pattern in runs.
        return await _Editor(visit, Draft.sent(visit.form, visit["kind"])).answer()
    live = await visit.client.get_revision(resource=resource_of(visit))
    draft = Draft(live.revision.resource, live.revision.version, live.content)
    draft.origin.evidence.extend(visit.form.get("evidence", "").split())
    _require((await visit.client.list_options(resource=draft.resource)).options, pb.ACTION_EDIT)
    await catching_up.take_live_parts(visit.client, draft, keep=())
    return await _Editor(visit, draft).show("editor")


async def create(visit: Visit) -> Response:
    if visit.posting:
        draft = Draft.sent(visit.form, "skill")
        draft.resource = f"skill/{visit.form.get('name', name_of(draft.resource)).strip()}"
        return await _Editor(visit, draft, creating=True).answer()
    offered = await visit.client.list_options(kind="skill")
    _require(offered.options, pb.ACTION_CREATE)
    draft = Draft("skill/", 0, pb.Content(skill=pb.Skill(), owners=offered.teams[:1]))
    return await _Editor(visit, draft, creating=True).show("editor")


async def amend(visit: Visit) -> Response:
    change = await visit.client.get_change(change_id=visit["id"])
    part, compared = change.parts[0], change.card.comparisons
    if not compared or part.scope == pb.SCOPE_RETIRE:
        raise PlaygateError(Reason.NOT_FOUND, "This change holds nothing that you can edit.")
    if visit.posting:
        return await _Editor(visit, Draft.sent(visit.form, kind_of(part.resource)), change).answer()
    _require(change.card.options, pb.ACTION_AMEND)
    members = {member.resource: member.base for member in change.parts[1:]}
    draft = Draft(
        part.resource, part.base, compared[0].after, members=members, attempt=change.attempt
    )
    await catching_up.take_live_parts(visit.client, draft, keep=members)
    return await _Editor(visit, draft, change).show("editor")


def _require(options: Iterable[pb.Option], action: pb.Action.ValueType) -> None:
    """So that a refusal comes before the typing."""
    for option in options:
        if option.action == action and not option.allowed:
            raise PlaygateError(Reason[option.reason], option.message)


@dataclass
class _Editor:
    visit: Visit
    draft: Draft
    amending: pb.Change | None = None
    creating: bool = False

    async def answer(self) -> Response:
        form, draft = self.visit.form, self.draft
        verb, _, target = form.get("do", "").partition(":")
        if not verb and conflicts.is_settling(self.visit):
            verb = "merge"  # The page of conflicts was reloaded.
        try:
            problems = forms.fill(forms.sections(draft.content), form)
            text_files.fill(draft, form)
            refuse_any(problems)
            return await self._do(verb, target)
        except PlaygateError as error:
            if verb == "approvers":
                raise  # Only the script asks, and it has no use for the whole editor.
            return await self.show("editor", error)

    async def _do(self, verb: str, target: str) -> Response:
        match verb:
            case "add" | "remove" | "up" | "down":
                target = forms.rearrange(forms.sections(self.draft.content), verb, target)
                text_files.fill(self.draft, {})
            case "open":
                await text_files.open_file(self.visit.client, self.draft, target)
            case "try":
                return await self.show("editor", tried=await self._try())
            case "approvers":
                return await self.visit.show("approvers", change=await self._change())
            case "preview" | "merge":
                return await self._preview()
            case "file":
                return await self._file()
        return await self.show("editor", focus=target)

    async def show(self, page: str, error: PlaygateError | None = None, **facts: Any) -> Response:
        sections = forms.sections(self.draft.content)
        usual = {"focus": "", "tried": None, "merged": False}
        return await self.visit.show(
            page,
            error,
            draft=self.draft,
            resource=self.draft.resource,
            amending=self.amending,
            creating=self.creating,
            sections=sections,
            faults=faults.placed(sections, error.problems) if error else [],
            text_files=text_files,
            vouched=vouched_in(self.visit.form),
            suspects=self._suspects(sections, error),
            **usual | facts,
        )

    def _suspects(
        self, sections: list[forms.Control], error: PlaygateError | None
    ) -> dict[str, str]:
        """The fingerprints that a refusal offers for vouching, each with its place in words."""
        offered = vouchable(error) if error else {}
        places = faults.placed(sections, [Problem(field, "") for field in offered.values()])
        return {key: place.where for key, place in zip(offered, places, strict=True)}

    @property
    def _origin(self) -> pb.Origin:
        earlier = self.amending.origin.vouched if self.amending else ()
        origin = pb.Origin(vouched=dict.fromkeys([*earlier, *vouched_in(self.visit.form)]))
        origin.MergeFrom(self.draft.origin)
        return origin

    async def _narrowest(self) -> pb.Draft:
        client, draft = self.visit.client, self.draft
        if not (draft.base and draft.content.HasField("skill")):
            return draft.whole
        base = await catching_up.live_revision(client, draft.resource)
        # The live one is asked first, since an activated revision takes over today's owners.
        if base.revision.version != draft.base:
            base = await client.get_revision(resource=draft.resource, version=draft.base)
        return draft.narrowest(base.content)

    async def _change(self) -> pb.Change:
        return await self.visit.client.preview_change(
            draft=await self._narrowest(), origin=self._origin, files=self.draft.files.values()
        )

    async def _try(self) -> list[pb.EvalResult]:
        await self._require_free_name()
        tries = self.visit.client.try_evals(
            draft=await self._narrowest(), files=self.draft.files.values()
        )
        results = [each.result async for each in tries]
        return sorted(results, key=lambda one: (one.outcome == pb.OUTCOME_PASSED, one.case.name))

    async def _require_free_name(self) -> None:
        if not self.creating:
            return
        if not is_name(name_of(self.draft.resource)):
            raise bad_field("draft.resource", f"must be {NAME_RULE}")
        if (
            await catching_up.live_revision(self.visit.client, self.draft.resource)
        ).revision.version:
            raise bad_field("draft.resource", "is taken by a live skill; choose another")

    async def _preview(self, error: PlaygateError | None = None) -> Response:
        await self._require_free_name()
        bases = self.draft.base, dict(self.draft.members)
        if merge := await catching_up.merge_onto_live(self.visit, self.draft):
            return await self.show("draft_conflicts", merge=merge)
        merged = bases != (self.draft.base, self.draft.members)
        return await self.show("preview", error, change=await self._change(), merged=merged)

    async def _file(self) -> Response:
        """Nothing is previewed first: a retry must reach the server, which knows its request."""
        draft, amending = self.draft, self.amending
        if amending and draft.attempt != amending.attempt:
            if amending.card.comparisons[0].after == draft.content:
                return go_to("changes", amending.id)  # The answer to this amendment was lost.
            draft.attempt = amending.attempt  # After one warning, filing again replaces it.
            # Back to the editor, or a second click would override the warning.
            message = (
                "It was amended since your draft began. Filing it again replaces that attempt."
            )
            raise PlaygateError(Reason.CONTENT_CHANGED, message)
        if await catching_up.has_moved_parts(self.visit.client, draft):
            return await self._preview()
        try:
            return go_to("changes", (await self._send()).change_id)
        except PlaygateError as error:
            if error.reason is Reason.REQUEST_ID_REUSED:
                draft.key = new_key()
                raise
            return await self._preview(None if error.reason is Reason.STALE_BASE else error)

    async def _send(self) -> pb.Receipt:
        client, draft, origin = self.visit.client, self.draft, self._origin
        request: dict[str, Any] = {
            "request_id": draft.key,
            "draft": await self._narrowest(),
            "reason": self.visit["reason"].strip(),
            "origin": origin,
        }
        if request["draft"].HasField("content"):
            await client.upload_missing(
                draft.files.values(),
                paths=text_files.paths(draft),
                skills=[name_of(name) for name in (draft.resource, *draft.members)],
                vouched=origin.vouched,
            )
        if self.amending:
            return await client.amend(change_id=self.amending.id, **request)
        return await client.propose(**request)
