"""Output order, rate limits, the token budget, and the abort policy of a batch."""

import signal
import threading
import time
from collections import Counter

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt, make_chat_stream, make_error_event


def make_input(row_count):
    return "\n".join(map(str, range(row_count)))


def count_statuses(result):
    return Counter(row["status"] for row in result.json_lines)


class ConcurrencyLimitedModel:
    """Responds after 50 ms, or with HTTP 429 if `max_concurrency` requests are in flight."""

    def __init__(self, max_concurrency=1000, error_headers=None):
        self.concurrency_samples = []
        self._max_concurrency = max_concurrency
        self._error_headers = error_headers or {}
        self._in_flight_count = 0
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            if self._in_flight_count >= self._max_concurrency:
                return make_error_response(429, "too many", self._error_headers)
            self._in_flight_count += 1
            self.concurrency_samples.append(self._in_flight_count)
        time.sleep(0.05)
        with self._lock:
            self._in_flight_count -= 1
        return echo_prompt(request)


def make_delayed_echo(delay_seconds):
    return lambda request: [delay_seconds, *echo_prompt(request)]


def test_results_are_streamed_in_input_order(shannon, server):
    release_event = threading.Event()
    delays = {"0": 0.2, "2": release_event.wait}
    server.set_responses(lambda request: [delays.get(request.prompt, 0), *echo_prompt(request)])
    shannon.write_file("in", make_input(4))
    process = shannon.start_process("batch", "in", bufsize=0)
    assert b"re: 0" in process.stdout.readline()
    assert b"re: 1" in process.stdout.readline()
    release_event.set()
    remaining_rows = shannon.wait_for_result(process).json_lines
    assert [row["answer"] for row in remaining_rows] == ["re: 2", "re: 3"]


def test_connection_count_does_not_exceed_worker_count(shannon, tls_server):
    tls_server.set_responses(lambda request: [*echo_prompt(request), 0.01])
    env = {"SHANNON_BASE_URL": tls_server.url, "REQUESTS_CA_BUNDLE": tls_server.ca_bundle_path}
    result = shannon("batch", "-j", 4, input=make_input(60), env=env)
    assert result.exit_code == ExitStatus.COMPLETE
    assert tls_server.connection_count <= 4


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "0.3"}])
def test_concurrency_adapts_to_server_limit(shannon, server, headers):
    server.set_responses(ConcurrencyLimitedModel(5, headers))
    result = shannon("batch", "-j", 50, "--retries", 0, input=make_input(150))
    assert result.exit_code == ExitStatus.COMPLETE
    assert count_statuses(result) == {"complete": 150}
    assert len(server.requests) < 260


def test_concurrency_recovers_after_rate_limit(shannon, server):
    model = ConcurrencyLimitedModel()
    server.set_responses(*[make_error_response(429)] * 8, model)
    assert shannon("batch", "--retries", 8, input=make_input(120)).exit_code == ExitStatus.COMPLETE
    assert max(model.concurrency_samples[-40:]) >= 6


def test_retry_after_delays_all_workers(shannon, server):
    rate_limit_response = make_error_response(429, headers={"Retry-After": "1.5"})
    server.set_responses(rate_limit_response, make_delayed_echo(0.4))
    assert shannon("batch", "-j", 2, input=make_input(4)).exit_code == ExitStatus.COMPLETE
    assert server.requests[2].timestamp - server.requests[0].timestamp > 1.4


@pytest.mark.parametrize(
    ("response", "expected_status"),
    [
        (make_error_response(401), ExitStatus.UNAUTHORIZED),
        (make_error_response(429, "Quota used up"), ExitStatus.UNAUTHORIZED),
        ([make_error_event("insufficient_quota"), *make_chat_stream()], ExitStatus.UNAUTHORIZED),
        (make_error_response(404, "no such model"), ExitStatus.REJECTED),
        (make_error_response(503), ExitStatus.UNAVAILABLE),
        (make_error_response(429), ExitStatus.UNAVAILABLE),
        (make_error_response(429, headers={"Retry-After": "9999"}), ExitStatus.UNAVAILABLE),
    ],
)
def test_persistent_error_aborts_batch(shannon, server, response, expected_status):
    server.set_responses(response)
    result = shannon("batch", "-q", input=make_input(200))
    assert result.exit_code == expected_status
    assert len(result.json_lines) == 200
    assert count_statuses(result)["skipped"] > 170


def test_fast_failures_among_slow_successes_do_not_abort_batch(shannon, server):
    def build_response(request):
        is_odd_row = int(request.prompt) % 2
        return make_error_response(400) if is_odd_row else [0.3, *echo_prompt(request)]

    server.set_responses(build_response)
    result = shannon("batch", "-j", 32, input=make_input(80))
    assert result.exit_code == ExitStatus.PARTIAL
    assert count_statuses(result) == {"complete": 40, "rejected": 40}


def test_rerun_sends_skipped_rows_despite_permanent_failures(shannon, server):
    def build_response(request):
        return make_error_response(400) if int(request.prompt) < 12 else echo_prompt(request)

    server.set_responses(build_response)
    for _ in range(2):
        shannon("batch", "-j", 1, "-o", "out.jsonl", input=make_input(20))
    assert [row["status"] for row in shannon.read_rows()] == ["rejected"] * 12 + ["complete"] * 8


def test_rpm_option_limits_request_rate(shannon, server):
    server.set_responses(echo_prompt)
    assert shannon("batch", "--rpm", 300, input=make_input(8)).exit_code == ExitStatus.COMPLETE
    assert server.requests[-1].timestamp - server.requests[0].timestamp > 1


@pytest.mark.parametrize("jobs", [1, 64])
@pytest.mark.parametrize("usage", [{"prompt_tokens": 900, "completion_tokens": 100}, None])
def test_exhausted_token_budget_skips_remaining_rows(shannon, server, jobs, usage):
    server.set_responses([0.02, *make_chat_stream("x" * 3900, usage=usage)])
    result = shannon("batch", "-j", jobs, "--token-budget", 20_000, input=make_input(100))
    assert result.exit_code == ExitStatus.PARTIAL
    assert "budget" in result.stderr
    request_count = len(server.requests)
    assert 18 <= request_count <= 20
    assert count_statuses(result) == {"complete": request_count, "skipped": 100 - request_count}


def test_broken_pipe_aborts_batch_silently(shannon, server):
    server.set_responses(make_delayed_echo(0.02))
    command = "seq 5000 | shannon batch | head -1 >/dev/null; exit ${PIPESTATUS[1]}"
    result = shannon.run_shell(command)
    assert result.exit_code == 128 + signal.SIGPIPE
    assert result.stderr == ""
    assert len(server.requests) < 1000


def test_token_budget_holds_after_small_first_response(shannon, server):
    server.set_responses(
        make_chat_stream("a"), [0.05, *make_chat_stream("b", usage={"total_tokens": 1000})]
    )
    shannon("batch", "-j", 64, "--token-budget", 5000, input=make_input(100))
    assert 5 <= len(server.requests) <= 7


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "0"}])
def test_batch_completes_under_per_second_rate_limit(shannon, server, headers):
    request_counts_by_second, lock = Counter(), threading.Lock()

    def build_response(request):
        second = int(request.timestamp)
        with lock:
            request_counts_by_second[second] += 1
            is_allowed = request_counts_by_second[second] <= 5
        return echo_prompt(request) if is_allowed else make_error_response(429, headers=headers)

    server.set_responses(build_response)
    assert shannon("batch", input=make_input(18)).exit_code == ExitStatus.COMPLETE


def test_rerun_retries_transient_failure_despite_permanent_failures(shannon, server):
    def respond_in_first_run(request):
        if request.prompt == "39":
            return make_error_response(503)
        return echo_prompt(request) if int(request.prompt) % 2 else make_error_response(400)

    def respond_in_second_run(request):
        return echo_prompt(request) if request.prompt == "39" else make_error_response(400)

    for response in (respond_in_first_run, respond_in_second_run):
        server.set_responses(response)
        shannon("batch", "-j", 1, "-o", "out.jsonl", input=make_input(40))
    assert shannon.read_rows()[39]["status"] == "complete"


def test_quiet_summary_includes_error_message(shannon, server):
    server.set_responses(make_error_response(404, "no such model"))
    result = shannon("batch", "-q", input="a")
    assert result.exit_code == ExitStatus.PARTIAL
    assert result.stderr.count("\n") == 1
    assert "no such model" in result.stderr
