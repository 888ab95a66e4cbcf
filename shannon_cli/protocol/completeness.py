"""Decides whether a fully read response is complete. The first failed check sets the error."""

from shannon_cli.core import jsonio
from shannon_cli.core.errors import (
    ErrorCode,
    IncompleteResponseError,
    InvalidResponseError,
    StreamError,
    TruncatedResponseError,
    truncate_for_display,
)
from shannon_cli.core.messages import ToolCall
from shannon_cli.protocol.response_accumulator import COMPLETE_FINISH_REASONS, ResponseAccumulator

MISSING_TERMINATOR_MESSAGE = "the stream ended without its terminator"
_ABORTED_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")


def validate_response(response: ResponseAccumulator, requires_terminator: bool) -> list[ToolCall]:
    """Return the tool calls of a complete response, or raise its `ShannonError`."""
    if response.error:
        raise response.error
    _check_stream_terminated(response, requires_terminator)
    _check_finish_reason(response)
    if response.unsupported_content:
        message = f"unsupported content in the response: {response.unsupported_content}"
        raise InvalidResponseError(message)
    calls = response.tool_calls.finalize_calls()
    if not calls and response.finish_reason == "tool_calls":
        raise InvalidResponseError("finish_reason is tool_calls, but the response has no tool call")
    if not calls and not response.text.has_content:
        raise InvalidResponseError("the response has no text and no tool call")
    return calls


def _check_stream_terminated(response: ResponseAccumulator, requires_terminator: bool) -> None:
    has_finish_reason = response.finish_reason is not None
    if not response.saw_terminator and (requires_terminator or not has_finish_reason):
        code = ErrorCode.MISSING_STREAM_TERMINATOR if has_finish_reason else None
        raise IncompleteResponseError(MISSING_TERMINATOR_MESSAGE, is_retryable=True, code=code)
    # A gateway may append the terminator after its upstream fails, so text also needs a finish
    # reason or usage. Some servers send neither with tool calls, but truncated JSON is detectable.
    is_text_only = response.text.character_count and not response.tool_calls.partial_calls
    if is_text_only and not has_finish_reason and not response.usage_is_final:
        message = "the stream ended with neither a finish reason nor usage"
        raise IncompleteResponseError(message, is_retryable=True)


def _check_finish_reason(response: ResponseAccumulator) -> None:
    reason = response.finish_reason
    if reason in _ABORTED_FINISH_REASONS:
        message = f"the server aborted the response (finish_reason: {reason})"
        raise StreamError(message, is_retryable=True)
    if response.refusal:
        refusal = truncate_for_display(jsonio.repair_surrogates("".join(response.refusal)), 4000)
        raise TruncatedResponseError(f"the model refused: {refusal}")
    if reason == "length":
        message = "the response was truncated at the token limit"
        has_text = response.text.has_content
        raise TruncatedResponseError(message, code=ErrorCode.TOKEN_LIMIT, partial_answer=has_text)
    if reason not in COMPLETE_FINISH_REASONS:
        raise TruncatedResponseError(f"the response ended early (finish_reason: {reason})")
