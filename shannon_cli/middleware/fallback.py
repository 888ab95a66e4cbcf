"""Sends the request to the next target when one fails."""

from collections.abc import Sequence
from itertools import pairwise

from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import ErrorCode, ShannonError
from shannon_cli.core.events import RetryScheduled
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.request import Request
from shannon_cli.core.target import Target, build_target_requests

_QUOTA_CODES = (ErrorCode.QUOTA_EXCEEDED, ErrorCode.DAILY_BUDGET)
_FALLBACK_CODES = (*_QUOTA_CODES, ErrorCode.CONTEXT_OVERFLOW)
_CIRCUIT_OPENING_CODES = (*_QUOTA_CODES, ErrorCode.CONNECTION_FAILED, ErrorCode.DEADLINE_EXCEEDED)
_LOCAL_ABORT_CODES = (ErrorCode.RUN_STOPPED, ErrorCode.TOKEN_BUDGET)
_MAX_CONSECUTIVE_FAILURES = 3  # a single failure may be specific to its prompt
_CIRCUIT_OPEN_SECONDS = 600.0


class CircuitBreaker:
    """Tracks the availability of `target`, so that a batch does not retry it for every row."""

    def __init__(self, target: Target, backend: Backend, clock: Clock) -> None:
        self.target = target
        self.backend = backend
        self._clock = clock
        self._consecutive_failures = 0
        self._open_until = float("-inf")

    @property
    def is_open(self) -> bool:
        return self._clock.get_time() < self._open_until

    def record_success(self) -> None:
        self._consecutive_failures = 0

    def record_failure(self, error: ShannonError) -> None:
        if error.code is ErrorCode.CONTEXT_OVERFLOW:
            return
        self._consecutive_failures += 1
        has_too_many_failures = self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES
        if has_too_many_failures or error.code in _CIRCUIT_OPENING_CODES:
            self._open_until = self._clock.get_time() + _CIRCUIT_OPEN_SECONDS


class FallbackMiddleware:
    def __init__(self, breakers: Sequence[CircuitBreaker], is_streaming_output: bool) -> None:
        self._breakers = breakers
        self._is_streaming_output = is_streaming_output

    def stream_events(self, request: Request) -> EventStream:
        *other_breakers, last_breaker = self._breakers
        # The last target is tried even if its circuit is open, so every request has a result.
        available_breakers = [breaker for breaker in other_breakers if not breaker.is_open]
        for breaker, next_breaker in pairwise([*available_breakers, last_breaker]):
            accumulator = ResultAccumulator.without_text()
            yield from accumulator.observe_events(self._stream_from_target(breaker, request))

            error = accumulator.error
            if error is None or not _should_use_fallback(error):
                breaker.record_success()
                return
            breaker.record_failure(error)
            if self._is_streaming_output and accumulator.has_text_started:
                return
            if request.deadline.is_expired():
                return
            yield RetryScheduled(error, delay_seconds=0.0, fallback_name=next_breaker.target.name)
        yield from self._stream_from_target(last_breaker, request)

    def _stream_from_target(self, breaker: CircuitBreaker, request: Request) -> EventStream:
        requests = build_target_requests([each.target for each in self._breakers], request)
        _, target_request = requests[self._breakers.index(breaker)]
        return breaker.backend.stream_events(target_request)


def _should_use_fallback(error: ShannonError) -> bool:
    """Exclude model refusals, invalid requests and invalid API keys, which the user must see."""
    if error.code in _LOCAL_ABORT_CODES:
        return False
    if error.code in _FALLBACK_CODES:
        return True
    if error.exit_status is ExitStatus.STREAM_ERROR:
        return error.is_retryable
    return error.exit_status in (ExitStatus.UNAVAILABLE, ExitStatus.INCOMPLETE)
