"""The exit status of `ask` for each kind of response, and on retries, timeouts and signals."""

import signal
import time
from email.utils import formatdate
from itertools import chain, cycle

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import ScriptedResponse, find_closed_port, make_error_response, wait_until
from tests.support.streams import (
    PING_EVENT,
    USAGE,
    WEATHER_CALL,
    make_chat_stream,
    make_chunk,
    make_error_event,
    make_text_chunk,
)

FAILED_STREAM = [make_text_chunk("par"), make_error_event(), *make_chat_stream()]

# Each case is (response, request count with --retries 1, expected text in stderr).
CASES_BY_STATUS = {
    (ExitStatus.COMPLETE, "complete"): [
        (make_chat_stream("ok"), 1, ""),
        (make_chat_stream(calls=[WEATHER_CALL]), 1, ""),
    ],
    (ExitStatus.INCOMPLETE, "incomplete"): [
        (make_chat_stream("ok")[:-1], 2, "ended without its terminator"),
        (ScriptedResponse([make_text_chunk("par")], disconnect=True), 2, "connection broke"),
        ([], 2, "ended without its terminator"),
        ([make_text_chunk("a"), b"data: {oops\n\n", *make_chat_stream("b")], 1, "{oops"),
        ([b"<html><title>Sign in</title></html>"], 1, "Sign in"),
        ([b'{"unrelated":"JSON"}'], 1, "not an event stream"),
    ],
    (ExitStatus.STREAM_ERROR, "stream_error"): [
        (FAILED_STREAM, 2, "The backend failed."),
        ([make_error_event("invalid_request_error"), *make_chat_stream()], 1, "failed"),
        ([make_error_event("authentication_error"), *make_chat_stream()], 1, "failed"),
        ([make_error_event("insufficient_quota"), *make_chat_stream()], 1, "failed"),
    ],
    (ExitStatus.REJECTED, "rejected"): [
        (make_error_response(400, "bad field"), 1, "bad field"),
        (make_error_response(404, "no such model"), 1, "no such model"),
        (ScriptedResponse([], 307, {"Location": "/elsewhere"}), 1, "/elsewhere"),
    ],
    (ExitStatus.UNAUTHORIZED, "unauthorized"): [
        (make_error_response(401, "bad key"), 1, "bad key"),
        (make_error_response(402), 1, "quota"),
        (make_error_response(403), 1, "403"),
        (make_error_response(429, "Quota exceeded"), 1, "Quota exceeded"),
    ],
    (ExitStatus.UNAVAILABLE, "unavailable"): [
        (make_error_response(408), 2, "408"),
        (make_error_response(429, "slow down"), 2, "slow down"),
        (ScriptedResponse([b"<h1>Bad gateway</h1>"], 502), 2, "Bad gateway"),
        (ScriptedResponse([], None), 2, "cannot reach"),
    ],
    (ExitStatus.TRUNCATED, "truncated"): [
        (make_chat_stream("par", finish_reason="length"), 1, "token limit"),
        (make_chat_stream("par", finish_reason="content_filter"), 1, "content_filter"),
        ([make_chunk({"refusal": "I will not."}), *make_chat_stream()], 1, "I will not."),
    ],
    (ExitStatus.INVALID, "invalid"): [
        (make_chat_stream(reasoning=["hm"]), 1, "no text"),
        (make_chat_stream("\n\n"), 1, "no text"),
        (make_chat_stream(calls=[("c", "f", "{broken")]), 1, "not JSON"),
    ],
}


@pytest.mark.parametrize(
    ("exit_status", "label", "response", "request_count", "expected_text"),
    [(*status, *case) for status, cases in CASES_BY_STATUS.items() for case in cases],
)
def test_response_determines_exit_status_and_retry(
    shannon, server, exit_status, label, response, request_count, expected_text
):
    server.set_responses(response)
    result = shannon("ask", "--json", "--retries", 1, "hi")
    is_complete = exit_status == ExitStatus.COMPLETE
    assert result.exit_code == exit_status
    assert result.json["status"] == label
    assert result.json["attempts"] == request_count
    assert len(server.requests) == request_count
    assert (result.json["error"] is None) == is_complete
    assert expected_text in result.stderr
    assert len(result.stderr.splitlines()) <= (0 if is_complete else 2)


def test_refused_connection_is_retried_then_unavailable(shannon):
    result = shannon("ask", "--json", "--base-url", f"http://127.0.0.1:{find_closed_port()}", "hi")
    assert result.exit_code == ExitStatus.UNAVAILABLE
    assert result.json["attempts"] == 3
    assert "Connection refused" in result.stderr


def test_error_chunk_fails_response_and_later_usage_is_read(shannon, server):
    server.set_responses(FAILED_STREAM)
    result = shannon("ask", "--json", "--retries", 0, "hi").json
    assert result["status"] == "stream_error"
    assert result["answer"] == "par"
    assert result["usage"] == USAGE


@pytest.mark.parametrize(("flags", "expected_text"), [((), "par\n"), (("--events",), '"par"')])
def test_response_is_not_retried_after_text_is_printed(shannon, server, flags, expected_text):
    server.set_responses(FAILED_STREAM, make_chat_stream("retried"))
    result = shannon("ask", *flags, "hi")
    assert result.exit_code == ExitStatus.STREAM_ERROR
    assert result.stdout.count(expected_text) == 1
    assert len(server.requests) == 1


def test_response_is_retried_if_only_reasoning_was_printed(shannon, server):
    server.set_responses(make_chat_stream(reasoning=["hm"])[:1], make_chat_stream("retried"))
    events = shannon("ask", "--events", "hi").json_lines
    assert [event["type"] for event in events] == ["reasoning", "retry", "answer", "end"]


@pytest.mark.parametrize("flags", [("--atomic",), ("--json",), ("--atomic", "--events")])
def test_response_is_retried_if_output_is_buffered(shannon, server, flags):
    server.set_responses(FAILED_STREAM, make_chat_stream("retried"))
    result = shannon("ask", *flags, "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout.count("retried") == 1
    assert result.stdout.count('"par"') == 0


def test_usage_is_summed_over_attempts(shannon, server):
    server.set_responses(FAILED_STREAM, make_chat_stream("retried"))
    assert shannon("ask", "--json", "hi").json["usage"]["total_tokens"] == 30


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_header_delays_retry(shannon, server, as_date):
    def make_rate_limit_response(_):
        retry_after = formatdate(time.time() + 2.5, usegmt=True) if as_date else "1.5"
        return make_error_response(429, headers={"Retry-After": retry_after})

    server.set_responses(make_rate_limit_response, make_chat_stream("ok"))
    assert shannon("ask", "hi").stdout == "ok\n"
    assert server.requests[1].timestamp - server.requests[0].timestamp > 1


def test_retry_delay_beyond_deadline_fails_immediately(shannon, server):
    server.set_responses(make_error_response(503, headers={"Retry-After": "5000"}))
    result = shannon("ask", "hi")
    assert result.exit_code == ExitStatus.UNAVAILABLE
    assert len(server.requests) == 1
    assert "--timeout" in result.stderr


@pytest.mark.parametrize(
    "response", [ScriptedResponse([600], None), ScriptedResponse([make_text_chunk("a"), 600])]
)
@pytest.mark.parametrize("flag", ["--idle-timeout", "--timeout"])
def test_stalled_server_triggers_timeout_that_names_option(shannon, server, response, flag):
    server.set_responses(response)
    result = shannon("ask", flag, 0.5, "--retries", 0, "hi")
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert f" {flag} " in result.stderr


@pytest.mark.parametrize(
    "response",
    [
        lambda _: cycle([PING_EVENT, 0.05]),
        lambda _: ScriptedResponse(cycle([b"", 0.05]), gzip=True),
        lambda _: ScriptedResponse(chain([b"HTTP/1.1 200 OK\r\nX: "], cycle([b"x", 0.05])), None),
    ],
)
def test_slow_continuous_data_does_not_extend_deadline(shannon, server, response):
    server.set_responses(response)
    result = shannon("ask", "--timeout", 1, "hi")
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert len(server.requests) == 1
    assert "deadline" in result.stderr


def test_keep_alive_comments_reset_idle_timeout(shannon, server):
    server.set_responses([*[PING_EVENT, 0.1] * 20, *make_chat_stream("ok")])
    assert shannon("ask", "--idle-timeout", 1.5, "--retries", 0, "hi").stdout == "ok\n"


def test_command_exits_at_terminator_while_connection_is_open(shannon, server):
    server.set_responses([*make_chat_stream("ok"), 600])
    assert shannon("ask", "hi").exit_code == ExitStatus.COMPLETE


def test_broken_pipe_exits_without_error_message(shannon, server):
    server.set_responses(lambda _: cycle([make_text_chunk("line\n")]))
    result = shannon.run_shell("shannon ask hi | head -1; exit ${PIPESTATUS[0]}")
    assert result.exit_code == 128 + signal.SIGPIPE
    assert result.stdout == "line\n"
    assert result.stderr == ""


@pytest.mark.parametrize("flags", ["", "--json", "--atomic", "--events"])
def test_full_disk_is_local_error_and_not_retried(shannon, server, flags):
    server.set_responses(make_chat_stream("ok"))
    result = shannon.run_shell(f"shannon ask {flags} hi >/dev/full")
    assert result.exit_code == ExitStatus.LOCAL
    assert len(server.requests) == 1
    assert "No space left" in result.stderr


def test_closed_stdout_fails_but_unusable_stdin_or_stderr_does_not(shannon, server):
    server.set_responses(make_chat_stream("ok", reasoning=["hm"]))
    assert shannon.run_shell("shannon ask hi >&-").exit_code == ExitStatus.LOCAL
    assert not server.requests
    for redirection in ("<&- 2>&-", "2>/dev/full"):
        result = shannon.run_shell(f"shannon ask hi {redirection}")
        assert result.exit_code == ExitStatus.COMPLETE
        assert result.stdout == "ok\n"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_is_reraised_and_no_file_is_written(shannon, server, signal_number):
    server.set_responses([make_text_chunk("par"), 600])
    process = shannon.start_process("ask", "-o", "out", "-c", "talk", "hi")
    wait_until(lambda: server.requests)
    process.send_signal(signal_number)
    result = shannon.wait_for_result(process)
    assert result.exit_code == -signal_number
    assert result.stderr == ""
    assert shannon.list_files() == []
    assert not shannon.get_conversation_path("talk").exists()
