"""The tools of one run, with the validation, approval and redaction that apply to every call."""

import enum
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from shannon_cli.core import redaction
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import ErrorCode, UsageError, add_error_location
from shannon_cli.core.events import ToolResult
from shannon_cli.core.json_schema import SchemaValidator
from shannon_cli.core.messages import ToolCall
from shannon_cli.tools.commands import ToolCommand, get_environment_without_api_keys
from shannon_cli.tools.definitions import Tool
from shannon_cli.tools.executable import ExecutableTool, ToolError, ToolUnavailableError


class ApprovalDecision(enum.Enum):
    YES = enum.auto()
    NO = enum.auto()
    ALWAYS = enum.auto()  # approves this tool until the registry is closed


class ToolPermissions(NamedTuple):
    allowed_patterns: Sequence[str]  # globs of tool names that need no approval
    request_approval: Callable[[ToolCall], ApprovalDecision] | None  # None if non-interactive
    confirm_command_tools: bool

    def is_allowed(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.allowed_patterns)


class ToolRegistry:
    """A thread-safe ToolExecutor. `timeout` limits each call, in seconds.

    A tool in `restricted_names` runs only if `permissions` allows it or the user approves it.
    Raises UsageError if there are such tools and none of them can run.
    """

    def __init__(
        self,
        tools: list[Tool],
        executable_tools: Mapping[str, ExecutableTool],
        restricted_names: list[str],
        permissions: ToolPermissions,
        timeout: float,
    ) -> None:
        self._unapproved = {name for name in restricted_names if not permissions.is_allowed(name)}
        # Without an approval callback, unapproved tools are not declared to the model.
        self._excluded = self._unapproved if permissions.request_approval is None else set()
        if restricted_names and self._excluded.issuperset(restricted_names):
            message = "none of these tools is allowed, and interactive approval is unavailable:"
            message += "".join(f"\n  {name}" for name in restricted_names)
            raise UsageError(message, code=ErrorCode.NO_TOOL_ALLOWED)
        self.definitions = [tool.definition for tool in tools if tool.name not in self._excluded]
        self._executable_tools = executable_tools
        self._request_approval = permissions.request_approval
        self._timeout = timeout
        self._approval_lock = threading.Lock()

    def can_run(self, name: str) -> bool:
        return name in self._executable_tools and name not in self._excluded

    def run_tool(self, call: ToolCall, deadline: Deadline) -> ToolResult:
        """A ToolError becomes the result's `error`. Raises LocalError if a command cannot start."""
        tool = self._executable_tools[call.name]
        start_time = time.monotonic()
        try:
            if validation_error := tool.validator.find_error(call.arguments):
                raise ToolError(f"the arguments fail the schema {validation_error}")
            if deadline.is_expired():
                raise ToolError("the tool was not run: the request deadline has expired")
            self._require_approval(call, deadline)
            start_time = time.monotonic()
            output = tool.run(call.arguments, min(self._timeout, deadline.get_remaining_seconds()))
        except ToolError as error:
            message = redaction.redact_data(str(error))
            result = ToolResult(call, f"Error: {message}", message, time.monotonic() - start_time)
            return result._replace(is_tool_unavailable=isinstance(error, ToolUnavailableError))
        content = redaction.redact_data(output.text)
        return ToolResult(call, content, None, time.monotonic() - start_time, output.images)

    def _require_approval(self, call: ToolCall, deadline: Deadline) -> None:
        if call.name not in self._unapproved:
            return
        assert self._request_approval  # otherwise the tool is excluded
        wait_start_time = time.monotonic()
        with self._approval_lock:
            # Another thread may have received ALWAYS while this one waited for the lock.
            decision = ApprovalDecision.YES
            if call.name in self._unapproved:
                decision = self._request_approval(call)
            if decision is ApprovalDecision.ALWAYS:
                self._unapproved.remove(call.name)
        deadline.extend_by(time.monotonic() - wait_start_time)
        if decision is ApprovalDecision.NO:
            raise ToolError("the user declined this call")


@contextmanager
def open_tool_registry(
    tools: list[Tool], mcp_files: Mapping[str, Any], permissions: ToolPermissions, timeout: float
) -> Iterator[ToolRegistry]:
    """Resolve each tool's executable and start the MCP servers, which stop when the context exits.

    `mcp_files` maps each path to its parsed JSON. `timeout` limits each call, in seconds.
    Raises UsageError if an executable is missing or a server does not start.
    """
    env = get_environment_without_api_keys()
    command_tools = {tool.name: _make_executable_tool(tool, env) for tool in tools if tool.command}
    with ExitStack() as stack:
        mcp_tools: dict[str, ExecutableTool] = {}
        if mcp_files:
            from shannon_cli.tools import mcp

            reserved_names = {tool.name for tool in tools}
            mcp_tools = stack.enter_context(mcp.open_tools(mcp_files, reserved_names, env, timeout))
        executable_tools = command_tools | mcp_tools
        restricted_names = [*(executable_tools if permissions.confirm_command_tools else mcp_tools)]
        declared_tools = tools + [Tool(name, tool.definition) for name, tool in mcp_tools.items()]
        yield ToolRegistry(declared_tools, executable_tools, restricted_names, permissions, timeout)


def _make_executable_tool(tool: Tool, env: Mapping[str, str]) -> ExecutableTool:
    with add_error_location(f"the parameters of {tool.name}"):
        validator = SchemaValidator(tool.parameters)
    with add_error_location(f"the tool {tool.name}"):
        return ExecutableTool(tool.definition, validator, ToolCommand(tool, env).run)
