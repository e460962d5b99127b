"""Talks to an MCP server, and keeps the secrets that it is given out of all that comes back."""

import asyncio
import base64
import json
import logging
import os
import re
import shlex
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from importlib.util import find_spec
from typing import Any, TextIO, TypeVar
from urllib.parse import quote, quote_plus

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, invalid

T = TypeVar("T")
SECONDS = 60
MAX_TOOLS = 1000


def require_mcp_sdk() -> None:
    if not find_spec("mcp"):
        raise invalid("This needs the MCP SDK. Install it: pip install 'playgate[mcp]'")


class McpServer:
    """An http(s) URL, which gets its secret as a bearer token, or a command, as variables."""

    def __init__(self, address: str, secrets: Sequence[str]) -> None:
        require_mcp_sdk()
        if unset := [name for name in secrets if not os.environ.get(name)]:
            # What is not a variable's name may be the secret itself.
            names = [name if name.isupper() and name.isidentifier() else "…" for name in unset]
            raise invalid(f"A secret is an environment variable's name. Set {', '.join(names)}.")
        self._address, self._secrets = address, {name: os.environ[name] for name in secrets}
        self._is_url = address.lower().startswith(("http://", "https://"))
        if self._is_url and len(secrets) > 1:
            raise invalid("A server at a URL takes one secret, as its bearer token. Give one.")
        spellings = {form for secret in self._secrets.values() for form in _spellings(secret)}
        self._hidden = sorted(filter(None, spellings), key=len, reverse=True)

    def redacted(self, value: Any) -> Any:
        """A text or JSON value without the secrets."""
        if isinstance(value, dict):
            return {self.redacted(key): self.redacted(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.redacted, value))
        text = str(value)
        for spelling in self._hidden:
            text = text.replace(spelling, "[redacted]")
        return value if text == str(value) else text

    def tools(self) -> list[dict[str, Any]]:
        async def every_page(client: Any) -> list[dict[str, Any]]:
            found, cursor = [], None
            while True:
                page = await client.list_tools(cursor=cursor)
                found += [self._plain(tool) for tool in page.tools]
                if len(found) > MAX_TOOLS:
                    raise ValueError(f"it lists more than {MAX_TOOLS:,} tools")
                if not (cursor := page.next_cursor):
                    return found

        return self._ask(every_page)

    def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._plain(self._ask(lambda client: client.call_tool(name, arguments)))

    def _plain(self, model: Any) -> dict[str, Any]:
        return dict(self.redacted(model.model_dump(mode="json", by_alias=True, exclude_none=True)))

    def _ask(self, question: Callable[[Any], Awaitable[T]]) -> T:
        from mcp import Client

        async def connected(log: TextIO) -> T:
            async with asyncio.timeout(SECONDS), AsyncExitStack() as stack:
                client = Client(await self._transport(stack, log))
                return await question(await stack.enter_async_context(client))

        # Neither the SDK's log nor the server's may reach the screen unredacted.
        logging.disable()
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                return asyncio.run(connected(log))
            except Exception as error:
                log.seek(0)
                said = self.redacted(log.read()).strip()[-2000:]
                message = f"The MCP server failed: {self.redacted(_cause(error))}\n{said}"
                raise PlaygateError(Reason.UNAVAILABLE, message.strip()) from None
            finally:
                logging.disable(logging.NOTSET)

    async def _transport(self, stack: AsyncExitStack, log: TextIO) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if self._is_url:
            headers = [("Authorization", f"Bearer {token}") for token in self._secrets.values()]
            http = httpx2.AsyncClient(headers=headers, timeout=SECONDS)
            await stack.enter_async_context(http)
            return streamable_http_client(self._address, http_client=http)
        command, *arguments = shlex.split(self._address) or [""]
        parameters = StdioServerParameters(command=command, args=arguments, env=self._secrets)
        return stdio_client(parameters, errlog=log)


def tools_draft(
    address: str,
    secrets: Sequence[str] = (),
    *,
    toolkit: str = "",
    only: Sequence[str] = (),
    prefix: str = "",
) -> pb.Draft:
    """An MCP server's tools as one module, ready to propose."""
    source = McpServer(address, secrets)
    if source.redacted(address) != address:
        raise invalid("SERVER holds a secret, and would be kept in the log. Use --secret alone.")
    found = {tool["name"]: tool for tool in source.tools()}
    if unknown := set(only) - found.keys():
        raise invalid(f"The server has no tool {', '.join(sorted(unknown))}. See `tools discover`.")
    if not found:
        raise invalid("The server has no tools.")
    module = pb.Module()
    for name in sorted(set(only or found)):
        tool = pb.Tool(
            description=found[name].get("description", "").strip() or name,
            input_schema=json.dumps(found[name]["inputSchema"], ensure_ascii=False),
            secrets=secrets,
            mcp_server=address,
            mcp_name=name,
        )
        ours = re.sub(r"[^\w.-]+", "-", prefix + name).lstrip("-_.")
        module.parts.add(name=ours, content=pb.Content(tool=tool))
    names = [part.name for part in module.parts]
    if toolkit:
        module.parts.add(name=toolkit, content=pb.Content(toolkit=pb.Toolkit(tools=names)))
    resource = f"module/{toolkit or f'{names[0][:120]}-tools'}"
    return pb.Draft(resource=resource, content=pb.Content(module=module))


def _spellings(secret: str) -> list[str]:
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    escaped = json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe="")
    return [secret, secret.strip(), *escaped, quote(secret), quote_plus(secret), encoded]


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"no answer in {SECONDS} seconds"
    return str(error) or type(error).__name__
