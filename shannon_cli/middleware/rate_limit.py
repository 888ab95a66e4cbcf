"""Limits the concurrency and the request rate of all workers that use one target.

A request starts when concurrency is below the limit and the request interval has elapsed. A 429
response lowers the limit to the number of requests still in flight, and delays all requests by its
Retry-After. Each success raises the limit slightly, so the run converges on the server's capacity.
While other requests succeed, a 429 is not specific to its row and does not count as a retry.
"""

import threading

from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import RUN_STOPPED_ERROR, ErrorCode, ShannonError
from shannon_cli.core.events import ResponseCompleted
from shannon_cli.core.exit_status import UNUSABLE_RESPONSE_STATUSES
from shannon_cli.core.interfaces import Backend
from shannon_cli.core.request import Request
from shannon_cli.middleware.permit import POLL_INTERVAL_SECONDS, PermitMiddleware
from shannon_cli.middleware.retry import compute_backoff

_ADDITIVE_INCREASE = 0.2  # added to the concurrency limit per success
_COOLDOWN_DELAY_MULTIPLIER = 6
_MAX_UNCOUNTED_RATE_LIMITS = 3
_MAX_CONSECUTIVE_RATE_LIMITS = 10
_MAX_BACKOFF_SECONDS = 15.0  # _MAX_CONSECUTIVE_RATE_LIMITS delays then outlast a per-minute limit
_CIRCUIT_OPEN_SECONDS = 60.0


class ConcurrencyLimit:
    """The maximum number of requests in flight."""

    def __init__(self, max_concurrency: int, clock: Clock) -> None:
        self._max_concurrency = max_concurrency
        self._clock = clock
        self._current_limit = float(max_concurrency)
        self._upper_bound = max_concurrency  # the concurrency that the server last accepted
        self._cooldown_ends_at = 0.0

    @property
    def current_limit(self) -> int:
        return int(self._current_limit)

    def increase_limit(self) -> None:
        is_in_cooldown = self._clock.get_time() < self._cooldown_ends_at
        upper_bound = self._upper_bound if is_in_cooldown else self._max_concurrency
        self._current_limit = min(self._current_limit + _ADDITIVE_INCREASE, upper_bound)

    def decrease_limit(self, in_flight_count: int, delay_seconds: float) -> None:
        self._current_limit = max(1, min(self._current_limit, in_flight_count))
        self._upper_bound = in_flight_count or self._max_concurrency
        # Exceeding the upper bound risks another 429, whose delay blocks every worker, so the
        # cooldown is proportional to the delay.
        self._cooldown_ends_at = self._clock.get_time() + _COOLDOWN_DELAY_MULTIPLIER * delay_seconds


class RequestInterval:
    """The earliest start time of the next request."""

    def __init__(self, requests_per_minute: float | None, clock: Clock) -> None:
        self._interval_seconds = 60 / requests_per_minute if requests_per_minute else 0.0
        self._clock = clock
        self._next_request_at = 0.0

    def get_wait_seconds(self) -> float:
        return self._next_request_at - self._clock.get_time()

    def acquire_permit(self) -> None:
        self.delay_next_request(self._interval_seconds)

    def delay_next_request(self, seconds: float) -> None:
        self._next_request_at = max(self._next_request_at, self._clock.get_time() + seconds)


class RateLimiter:
    def __init__(
        self, max_concurrency: int, rpm: float | None, max_delay_seconds: float, clock: Clock
    ) -> None:
        """`rpm` is in requests per minute. A delay of `max_delay_seconds` opens the circuit."""
        self.concurrency_limit = ConcurrencyLimit(max_concurrency, clock)
        self._request_interval = RequestInterval(rpm, clock)
        self._max_delay_seconds = max_delay_seconds
        self._clock = clock
        self._in_flight_count = 0
        self._has_succeeded = False
        self._rate_limit_count = 0  # 429s with no other request in flight, since the last success
        self._circuit_error = RUN_STOPPED_ERROR
        self._circuit_open_until = 0.0
        self._queue_lock = threading.Lock()  # only the head of the queue waits on the condition
        self._state_changed = threading.Condition(threading.Lock())

    def acquire_permit(self) -> ShannonError | None:
        """Block until a request may start, or return the error that aborts it."""
        with self._queue_lock, self._state_changed:
            while not self._clock.is_stopped:
                if self._clock.get_time() < self._circuit_open_until:
                    return self._circuit_error
                wait_seconds = self._request_interval.get_wait_seconds()
                if self._in_flight_count >= self.concurrency_limit.current_limit:
                    wait_seconds = POLL_INTERVAL_SECONDS
                if wait_seconds <= 0:
                    self._in_flight_count += 1
                    self._request_interval.acquire_permit()
                    return None
                self._state_changed.wait(min(wait_seconds, POLL_INTERVAL_SECONDS))
            return RUN_STOPPED_ERROR

    def release_permit(self, error: ShannonError | None) -> ShannonError | None:
        """Record how a request ended. Return `error`, with `counts_as_retry` set for a 429."""
        with self._state_changed:
            self._in_flight_count -= 1
            self._state_changed.notify()
            if error is None or error.exit_status in UNUSABLE_RESPONSE_STATUSES:
                self._has_succeeded = True
                self._rate_limit_count = 0
                self.concurrency_limit.increase_limit()
            elif error.code is ErrorCode.RATE_LIMITED:
                return self._handle_rate_limit(error)
            return error

    def _handle_rate_limit(self, error: ShannonError) -> ShannonError:
        delay = error.retry_after or 0.0
        if not self._in_flight_count:
            self._rate_limit_count += 1
            # A second 429 after the requested delay shows that Retry-After is too short.
            if error.retry_after is None or (self._has_succeeded and self._rate_limit_count > 1):
                delay = max(delay, compute_backoff(self._rate_limit_count, _MAX_BACKOFF_SECONDS))
        self.concurrency_limit.decrease_limit(self._in_flight_count, delay)
        self._request_interval.delay_next_request(delay)
        has_too_many_failures = self._rate_limit_count > _MAX_CONSECUTIVE_RATE_LIMITS
        if has_too_many_failures or delay >= self._max_delay_seconds:
            self._circuit_error = error.copy_with(is_retryable=False)
            self._circuit_open_until = self._clock.get_time() + max(delay, _CIRCUIT_OPEN_SECONDS)
        is_transient = self._has_succeeded and self._rate_limit_count <= _MAX_UNCOUNTED_RATE_LIMITS
        return error.copy_with(counts_as_retry=not (self._in_flight_count or is_transient))


class RateLimitMiddleware(PermitMiddleware[None]):
    def __init__(self, inner: Backend, rate_limiter: RateLimiter, clock: Clock) -> None:
        super().__init__(inner, clock, extends_deadline=True)
        self._rate_limiter = rate_limiter

    def _acquire_permit(self, request: Request) -> ShannonError | None:
        return self._rate_limiter.acquire_permit()

    def _release_permit(
        self, permit: None, completion: ResponseCompleted | None
    ) -> ShannonError | None:
        error = completion.error if completion else RUN_STOPPED_ERROR
        return self._rate_limiter.release_permit(error)
