"""The events of a prompt, independent of the wire format.

Each response is a `RequestStarted`, any number of `KeepAlive`, `ReasoningDelta` and `TextDelta`
events, and exactly one `ResponseCompleted`. A prompt may have several responses, separated by a
`RetryScheduled` or a tool iteration.
"""

import itertools
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from shannon_cli.core.errors import ShannonError
from shannon_cli.core.messages import Message, ProviderMetadata, ToolCall
from shannon_cli.core.usage import Usage

_SERIAL_BITS = 20
_PROCESS_STRIDE = 40_503  # separates forked processes, which inherit the same counter
# Not from `random`: processes that call `random.seed(0)` would generate the same ids.
_serial_numbers = itertools.count(int.from_bytes(os.urandom(4)))


def get_min_request_id(timestamp: float) -> int:
    """An id is a Unix time in milliseconds followed by a serial number, so ids sort by time."""
    return int(timestamp * 1000) << _SERIAL_BITS


def get_request_timestamp(request_id: int) -> float:
    return (request_id >> _SERIAL_BITS) / 1000


def generate_request_id() -> int:
    serial_number = next(_serial_numbers) + os.getpid() * _PROCESS_STRIDE
    return get_min_request_id(time.time()) + serial_number % (1 << _SERIAL_BITS)


class RequestStarted(NamedTuple):
    id: int  # from `generate_request_id`
    server: str | None  # `Address.public_url`, or None for a recorded stream
    model: str


class KeepAlive:
    """The server sent a keep-alive comment."""


class ContentDelta:
    """The deltas from one socket read, grouped so that they can be output in one write."""

    __slots__ = ("deltas", "text")

    def __init__(self, deltas: list[str]) -> None:
        self.deltas = deltas
        self.text = "".join(deltas)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(text={self.text!r})"


class ReasoningDelta(ContentDelta):
    """A fragment of the model's reasoning.

    Attributes:
        text: The reasoning received since the previous event.
        deltas: The same text, as one string for each delta that the server sent.
    """

    __slots__ = ()


class TextDelta(ContentDelta):
    """A fragment of the model's output text.

    Attributes:
        text: The output text received since the previous event.
        deltas: The same text, as one string for each delta that the server sent.
    """

    __slots__ = ()


class ValidatedOutput(NamedTuple):
    content: str  # the JSON or code block that an `OutputValidator` extracted from the text
    is_json: bool = False
    data: Any = None


class ResponseCompleted(NamedTuple):
    """A response's last event. The parser sets the first group of fields, middleware the rest."""

    error: ShannonError | None
    tool_calls: Sequence[ToolCall] = ()  # only if the response is complete
    finish_reason: str | None = None
    usage: Usage | None = None
    model: str | None = None  # as reported by the server
    sources: Sequence[Any] = ()
    annotations: Sequence[Any] = ()
    logprobs: Any = None
    provider_metadata: ProviderMetadata | None = None
    character_count: int = 0  # of the output text and the reasoning
    invalid_tool_calls: Sequence[ToolCall] = ()  # of a failed response, with unparsed arguments

    cost: float | None = None
    validated_output: ValidatedOutput | None = None
    is_truncation_allowed: bool = False  # truncated at the token limit under `allow_truncated`
    is_cached: bool = False
    is_chunk_response: bool = False  # an intermediate map-reduce response, not the final answer
    pack_size: int | None = None  # the pack's row count, if this is one row of a packed response


class RetryScheduled(NamedTuple):
    """The request failed and will be resent. Discard the deltas of the failed response.

    Attributes:
        error: The error of the failed request.
        delay_seconds: The backoff before the next request.
        fallback_name: The next target as MODEL@PROVIDER, or None if the target is unchanged.
    """

    error: ShannonError
    delay_seconds: float
    fallback_name: str | None = None


class ToolCallsStarted(NamedTuple):
    """The response is not the final answer: its tool calls are about to be executed."""

    preamble: str  # the text that accompanies the calls


class ToolResult(NamedTuple):
    """A tool call was executed, or failed.

    Attributes:
        call: The model's `ToolCall`, with `id`, `name` and parsed `arguments`.
        content: The text sent to the model: the tool's output, or a description of the error.
        error: The error message, or None on success.
        duration_seconds: The execution time.
        images: The images that the tool returned, as data URLs.
        is_tool_unavailable: Whether all later calls to this tool will also fail.
    """

    call: ToolCall
    content: str
    error: str | None
    duration_seconds: float
    images: Sequence[str] = ()
    is_tool_unavailable: bool = False


class ToolCheckpoint(NamedTuple):
    """A tool iteration's messages, to persist so that a rerun repeats no completed call."""

    messages: Sequence[Message]


class RequestAborted(NamedTuple):
    """The prompt fails with `error`, which does not belong to any one response."""

    error: ShannonError


Event = (
    RequestStarted
    | KeepAlive
    | ContentDelta
    | ResponseCompleted
    | RetryScheduled
    | ToolCallsStarted
    | ToolResult
    | ToolCheckpoint
    | RequestAborted
)
