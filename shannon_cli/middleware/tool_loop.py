"""Runs the model's tool calls and sends their results, until a response has no tool calls.

Each finished call emits a `ToolCheckpoint`, which a conversation or a batch stores. A resumed
request can therefore end in the middle of an iteration, and only its pending calls are run.
"""

import itertools
from collections.abc import Generator, Sequence

from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.errors import (
    ErrorCode,
    IncompleteResponseError,
    LocalError,
    TruncatedResponseError,
    truncate_for_display,
)
from shannon_cli.core.events import (
    Event,
    RequestAborted,
    ToolCallsStarted,
    ToolCheckpoint,
    ToolResult,
)
from shannon_cli.core.interfaces import Backend, EventStream, ToolExecutor
from shannon_cli.core.messages import Message, ToolCall, get_pending_tool_calls, make_tool_message
from shannon_cli.core.request import Request


class ToolLoopMiddleware:
    def __init__(
        self, inner: Backend, tool_executor: ToolExecutor, max_rounds: int, requires_all_tools: bool
    ) -> None:
        self._inner = inner
        self._tool_executor = tool_executor
        self._max_rounds = max_rounds
        self._requires_all_tools = requires_all_tools

    def stream_events(self, request: Request) -> EventStream:
        if pending_calls := get_pending_tool_calls(request.messages):
            calls = [ToolCall.from_message_dict(call) for call in pending_calls]
            request = yield from self._run_iteration(request, [], calls)
        for iteration_count in itertools.count():
            if (iteration_count or pending_calls) and request.deadline.is_expired():
                message = "deadline exceeded while running tools (--timeout)"
                error = IncompleteResponseError(message, code=ErrorCode.DEADLINE_EXCEEDED)
                yield RequestAborted(error)
                return
            accumulator = ResultAccumulator()
            yield from accumulator.observe_events(self._inner.stream_events(request))

            response = accumulator.get_response()
            if not self._can_execute_calls(request, response.tool_calls):
                return
            if iteration_count == self._max_rounds:
                message = (
                    f"the model still calls tools at the limit (--max-rounds {iteration_count})"
                )
                limit_error = TruncatedResponseError(message, code=ErrorCode.TOOL_ITERATION_LIMIT)
                yield RequestAborted(limit_error)
                return
            yield ToolCallsStarted(response.text)
            unsaved_messages = [response.to_message()]
            request = yield from self._run_iteration(request, unsaved_messages, response.tool_calls)

    def _can_execute_calls(self, request: Request, calls: Sequence[ToolCall]) -> bool:
        """If any call is to a tool that the caller executes, all calls go to the caller."""
        for call in calls:
            if request.has_tool(call.name) and not self._tool_executor.can_run(call.name):
                return False
        return bool(calls)

    def _run_iteration(
        self, request: Request, unsaved_messages: list[Message], calls: Sequence[ToolCall]
    ) -> Generator[Event, None, Request]:
        """Return the next request. `unsaved_messages` has the message with `calls`, if new."""
        for call in calls:
            tool_result = self._execute_call(request, call)
            if tool_result.is_tool_unavailable and self._requires_all_tools:
                raise LocalError(f"tool {call.name} is no longer available: {tool_result.error}")
            if tool_result.error and request.deadline.is_expired():
                yield tool_result  # no checkpoint, so that a resumed run retries the timed-out call
                break
            tool_message = make_tool_message(call.id, tool_result.content, tool_result.images)
            messages = [*unsaved_messages, tool_message]
            yield ToolCheckpoint(messages)
            yield tool_result
            request = request.with_messages(*messages)
            unsaved_messages = []
        return request.without_forced_tool()

    def _execute_call(self, request: Request, call: ToolCall) -> ToolResult:
        if self._tool_executor.can_run(call.name):
            return self._tool_executor.run_tool(call, request.deadline)
        tool_names = [tool["function"]["name"] for tool in request.tools if "function" in tool]
        name = truncate_for_display(call.name, 80)
        error = f"there is no tool named {name}. The tools: {', '.join(tool_names)}"
        return ToolResult(call, f"Error: {error}", error, duration_seconds=0.0)
