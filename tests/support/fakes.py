"""A fake backend and clock, for testing middleware without a server or real delays."""

from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import ErrorCode, ServerErrorDetails, ShannonError, UnavailableError
from shannon_cli.core.events import (
    RequestStarted,
    ResponseCompleted,
    TextDelta,
    generate_request_id,
)

CONNECTION_ERROR = UnavailableError("connection refused", is_retryable=True)


def make_rate_limit_error(retry_after=None):
    return UnavailableError(
        "rate limited",
        code=ErrorCode.RATE_LIMITED,
        is_retryable=True,
        retry_after=retry_after,
        details=ServerErrorDetails(429),
    )


class FakeClock(Clock):
    def __init__(self):
        super().__init__()
        self.time = 1000.0
        self.sleep_durations = []

    def get_time(self):
        return self.time

    def sleep_for(self, seconds):
        self.sleep_durations.append(seconds)
        self.time += seconds


class FakeBackend:
    """Streams `responses` in order and repeats the last. Each is text, an error or a pair."""

    def __init__(self, *responses):
        self.responses = list(responses)
        self.requests = []

    def stream_events(self, request):
        self.requests.append(request)
        response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        if isinstance(response, str):
            response = response, None
        elif isinstance(response, ShannonError):
            response = "", response
        text, error = response
        yield RequestStarted(generate_request_id(), "http://127.0.0.1/v1", request.model)
        if text:
            yield TextDelta([text])
        yield ResponseCompleted(error)


def collect_result(backend, request):
    accumulator = ResultAccumulator()
    for _ in accumulator.observe_events(backend.stream_events(request)):
        pass
    return accumulator.get_result()
