"""Adding, listing and testing webhooks. Removing one is a plain command."""

import base64
import secrets
import time
from functools import partial
from typing import Any

from psycopg import Cursor

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, bad_field
from playgate_kernel.domain.directory.webhooks import find_webhook, require_admin
from playgate_kernel.domain.messages import copy, timestamp
from playgate_kernel.services.commands import commit
from playgate_kernel.services.gateway import Caller
from playgate_projections.webhooks import cursors
from playgate_projections.webhooks.addresses import origin_of, url_fault
from playgate_projections.webhooks.delivery import Deliverer, target_of


class Webhooks:
    def __init__(self, deliverer: Deliverer) -> None:
        self._deliverer = deliverer

    async def add_webhook(
        self, caller: Caller, request: pb.AddWebhookRequest
    ) -> pb.AddWebhookResponse:
        require_admin(caller.identify())
        url = request.url.strip()
        if fault := url_fault(url):
            raise bad_field("url", fault)
        secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        registration = pb.WebhookRegistration(
            request_id=request.request_id,
            webhook=pb.Webhook(
                name=request.name, teams=request.teams, types=request.types, format=request.format
            ),
            payload=pb.WebhookTarget(url=url, secret=secret),
        )
        receipt = await commit(caller, registration)
        # A retry is answered with what its first call stored.
        webhook = find_webhook(caller.state, request.name)
        stored = await caller.store.query(partial(target_of, webhook))
        if (webhook.position, stored.url) != (receipt.position, url):
            raise PlaygateError(
                Reason.REQUEST_ID_REUSED, "You sent another request with this id. Use a new id."
            )
        return pb.AddWebhookResponse(position=receipt.position, secret=stored.secret)

    async def list_webhooks(
        self, caller: Caller, request: pb.ListWebhooksRequest
    ) -> pb.ListWebhooksResponse:
        require_admin(caller.identify())
        response = pb.ListWebhooksResponse(head=caller.state.position)
        describe = partial(_described, caller.state.webhooks())
        response.webhooks.extend(await caller.store.query(describe))
        return response

    async def test_webhook(
        self, caller: Caller, request: pb.TestWebhookRequest
    ) -> pb.TestWebhookResponse:
        require_admin(who := caller.identify())
        webhook = find_webhook(caller.state, request.name)
        news = pb.News(
            type="webhook.test",
            text=f"{who.name} is testing the webhook {webhook.name}.",
            position=caller.state.position,
            time=timestamp(time.time_ns()),
            actor=who.name,
        )
        if failure := await self._deliverer.send(webhook, f"msg_{secrets.token_hex(16)}", news):
            return pb.TestWebhookResponse(error=failure.error)
        await caller.store.query(partial(cursors.resume, webhook))
        return pb.TestWebhookResponse(accepted=True)


def _described(webhooks: list[pb.Webhook], cursor: Cursor[Any]) -> list[pb.Webhook]:
    shown = list(map(copy, webhooks))
    for webhook, delivery in zip(shown, cursors.read_all(webhooks, cursor), strict=True):
        webhook.origin = origin_of(target_of(webhook, cursor).url)
        webhook.delivery.CopyFrom(delivery)
    return shown
