"""Each event as a sentence. Users' text is passed on as it is: escape it where shown."""

from typing import Any

from playgate import v1 as pb
from playgate.names import KERNEL, trust_in_words
from playgate_client.canaries import order
from playgate_client.describe import (
    access,
    acting_as,
    approval,
    because,
    failures,
    obstacles,
    short,
    subject,
    word,
)

_NAME_THEIR_OWN = ("change_proposed", "execution_started")


def sentence(event: pb.Event) -> str:
    """What happened, starting with who did it."""
    actor = "The kernel" if event.actor == KERNEL else event.actor
    return f"{actor} {deed(event) or f'recorded an event of a newer type on {event.stream}'}"


def deed(event: pb.Event) -> str | None:
    """What the actor did, or None for a type that this release has no words for."""
    kind = event.WhichOneof("payload")
    if kind is None:
        return None
    sort, _, name = event.stream.partition("/")
    if sort in ("change", "execution"):
        name = short(name)
    elif sort == "resource" and event.resources:
        name = event.resources[0]  # As its author spells it; the stream's name is in folded case.
    if sort in ("change", "execution", "run") and event.resources and kind not in _NAME_THEIR_OWN:
        name += f" ({event.resources[0]})"
    fact = getattr(event, kind)
    for wording in (_of_change, _of_resource, _of_directory, _of_sign_on, _of_run, _of_execution):
        if text := wording(kind, fact, name):
            return text
    return None


def _of_change(kind: str, fact: Any, name: str) -> str | None:
    change = f"change {name}"
    match kind:
        case "change_proposed":
            return f"proposed {change}, for {subject(fact.parts)}{because(fact.reason)}"
        case "change_amended":
            return f"{'rebased' if fact.rebased else 'amended'} {change}"
        case "evals_restarted":
            return f"started the evals of {change} again"
        case "eval_recorded":
            result = fact.result
            outcome = word(pb.Outcome, result.outcome) + (" (stand-in)" if result.stand_in else "")
            return f"recorded case {result.case.name} of {change} as {outcome}"
        case "check_reported":
            outcome = word(pb.Outcome, fact.result.outcome)
            return f"reported check {fact.result.name} of {change} as {outcome}"
        case "change_approved" | "change_approved_automatically" | "change_approved_without_evals":
            how = approval(fact.approval).replace(f"by {fact.approval.by} ", "", 1)
            return f"approved {change} {how}{' (it needs another)' if fact.needs_another else ''}"
        case "canary_started":
            return f"put {change} on canary for {fact.percent}% of tasks{acting_as(fact.authority)}"
        case "canary_found_safe":
            return f"found the canary of {change} safe: {failures(fact.tally)}"
        case "canary_counted":
            return f"counted the canary of {change}: {failures(fact.tally)}"
        case "canary_held":
            verb = "withdrew" if fact.withdrawn else "withheld"
            return f"{verb} a verdict of safe from {change}, because of {obstacles(fact.tally)}"
        case "order_given":
            return f"gave a standing order for {change}: {order(fact.order)}"
        case "order_carried_out":
            step = f"raise its share to {fact.percent}%" if fact.percent else "promote it"
            return f"carried out the order of {fact.by} for {change}: {step}"
        case "order_refused":
            return f"refused the order of {fact.by} for {change}{because(fact.message)}"
        case "order_cancelled":
            return f"cancelled the order of {fact.by} for {change}{because(fact.reason)}"
        case "order_lapsed":
            return f"let the order of {fact.by} for {change} lapse{because(fact.reason)}"
        case "change_promoted":
            canary = word(pb.CanaryVerdict, fact.tally.verdict)
            return f"promoted {change}{acting_as(fact.authority)}{canary and f'; canary {canary}'}"
        case "change_rejected":
            return f"rejected {change}{because(fact.reason)}"
        case "change_commented":
            return f"commented on {change}{because(fact.text)}"
    return None


def _of_resource(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "revision_canaried":
            return f"served {name} v{fact.revision.version} to {fact.percent}% of tasks"
        case "revision_withdrawn":
            return f"withdrew {name} v{fact.version} from its canary"
        case "revision_promoted":
            return f"made {name} v{fact.revision.version} live"
        case "revision_activated":
            revision = f"{name} v{fact.revision.version}"
            return f"activated {revision}{acting_as(fact.authority)}{because(fact.reason)}"
        case "resource_retired":
            return f"retired {name}"
        case "resource_disabled":
            return f"disabled {name}{acting_as(fact.authority)}{because(fact.reason)}"
        case "resource_enabled":
            return f"enabled {name}{acting_as(fact.authority)}{because(fact.reason)}"
    return None


def _of_directory(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "principal_created":
            sort = word(pb.PrincipalKind, fact.kind)
            return f"added the {sort} {fact.name} ({access(fact.access)})"
        case "access_changed":
            return f"set the access of {name} to: {access(fact.access)}"
        case "principal_removed":
            return f"removed {name}"
        case "token_issued" if fact.token.parent_id:
            return f"signed in with token {fact.token.parent_id}, as session {fact.token.id}"
        case "token_issued":
            return f"issued token {fact.token.id} to {name}"
        case "token_revoked":
            return f"revoked token {fact.token_id} of {name}"
        case "tokens_reset":
            return f"reset the tokens of {name}{because(fact.reason)}"
        case "attempt_refused":
            change = fact.change_id and f" change {short(fact.change_id)}"
            return f"tried to {fact.action}{change} and was refused{because(fact.message)}"
        case "store_restored":
            how = f"held it for {fact.admin}" if fact.admin else "opened it at once"
            return f"recorded that the store was restored from a backup, and {how}"
        case "restore_finished":
            return "opened the restored store"
        case "team_created":
            return f"added the team {fact.name}"
        case "team_removed":
            return f"removed the team {name}"
        case "webhook_added":
            return f"added the webhook {fact.webhook.name}"
        case "webhook_removed":
            return f"removed the webhook {name}"
    return None


def _of_sign_on(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "signed_in":
            groups = ", ".join(fact.identity.groups) or "no mapped group"
            return f"recorded a sign-in of {fact.name}, as {fact.identity.subject}, in {groups}"
        case "identity_linked":
            return f"linked {name} to {fact.subject}, and ended their tokens{because(fact.reason)}"
        case "person_confirmed":
            return f"confirmed that {name} has no other account"
        case "access_lapsed":
            return f"ended what {name} had from groups, as they have not signed in recently"
        case "groups_reapplied":
            return f"set what {name} has from groups to: {access(fact.from_groups)}"
        case "group_mapped":
            return f"mapped the group {fact.group} to: {access(fact.access)}"
        case "group_unmapped":
            return f"unmapped the group {fact.group}"
        case "trust_added":
            return f"added the trust {fact.name}, for {trust_in_words(fact)}"
        case "trust_removed":
            return f"removed the trust {fact.name}"
        case "login_confirmed":
            return "confirmed a login"
        case "login_collected":
            return f"gave token {fact.token.id} to a login of {name}"
        case "token_exchanged":
            return f"gave token {fact.token.id} of {name} to a job of the trust {fact.trust}"
    return None


def _of_run(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "run_started":
            return f"started run {fact.run.id} of {fact.run.skill} v{fact.run.version}"
        case "run_ended":
            run = fact.run
            end = f"{word(pb.RunStatus, run.status)}, {word(pb.Verdict, run.verdict)}"
            return f"ended run {run.id} of {run.skill} v{run.version}: {end}"
        case "run_labelled":
            return f"labelled run {name} {word(pb.Verdict, fact.verdict)}"
        case "run_erased":
            return f"erased the payload of run {name}"
        case "task_claimed":
            change_id = name.partition("/")[0]
            return f"had run {fact.run_id} count for its task under canary {short(change_id)}"
    return None


def _of_execution(kind: str, fact: Any, name: str) -> str | None:
    match kind:
        case "execution_started":
            pin = fact.pins[0] if fact.pins else pb.RevisionRef()
            return f"began executing {pin.resource} v{pin.version} as run {name}"
        case "execution_claimed":
            return f"{'resumed' if fact.epoch > 1 else 'started work on'} run {name}"
        case "gate_opened":
            tool = fact.tool and f", for the tool {fact.tool}"
            return (
                f"opened {word(pb.Gate, fact.level)} gate {short(fact.gate_id)} of run {name}{tool}"
            )
        case "gate_answered":
            answer = ("edited and " if fact.edited else "") + word(pb.GateState, fact.answer)
            return f"{answer} gate {short(fact.gate_id)} of run {name}{acting_as(fact.authority)}"
        case "gate_passed":
            return f"went through gate {short(fact.gate_id)} of run {name}"
        case "step_recorded":
            return f"recorded step {fact.step + 1} of run {name}"
        case "execution_ended":
            return f"ended run {name}: {word(pb.ExecutionState, fact.state)}"
        case "execution_erased":
            return f"erased the inputs, outputs and gate texts of run {name}"
    return None
