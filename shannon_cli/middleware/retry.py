"""Resends a failed request, with exponential backoff or a correction prompt."""

import random

from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import ErrorCode, ShannonError
from shannon_cli.core.events import RequestAborted, RetryScheduled
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.messages import make_assistant_message, make_user_message
from shannon_cli.core.request import Request

_rng = random.SystemRandom()  # the global generator belongs to the application


class RetryMiddleware:
    def __init__(
        self, inner: Backend, max_retries: int, is_streaming_output: bool, clock: Clock
    ) -> None:
        """With `is_streaming_output`, text is output on arrival, so no retry can follow it."""
        self._inner = inner
        self._max_retries = max_retries
        self._is_streaming_output = is_streaming_output
        self._clock = clock

    def stream_events(self, request: Request) -> EventStream:
        attempt_request = request
        retry_count = 0
        while True:
            # Only a correction prompt needs the text, and validated output is never streamed.
            is_streaming = self._is_streaming_output
            accumulator = ResultAccumulator.without_text() if is_streaming else ResultAccumulator()
            yield from accumulator.observe_events(self._inner.stream_events(attempt_request))

            error = accumulator.error
            if error is None or not error.is_retryable:
                return
            if is_streaming and accumulator.has_text_started:
                return  # a second response would follow part of the first in the output
            if error.counts_as_retry:
                retry_count += 1
            if retry_count > self._max_retries:
                return

            delay_seconds = _compute_retry_delay(error, retry_count)
            if delay_seconds >= request.deadline.get_remaining_seconds():
                yield RequestAborted(_make_deadline_error(error, delay_seconds))
                return
            if error.exit_status is ExitStatus.INVALID:
                text = accumulator.get_response().text
                attempt_request = _add_correction_prompt(request, text, error)
            yield RetryScheduled(error, delay_seconds)
            self._clock.sleep_for(delay_seconds)


def compute_backoff(failure_count: int, max_seconds: float = 30.0) -> float:
    """Return a delay that starts at 0.5 s and doubles, with jitter to desynchronize clients."""
    exponent = min(failure_count, 10)
    return min(max_seconds, 0.25 * 2.0**exponent) * _rng.uniform(0.5, 1)


def _compute_retry_delay(error: ShannonError, retry_count: int) -> float:
    if error.exit_status is ExitStatus.INVALID:
        return 0.0  # validation errors need no backoff
    if error.retry_after is not None:
        return error.retry_after
    return compute_backoff(max(retry_count, 1))


def _make_deadline_error(error: ShannonError, delay_seconds: float) -> ShannonError:
    hint = f"The next retry, in {delay_seconds:.1f} s, would exceed the deadline."
    return error.copy_with(hint=hint, code=ErrorCode.DEADLINE_EXCEEDED, is_retryable=False)


def _add_correction_prompt(request: Request, text: str, error: ShannonError) -> Request:
    instruction = "Send only the corrected JSON."
    if error.code is ErrorCode.TOOL_CHOICE:
        instruction = "Call the tool." if request.requires_tool_call else "Answer without tools."
    correction = make_user_message(f"That cannot be used: {error.message}\n{instruction}")
    return request.with_messages(make_assistant_message(text or "(no text)"), correction)
