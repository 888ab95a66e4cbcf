"""The interfaces between layers."""

from collections.abc import Callable, Generator
from typing import Protocol

from shannon_cli.core.clock import Deadline
from shannon_cli.core.events import Event, ToolResult
from shannon_cli.core.messages import ToolCall
from shannon_cli.core.request import Request

EventStream = Generator[Event, None, None]
NoticeCallback = Callable[[str], None]  # receives a one-line informational message


class Backend(Protocol):
    """A transport, or middleware that adds one policy to another backend. Thread-safe."""

    def stream_events(self, request: Request) -> EventStream: ...


class ToolExecutor(Protocol):
    """Executes the model's tool calls. Thread-safe."""

    def can_run(self, name: str) -> bool: ...

    def run_tool(self, call: ToolCall, deadline: Deadline) -> ToolResult:
        """Execute `call`. An error is returned in the result for the model, not raised."""
