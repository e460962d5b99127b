"""The server's settings. Each is read from `PLAYGATE_` and its name in capitals."""

from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from playgate.errors import Problem, refuse_any
from playgate.models import DEFAULT_MODEL
from playgate_client.local import DEFAULT_ADDRESS, data_folder


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PLAYGATE_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    data: Path = Field(default_factory=data_folder)
    """The folder for the first admin's token and the embedded Postgres."""
    database_url: SecretStr | None = None
    """A libpq URL of Postgres 15 or newer. Without one, the server runs its own."""
    listen: str = DEFAULT_ADDRESS
    """HOST:PORT for gRPC. Port 0 takes a free one."""
    http: str = "127.0.0.1:8551"
    """HOST:PORT for the review console, or `off`."""
    first_admin: str = "admin"
    """The name of the admin who is created with a new store."""

    anthropic_api_key: SecretStr | None = Field(
        None, validation_alias=AliasChoices("anthropic_api_key")
    )
    """Without a key, every eval case is "not run"."""
    anthropic_base_url: str | None = Field(
        None, validation_alias=AliasChoices("anthropic_base_url")
    )
    """Another endpoint that speaks the Messages API."""
    model: str = DEFAULT_MODEL
    """The model that answers and judges cases."""
    model_concurrency: int = Field(16, ge=1)
    """The most model calls in flight on one replica."""
    model_timeout_seconds: float = Field(180, gt=0)
    """How long one model call may take, with its retries."""
    eval_deadline_seconds: float = Field(1800, gt=0)
    """After this long, a change's unanswered cases are "not run"."""

    heartbeat_seconds: float = Field(5, gt=0)
    """The longest silence on a watch."""
    watch_backlog: int = Field(1000, ge=1)
    """How many updates a watcher may fall behind before it is dropped."""
    max_waiting_commands: int = Field(2000, ge=1)
    """How many commands may wait for the next commit."""
    max_streams_per_principal: int = Field(5000, ge=1)
    """How many streams one principal may have open on one replica."""
    snapshot_events: int = Field(10_000, ge=1)
    """How many events must pass before memory is saved again, for a quick start."""
    log_level: str = Field("info", pattern="^(debug|info|warning|error)$")
    """`debug` adds a line for every command."""


def read_settings(**given: Any) -> Settings:
    """Values that are given win over the environment."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        refuse_any(
            Problem(f"PLAYGATE_{fault['loc'][0]}".upper(), fault["msg"]) for fault in error.errors()
        )
        raise
