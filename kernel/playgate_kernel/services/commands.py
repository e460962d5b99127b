"""The command services. A command is examined, then goes to the writer and the rules."""

import secrets
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import structlog

from playgate import v1 as pb
from playgate.errors import PlaygateError, bad_field
from playgate.names import digest
from playgate_kernel.domain.changes import drafts, proposals
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.declarations import RULES
from playgate_kernel.evals.running import without_model
from playgate_kernel.evidence.intake import Intake, Unparsed
from playgate_kernel.log import payloads
from playgate_kernel.log.batch import Submission
from playgate_kernel.log.writer import Writer
from playgate_kernel.services.files import require_uploaded
from playgate_kernel.services.gateway import Caller
from playgate_kernel.services.inspection import file_facts
from playgate_kernel.services.merging import files_for_rebase, merges_files
from playgate_kernel.services.screening import screen_previewed_files, screen_request

MAX_REQUEST_ID = 128

logger = structlog.get_logger()


def new_token() -> tuple[str, str]:
    """A secret, and the digest under which it is stored."""
    secret = "pg_" + secrets.token_urlsafe(32)
    return secret, digest(secret.encode())


async def commit(caller: Caller, request: Any, fresh: str = "") -> pb.Receipt:
    """`fresh` is the digest of a new token, for a command that issues one."""
    if len(request.request_id) > MAX_REQUEST_ID:
        raise bad_field("request_id", f"is longer than {MAX_REQUEST_ID} characters; a UUID will do")
    # Even without the caller's id there must be one, for when a batch has to be run again.
    request.request_id = request.request_id or secrets.token_hex(16)
    who, incident = caller.identify(), RULES[type(request)].incident
    actor, kind = who.name, type(request).__name__
    # The request's digest is kept for good, so it must not cover what may be erased.
    lasting, salted = payloads.split(request)
    salted_digest = digest(salted) if salted else ""
    encoded = lasting.SerializeToString()
    try:
        urgent = incident is not None and incident(caller.state, who, request)
        merges = merges_files(caller.state, request)
        files = await files_for_rebase(caller, request) if merges else {}
        facts = await examine(caller, lasting, encoded, files or None)
        submission = Submission(
            Command(
                request,
                caller.credential,
                fresh or secrets.token_hex(16),
                salted_digest,
                facts,
                worked={},
                max_token_lifetime=caller.store.max_token_lifetime,
                files=files,
                without_model=None if caller.store.has_model else without_model,
            ),
            size=len(encoded) + len(salted),
            request_key=sha256(f"{actor}\0{request.request_id}".encode()).digest()[:20],
            request_digest=sha256(kind.encode() + encoded).digest()[:20],
            payloads={salted_digest: salted} if salted else {},
        )
        receipt = await caller.store.submit(submission, urgent=urgent)
    except PlaygateError as refusal:
        logger.info("refused", command=kind, actor=actor, reason=refusal.reason.name)
        raise
    logger.debug("committed", command=kind, actor=actor, position=receipt.position)
    return receipt


async def commit_once(writer: Writer, command: Command) -> pb.Receipt:
    """For a command with no request id, which must not land twice if its batch is run again."""
    key = secrets.token_bytes(20)
    return await writer.submit(Submission(command, request_key=key, request_digest=key))


async def examine(
    caller: Caller, request: Any, encoded: bytes, unstored: Mapping[str, bytes] | None = None
) -> dict[str, pb.FileFacts]:
    """Does the reading that the writer has no time for, and gives the facts that its rule needs.

    A preview gives `unstored`: the files that came with it, by digest. A rebase gives those
    that it merges.
    """
    await screen_request(caller, request, encoded)
    if isinstance(request, pb.ProposeRequest | pb.AmendRequest):
        await require_uploaded(caller, request.draft.content, unstored)
        if unstored:
            await screen_previewed_files(caller, request, unstored)
        if not drafts.may_change_files(request.draft):
            return {}
    elif not merges_files(caller.state, request):
        return {}
    merged = unstored if unstored and isinstance(request, pb.RebaseRequest) else {}
    who = caller.identify()
    digests = await caller.store.work_out(proposals.files_to_inspect, who, request, merged)
    return await file_facts(caller, digests, unstored or {})


async def serve_command(caller: Caller, request: object) -> pb.Receipt:
    """Answers any RPC whose request has a rule."""
    if not RULES[type(request)].issues_token:
        return await commit(caller, request)
    secret, stored = new_token()
    receipt = await commit(caller, request, stored)
    # A retry's receipt is for the first call's token, whose secret is gone.
    if stored.startswith(receipt.token_id):
        receipt.token = secret
    return receipt


class RunCommands:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake

    async def report_runs(self, caller: Caller, request: Unparsed) -> pb.Receipt:
        return await self._intake.report(caller.identify(), request, caller.request_bytes)

    async def report_scores(self, caller: Caller, request: pb.ReportScoresRequest) -> pb.Receipt:
        return await self._intake.score(caller.identify(), request)
