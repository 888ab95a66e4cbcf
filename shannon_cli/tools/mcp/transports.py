"""The Streamable HTTP and stdio transports. Each yields an SDK client after the handshake."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from anyio.from_thread import BlockingPortal
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import Implementation, jsonrpc_message_adapter

from shannon_cli.core import limits
from shannon_cli.core.address import is_loopback
from shannon_cli.core.version import __version__
from shannon_cli.tools.mcp.config import HttpServerConfig
from shannon_cli.tools.mcp.server_processes import ServerProcess


def _create_client(transport: Any, mode: str) -> Client:
    client_info = Implementation(name="shannon", version=__version__)
    # The tool has already run when its result could be validated, so it is passed on unchanged.
    return Client(transport, mode=mode, client_info=client_info, validate_tool_results=False)


@asynccontextmanager
async def connect_http(config: HttpServerConfig, statuses: list[int]) -> AsyncIterator[Client]:
    """`statuses` receives the latest HTTP status, which the SDK's errors omit."""

    async def record_status(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            statuses[:] = [response.status_code]

    http_client = httpx2.AsyncClient(
        headers=config.headers,
        timeout=None,  # each call has its own timeout
        limits=httpx2.Limits(max_connections=None),
        trust_env=not is_loopback(urlsplit(config.url).hostname or ""),
        event_hooks={"response": [record_status]},
    )
    transport = streamable_http_client(
        config.url,
        http_client=http_client,
        max_sse_event_size=limits.MAX_LINE_BYTES,
        keep_open_on_network_error=True,
    )
    async with http_client, _create_client(transport, "auto") as client:
        yield client


@asynccontextmanager
async def connect_stdio(server: ServerProcess, portal: BlockingPortal) -> AsyncIterator[Client]:
    """Try the legacy handshake first, since the SDK's version probe crashes some old servers.

    A server that supports only the stateless revision rejects the handshake, and is then probed.
    """
    sender, receiver = anyio.create_memory_object_stream[SessionMessage]()
    server.start_thread(lambda: _forward_messages(server, sender, portal))

    @asynccontextmanager
    async def open_transport() -> AsyncIterator[Any]:
        yield receiver.clone(), _StdinStream(server)  # a client closes its streams when it fails

    async with sender, receiver, AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(_create_client(open_transport(), "legacy"))
        except* MCPError:
            client = await stack.enter_async_context(_create_client(open_transport(), "auto"))
        yield client


class _StdinStream(ObjectSendStream[SessionMessage]):
    def __init__(self, server: ServerProcess) -> None:
        self._server = server

    async def send(self, item: SessionMessage) -> None:
        text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._server.send_line(text.encode() + b"\n")

    async def aclose(self) -> None:
        """Do nothing: the pipe is closed when the server is stopped."""


def _forward_messages(
    server: ServerProcess, sender: ObjectSendStream[SessionMessage], portal: BlockingPortal
) -> None:
    """Forward stdout to `sender`. Once that is closed, keep draining so the server can exit."""
    for line in server.iter_lines():
        try:
            message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"))
        except ValueError:
            continue  # many servers print a banner on stdout
        with suppress(Exception):
            portal.call(sender.send, SessionMessage(message))
    with suppress(Exception):
        portal.call(sender.aclose)
