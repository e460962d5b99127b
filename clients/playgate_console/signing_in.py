"""Signing in and out."""

from asyncio import gather
from collections.abc import Mapping
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate_client import AsyncClient
from playgate_console.guard import local_path
from playgate_console.sessions import Cookies, Session
from playgate_console.visit import Visit, go_to


@dataclass(frozen=True)
class Door:
    client: AsyncClient
    cookies: Cookies
    demo_tokens: Mapping[str, str]

    async def sign_in(self, request: Request) -> Response:
        visit = Visit(request, self.client)
        if not visit.posting:
            return await visit.show("sign_in", people=await self._people())
        await visit.read_form()
        token = self.demo_tokens.get(visit["person"]) or visit.form.get("token", "").strip()
        try:
            await self.client.acting_as(token).get_principal()
        except PlaygateError as error:
            return await visit.show("sign_in", error, people=await self._people())
        response = RedirectResponse(local_path(visit["next"]), 303)
        self.cookies.write(request, response, Session.begin(token, visit.form.get("proof", "")))
        return response

    async def _people(self) -> list[pb.Principal]:
        """The demo's people whose tokens still work."""
        asked = (self.client.acting_as(t).get_principal() for t in self.demo_tokens.values())
        found = await gather(*asked, return_exceptions=True)
        return [person for person in found if isinstance(person, pb.Principal)]

    async def sign_out(self, request: Request) -> Response:
        """It asks for no proof, so that a browser which has lost its own can still leave."""
        visit = Visit(request, self.client)
        await visit.read_form()
        response = go_to("sign-in", next=visit["next"])
        self.cookies.write(request, response, None)
        return response
