"""`playgate login`: a person confirms a short code, and whoever was given it collects a token.

Nothing is recorded until a signed-in person confirms, so anonymous callers cannot grow the log.
"""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field
from playgate.names import digest
from playgate_kernel.domain.access.roles import is_person
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory import short_lived
from playgate_kernel.domain.directory.tokens import callers_token, latest_session_end, principal_of
from playgate_kernel.domain.messages import SECOND, nanoseconds, timestamp
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel
from playgate_kernel.domain.streams import principal_stream

LOGIN_SECONDS = 600
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # RFC 8628's, which spell no words and look like no digits.
_LENGTH = 10


def short_code(seed: bytes) -> str:
    return _with_checksum(_spell(int.from_bytes(seed), _LENGTH))


def _spell(number: int, length: int) -> str:
    base = len(_LETTERS)
    return "".join(_LETTERS[number // base**place % base] for place in range(length))


def _with_checksum(letters: str) -> str:
    """Adds two letters that catch typing mistakes, since codes are not stored to compare with."""
    code = letters + _spell(int(digest(letters.encode()), 16), 2)
    return f"{code[:4]}-{code[4:8]}-{code[8:]}"


@rule(pb.ConfirmLoginRequest)
def confirm_login(decision: Decision, request: pb.ConfirmLoginRequest) -> None:
    typed = "".join(filter(str.isalnum, request.user_code[:100])).upper()
    code = _with_checksum(typed[:_LENGTH])
    if len(typed) != _LENGTH + 2 or code.replace("-", "") != typed:
        raise bad_field("user_code", "is not a code that `playgate login` shows; check each letter")
    login = pb.PendingLogin(
        code_digest=digest(code.encode()),
        token_id=callers_token(decision).id,
        expire_time=timestamp(decision.now + LOGIN_SECONDS * SECOND),
    )
    _require_confirmable(decision, login)
    decision.record(principal_stream(decision.actor.name), login_confirmed=login)


def _require_confirmable(decision: Decision, login: pb.PendingLogin) -> None:
    if not is_person(decision.actor):
        raise PlaygateError(Reason.NOT_ALLOWED, "Only a person can confirm a login.")
    if decision.state.labelled(f"login/{login.code_digest}"):
        raise PlaygateError(
            Reason.ALREADY_EXISTS,
            "That code has been confirmed already. If not by you, run `playgate login` again.",
        )


@dataclass(frozen=True)
class CollectLogin:
    """From a caller who has shown the secret behind this code."""

    code_digest: str


def confirmed(state: State, code_digest: str, now: int) -> tuple[pb.Principal, pb.Token] | None:
    """Who confirmed the code, and with which token, if that still works."""
    for stream in state.labelled(f"login/{code_digest}"):
        person = state.get(pb.Principal, stream) or pb.Principal()
        for token in person.tokens:
            end = min(nanoseconds(person.login.expire_time), latest_session_end(now, token))
            if token.id == person.login.token_id and now < end:
                return person, token
    return None


def _token_terms(decision: Decision, code_digest: str) -> tuple[pb.Principal, int, str]:
    """The new token's owner, expiry and parent. It never outlasts the token that confirmed."""
    if not (found := confirmed(decision.state, code_digest, decision.now)):
        raise PlaygateError(
            Reason.UNAUTHENTICATED, "That login has expired or has been used. Log in again."
        )
    person, token = found
    parent_id = token.parent_id or ("" if token.source else token.id)
    return person, latest_session_end(decision.now, token), parent_id


@rule(CollectLogin)
def collect_login(decision: Decision, command: CollectLogin) -> None:
    person, end, parent_id = _token_terms(decision, command.code_digest)
    token = short_lived.new(decision, pb.TOKEN_SOURCE_LOGIN, end)
    token.parent_id = parent_id
    collected = pb.LoginCollected(token=token, code_digest=command.code_digest)
    decision.record(principal_stream(person.name), login_collected=collected)


@folds(pb.Principal, "login_confirmed")
def _confirmed(person: pb.Principal, fact: pb.PendingLogin, event: pb.Event) -> None:
    person.login.CopyFrom(fact)


@folds(pb.Principal, "login_collected")
def _collected(person: pb.Principal, fact: pb.LoginCollected, event: pb.Event) -> None:
    person.ClearField("login")
    short_lived.keep(person, fact.token)


@invariant(1, "login_confirmed", "login_collected")
def login_is_confirmed_by_its_person(step: Step) -> None:
    require(step.state.rules >= 2, "Rules 1 had no logins.")
    owner, fact = principal_of(step), step.fact
    if step.happened == "login_confirmed":
        _require_confirmable(step, fact)
        require(
            owner.name == step.actor.name, "The login is recorded under somebody else's account."
        )
        latest = step.now + LOGIN_SECONDS * SECOND
        require(nanoseconds(fact.expire_time) <= latest, "The login's code expires too late.")
        return
    require_kernel(step)
    person, end, parent_id = _token_terms(step, fact.code_digest)
    require(person.name == owner.name, "Somebody else confirmed it.")
    short_lived.require_valid_token(step, pb.TOKEN_SOURCE_LOGIN, end, parent_id)
