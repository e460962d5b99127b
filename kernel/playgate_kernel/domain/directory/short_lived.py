"""What the tokens of sign-ins, logins and exchanges have in common."""

import re
from collections.abc import Iterator

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason
from playgate_kernel.domain.access.authority import expires_by
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.directory.tokens import MAX_SESSIONS, mint
from playgate_kernel.domain.messages import nanoseconds
from playgate_kernel.domain.step import Step, require

MAX_SPENT = 500
_PATH = r"(:\d{1,5})?(/[!-~]{0,500})?"
ON_LOOPBACK = re.compile(rf"http://(localhost|127(\.\d{{1,3}}){{3}}|\[::1\]){_PATH}")
OVER_HTTPS = re.compile(rf"https://([A-Za-z0-9.-]{{1,253}}|\[[0-9A-Fa-f:]+\]){_PATH}")


def issuer_problems(issuer: str) -> Iterator[Problem]:
    if not (OVER_HTTPS.fullmatch(issuer) or ON_LOOPBACK.fullmatch(issuer)) or {*"?#"} & {*issuer}:
        yield Problem("issuer", "must be an https:// URL with no query, or http:// on loopback")


def new(decision: Decision, source: pb.TokenSource.ValueType, end: int) -> pb.Token:
    token = mint(decision, end)
    token.source = source
    return token


def keep(person: pb.Principal, token: pb.Token) -> None:
    """Adds the token. At the limit, the oldest is dropped, as with sessions."""
    held = [index for index, each in enumerate(person.tokens) if each.source]
    if len(held) >= MAX_SESSIONS:
        del person.tokens[held[0]]
    person.tokens.append(token)


def require_unused_proof(decision: Decision, holder: pb.Principal, proof: pb.SpentProof) -> None:
    if nanoseconds(proof.expire_time) <= decision.now:
        raise PlaygateError(Reason.UNAUTHENTICATED, "The identity token is too old. Get another.")
    if decision.state.labelled(f"spent/{proof.digest}"):
        raise PlaygateError(
            Reason.UNAUTHENTICATED, "The identity token has been used already. Get another."
        )
    if sum(nanoseconds(each.expire_time) > decision.now for each in holder.spent) >= MAX_SPENT:
        raise PlaygateError(
            Reason.LIMIT_REACHED,
            f"{holder.name} has signed in {MAX_SPENT} times recently. Try later.",
        )


def require_valid_token(
    step: Step, source: pb.TokenSource.ValueType, end: int, parent_id: str = ""
) -> None:
    token = step.fact.token
    require(
        (token.source, token.parent_id) == (source, parent_id),
        "Its token has the wrong source or parent.",
    )
    require(not step.state.token_holder(token.digest), "The token already belongs to an account.")
    require(expires_by(token, end), "Its token lasts too long.")
