"""The tools of MCP servers. Only `client` and `transports` import the SDK."""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from shannon_cli.core import jsonio, redaction
from shannon_cli.core.errors import UsageError
from shannon_cli.core.json_schema import SchemaValidator
from shannon_cli.tools.definitions import build_function_definition
from shannon_cli.tools.executable import ExecutableTool
from shannon_cli.tools.mcp import config, names, server_processes

if TYPE_CHECKING:
    from shannon_cli.tools.mcp.client import McpConnection

_MIN_STARTUP_TIMEOUT_SECONDS = 60.0  # `npx` and `uvx` may have to download the server first
_INSTALL_HINT = "Install it: pipx inject shannon-cli 'mcp>=2.4', or pip install 'shannon-cli[mcp]'"


@contextmanager
def open_tools(
    files: Mapping[str, Any], reserved_names: Set[str], env: Mapping[str, str], timeout: float
) -> Iterator[dict[str, ExecutableTool]]:
    """Start the servers in `files` concurrently, and yield their tools by declared name.

    No declared name is in `reserved_names`. Raises UsageError if a server does not start.
    """
    configs = config.parse_server_configs(files)
    if find_spec("mcp_types") is None:  # added in version 2 of the SDK
        raise UsageError("MCP servers require the extra `mcp`", _INSTALL_HINT)
    with server_processes.start_servers(configs, env) as servers:
        from shannon_cli.tools.mcp import client  # a slow import, overlapped with server startup

        startup_timeout = max(timeout, _MIN_STARTUP_TIMEOUT_SECONDS)
        with client.connect_servers(servers, startup_timeout) as connections:
            pairs = [(name, tool) for name in servers for tool in sorted(connections[name].tools)]
            if not pairs:
                raise UsageError("the MCP servers list no tools")
            declared_names = names.build_tool_names(pairs, reserved_names)
            yield {
                declared_name: _make_executable_tool(connections[server], tool, declared_name)
                for (server, tool), declared_name in zip(pairs, declared_names, strict=True)
            }


def _make_executable_tool(
    connection: "McpConnection", name: str, declared_name: str
) -> ExecutableTool:
    redacted_json = redaction.redact_data(jsonio.to_text(connection.tools[name]))
    tool = jsonio.loads_trusted(redacted_json.encode())
    # Some APIs reject a schema that lacks `properties` or has `$schema`.
    parameters = {"type": "object", "properties": {}} | tool["inputSchema"]
    parameters.pop("$schema", None)
    definition = build_function_definition(declared_name, parameters, tool.get("description"))
    try:
        validator = SchemaValidator(tool["inputSchema"])
    except UsageError:  # the user cannot fix the schema, and the server validates arguments too
        validator = SchemaValidator({"type": "object"})
    return ExecutableTool(definition, validator, partial(connection.call_tool, name))
