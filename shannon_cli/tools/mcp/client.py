"""Thread-safe, synchronous connections to MCP servers.

The SDK is asynchronous, so a background thread runs an event loop behind an anyio portal. One task
per server connects, lists the tools, and holds the connection open until it is cancelled.
"""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError

from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError, truncate_for_display
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.limits import MAX_LINE_BYTES, format_size
from shannon_cli.tools.executable import ToolError, ToolOutput, ToolUnavailableError
from shannon_cli.tools.mcp import content, transports
from shannon_cli.tools.mcp.server_processes import Server, ServerProcess

_SIGNAL_POLL_INTERVAL_SECONDS = 0.1  # on Windows, Ctrl-C does not interrupt a wait
_SERVER_EXITED_MESSAGE = "the server process has exited"

# Without a handler, `logging` prints the SDK's records on stderr. Its session logs as "client".
for _logger_name in ("mcp", "client"):
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


class McpConnection:
    def __init__(self, name: str, server: Server, portal: BlockingPortal) -> None:
        self.tools: dict[str, JsonObject] = {}
        self.client_future: Future[Client] = Future()  # resolved once `tools` is complete
        self._name = name
        self._server = server
        self._portal = portal
        self._http_statuses: list[int] = []

    async def run_session(self) -> None:
        if isinstance(self._server, ServerProcess):
            session = transports.connect_stdio(self._server, self._portal)
        else:
            session = transports.connect_http(self._server, self._http_statuses)
        try:
            async with session as client:
                await self._list_tools(client)
                self.client_future.set_result(client)
                await anyio.sleep_forever()
        except Exception as error:
            if not self.client_future.done():  # after startup, each call reports the failure
                self.client_future.set_exception(error)

    def call_tool(self, name: str, arguments: Any, timeout: float) -> ToolOutput:
        """Raises ToolError, also after `timeout` seconds."""
        try:
            # Convert to plain Python values: the SDK would serialize big numbers as strings.
            arguments = json.loads(jsonio.dumps(arguments))
            task = self._portal.start_task_soon(self._call_tool_async, name, arguments, timeout)
            result = _wait_for_result(task)
        except TimeoutError:
            raise ToolError(f"the call timed out after {timeout:.3g} s") from None
        except Exception as error:
            reason = self.describe_error(error)
            if reason == _SERVER_EXITED_MESSAGE:
                raise ToolUnavailableError(reason) from None
            raise ToolError(reason) from None
        return content.to_tool_output(result)

    def describe_error(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(self._server, ServerProcess):
            if self._server.exceeded_line_limit:
                return f"a server message exceeds the limit of {format_size(MAX_LINE_BYTES)}"
            if isinstance(error, MCPError) and error.message == "Connection closed":
                return _SERVER_EXITED_MESSAGE
        reason = truncate_for_display(error, 2000) or type(error).__name__
        if self._http_statuses and self._http_statuses[0] >= 400:
            reason += f" (HTTP {self._http_statuses[0]})"
        return reason

    def make_startup_error(self, reason: str) -> UsageError:
        message = f"the MCP server {truncate_for_display(self._name)} did not start: {reason}"
        if isinstance(self._server, ServerProcess) and (stderr := self._server.get_stderr_tail()):
            message += f"\nLast output on stderr:\n{stderr}"
        return UsageError(message)

    async def _list_tools(self, client: Client) -> None:
        if client.server_capabilities.tools is None:
            return
        cursor = None
        seen_cursors: set[str | None] = set()
        while cursor not in seen_cursors:
            seen_cursors.add(cursor)
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                self.tools[tool.name] = tool.model_dump(mode="json", by_alias=True)
            cursor = page.next_cursor
            if not cursor:
                return
        raise ValueError("tools/list returned a repeated pagination cursor")

    async def _call_tool_async(self, name: str, arguments: Any, timeout: float) -> JsonObject:
        with anyio.fail_after(timeout):  # the SDK then sends notifications/cancelled
            result = await self.client_future.result().call_tool(name, arguments)
        return result.model_dump(mode="json", by_alias=True)


@contextmanager
def connect_servers(
    servers: Mapping[str, Server], timeout: float
) -> Iterator[dict[str, McpConnection]]:
    """Yield a connection for each server. Raises UsageError unless all start in `timeout` s."""
    with start_blocking_portal() as portal:
        connections = {name: McpConnection(name, servers[name], portal) for name in servers}
        try:
            for connection in connections.values():
                portal.start_task_soon(connection.run_session)
            _wait_until_ready(connections.values(), timeout)
            yield connections
        finally:
            portal.call(portal.stop, True)  # cancels the tasks


def _wait_until_ready(connections: Iterable[McpConnection], timeout: float) -> None:
    """Raise the first startup error immediately, without waiting for slower servers."""
    deadline = time.monotonic() + timeout
    pending = {connection.client_future: connection for connection in connections}
    while pending:
        if time.monotonic() >= deadline:
            slow_connection = next(iter(pending.values()))
            raise slow_connection.make_startup_error(f"no response within {timeout:g} s")
        for future in wait(pending, _SIGNAL_POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
            connection = pending.pop(future)
            if error := future.exception():
                raise connection.make_startup_error(connection.describe_error(error))


def _wait_for_result(task: Future[JsonObject]) -> JsonObject:
    try:
        while not task.done():
            wait([task], _SIGNAL_POLL_INTERVAL_SECONDS)
        return task.result()
    finally:
        task.cancel()  # in case a signal interrupted the wait
