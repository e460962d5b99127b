"""What the audit's report says of single sign-on. A sign-in that changes nothing has no row."""

from collections.abc import Iterator

from playgate import v1 as pb
from playgate.names import KERNEL, access_in_words, trust_in_words
from playgate_kernel.domain.evolve import evolve
from playgate_kernel.domain.step import Step

_CAUSES = {
    "signed_in": "at a sign-in",
    "access_lapsed": "because they had not signed in",
    "groups_reapplied": "as a group's mapping changed",
    "identity_linked": "on being linked",
}


def access_after(step: Step) -> str:
    after = evolve(step.state.get(pb.Principal, step.event.stream), step.event)
    return access_in_words(after.access)


def findings(step: Step) -> Iterator[tuple[pb.AuditTopic.ValueType, str]]:
    fact = step.fact
    match step.happened:
        case "group_mapped":
            gives = access_in_words(fact.access)
            yield pb.AUDIT_TOPIC_SIGN_ON, f"The group {fact.group} gives: {gives}"
        case "group_unmapped":
            yield pb.AUDIT_TOPIC_SIGN_ON, f"The group {fact.group} was unmapped"
        case "trust_added":
            yield pb.AUDIT_TOPIC_SIGN_ON, f"The trust {fact.name} admits {trust_in_words(fact)}"
        case "trust_removed":
            yield pb.AUDIT_TOPIC_SIGN_ON, f"The trust {fact.name} was removed"
        case "identity_linked":
            yield pb.AUDIT_TOPIC_TOKEN_RESET, f"Linked to {_who(fact)}: {fact.reason}"
        case "person_confirmed":
            detail = f"Confirmed to have no other account, and now has {access_after(step)}"
            yield pb.AUDIT_TOPIC_ACCESS_CHANGED, detail
        case "signed_in" if step.event.stream_version == 1:
            detail = f"A person, {_who(fact.identity)}: {access_after(step)}"
            yield pb.AUDIT_TOPIC_PRINCIPAL_ADDED, detail
        case "signed_in" if step.event.actor != KERNEL:
            yield pb.AUDIT_TOPIC_SIGN_ON, f"Linked, with their own token, to {_who(fact.identity)}"
    if step.happened in _CAUSES and (person := step.state.get(pb.Principal, step.event.stream)):
        before, after = access_in_words(person.access), access_after(step)
        if before != after:
            yield (
                pb.AUDIT_TOPIC_ACCESS_CHANGED,
                f"From {before} to {after}, {_CAUSES[step.happened]}",
            )


def _who(identity: pb.Identity | pb.IdentityLinked) -> str:
    return f"{identity.subject} at {identity.issuer}"
