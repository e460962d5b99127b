"""Talking to an OpenID Connect issuer, and verifying what it signed. Imported at first use.

No error here quotes a token, a code or a provider's answer, any of which may hold a secret.
"""

import asyncio
import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import httpx2
import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import errors, jws, jwt
from joserfc.jwk import KeySet

from playgate.errors import PlaygateError, Reason
from playgate_kernel.domain.directory.short_lived import ON_LOOPBACK, OVER_HTTPS

T = TypeVar("T")
Claims = dict[str, Any]

LEEWAY_SECONDS = 60
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_TIMEOUT_SECONDS = 5
_KEEP_SECONDS = 600  # So a key that the issuer withdraws stops working within this time.
_RETRY_SECONDS = 5  # So that anonymous callers cannot make us flood the issuer.
_THREADS = 4

logger = structlog.get_logger()


class Registration(NamedTuple):
    """Playgate as the provider's client."""

    id: str
    secret: str | None
    redirect_uri: str
    scopes: str
    groups_claim: str


class _Published(NamedTuple):
    metadata: dict[str, Any]
    keys: KeySet
    until: float


def _refused(why: str) -> PlaygateError:
    return PlaygateError(Reason.UNAUTHENTICATED, f"The identity token was refused: {why}.")


@contextmanager
def _token_errors() -> Iterator[None]:
    try:
        yield
    except errors.ExpiredTokenError:
        raise _refused("it has expired") from None
    except errors.ClaimError as error:
        raise _refused(f"its `{error.claim}` is wrong or missing") from None
    except (errors.BadSignatureError, errors.InvalidKeyIdError):
        raise _refused("its signature is not the issuer's") from None
    except (errors.JoseError, ValueError, TypeError, KeyError, RecursionError):
        raise _refused("it is malformed, or its algorithm is not a public key's") from None


def claimed_issuer(token: str) -> str:
    """Unverified, and so good only for choosing among the issuers that are trusted."""
    with _token_errors():
        return str(json.loads(jws.extract_compact(token.encode()).payload)["iss"])


class Issuer:
    """Its methods block, so `run` them. One that is down holds up only its own threads."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._is_local = bool(ON_LOOPBACK.fullmatch(url))
        self._threads = ThreadPoolExecutor(_THREADS, "issuer")
        self._lock = threading.Lock()
        self._known: _Published | None = None
        self._failure, self._retry_at, self._refresh_at = "", 0.0, 0.0

    @cached_property
    def _options(self) -> dict[str, Any]:
        """Or each sign-in would load the certificate authorities, which takes most of its time."""
        trust_env = not self._is_local
        tls = httpx2.create_ssl_context(trust_env=trust_env)
        return {"timeout": _TIMEOUT_SECONDS, "trust_env": trust_env, "verify": tls}

    async def run(self, method: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, method, *arguments)

    def sign_in_page(self, client: Registration, state: str, nonce: str, verifier: str) -> str:
        with self._provider_errors():
            return prepare_grant_uri(
                self._endpoint(self._published().metadata, "authorization_endpoint"),
                client.id,
                "code",
                client.redirect_uri,
                client.scopes,
                state,
                nonce=nonce,
                code_challenge=create_s256_code_challenge(verifier),
                code_challenge_method="S256",
            )

    def redeem(self, client: Registration, code: str, nonce: str, verifier: str) -> Claims:
        """What the provider says of the person who was given this code."""
        metadata = self._published().metadata
        session = OAuth2Client(
            client.id, client.secret, redirect_uri=client.redirect_uri, **self._options
        )
        with self._provider_errors(), session:
            endpoint = self._endpoint(metadata, "token_endpoint")
            answer = session.fetch_token(
                endpoint, grant_type="authorization_code", code=code, code_verifier=verifier
            )
            with _token_errors():
                token = self._signed(answer["id_token"])
                expected = {"client_id": client.id, "nonce": nonce}
                checks: Any = {"iss": {"essential": True, "value": self.url}}
                CodeIDToken(token.claims, token.header, checks, expected).validate(
                    leeway=LEEWAY_SECONDS
                )
            claims = token.claims
            if client.groups_claim in claims.get("_claim_names", ()) or claims.get("hasgroups"):
                raise PlaygateError(
                    Reason.NOT_ALLOWED,
                    "You are in too many groups for the identity provider to list. An admin "
                    "must have it send only the groups that are assigned to Playgate.",
                )
            # In the code flow, a provider may keep all but the basic claims for this endpoint.
            if client.groups_claim not in claims and "userinfo_endpoint" in metadata:
                endpoint = self._endpoint(metadata, "userinfo_endpoint")
                more: Claims = session.get(endpoint).raise_for_status().json()
                if more["sub"] != claims["sub"]:
                    raise _refused("the provider's user information is somebody else's")
                return more | claims
            return claims

    def verify_job(self, token: str) -> Claims:
        """Its audience and other claims are for the trusts to judge."""
        with _token_errors():
            claims = self._signed(token).claims
            needed: Any = {name: {"essential": True} for name in ("sub", "aud", "exp", "iat")}
            needed["iss"] = {"essential": True, "value": self.url}
            jwt.JWTClaimsRegistry(leeway=LEEWAY_SECONDS, **needed).validate(claims)
            return claims

    def _signed(self, token: str) -> jwt.Token:
        # Issuers add headers of their own.
        registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            return jwt.decode(token, self._published().keys, registry=registry)
        except (errors.InvalidKeyIdError, errors.BadSignatureError):  # It may have a new key.
            return jwt.decode(token, self._published(refresh=True).keys, registry=registry)

    def _published(self, *, refresh: bool = False) -> _Published:
        with self._lock:
            now = time.monotonic()
            if refresh := refresh and now >= self._refresh_at:
                self._refresh_at = now + _RETRY_SECONDS
            if self._known and now < self._known.until and not refresh:
                return self._known
            if now < self._retry_at:
                raise self._unavailable()
            try:
                self._known = self._fetch()
            except PlaygateError:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                raise
            self._failure = ""
            return self._known

    def _fetch(self) -> _Published:
        with self._provider_errors(), httpx2.Client(**self._options) as http:
            where = f"{self.url.rstrip('/')}/.well-known/openid-configuration"
            metadata = http.get(where).raise_for_status().json()
            if metadata["issuer"] != self.url:
                raise self._failed(f"it calls itself {str(metadata['issuer'])[:200]!r}")
            keys = http.get(self._endpoint(metadata, "jwks_uri")).raise_for_status().json()
            until = time.monotonic() + _KEEP_SECONDS
            return _Published(metadata, KeySet.import_key_set(keys), until)

    def _endpoint(self, metadata: dict[str, Any], name: str) -> str:
        url: str = metadata[name]
        if not (OVER_HTTPS.fullmatch(url) or (self._is_local and ON_LOOPBACK.fullmatch(url))):
            raise self._failed(f"its {name} is not an https:// URL")
        return url

    @contextmanager
    def _provider_errors(self) -> Iterator[None]:
        try:
            yield
        except AuthlibBaseError as error:
            code = error.error if re.fullmatch("[a-z_]{1,40}", str(error.error)) else "an error"
            why = f"The identity provider refused the sign-in, with {code}. Sign in again."
            raise PlaygateError(Reason.UNAUTHENTICATED, why) from None
        except httpx2.HTTPStatusError as error:
            raise self._failed(f"it answered HTTP {error.response.status_code}") from None
        except httpx2.HTTPError as error:
            raise self._failed(f"it cannot be reached ({type(error).__name__})") from None
        except (errors.JoseError, ValueError, TypeError, KeyError):
            raise self._failed("its answer is not OpenID Connect") from None

    def _failed(self, cause: str) -> PlaygateError:
        if cause != self._failure:
            logger.warning("issuer_failed", issuer=self.url, cause=cause)
        self._failure = cause
        return self._unavailable()

    def _unavailable(self) -> PlaygateError:
        message = f"The issuer {self.url} cannot be used: {self._failure}."
        error = PlaygateError(Reason.UNAVAILABLE, message)
        error.retry_seconds = 60  # So that a person is told at once, not after the SDK's retries.
        return error
