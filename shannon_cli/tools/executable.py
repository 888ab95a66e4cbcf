"""The interface that command tools and MCP tools share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shannon_cli.core.json_schema import SchemaValidator
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.limits import MAX_TOOL_OUTPUT_BYTES, format_size

OUTPUT_LIMIT_MESSAGE = f"the output exceeds the limit of {format_size(MAX_TOOL_OUTPUT_BYTES)}"


class ToolOutput(NamedTuple):
    text: str
    images: Sequence[str] = ()  # data URLs


class ToolError(Exception):
    """A failed call. The message is sent to the model instead of the tool's output."""


class ToolUnavailableError(ToolError):
    """A permanent failure: all later calls of the tool fail too."""


class ExecutableTool(NamedTuple):
    """`run` takes the arguments and a timeout in seconds, and raises ToolError."""

    definition: JsonObject
    validator: SchemaValidator
    run: Callable[[Any, float], ToolOutput]
