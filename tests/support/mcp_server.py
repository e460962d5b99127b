"""An MCP server that is careless with its secret. With a port, it serves HTTP on loopback."""

import base64
import os
import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("shop")


@server.tool(name="orders/find")
def find_order(number: int, context: Context) -> str:
    """Looks up an order."""
    headers = getattr(context.request_context.request, "headers", {})
    token = headers.get("authorization") or os.environ["SHOP_TOKEN"]
    encoded = base64.b64encode(token.removeprefix("Bearer ").encode()).decode()
    return f"Order {number}, by {token} or {encoded}, with {os.environ.get('OTHER_SECRET')}"


@server.tool()
def crash() -> str:
    """Ends the server."""
    print("Bad token", os.environ["SHOP_TOKEN"], file=sys.stderr, flush=True)
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
