"""The rate limiter, with a fake clock."""

from shannon_cli.core.errors import ErrorCode
from shannon_cli.middleware.rate_limit import ConcurrencyLimit, RateLimiter, RequestInterval
from tests.support.fakes import make_rate_limit_error


def test_concurrency_limit_decreases_immediately_and_increases_after_cooldown(clock):
    limit = ConcurrencyLimit(50, clock)
    limit.decrease_limit(in_flight_count=5, delay_seconds=1)
    for _ in range(100):
        limit.increase_limit()
    assert limit.current_limit == 5
    clock.sleep_for(7)
    for _ in range(11):
        limit.increase_limit()
    assert limit.current_limit == 7


def test_request_interval_follows_rpm_and_delay_is_never_shortened(clock):
    interval = RequestInterval(30, clock)
    interval.acquire_permit()
    assert interval.get_wait_seconds() == 2
    interval.delay_next_request(10)
    interval.delay_next_request(1)
    assert interval.get_wait_seconds() == 10


def test_429_counts_as_retry_only_without_other_requests_in_flight(clock):
    limiter = RateLimiter(8, None, 100, clock)
    assert limiter.acquire_permit() is None
    assert limiter.acquire_permit() is None
    assert not limiter.release_permit(make_rate_limit_error(0)).counts_as_retry
    assert limiter.release_permit(make_rate_limit_error(0)).counts_as_retry
    assert limiter.concurrency_limit.current_limit == 1


def test_retry_after_above_max_delay_opens_circuit(clock):
    limiter = RateLimiter(8, None, 100, clock)
    limiter.acquire_permit()
    limiter.release_permit(make_rate_limit_error(500))
    assert limiter.acquire_permit().details.http_status == 429


def test_stopped_run_acquires_no_permit(clock):
    clock.stop_waiting()
    assert RateLimiter(8, None, 100, clock).acquire_permit().code is ErrorCode.RUN_STOPPED
