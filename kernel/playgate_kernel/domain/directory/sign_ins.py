"""What a sign-in at the identity provider changes, and how accounts are linked to it."""

from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field, refuse_any
from playgate.names import KERNEL, is_persons_name, normal
from playgate.times import when
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.access.roles import is_person
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory import identities, short_lived
from playgate_kernel.domain.directory.tokens import SESSION_LIFETIME, principal_of
from playgate_kernel.domain.lookup import find_principal
from playgate_kernel.domain.messages import DAY, copy, nanoseconds, timestamp
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_same
from playgate_kernel.domain.streams import principal_stream
from playgate_kernel.domain.wellformed import remark_problems

LONGEST_WITHOUT_SIGN_IN = 90 * DAY
_MAX_SUBJECT = 255


@dataclass(frozen=True)
class SignIn:
    """What the server has verified. Given with a person's token, it links their account."""

    issuer: str
    subject: str
    name: str  # For a new account.
    groups: tuple[str, ...]
    lapse_time: int
    proof: pb.SpentProof


def no_mapped_group() -> PlaygateError:
    return PlaygateError(
        Reason.NOT_ALLOWED,
        "The identity provider puts you in no group that Playgate admits. Ask an admin.",
    )


@rule(SignIn)
def sign_in(decision: Decision, command: SignIn) -> None:
    fact = _signed_in_fact(decision, command)
    if identities.is_admitted(fact.identity):
        end = _session_end(decision, command)
        fact.token.CopyFrom(short_lived.new(decision, pb.TOKEN_SOURCE_SIGN_IN, end))
    decision.record(principal_stream(fact.name), signed_in=fact)


def _session_end(decision: Decision, command: SignIn) -> int:
    return min(decision.now + SESSION_LIFETIME, command.lapse_time)


def _signed_in_fact(decision: Decision, command: SignIn) -> pb.SignedIn:
    state = decision.state
    _require_identity(command.issuer, command.subject)
    person = _account(decision, command)
    short_lived.require_unused_proof(decision, person, command.proof)
    given = identities.from_groups(identities.mappings(state), command.groups)
    may_be_a_duplicate = person.identity.unconfirmed or not person.stream_version
    identity = pb.Identity(
        issuer=command.issuer,
        subject=command.subject,
        granted=identities.granted(person),
        groups=given.groups,
        from_groups=given.from_groups,
        sign_in_time=decision.time,
        lapse_time=timestamp(command.lapse_time),
        unconfirmed=may_be_a_duplicate and state.has_people_outside(command.issuer),
    )
    # If somebody has just left their last group, the sign-in is recorded so that they lose access.
    if not identities.is_admitted(identity) and not person.identity.groups:
        raise no_mapped_group()
    if not person.stream_version and state.get(pb.Principal, principal_stream(person.name)):
        raise PlaygateError(
            Reason.ALREADY_EXISTS,
            f"The name {person.name} is taken. If that account is yours, link it with its token, "
            f"or ask an admin to link it to the subject {command.subject}.",
        )
    return pb.SignedIn(name=person.name, identity=identity, proof=command.proof)


def _account(decision: Decision, command: SignIn) -> pb.Principal:
    state, who = decision.state, decision.actor
    if who.name != KERNEL:
        require_linkable(who)
        _require_free(state, who, command.issuer, command.subject)
        return who
    known = state.people_known_as(command.issuer, command.subject)
    if current := [person for person in known if not person.removed]:
        return current[0]
    if known:
        raise PlaygateError(Reason.NOT_ALLOWED, "Your account was removed. Ask an admin.")
    if not is_persons_name(name := normal(command.name)):
        raise bad_field("name", "is neither a name nor an e-mail address")
    return pb.Principal(name=name)


def require_linkable(who: pb.Principal) -> None:
    if not is_person(who):
        raise PlaygateError(Reason.NOT_ALLOWED, "Only a person's account can be linked.")
    if who.HasField("identity"):
        raise PlaygateError(
            Reason.WRONG_STATE, f"{who.name} is linked already. Only an admin can change that."
        )


def _require_identity(issuer: str, subject: str) -> None:
    refuse_any(short_lived.issuer_problems(issuer))
    if not (0 < len(subject) <= _MAX_SUBJECT and subject.isprintable()):
        raise bad_field("subject", f"must be 1 to {_MAX_SUBJECT} printable characters")


def _require_free(state: State, person: pb.Principal, issuer: str, subject: str) -> None:
    for other in state.people_known_as(issuer, subject):
        if not other.removed and other.name != person.name:
            raise PlaygateError(
                Reason.ALREADY_EXISTS,
                f"That identity has the account {other.name}. An admin must remove it first.",
            )


@rule(pb.LinkPersonRequest)
def link_person(decision: Decision, request: pb.LinkPersonRequest) -> None:
    fact = pb.IdentityLinked(issuer=request.issuer, subject=request.subject, reason=request.reason)
    person = _to_link(decision, request.name, fact)
    decision.record(principal_stream(person.name), identity_linked=fact)


def _to_link(decision: Decision, name: str, fact: pb.IdentityLinked) -> pb.Principal:
    require_role(decision.actor, "link an account without its token")
    refuse_any(remark_problems("reason", fact.reason))
    _require_identity(fact.issuer, fact.subject)
    if not is_person(person := find_principal(decision.state, name)):
        raise bad_field("name", "must name a person")
    _require_free(decision.state, person, fact.issuer, fact.subject)
    return person


@rule(pb.ConfirmPersonRequest)
def confirm_person(decision: Decision, request: pb.ConfirmPersonRequest) -> None:
    person = _to_confirm(decision, request.name)
    decision.record(principal_stream(person.name), person_confirmed=pb.PersonConfirmed())


def _to_confirm(decision: Decision, name: str) -> pb.Principal:
    require_role(decision.actor, "confirm a new account")
    if not (person := find_principal(decision.state, name)).identity.unconfirmed:
        raise PlaygateError(
            Reason.NO_CHANGE, f"{person.name}'s account does not need to be confirmed."
        )
    return person


@folds(pb.Principal, "signed_in")
def _signed_in(person: pb.Principal, fact: pb.SignedIn, event: pb.Event) -> None:
    person.name, person.kind = fact.name, pb.PRINCIPAL_KIND_PERSON
    person.identity.CopyFrom(fact.identity)
    person.spent.append(fact.proof)
    if fact.HasField("token"):
        short_lived.keep(person, fact.token)
    identities.refresh_access(person, event)


@folds(pb.Principal, "identity_linked")
def _linked(person: pb.Principal, fact: pb.IdentityLinked, event: pb.Event) -> None:
    identity = pb.Identity(
        issuer=fact.issuer,
        subject=fact.subject,
        granted=copy(identities.granted(person)),
        lapse_time=when(event),
        unconfirmed=person.identity.unconfirmed,
    )
    person.identity.CopyFrom(identity)
    del person.tokens[:]
    person.last_reset.CopyFrom(pb.TokenReset(by=event.actor, reason=fact.reason, time=when(event)))
    identities.refresh_access(person, event)


@folds(pb.Principal, "person_confirmed")
def _confirmed(person: pb.Principal, fact: pb.PersonConfirmed, event: pb.Event) -> None:
    person.identity.unconfirmed = False
    identities.refresh_access(person, event)


@invariant(1, "signed_in")
def sign_in_gives_what_is_mapped(step: Step) -> None:
    require(step.state.rules >= 2, "Rules 1 had no single sign-on.")
    fact, identity = step.fact, step.fact.identity
    lapses = nanoseconds(identity.lapse_time)
    command = SignIn(
        identity.issuer, identity.subject, fact.name, tuple(identity.groups), lapses, fact.proof
    )
    require_same("It", fact, _signed_in_fact(step, command), "name", "identity")
    require(
        step.event.stream == principal_stream(fact.name),
        "Its stream does not match the name that it gives.",
    )
    require(
        lapses <= step.now + LONGEST_WITHOUT_SIGN_IN,
        "The sign-in lasts longer than the maximum of 90 days.",
    )
    if fact.HasField("token"):
        require(identities.is_admitted(identity), "Somebody with no access got a token.")
        end = _session_end(step, command)
        short_lived.require_valid_token(step, pb.TOKEN_SOURCE_SIGN_IN, end)


@invariant(1, "identity_linked", "person_confirmed")
def admin_linked_or_confirmed(step: Step) -> None:
    require(step.state.rules >= 2, "Rules 1 had no single sign-on.")
    if step.happened == "identity_linked":
        _to_link(step, principal_of(step).name, step.fact)
    else:
        _to_confirm(step, principal_of(step).name)
