"""Turns the settings into the tools that a request declares, and the executor that runs them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from shannon_cli.attachments.text_files import read_json_file
from shannon_cli.client.session import Session
from shannon_cli.config.loader import Settings
from shannon_cli.config.settings import ToolSettings
from shannon_cli.core.errors import UsageError
from shannon_cli.core.interfaces import ToolExecutor
from shannon_cli.core.jsonio import JsonObject

if TYPE_CHECKING:
    from shannon_cli.tools.definitions import Tool


class ToolSetup(NamedTuple):
    definitions: Sequence[JsonObject] = ()
    tool_executor: ToolExecutor | None = None


@contextmanager
def open_tool_setup(session: Session, confirm_local_tools: bool = False) -> Iterator[ToolSetup]:
    """Start the MCP servers, if any. With `confirm_local_tools`, every tool needs approval."""
    group = session.settings.tools
    should_run_tools = _should_run_tools(session.settings)
    tools = _load_local_tools(group)
    if not should_run_tools:
        yield ToolSetup([tool.definition for tool in tools])
        return
    from shannon_cli.tools.registry import ToolPermissions, open_tool_registry

    request_approval = session.frontend.prepare_for_tools()
    permissions = ToolPermissions(group.allowed_patterns, request_approval, confirm_local_tools)
    mcp_files = {path: read_json_file(path) for path in group.mcp_files}
    with open_tool_registry(tools, mcp_files, permissions, group.timeout) as registry:
        yield ToolSetup(registry.definitions, registry)


def _should_run_tools(settings: Settings) -> bool:
    group = settings.tools
    if group.inline_definitions or group.mcp_files:
        if settings.is_argument("run_tools") and not group.run_tools:
            raise UsageError("--tool and --mcp run their tools, so --no-run-tools cannot be used")
        return True
    if group.definition_files:
        return group.run_tools
    if group.run_tools and settings.is_explicit("run_tools"):
        raise UsageError("--run-tools needs --tools FILE")
    return False


def _load_local_tools(group: ToolSettings) -> list["Tool"]:
    """Of two tools with the same name, the later one is used."""
    if not group.definition_files and not group.inline_definitions:
        return []
    from shannon_cli.tools.definitions import parse_inline_tool, parse_tools_file

    tools: list[Tool] = []
    for path in group.definition_files:
        tools += parse_tools_file(read_json_file(path), path)
    tools += map(parse_inline_tool, group.inline_definitions)
    return list({tool.name or index: tool for index, tool in enumerate(tools)}.values())
