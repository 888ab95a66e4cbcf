"""Validates a response against the run's tools, output validator and truncation policy."""

from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from shannon_cli.core import limits
from shannon_cli.core.errors import (
    ErrorCode,
    IncompleteResponseError,
    InvalidResponseError,
    ShannonError,
    truncate_for_display,
)
from shannon_cli.core.events import ContentDelta, ResponseCompleted, TextDelta, ValidatedOutput
from shannon_cli.core.interfaces import Backend, EventStream, ToolExecutor
from shannon_cli.core.request import Request

if TYPE_CHECKING:
    from shannon_cli.prompts.validators import OutputValidator


class ResponseValidator(NamedTuple):
    """The criteria for a successful response."""

    allow_truncated: bool = False
    output_validator: "OutputValidator | None" = None
    tool_executor: ToolExecutor | None = None
    requires_all_tools: bool = False  # set by a batch, whose remaining rows would be unreliable

    def validate_response(
        self, request: Request, completion: ResponseCompleted, text: str
    ) -> ResponseCompleted:
        if self.allow_truncated and completion.error and completion.error.partial_answer:
            completion = completion._replace(error=None, is_truncation_allowed=True)
        if completion.error:
            return completion
        if request.tools and (tool_call_error := self._find_tool_call_error(request, completion)):
            return completion._replace(error=tool_call_error)
        if self.output_validator:
            return _apply_output_validator(self.output_validator, completion, text)
        return completion

    def _find_tool_call_error(
        self, request: Request, completion: ResponseCompleted
    ) -> ShannonError | None:
        called_names = [call.name for call in completion.tool_calls]
        if message := _find_tool_choice_violation(request, called_names):
            # With a tool executor, the request is retried with a correction prompt.
            can_retry = self.tool_executor is not None
            return InvalidResponseError(message, code=ErrorCode.TOOL_CHOICE, is_retryable=can_retry)
        declared_names = [name for name in called_names if request.has_tool(name)]
        if len(declared_names) == len(called_names):
            return None
        if self.tool_executor and all(map(self.tool_executor.can_run, declared_names)):
            return None  # the tool loop reports the error to the model
        undeclared_name = next(name for name in called_names if name not in declared_names)
        name = truncate_for_display(undeclared_name, 80)
        return InvalidResponseError(f"the model called {name}, which is not a declared tool")


class ValidationMiddleware:
    def __init__(
        self, inner: Backend, validator: ResponseValidator, is_streaming_output: bool
    ) -> None:
        self._inner = inner
        self._validator = validator
        self._is_streaming_output = is_streaming_output

    def stream_events(self, request: Request) -> EventStream:
        text_deltas: list[str] = []
        character_count = 0
        with closing(self._inner.stream_events(request)) as events:
            for event in events:
                if isinstance(event, ResponseCompleted):
                    event = self._validator.validate_response(request, event, "".join(text_deltas))
                elif isinstance(event, ContentDelta) and not self._is_streaming_output:
                    character_count += len(event.text)
                    if character_count > limits.MAX_BUFFERED_TEXT_CHARS:
                        error = _make_buffer_limit_error()
                        yield ResponseCompleted(error, character_count=character_count)
                        return
                    if self._validator.output_validator and isinstance(event, TextDelta):
                        text_deltas.append(event.text)
                yield event


def _apply_output_validator(
    validator: "OutputValidator", completion: ResponseCompleted, text: str
) -> ResponseCompleted:
    try:
        return completion._replace(validated_output=validator.validate_output(text))
    except ShannonError as error:
        if completion.tool_calls:  # the text is only a preamble to the tool calls
            return completion._replace(validated_output=ValidatedOutput("", validator.is_json))
        if completion.is_truncation_allowed:  # the token limit would truncate a correction too
            error = error.copy_with(is_retryable=False)
        invalid_output = ValidatedOutput(text, validator.is_json)
        return completion._replace(error=error, validated_output=invalid_output)


def _find_tool_choice_violation(request: Request, called_names: list[str]) -> str | None:
    """Return an error message, which is also model input as part of the correction prompt."""
    if request.tool_choice == "none" and called_names:
        return "the model called a tool, though it was told not to"
    forced_tool = request.forced_tool
    if forced_tool and set(called_names) != {forced_tool}:
        name = truncate_for_display(forced_tool, 80)
        return f"the model had to call {name} and no other tool, but did not"
    # Calls to server-side tools do not appear in the response.
    server_runs_tools = request.web_search or any("function" not in tool for tool in request.tools)
    if request.requires_tool_call and not called_names and not server_runs_tools:
        return "the model had to call a tool, but answered in prose"
    return None


def _make_buffer_limit_error() -> ShannonError:
    limit = limits.format_size(limits.MAX_BUFFERED_TEXT_CHARS)
    hint = "The limit does not apply to output that is streamed to stdout."
    return IncompleteResponseError(f"the response exceeds the buffer limit of {limit}", hint)
