"""The calls by which somebody with no token gets one. What they prove is verified here.

A sign-in or a login that is under way is sealed and left with its caller. So any replica can
finish it, and an anonymous caller cannot make the server store anything.
"""

import asyncio
import hmac
import json
import secrets
import time
from base64 import urlsafe_b64encode
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import digest, is_persons_name
from playgate_kernel.domain.access.authority import is_session, require_role
from playgate_kernel.domain.decision import Command
from playgate_kernel.domain.directory import lapses, logins, sign_ins, trusts
from playgate_kernel.domain.directory.identities import sign_on_settings
from playgate_kernel.domain.messages import SECOND, timestamp
from playgate_kernel.services.commands import commit_once, new_token
from playgate_kernel.services.gateway import Caller
from playgate_kernel.store import Store
from playgate_server.console import cookie_key
from playgate_server.settings import Settings

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

    from playgate_server.issuers import Claims, Issuer, Registration

_DEFAULT_LAPSE = timedelta(days=7)
_FLOW_SECONDS = logins.LOGIN_SECONDS
_POLL_SECONDS = 2
_OLDEST_JOB_TOKEN_SECONDS = 3600  # Each is remembered for as long as it could be used.


async def record_lapses(store: Store) -> None:
    if lapses.any_due(store.state, time.time_ns()):
        await commit_once(store.writer, Command(lapses.RecordLapses()))


class SignOn:
    def __init__(self, settings: Settings, console_url: str) -> None:
        self._settings, self._console_url = settings, console_url
        self._redirect_uri = f"{console_url}/sign-in/callback"
        self._issuers: dict[str, Issuer] = {}
        self._secret = b""

    async def get_sign_on(self, caller: Caller, _: pb.GetSignOnRequest) -> pb.GetSignOnResponse:
        require_role(caller.identify(), "see how single sign-on is set up", pb.ROLE_AUDITOR)
        decided, issuer = sign_on_settings(caller.state), self._settings.oidc_issuer
        return pb.GetSignOnResponse(
            issuer=issuer,
            redirect_uri=issuer and self._redirect_uri,
            groups=sorted(decided.groups, key=lambda each: each.group),
            trusts=decided.trusts,
        )

    async def begin_sign_in(
        self, caller: Caller, request: pb.BeginSignInRequest
    ) -> pb.BeginSignInResponse:
        self._require_provider()
        linking = _to_link(caller) if request.link else ""
        provider, client = await self._provider()
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        url = await provider.run(provider.sign_in_page, client, state, nonce, verifier)
        flow = await self._seal(caller, "sign-in", [state, nonce, verifier, linking])
        return pb.BeginSignInResponse(url=url, flow=flow)

    async def finish_sign_in(self, caller: Caller, request: pb.FinishSignInRequest) -> pb.Receipt:
        self._require_provider()
        state, nonce, verifier, linking = await self._unseal(caller, "sign-in", request.flow)
        if not secrets.compare_digest(state.encode(), request.state.encode()):
            raise _unauthenticated(
                "The `state` does not match this browser's sign-in. Sign in again."
            )
        if linking and caller.identify().name != linking:
            raise _unauthenticated(f"Only {linking} can finish this link.")
        provider, client = await self._provider()
        claims = await provider.run(provider.redeem, client, request.code, nonce, verifier)
        lapse = int((self._settings.oidc_lapse or _DEFAULT_LAPSE).total_seconds())
        now = time.time_ns() // SECOND
        command = sign_ins.SignIn(
            provider.url,
            str(claims["sub"]),
            _name(claims),
            _texts(claims.get(client.groups_claim)),
            (now + lapse) * SECOND,
            _proof(nonce, now + 2 * _FLOW_SECONDS),
        )
        receipt = await _issue_token(caller, command, caller.credential if linking else None)
        if not receipt.token:
            raise sign_ins.no_mapped_group()
        return receipt

    async def begin_login(self, caller: Caller, _: pb.BeginLoginRequest) -> pb.BeginLoginResponse:
        self._require_provider()
        code = logins.short_code(secrets.token_bytes(16))
        return pb.BeginLoginResponse(
            device_code=await self._seal(caller, "login", code),
            user_code=code,
            verification_uri=f"{self._console_url}/login",
            expires_in=_FLOW_SECONDS,
            interval=_POLL_SECONDS,
        )

    async def collect_login(self, caller: Caller, request: pb.CollectLoginRequest) -> pb.Receipt:
        self._require_provider()
        code = digest((await self._unseal(caller, "login", request.device_code)).encode())
        if not logins.confirmed(caller.state, code, time.time_ns()):
            return pb.Receipt()
        return await _issue_token(caller, logins.CollectLogin(code))

    async def exchange_token(self, caller: Caller, request: pb.ExchangeTokenRequest) -> pb.Receipt:
        if not (trusted := {trust.issuer for trust in sign_on_settings(caller.state).trusts}):
            raise _unauthenticated(
                "No job is trusted. An admin adds one with `playgate sign-on trust`."
            )
        await _load_libraries()
        from playgate_server.issuers import LEEWAY_SECONDS, claimed_issuer

        token = request.subject_token.strip()
        if (url := claimed_issuer(token)) not in trusted:
            raise _unauthenticated("The identity token was refused: no trust names its `iss`.")
        issuer = self._issuer(url)
        claims = await issuer.run(issuer.verify_job, token)
        usable_until = int(min(claims["exp"], claims["iat"] + _OLDEST_JOB_TOKEN_SECONDS))
        job = trusts.Exchange(
            url,
            _texts(claims["aud"]),
            {name: v if isinstance(v, str) else json.dumps(v) for name, v in claims.items()},
            request.service,
            # Without its signature, of which there can be several spellings.
            _proof(token.rpartition(".")[0], usable_until + LEEWAY_SECONDS),
        )
        trusts.trust_for(caller.state, job)  # So that others' jobs never reach the writer.
        return await _issue_token(caller, job)

    def _require_provider(self) -> None:
        if not self._settings.oidc_issuer:
            raise _unauthenticated(
                "This server has no identity provider. Use a token from its admin."
            )

    async def _provider(self) -> "tuple[Issuer, Registration]":
        await _load_libraries()
        from playgate_server.issuers import Registration

        settings, secret = self._settings, self._settings.oidc_client_secret
        return self._issuer(settings.oidc_issuer), Registration(
            settings.oidc_client_id,
            secret.get_secret_value() if secret else None,
            self._redirect_uri,
            settings.oidc_scopes,
            settings.oidc_groups_claim,
        )

    def _issuer(self, url: str) -> "Issuer":
        from playgate_server.issuers import Issuer

        if url not in self._issuers:
            self._issuers[url] = Issuer(url)
        return self._issuers[url]

    async def _cipher(self, caller: Caller, purpose: str) -> "Fernet":
        from cryptography.fernet import Fernet

        self._secret = self._secret or await caller.store.query(cookie_key)
        return Fernet(urlsafe_b64encode(hmac.digest(self._secret, purpose.encode(), "sha256")))

    async def _seal(self, caller: Caller, purpose: str, value: object) -> str:
        return (await self._cipher(caller, purpose)).encrypt(json.dumps(value).encode()).decode()

    async def _unseal(self, caller: Caller, purpose: str, sealed: str) -> Any:
        from cryptography.fernet import InvalidToken

        cipher = await self._cipher(caller, purpose)
        try:
            return json.loads(cipher.decrypt(sealed.encode(), _FLOW_SECONDS))
        except InvalidToken:
            why = f"That {purpose} took too long, or was not started on this server. Start again."
            raise _unauthenticated(why) from None


async def _load_libraries() -> None:
    await asyncio.to_thread(import_module, "playgate_server.issuers")


def _unauthenticated(why: str) -> PlaygateError:
    return PlaygateError(Reason.UNAUTHENTICATED, why)


def _to_link(caller: Caller) -> str:
    sign_ins.require_linkable(who := caller.identify())
    if any(is_session(token) for token in who.tokens if token.digest == caller.credential):
        raise PlaygateError(
            Reason.NOT_ALLOWED, "To link an account, use your own token, not a session."
        )
    return who.name


def _name(claims: "Claims") -> str:
    """Only a label: it never finds an account."""
    address = None if claims.get("email_verified") in (False, "false") else claims.get("email")
    offered = _texts([address, claims.get("preferred_username"), claims["sub"]])
    made_up = f"person-{digest(str(claims['sub']).encode())[:12]}"
    return next(filter(is_persons_name, offered), made_up)


def _texts(claim: object) -> tuple[str, ...]:
    """A claim may hold one text or a list of them."""
    values = claim if isinstance(claim, list) else [claim]
    return tuple(value for value in values if isinstance(value, str))


def _proof(unique: str, until_second: int) -> pb.SpentProof:
    expiry = timestamp(max(until_second, 0) * SECOND)
    return pb.SpentProof(digest=digest(unique.encode()), expire_time=expiry)


async def _issue_token(
    caller: Caller, request: object, credential: str | None = None
) -> pb.Receipt:
    store, (secret, stored) = caller.store, new_token()
    command = Command(request, credential, stored, max_token_lifetime=store.max_token_lifetime)
    receipt = await commit_once(store.writer, command)
    if receipt.token_id:
        receipt.token = secret
    return receipt
