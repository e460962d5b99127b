"""The server's settings. Each is read from `PLAYGATE_` and its name in capitals."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
)

from playgate.errors import Problem, refuse_any
from playgate_client.local import DEFAULT_ADDRESS, data_folder
from playgate_kernel.domain.directory.short_lived import issuer_problems
from playgate_kernel.domain.directory.sign_ins import LONGEST_WITHOUT_SIGN_IN
from playgate_kernel.domain.messages import DAY
from playgate_models.settings import ModelSettings


def _age(text: object) -> timedelta:
    # A bare number could mean seconds to one reader and days to another, and this deletes data.
    if not (found := re.fullmatch(r"([1-9][0-9]{0,4})([hd])", str(text).strip())):
        raise ValueError("must be a number of days or hours, such as 90d or 12h")
    return int(found[1]) * (timedelta(days=1) if found[2] == "d" else timedelta(hours=1))


Age = Annotated[timedelta, BeforeValidator(_age)]


def _issuer(url: str) -> str:
    if url and (problem := next(issuer_problems(url), None)):
        raise ValueError(problem.text)
    return url


def _client_id(text: str, others: ValidationInfo) -> str:
    if others.data.get("oidc_issuer") and not text:
        raise ValueError("is required with PLAYGATE_OIDC_ISSUER")
    return text


def _lapse(age: timedelta) -> timedelta:
    if age > timedelta(days=(most := LONGEST_WITHOUT_SIGN_IN // DAY)):
        raise ValueError(f"must be {most}d at most")
    return age


class Settings(ModelSettings):
    data: Path = Field(default_factory=data_folder)
    """The folder for the first admin's token and the embedded Postgres."""
    database_url: SecretStr | None = None
    """A libpq URL of Postgres 15 or newer. Without one, the server runs its own."""
    listen: str = DEFAULT_ADDRESS
    """HOST:PORT for gRPC. Port 0 takes a free one."""
    http: str = "127.0.0.1:8551"
    """HOST:PORT for the review console and the API over HTTP, or `off`."""
    http_api: bool = True
    """Whether that port serves the API. Turn it off to publish the console alone."""
    public_url: str = Field("", pattern=r"^(https?://[^\s/?#@<>|]+/?)?$")
    """The console's public address, for sign-on and webhook links. Defaults to `PLAYGATE_HTTP`."""
    first_admin: str = "admin"
    """The name of the admin who is created with a new store."""
    print_first_token: bool = True
    """Whether that admin's token is printed. Turn it off where the output is kept as a log."""

    server_cert: Path | None = None
    """The server's certificate chain, as PEM. If set, gRPC and HTTP accept only TLS."""
    server_key: Path | None = None
    """That certificate's key, as unencrypted PEM."""
    client_ca: Path | None = None
    """CA certificates, as PEM. If set, callers need a client certificate as well as a token."""
    behind_tls_proxy: bool = False
    """Allows plain text on interfaces other than loopback, because a proxy provides the TLS."""
    monitor: str = "off"
    """HOST:PORT for metrics and probes over plain HTTP, or `off`."""
    drain_seconds: float = Field(0, ge=0)
    """How long a stopping replica goes on serving after it has said that it is not ready."""
    checkpoint_key: Path | None = None
    """The Ed25519 key, as PEM, that signs checkpoints. If unset, one is made in the data folder."""

    oidc_issuer: Annotated[str, AfterValidator(_issuer)] = ""
    """The identity provider's issuer URL. Setting it turns on single sign-on."""
    oidc_client_id: Annotated[str, AfterValidator(_client_id)] = Field("", validate_default=True)
    """Playgate's client id at that provider."""
    oidc_client_secret: SecretStr | None = None
    """That client's secret."""
    oidc_scopes: str = "openid email profile"
    """The scopes to ask for. Some providers need an extra scope before they send groups."""
    oidc_groups_claim: str = "groups"
    """The claim that holds a person's groups."""
    oidc_lapse: Annotated[Age, AfterValidator(_lapse)] | None = None
    """How long access from groups lasts after a sign-in, up to `90d`. Defaults to `7d`."""
    max_token_lifetime: Age | None = None
    """The maximum lifetime of a new token, such as `90d`. If unset, there is no maximum."""

    eval_deadline_seconds: float = Field(1800, gt=0)
    """After this long, a change's unanswered cases are "not run"."""

    heartbeat_seconds: float = Field(5, gt=0)
    """How often an idle `Watch` stream gets a heartbeat."""
    watch_backlog: int = Field(1000, ge=1)
    """How many updates a watcher may fall behind before it is dropped."""
    max_waiting_commands: int = Field(2000, ge=1)
    """How many commands may wait for the next commit. Batches of runs have the same limit."""
    max_waiting_queries: int = Field(1000, ge=1)
    """How many queries may wait for a database connection."""
    max_calls: int = Field(20_000, ge=1)
    """How many calls, streams included, may be open on one replica."""
    max_request_mib: int = Field(256, ge=1)
    """The total size of all open requests and uploads. One skill's file can be 64 MiB."""
    max_transfers: int = Field(256, ge=1)
    """How many uploads, downloads, trials and event streams may be open on one replica."""
    transfer_idle_seconds: float = Field(60, gt=0)
    """A transfer ends once its caller has sent or read nothing for this long."""
    max_streams_per_principal: int = Field(5000, ge=1)
    """How many streams one principal may have open on one replica."""
    daily_upload_mib: int = Field(8192, ge=1)
    """How much one principal may add to the stored files in a day."""
    keep_runs: Age | None = None
    """How long reported runs are kept, such as `90d`. Without it, they are kept for ever."""
    keep_payloads: Age | None = None
    """How long runs' payloads are kept, such as `30d`. Without it, as long as their runs."""
    snapshot_events: int = Field(10_000, ge=1)
    """The number of events between snapshots of the server's memory, which speed up a restart."""
    log_level: str = Field("info", pattern="^(debug|info|warning|error)$")
    """`debug`, `info`, `warning` or `error`. `debug` adds a line for every command."""


def read_settings(**given: Any) -> Settings:
    """Values that are given win over the environment."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        refuse_any(
            Problem(f"PLAYGATE_{fault['loc'][0]}".upper(), fault["msg"]) for fault in error.errors()
        )
        raise
