"""Which webhooks there are. Their URLs and secrets are payloads, and so stay out of the log."""

from collections.abc import Iterator

from playgate import v1 as pb
from playgate.errors import PlaygateError, Problem, Reason, refuse_any
from playgate.names import normal
from playgate.news import NEWS_TYPES
from playgate.quoting import quote
from playgate_kernel.domain.access.authority import require_role
from playgate_kernel.domain.decision import Decision
from playgate_kernel.domain.declarations import folds, rule
from playgate_kernel.domain.state import State
from playgate_kernel.domain.step import Step, invariant, require
from playgate_kernel.domain.streams import webhook_stream
from playgate_kernel.domain.wellformed import name_problems

MAX_WEBHOOKS = 100


def require_admin(who: pb.Principal) -> None:
    require_role(who, "manage webhooks")


def find_webhook(state: State, name: str) -> pb.Webhook:
    webhook = state.get(pb.Webhook, webhook_stream(name))
    if webhook is None or webhook.removed:
        raise PlaygateError(Reason.NOT_FOUND, "There is no webhook of that name.")
    return webhook


@rule(pb.WebhookRegistration)
def add_webhook(decision: Decision, command: pb.WebhookRegistration) -> None:
    asked = command.webhook
    webhook = pb.Webhook(
        name=normal(asked.name),
        teams=dict.fromkeys(asked.teams),
        types=dict.fromkeys(asked.types),
        format=asked.format or pb.WEBHOOK_FORMAT_CLOUDEVENTS,
    )
    _require_addable(decision.state, decision.actor, webhook)
    added = pb.WebhookAdded(webhook=webhook, payload_digest=decision.command.payload_digest)
    decision.record(webhook_stream(webhook.name), webhook_added=added)


def _require_addable(state: State, who: pb.Principal, webhook: pb.Webhook) -> None:
    require_admin(who)
    refuse_any(_problems(state, webhook))
    taken = state.get(pb.Webhook, webhook_stream(webhook.name))
    if taken and not taken.removed:
        raise PlaygateError(
            Reason.ALREADY_EXISTS, f"There is a webhook {taken.name} already. Remove it first."
        )
    if len(state.webhooks()) >= MAX_WEBHOOKS:
        raise PlaygateError(Reason.LIMIT_REACHED, f"There are {MAX_WEBHOOKS} webhooks. Remove one.")


def _problems(state: State, webhook: pb.Webhook) -> Iterator[Problem]:
    if "://" in webhook.name:  # Quoting it would show what may be a secret.
        yield Problem("name", "is a URL; give the name first, and then the URL")
    else:
        yield from name_problems("name", webhook.name)
    if unknown := [team for team in webhook.teams if not state.team(team)]:
        yield Problem("teams", f"there is no team {quote(unknown[0])}")
    if unknown := [each for each in webhook.types if each not in NEWS_TYPES]:
        yield Problem("types", f"{quote(unknown[0])} is not one of {', '.join(NEWS_TYPES)}")


@rule(pb.RemoveWebhookRequest)
def remove_webhook(decision: Decision, request: pb.RemoveWebhookRequest) -> None:
    require_admin(decision.actor)
    webhook = find_webhook(decision.state, request.name)
    decision.record(webhook_stream(webhook.name), webhook_removed=pb.WebhookRemoved())


@folds(pb.Webhook, "webhook_added")
def _added(webhook: pb.Webhook, fact: pb.WebhookAdded, event: pb.Event) -> None:
    webhook.CopyFrom(fact.webhook)
    webhook.added_by, webhook.position = event.actor, event.position


@folds(pb.Webhook, "webhook_removed")
def _removed(webhook: pb.Webhook, fact: pb.WebhookRemoved, event: pb.Event) -> None:
    webhook.removed = True


@invariant(1, "webhook_added", "webhook_removed")
def admin_changed_the_webhooks(step: Step) -> None:
    require(step.state.rules >= 2, "Rules 1 had no webhooks.")
    if step.happened == "webhook_added":
        _require_addable(step.state, step.actor, webhook := step.fact.webhook)
        require(
            step.event.stream == webhook_stream(webhook.name),
            "Its stream does not match the name that it gives.",
        )
    else:
        require_admin(step.actor)
        find_webhook(step.state, step.event.stream.removeprefix("webhook/"))
