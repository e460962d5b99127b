"""Refuses secrets before they are stored: neither the log nor a bundled file can be erased."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from playgate import v1 as pb
from playgate.cases import as_skill
from playgate.errors import Problem, Reason, refuse_any
from playgate.names import digest, name_of
from playgate.quoting import quote
from playgate_kernel.aside import SCANNED_HERE_BYTES
from playgate_kernel.domain.changes.drafts import members_of
from playgate_kernel.domain.changes.proposals import require_grant
from playgate_kernel.domain.indexes import content_size
from playgate_kernel.domain.kinds.file_facts import searchable
from playgate_kernel.domain.kinds.file_validation import FILE_FIELDS
from playgate_kernel.domain.lookup import content_of
from playgate_kernel.domain.messages import strings_in
from playgate_kernel.domain.secret_shapes import may_hold_secrets, suspects_in
from playgate_kernel.domain.streams import change_stream
from playgate_kernel.log import files
from playgate_kernel.services.gateway import Caller
from playgate_kernel.services.inspection import file_facts, scan

_MAX_NAMED = 20
_DRAFTS = (pb.ProposeRequest, pb.AmendRequest)


async def screen_request(caller: Caller, request: Any, encoded: bytes) -> None:
    """`request` is without its payloads, which can be erased, and `encoded` is its bytes."""
    is_large, aside = len(encoded) > SCANNED_HERE_BYTES, caller.store.aside

    async def problems(cleared: Collection[str]) -> list[Problem]:
        arguments = request, encoded, cleared
        return await aside.call(_in_request, *arguments) if is_large else _in_request(*arguments)

    if is_large:
        _require_grant(caller, request)
    if (found := await problems(())) and isinstance(request, _DRAFTS):
        _require_grant(caller, request)
        found = await problems({*request.origin.vouched, *await _stored_for(caller, request)})
    refuse_any(found, Reason.SECRET_FOUND)


def _require_grant(caller: Caller, request: Any) -> None:
    if isinstance(request, _DRAFTS):
        require_grant(caller.state, caller.identify(), request.draft)


def _in_request(request: Any, encoded: bytes, cleared: Collection[str]) -> list[Problem]:
    def found() -> Iterator[Problem]:
        for path, text in strings_in(request):
            # A card shows what was vouched for, and only these get findings there.
            can_vouch = isinstance(request, _DRAFTS) and path.startswith(("draft", "reason"))
            for each in suspects_in(text):
                if not (can_vouch and each.fingerprint in cleared):
                    yield _problem(path, each, can_vouch)

    return list(islice(found(), _MAX_NAMED)) if may_hold_secrets(encoded) else []


async def _stored_for(caller: Caller, request: pb.ProposeRequest | pb.AmendRequest) -> set[str]:
    names = [request.draft.resource, *(name for name, _ in members_of(request.draft.content))]
    known = await _live_in(caller, names)
    stream = change_stream(request.change_id if isinstance(request, pb.AmendRequest) else "")
    if change := caller.state.get(pb.Change, stream):
        read = partial(scan, content_size(change), _held_in, list(change.parts))
        _, held = await caller.store.aside.on_thread(read)
        known |= {*change.origin.vouched, *held}
    return known


async def screen_files(
    caller: Caller, contents: Iterable[bytes | bytearray], about: pb.UploadFilesRequest
) -> None:
    contents = list(contents)
    size = sum(map(len, contents))
    find = partial(scan, size, _suspected_files, contents, list(about.paths))
    if not (suspected := await caller.store.aside.on_thread(find)):
        return
    stored = await caller.store.query(partial(files.sizes, [key for _, key, _ in suspected]))
    cleared = {*about.vouched, *await _live_in(caller, [f"skill/{n}" for n in about.skills])}
    problems = (
        _problem(name, each, can_vouch=True)
        for name, key, found in suspected
        for each in found
        if key not in stored and each.fingerprint not in cleared
    )
    refuse_any(islice(problems, _MAX_NAMED), Reason.SECRET_FOUND)


def _suspected_files(
    contents: Iterable[bytes | bytearray], paths: Sequence[str]
) -> list[tuple[str, str, list[pb.SuspectedSecret]]]:
    return [
        (_name(paths, index), digest(data), found)
        for index, data in enumerate(map(bytes, contents))
        if (found := list(suspects_in(searchable(data))))
    ]


async def screen_previewed_files(
    caller: Caller, request: pb.ProposeRequest | pb.AmendRequest, unstored: Mapping[str, bytes]
) -> None:
    """So that a preview meets the refusal that the upload would."""
    paths: dict[str, str] = {}
    draft, skills = request.draft, []
    for name, content in [(draft.resource, draft.content), *members_of(draft.content)]:
        paths |= {file.digest: file.path for file in _files_of(content)}
        skills.append(name_of(name))
    named = {key: data for key, data in unstored.items() if key in paths}
    about = pb.UploadFilesRequest(
        paths=[paths[key] for key in named], skills=skills, vouched=request.origin.vouched
    )
    await screen_files(caller, named.values(), about)


def _files_of(content: pb.Content) -> Iterator[pb.File]:
    return (file for field in FILE_FIELDS for file in getattr(as_skill(content), field))


def _name(paths: Sequence[str], index: int) -> str:
    path = paths[index] if index < len(paths) else ""
    return quote(path, 120) if path and not any(suspects_in(path)) else f"file {index + 1}"


async def _live_in(caller: Caller, names: Iterable[str]) -> set[str]:
    """Refusing what is live already would protect nothing, and would block every other edit."""
    revisions = [caller.state.resource(name).live for name in set(names)]
    size = sum(len(revision.content) for revision in revisions)
    digests, in_text = await caller.store.aside.on_thread(partial(scan, size, _held_in, revisions))
    facts = await file_facts(caller, digests, {})
    return in_text | {secret.fingerprint for each in facts.values() for secret in each.secrets}


def _held_in(holders: Iterable[pb.Revision | pb.Part]) -> tuple[set[str], set[str]]:
    """The digests of their files, and the fingerprints of the likely secrets in their text."""
    contents = list(map(content_of, holders))
    texts = (text for content in contents for _, text in strings_in(content))
    return (
        {file.digest for content in contents for file in _files_of(content)},
        {each.fingerprint for text in texts for each in suspects_in(text)},
    )


def _problem(place: str, secret: pb.SuspectedSecret, can_vouch: bool) -> Problem:
    text = (
        f"line {secret.line} has what looks like {secret.shape}, which could never be erased; "
        "take it out"
    )
    vouch = f" or, if it is no secret, vouch for it: {secret.fingerprint}"
    return Problem(place, text + vouch if can_vouch else text)
