"""An MCP server on the official SDK, over Streamable HTTP on loopback. It prints its port.

With `?old` in the URL it rejects the stateless protocol version, so a client must open a session.
"""

import os
import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

BEARER_TOKEN = os.environ["TOKEN"]

server = MCPServer("sums")


@server.tool(name="add")
def add_numbers(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="revision")
def get_protocol_version(context: Context) -> str:
    return context.request_context.protocol_version


@server.tool(name="token")
def get_token() -> str:
    return BEARER_TOKEN


def add_request_checks(app):
    async def check_request(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] != "http":
            await app(scope, receive, send)
        elif headers.get(b"authorization") != f"Bearer {BEARER_TOKEN}".encode():
            await Response(status_code=401)(scope, receive, send)
        elif b"old" in scope["query_string"] and headers.get(b"mcp-method") == b"server/discover":
            await Response(status_code=400)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return check_request


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(add_request_checks(server.streamable_http_app()), log_level="error")
    uvicorn.Server(config).run([listener])
