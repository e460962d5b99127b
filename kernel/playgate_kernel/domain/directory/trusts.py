"""Jobs that act as a service with no stored secret, by exchanging their own identity token."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import fold
from playgate.quoting import quote
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.access.roles import by_admin
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.directory import short_lived
from playgate_kernel.domain.directory.identities import sign_on_settings
from playgate_kernel.domain.directory.tokens import principal_of
from playgate_kernel.domain.lookup import find_principal
from playgate_kernel.domain.messages import SECOND, copy
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require, require_kernel
from playgate_kernel.domain.streams import SIGN_ON_STREAM, principal_stream
from playgate_kernel.domain.wellformed import name_problems

MAX_TRUSTS = 500
DEFAULT_MINUTES, MAX_MINUTES = 15, 60
_MAX_CLAIMS, _MAX_TEXT = 20, 500
# Anybody can have GitHub sign a token with any audience, branch or workflow's name.
_IDENTIFYING_CLAIMS = ("sub", "repository", "repository_id")


@rule(pb.AddTrustRequest)
def add_trust(decision: Decision, request: pb.AddTrustRequest) -> None:
    trust = copy(request.trust)
    trust.minutes = trust.minutes or DEFAULT_MINUTES
    _require_addable(decision, trust)
    decision.record(SIGN_ON_STREAM, trust_added=trust)


def _require_addable(decision: Decision, trust: pb.Trust) -> None:
    require_role(decision.actor, "trust jobs")
    refuse_any(_problems(decision.state, trust))
    trusts = sign_on_settings(decision.state).trusts
    if any(fold(each.name) == fold(trust.name) for each in trusts):
        raise PlaygateError(Reason.ALREADY_EXISTS, f"There is a trust {trust.name} already.")
    if len(trusts) >= MAX_TRUSTS:
        raise PlaygateError(Reason.LIMIT_REACHED, f"There are {MAX_TRUSTS} trusts. Remove one.")


def _problems(state: State, trust: pb.Trust) -> Iterator[Problem]:
    yield from name_problems("name", trust.name)
    yield from short_lived.issuer_problems(trust.issuer)
    if (state.principal(trust.service) or pb.Principal()).kind != pb.PRINCIPAL_KIND_SERVICE:
        yield Problem("service", f"there is no service {quote(trust.service)}; add it first")
    if not 0 < len(trust.audience) <= _MAX_TEXT:
        yield Problem("audience", f"must be 1 to {_MAX_TEXT} characters")
    if not 0 < trust.minutes <= MAX_MINUTES:
        yield Problem("minutes", f"must be {MAX_MINUTES} at most")
    names = {claim.name for claim in trust.claims}
    if names.isdisjoint(_IDENTIFYING_CLAIMS):
        yield Problem("claims", f"must identify the job, with {' or '.join(_IDENTIFYING_CLAIMS)}")
    if not len(names) == len(trust.claims) <= _MAX_CLAIMS:
        yield Problem("claims", f"must be {_MAX_CLAIMS} at most, each named once")
    if not all(0 < len(text) <= _MAX_TEXT for c in trust.claims for text in (c.name, c.value)):
        yield Problem("claims", f"each needs a name and a value, of 1 to {_MAX_TEXT} characters")


@rule(pb.RemoveTrustRequest, incident=by_admin)
def remove_trust(decision: Decision, request: pb.RemoveTrustRequest) -> None:
    require_role(decision.actor, "trust jobs")
    removed = pb.TrustRemoved(name=_find(decision.state, request.name).name)
    decision.record(SIGN_ON_STREAM, trust_removed=removed)


def _find(state: State, name: str) -> pb.Trust:
    for trust in sign_on_settings(state).trusts:
        if fold(trust.name) == fold(name):
            return trust
    raise PlaygateError(Reason.NOT_FOUND, f"There is no trust {quote(name)}.")


@dataclass(frozen=True)
class Exchange:
    """What the server has verified of a job's identity token."""

    issuer: str
    audiences: Collection[str]
    claims: Mapping[str, str]
    service: str
    proof: pb.SpentProof


def _admits(trust: pb.Trust, job: Exchange) -> bool:
    return (
        trust.issuer == job.issuer
        and trust.audience in job.audiences
        and all(job.claims.get(claim.name) == claim.value for claim in trust.claims)
        and fold(job.service) in ("", fold(trust.service))
    )


def trust_for(state: State, job: Exchange) -> pb.Trust:
    trusts = sign_on_settings(state).trusts
    met = [each for each in trusts if _admits(each, job) and state.principal(each.service)]
    if not met:
        raise PlaygateError(
            Reason.UNAUTHENTICATED,
            f"No trust admits this job, whose `sub` is {job.claims.get('sub', '')[:_MAX_TEXT]!r}. "
            "Compare its audience and claims with `playgate sign-on show`.",
        )
    if len(services := sorted({fold(each.service) for each in met})) > 1:
        why = f"The job may act as {' or '.join(services)}. Name the service."
        raise PlaygateError(Reason.INVALID_ARGUMENT, why)
    return met[0]


def _end(decision: Decision, trust: pb.Trust) -> int:
    return decision.now + trust.minutes * 60 * SECOND


@rule(Exchange)
def exchange(decision: Decision, job: Exchange) -> None:
    trust = trust_for(decision.state, job)
    service = find_principal(decision.state, trust.service)
    short_lived.require_unused_proof(decision, service, job.proof)
    names = sorted({"sub", *(claim.name for claim in trust.claims)})
    exchanged = pb.TokenExchanged(
        trust=trust.name,
        issuer=job.issuer,
        audience=trust.audience,
        claims=[pb.ExactClaim(name=n, value=job.claims.get(n, "")[:_MAX_TEXT]) for n in names],
        token=short_lived.new(decision, pb.TOKEN_SOURCE_EXCHANGE, _end(decision, trust)),
        proof=job.proof,
    )
    decision.record(principal_stream(service.name), token_exchanged=exchanged)


@folds(pb.SignOnSettings, "trust_added")
def _added(settings: pb.SignOnSettings, fact: pb.Trust, event: pb.Event) -> None:
    settings.trusts.append(fact)


@folds(pb.SignOnSettings, "trust_removed")
def _removed(settings: pb.SignOnSettings, fact: pb.TrustRemoved, event: pb.Event) -> None:
    del settings.trusts[[trust.name for trust in settings.trusts].index(fact.name)]


@folds(pb.Principal, "token_exchanged")
def _exchanged(service: pb.Principal, fact: pb.TokenExchanged, event: pb.Event) -> None:
    service.tokens.append(fact.token)
    service.spent.append(fact.proof)


@invariant(1, "trust_added", "trust_removed")
def admin_changed_the_trusts(step: Step) -> None:
    require(step.state.rules >= 2, "Rules 1 had no trusts.")
    require(step.event.stream == SIGN_ON_STREAM, "It is not in the sign-on settings' stream.")
    if step.happened == "trust_added":
        _require_addable(step, step.fact)
    else:
        require_role(step.actor, "trust jobs")
        _find(step.state, step.fact.name)


@invariant(1, "token_exchanged")
def exchange_meets_a_trust(step: Step) -> None:
    require_kernel(step)
    fact, service = step.fact, principal_of(step)
    trust, claims = _find(step.state, fact.trust), {each.name: each.value for each in fact.claims}
    job = Exchange(fact.issuer, [fact.audience], claims, service.name, fact.proof)
    require(_admits(trust, job), "The trust does not admit that job as that service.")
    short_lived.require_unused_proof(step, service, fact.proof)
    short_lived.require_valid_token(step, pb.TOKEN_SOURCE_EXCHANGE, _end(step, trust))
