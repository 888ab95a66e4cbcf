"""RetryMiddleware, with a fake backend and a fake clock."""

import random

import pytest

from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import ErrorCode, IncompleteResponseError, InvalidResponseError
from shannon_cli.core.request import Request
from shannon_cli.middleware.retry import RetryMiddleware, compute_backoff
from tests.support.fakes import CONNECTION_ERROR, FakeBackend, collect_result, make_rate_limit_error

DISCONNECT_ERROR = IncompleteResponseError("disconnected", is_retryable=True)


def send_with_retries(backend, clock, max_retries=2, is_streaming_output=False, timeout=1000):
    request = Request("m", deadline=Deadline(timeout, clock))
    return collect_result(
        RetryMiddleware(backend, max_retries, is_streaming_output, clock), request
    )


def test_backoff_doubles_up_to_30_seconds(clock):
    result = send_with_retries(FakeBackend(CONNECTION_ERROR), clock, max_retries=8)
    assert result.totals.request_count == 9
    for delay, max_delay in zip(clock.sleep_durations, [0.5, 1, 2, 4, 8, 16, 30, 30], strict=True):
        assert max_delay / 2 <= delay <= max_delay


def test_retry_after_replaces_backoff(clock):
    assert send_with_retries(FakeBackend(make_rate_limit_error(7), "ok"), clock).is_success
    assert clock.sleep_durations == [7]


def test_delay_past_deadline_aborts_without_sleeping(clock):
    result = send_with_retries(FakeBackend(make_rate_limit_error(7), "ok"), clock, timeout=5)
    assert result.exception.code == ErrorCode.DEADLINE_EXCEEDED
    assert clock.sleep_durations == []


def test_exempt_error_does_not_count_against_max_retries(clock):
    exempt_error = make_rate_limit_error(0).copy_with(counts_as_retry=False)
    backend = FakeBackend(exempt_error, exempt_error, "ok")
    assert send_with_retries(backend, clock, max_retries=0).is_success


@pytest.mark.parametrize(
    ("first_response", "request_count"), [(("par", DISCONNECT_ERROR), 1), (DISCONNECT_ERROR, 2)]
)
def test_streamed_request_is_retried_only_before_first_text(clock, first_response, request_count):
    result = send_with_retries(FakeBackend(first_response, "ok"), clock, is_streaming_output=True)
    assert result.totals.request_count == request_count


def test_retry_includes_only_latest_correction_prompt(clock):
    validation_error = InvalidResponseError("no JSON", is_retryable=True)
    backend = FakeBackend(("one", validation_error), ("two", validation_error))
    send_with_retries(backend, clock)
    assert [len(request.messages) for request in backend.requests] == [0, 2, 2]
    assert backend.requests[2].messages[0]["content"] == "two"


def test_result_retains_best_partial_response(clock):
    backend = FakeBackend(
        ("the longest", DISCONNECT_ERROR), ("short", DISCONNECT_ERROR), CONNECTION_ERROR
    )
    result = send_with_retries(backend, clock)
    assert result.response.text == ""
    assert result.best_partial_response.text == "the longest"


def test_backoff_leaves_global_random_state_unchanged():
    state = random.getstate()
    compute_backoff(1)
    assert random.getstate() == state
