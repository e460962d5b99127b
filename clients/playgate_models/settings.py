"""The variables that name models, which the server and the command both read."""

import asyncio
from typing import Any

from pydantic import AliasChoices, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from playgate.errors import invalid
from playgate_models.model import DEFAULT_MODEL, MAX_OUTPUT_TOKENS, Model, Models
from playgate_models.providers import ANTHROPIC, OPENAI, ModelName
from playgate_models.remote import NO_KEY, RemoteModel


def _unprefixed(name: str) -> Any:
    return Field(None, validation_alias=AliasChoices(name))


class ModelSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PLAYGATE_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    model: str = DEFAULT_MODEL
    """The default model for cases, as `[ALIAS=][PROVIDER:]ID`. See [Evals](evals.md#the-model)."""
    models: str | None = None
    """A comma-separated list of other models that the server may use if an agent names them."""
    judge_model: str | None = None
    """The model that judges criteria. Without one, the default model does."""
    anthropic_api_key: SecretStr | None = _unprefixed("anthropic_api_key")
    """The key for Anthropic's models. With no model set up, every eval case is "not run"."""
    anthropic_federation_rule_id: str | None = _unprefixed("anthropic_federation_rule_id")
    """Uses workload identity instead of a key. Also set the Anthropic SDK's variables for it."""
    anthropic_base_url: str | None = _unprefixed("anthropic_base_url")
    """Another endpoint that speaks the Messages API."""
    openai_api_key: SecretStr | None = _unprefixed("openai_api_key")
    """The key for `openai:` models, if their endpoint wants one."""
    openai_base_url: str | None = _unprefixed("openai_base_url")
    """The endpoint of `openai:` models, such as `http://127.0.0.1:8080/v1`. Defaults to OpenAI."""
    model_concurrency: int = Field(default=16, ge=1)
    """The most model calls in flight on one replica."""
    model_timeout_seconds: float = Field(default=180, gt=0)
    """How long one model call may take, with its retries."""
    model_output_tokens: int = Field(default=MAX_OUTPUT_TOKENS, ge=1, le=MAX_OUTPUT_TOKENS)
    """The most tokens in an answer. Lower it if the model's server refuses so high a limit."""

    @field_validator("model", "judge_model", "models")
    @classmethod
    def _has_ids(cls, text: str | None) -> str | None:
        if text is not None and not all(ModelName.parse(each).id for each in text.split(",")):
            raise ValueError("a model's id is missing; write names such as openai:gpt-5")
        return text

    def has_model(self) -> bool:
        has_identity = self.anthropic_federation_rule_id or _text(self.anthropic_api_key)
        return bool(has_identity) or any(name.provider is not ANTHROPIC for name in self._usable())

    def model_secrets(self) -> list[str]:
        return [_text(self.anthropic_api_key), _text(self.openai_api_key)]

    def open_models(self) -> Models:
        """They share one limit on calls."""
        slots, usable = asyncio.Semaphore(self.model_concurrency), self._usable()
        judge = ModelName.parse(self.judge_model or self.model)
        limits = slots, self.model_timeout_seconds, self.model_output_tokens
        opened: dict[ModelName, Model] = {
            name: RemoteModel(name, self._options(name), *limits) for name in {*usable, judge}
        }
        named = {text: opened[name] for name in reversed(usable) for text in name.spellings()}
        return Models(opened[usable[0]], opened[judge], named)

    def _usable(self) -> list[ModelName]:
        others = self.models.split(",") if self.models else []
        return [ModelName.parse(text) for text in (self.model, *others)]

    def _options(self, name: ModelName) -> dict[str, Any]:
        name.provider.require_installed()
        # The addresses are spelt out because the SDKs would take an empty variable for one.
        if name.provider is ANTHROPIC:
            url = self.anthropic_base_url or "https://api.anthropic.com"
            return {"api_key": _text(self.anthropic_api_key) or None, "base_url": url}
        if name.provider is OPENAI:
            if not (_text(self.openai_api_key) or self.openai_base_url):
                raise invalid(f"The model {name.id} needs OPENAI_API_KEY or OPENAI_BASE_URL.")
            url = self.openai_base_url or "https://api.openai.com/v1"
            return {"api_key": _text(self.openai_api_key) or NO_KEY, "base_url": url}
        return {}


def _text(secret: SecretStr | None) -> str:
    return secret.get_secret_value().strip() if secret else ""
