"""The command services. A command goes to the committer as it came; the rules do the rest."""

import secrets
from hashlib import sha256
from typing import Any

import structlog

from playgate import v1 as pb
from playgate.errors import PlaygateError, bad_field
from playgate.names import digest
from playgate_kernel.domain.decision import Command
from playgate_kernel.log import payloads
from playgate_kernel.log.batch import Submission
from playgate_kernel.log.committer import Committer
from playgate_kernel.services.files import require_uploaded
from playgate_kernel.services.gateway import Caller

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
    actor, kind = caller.identify().name, type(request).__name__
    # The request's digest is kept for good, so it must not cover what may be erased.
    lasting, salted = payloads.split(request)
    digests = [digest(payload) if payload else "" for payload in salted]
    encoded = lasting.SerializeToString()
    submission = Submission(
        Command(request, caller.credential, fresh or secrets.token_hex(16), digests),
        size=len(encoded) + sum(map(len, salted)),
        request_key=sha256(f"{actor}\0{request.request_id}".encode()).digest()[:20],
        request_digest=sha256(kind.encode() + encoded).digest()[:20],
        payloads={name: payload for name, payload in zip(digests, salted, strict=True) if name},
    )
    try:
        receipt = await caller.committer.submit(submission)
    except PlaygateError as refusal:
        logger.info("refused", command=kind, actor=actor, reason=refusal.reason.name)
        raise
    logger.debug("committed", command=kind, actor=actor, position=receipt.position)
    return receipt


async def commit_once(committer: Committer, command: Command) -> None:
    """For a command with no request id, which must not land twice if its batch is run again."""
    key = secrets.token_bytes(20)
    await committer.submit(Submission(command, request_key=key, request_digest=key))


async def _commit_draft(caller: Caller, request: pb.ProposeRequest | pb.AmendRequest) -> pb.Receipt:
    await require_uploaded(caller, request.draft.content)
    return await commit(caller, request)


async def _commit_with_token(caller: Caller, request: object) -> pb.Receipt:
    secret, stored = new_token()
    receipt = await commit(caller, request, stored)
    # A retry's receipt is for the first call's token, whose secret is gone.
    if stored.startswith(receipt.token_id):
        receipt.token = secret
    return receipt


class ChangeCommands:
    propose = amend = staticmethod(_commit_draft)
    rebase = rerun_evals = approve = approve_without_evals = add_comment = staticmethod(commit)
    start_canary = promote = reject = activate = staticmethod(commit)


class DirectoryCommands:
    create_principal = issue_token = reset_tokens = staticmethod(_commit_with_token)
    set_access = remove_principal = create_team = remove_team = revoke_token = staticmethod(commit)


class RunCommands:
    report_runs = label_run = erase_run = staticmethod(commit)
