"""The Messages API, as a step asks it."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from playgate.errors import PlaygateError, Reason
from playgate.models import BAD_STOPS, DEFAULT_MODEL, MAX_OUTPUT_TOKENS
from playgate_client.executor.outcome import StepFailed

if TYPE_CHECKING:
    from anthropic import Anthropic
    from anthropic.types import Message

    from playgate_client.executor.tools import Tool


class Model:
    def __init__(self, api: "Anthropic | None", name: str | None) -> None:
        from anthropic import Anthropic

        self._api = api or Anthropic()
        self._name = name or os.environ.get("PLAYGATE_MODEL") or DEFAULT_MODEL
        self.secrets = [secret for secret in (self._api.api_key, self._api.auth_token) if secret]
        self.is_set_up = bool(api or self.secrets)

    def ask(
        self, system: str, messages: Sequence[Any], tools: Sequence["Tool"], may_call: bool
    ) -> "Message":
        """Trouble with the API says nothing about the step, so it leaves the run to be resumed."""
        from anthropic import APIError, APIStatusError

        offered: dict[str, Any] = {}
        if tools:
            offered["tools"] = [tool.to_dict() for tool in tools]
            offered["tool_choice"] = {"type": "auto" if may_call else "none"}
        try:
            reply: Message = self._api.messages.create(
                model=self._name,
                max_tokens=MAX_OUTPUT_TOKENS,
                system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
                messages=messages,
                **offered,
            )
        except APIStatusError as error:
            said = error.message
            for secret in self.secrets:
                said = said.replace(secret, "[key]")
            if error.status_code == 413 or "prompt is too long" in said:
                raise StepFailed("The prompt is too long for the model. Shorten it.") from None
            raise _no_answer(said[:500]) from None
        except APIError as error:
            raise _no_answer(type(error).__name__) from None  # Its words can quote a header.
        if not isinstance(getattr(reply, "content", None), list):
            raise _no_answer("the reply is not a message")
        stop = str(reply.stop_reason)
        if stop not in ("end_turn", "stop_sequence") and not (stop == "tool_use" and may_call):
            raise StepFailed(BAD_STOPS.get(stop, f"The model stopped for this reason: {stop}."))
        return reply


def _no_answer(cause: str) -> PlaygateError:
    cure = "Check ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL and PLAYGATE_MODEL, and resume the run."
    return PlaygateError(Reason.UNAVAILABLE, f"The model gave no answer ({cause}). {cure}")
