"""The state's indexes: the labels by which it finds entities, and what counts against a quota."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from playgate import v1 as pb
from playgate.names import fold, kind_of
from playgate.states import OPEN, UNFINISHED


def resources_used(execution: pb.Execution) -> set[str]:
    """Its skills and its agent, as KIND/NAME in folded case."""
    agent = [f"agent/{execution.agent}"] if execution.agent else []
    return {fold(name) for name in (*agent, *(pin.resource for pin in execution.pins))}


def _principal_labels(principal: pb.Principal) -> set[str]:
    labels = {f"token/{token.digest}" for token in principal.tokens}
    access = principal.access
    labels |= {f"in/{fold(team)}" for team in (*access.member_of, *access.leads, *access.admin_of)}
    labels |= {f"leads/{fold(team)}" for team in (*access.leads, *access.admin_of)}
    if pb.ROLE_ADMIN in access.roles:
        labels.add("admin")
    elif principal.HasField("admin_until"):
        labels.add("former admin")
    return labels | _sign_on_labels(principal)


def _sign_on_labels(principal: pb.Principal) -> set[str]:
    labels, identity = {f"spent/{proof.digest}" for proof in principal.spent}, principal.identity
    if principal.kind == pb.PRINCIPAL_KIND_PERSON and not principal.removed:
        labels |= {"person", f"linked/{identity.issuer}"} if identity.issuer else {"person"}
        if identity.unconfirmed:
            labels.add("unconfirmed")
    if identity.issuer:
        labels.add(f"identity/{identity.issuer} {identity.subject}")
    if identity.groups:
        labels.add("in groups")
    if principal.HasField("login"):
        labels.add(f"login/{principal.login.code_digest}")
    return labels


def _resource_labels(resource: pb.Resource) -> set[str]:
    live = resource.live
    labels = {f"refers/{name}" for name in live.refers_to[:] + resource.canary.refers_to[:]}
    if owners := live.owners:
        labels.update(f"owned/{team}" for team in owners)
    if live.version and (kind := kind_of(resource.name)) in ("persona", "knowledge_base"):
        labels.add(kind)
    if resource.HasField("disabled"):
        labels.add("disabled")
    return labels


def _execution_labels(execution: pb.Execution) -> set[str]:
    used = resources_used(execution) if execution.state in UNFINISHED else ()
    return {f"executes/{name}" for name in used}


def _change_labels(change: pb.Change) -> set[str]:
    labels = {"ordered"} if change.HasField("order") else set()
    if change.origin.machine_written and change.state in OPEN:
        labels.add(f"machine-written/{change.proposer}")
    return labels


def content_size(change: pb.Change) -> int:
    return sum([len(part.content) for part in change.parts[:]])


# Who an entity counts against, and its size, for the quotas.
HOLDINGS: dict[type[Message], Callable[[Any], tuple[str, int]]] = {
    pb.Change: lambda change: (change.proposer, content_size(change)),
    pb.Execution: lambda execution: (execution.started_by, execution.ByteSize()),
}

LABELS: dict[type[Message], Callable[[Any], set[str]]] = {
    pb.Principal: _principal_labels,
    pb.Resource: _resource_labels,
    pb.Change: _change_labels,
    pb.Execution: _execution_labels,
    pb.Webhook: lambda webhook: set() if webhook.removed else {"webhook"},
}
