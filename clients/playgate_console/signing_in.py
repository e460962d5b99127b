"""Signing in and out."""

import re
from asyncio import gather
from collections.abc import Mapping
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate_client import AsyncClient
from playgate_console.guard import local_path
from playgate_console.sessions import Cookies, Errand, Session
from playgate_console.visit import Visit, go_to

_WRONG_TOKEN = (
    "That token was not accepted. Check that you pasted all of it. If it has expired or been "
    "revoked, ask an admin for a new one."
)


@dataclass(frozen=True)
class Door:
    client: AsyncClient
    cookies: Cookies
    demo_tokens: Mapping[str, str]
    has_provider: bool

    async def sign_in(self, request: Request) -> Response:
        visit = Visit(request, self.client)
        if not visit.posting:
            return await self._show(visit)
        await visit.read_form()
        token = self.demo_tokens.get(visit["person"]) or visit.form.get("token", "").strip()
        try:
            if (how := visit.form.get("how")) in ("provider", "link"):
                return await self._go_to_provider(visit, token if how == "link" else None)
            session = await self._begin(token, visit.form.get("proof", ""))
            return await self._enter(request, session, visit["next"])
        except PlaygateError as error:
            return await self._show(visit, error)

    async def _show(self, visit: Visit, error: PlaygateError | None = None) -> Response:
        people = await self._people()
        return await visit.show("sign_in", error, people=people, has_provider=self.has_provider)

    async def _enter(self, request: Request, session: Session, target: str) -> Response:
        # Its cookie is about to be replaced, and nobody could sign out of it afterwards.
        await self._end(before := self.cookies.read(request))
        # The page that somebody else's sign-in ran out on may be none of this person's business.
        is_another = before and before.name != session.name
        response = RedirectResponse("/" if is_another else local_path(target), 303)
        self.cookies.write(request, response, session)
        return response

    async def _go_to_provider(self, visit: Visit, token_to_link: str | None) -> Response:
        client, linking = self.client.acting_as(token_to_link or ""), token_to_link is not None
        begun = await client.begin_sign_in(link=linking)
        # The pasted token is not kept, even for these minutes.
        held = await client.issue_token(session=True) if linking else pb.Receipt()
        proof = visit.form.get("proof", "")
        errand = Errand(begun.flow, proof, visit["next"], held.token, held.token_id)
        # Browsers hold a form's redirects to `form-action`, which allows no other site.
        response = await visit.show("to_provider", page=begun.url)
        response.headers["refresh"] = f"0; url={begun.url}"
        self.cookies.write_errand(visit.request, response, errand)
        return response

    async def return_from_provider(self, request: Request) -> Response:
        visit, errand = Visit(request, self.client), self.cookies.read_errand(request)
        try:
            if errand is None:
                why = "This browser began no sign-in at this address in the last ten minutes."
                raise PlaygateError(Reason.UNAUTHENTICATED, f"{why} Try again from here.")
            response = await self._enter(request, await self._finish(visit, errand), errand.next)
        except PlaygateError as error:
            return await self._show(visit, error)
        self.cookies.write_errand(request, response, None)
        return response

    async def _finish(self, visit: Visit, errand: Errand) -> Session:
        if not visit["code"]:
            # Anybody can write this address, so only a plain word of it is shown.
            said = visit["error"] if re.fullmatch("[a-z_]{1,40}", visit["error"]) else "no code"
            raise PlaygateError(Reason.UNAUTHENTICATED, f"The identity provider gave {said}.")
        issued = await self.client.acting_as(errand.linking).finish_sign_in(
            flow=errand.flow, state=visit["state"], code=visit["code"]
        )
        client = self.client.acting_as(issued.token)
        if errand.linking:
            await client.revoke_token(token_id=errand.linking_id)
        return Session.begin((await client.get_principal()).name, issued, errand.proof)

    async def _begin(self, token: str, proof: str) -> Session:
        client = self.client.acting_as(token)
        try:
            principal = await client.get_principal()
        except PlaygateError as error:
            if error.reason is not Reason.UNAUTHENTICATED:
                raise
            raise PlaygateError(error.reason, _WRONG_TOKEN) from None  # The API's is for programs.
        issued = await client.issue_token(session=True)
        if not issued.token:
            raise PlaygateError(Reason.UNAVAILABLE, "The answer was lost on its way. Try again.")
        return Session.begin(principal.name, issued, proof)

    async def _end(self, session: Session | None) -> None:
        if session is None:
            return
        try:
            await self.client.acting_as(session.token).revoke_token(token_id=session.token_id)
        except PlaygateError as error:
            if error.reason is not Reason.UNAUTHENTICATED:  # That means it has ended already.
                raise

    async def _people(self) -> list[pb.Principal]:
        """The demo's people whose tokens still work."""
        asked = (self.client.acting_as(t).get_principal() for t in self.demo_tokens.values())
        found = await gather(*asked, return_exceptions=True)
        return [person for person in found if isinstance(person, pb.Principal)]

    async def sign_out(self, request: Request) -> Response:
        """It asks for no proof, so that a browser which has lost its own can still leave."""
        visit = Visit(request, self.client, self.cookies.read(request))
        await visit.read_form()
        try:
            if visit["reader"]:
                visit.require_reader()
            await self._end(visit.session)
        except PlaygateError as error:
            still = PlaygateError(error.reason, f"Nobody was signed out. {error.message}")
            return await visit.show("error", still)
        response = go_to("sign-in")
        self.cookies.write(request, response, None)
        return response
