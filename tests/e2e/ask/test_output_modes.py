"""Output modes of `ask` and `decode`, and the files that they write."""

import re
from unittest.mock import ANY

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import make_rlimit_setter
from tests.support.streams import (
    USAGE,
    WEATHER_CALL,
    WEATHER_CALL_JSON,
    make_chat_stream,
    make_chunk,
    make_text_chunk,
)

FULL_STREAM = make_chat_stream("a", "b", reasoning=["hm"], calls=[WEATHER_CALL])
TOOL_CALL_LINE = '{"id":"call_1","name":"get_weather","arguments":{"city":"Paris"}}\n'
RESULT_METADATA = {
    "status": "complete",
    "finish_reason": "tool_calls",
    "usage": USAGE,
    "cost": None,
    "cached": False,
    "model": "m",
    "server": ANY,
    "sources": [],
    "annotations": [],
    "attempts": 1,
    "error": None,
}


@pytest.fixture(params=["ask", "decode"])
def run_command(request, shannon, server):
    """Run `ask` or `decode`, which must produce the same output for the same stream."""

    def run_ask(events, *flags, **options):
        server.set_responses(events)
        return shannon("ask", "--retries", 0, *flags, "hi", **options)

    return run_ask if request.param == "ask" else shannon.run_decode


def test_reasoning_goes_to_stderr_unless_quiet(run_command):
    assert run_command(FULL_STREAM).stdout == "ab\n" + TOOL_CALL_LINE
    assert run_command(FULL_STREAM).stderr == "hm\n"
    assert run_command(FULL_STREAM, "-q").stderr == ""


def test_piped_stdout_is_byte_exact_in_ascii_locale(run_command):
    answer = "\x1b[31m# é\r\n\0\n"
    env = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    assert run_command(make_chat_stream(answer), env=env).stdout_bytes == answer.encode()


def test_json_flag_prints_one_result(run_command):
    result = run_command(FULL_STREAM, "--json")
    assert result.json_lines == [
        RESULT_METADATA | {"answer": "ab", "reasoning": "hm", "tool_calls": [WEATHER_CALL_JSON]}
    ]
    assert result.stderr == ""


def test_events_flag_prints_one_line_per_event(run_command):
    assert run_command(FULL_STREAM, "--events").json_lines == [
        {"type": "reasoning", "text": "hm"},
        {"type": "answer", "text": "a"},
        {"type": "answer", "text": "b"},
        {"type": "tool_call", **WEATHER_CALL_JSON},
        {"type": "end", **RESULT_METADATA},
    ]


@pytest.mark.parametrize("mode", [(), ("--json",), ("--events",)])
def test_incomplete_response_writes_no_tool_calls_or_atomic_output(run_command, shannon, mode):
    assert "get_weather" not in run_command(FULL_STREAM[:-1], *mode).stdout
    assert run_command(FULL_STREAM[:-1], "--atomic", *mode).stdout == ""
    shannon.write_file("out", "yesterday")
    result = run_command(FULL_STREAM[:-1], "-o", "out", *mode)
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert result.stdout == ""
    assert shannon.list_files() == ["out"]
    assert shannon.read_file("out") == "yesterday"


def test_output_file_preserves_permissions_and_symlink(run_command, shannon):
    target = shannon.write_file("real", "yesterday")
    target.chmod(0o640)
    (shannon.cwd / "link").symlink_to("real")
    assert run_command(make_chat_stream("today"), "-o", "link").stdout == ""
    assert shannon.read_file("real") == "today\n"
    assert target.stat().st_mode & 0o777 == 0o640
    assert (shannon.cwd / "link").is_symlink()


def test_output_to_descriptor_path_appends_at_current_offset(shannon, server):
    server.set_responses(make_chat_stream("new"))
    shannon.run_shell("{ echo old; shannon ask -o /dev/stdout hi; echo later; } > log")
    assert shannon.read_file("log") == "old\nnew\nlater\n"


@pytest.mark.parametrize("flag", ["-o", "--tool-calls", "--record"])
@pytest.mark.parametrize("path", ["missing/out", ".", "", "x" * 300, "/dev/fd/99"])
def test_unwritable_path_fails_before_request(shannon, server, flag, path):
    assert shannon("ask", flag, path, "hi").exit_code == ExitStatus.USAGE
    assert server.requests == []


def test_output_write_failure_falls_back_to_stdout(run_command, shannon):
    shannon.write_file("out", "old")
    limit_file_size = make_rlimit_setter("FSIZE", 1000)
    result = run_command(make_chat_stream("x" * 5000), "-o", "out", preexec_fn=limit_file_size)
    assert result.exit_code == ExitStatus.LOCAL
    assert result.stdout == "x" * 5000 + "\n"
    assert shannon.list_files() == ["out"]
    assert shannon.read_file("out") == "old"


@pytest.mark.parametrize("next_response", [make_chat_stream("no calls"), FULL_STREAM[:-1]])
def test_tool_calls_file_is_truncated_by_next_run(run_command, shannon, next_response):
    assert run_command(FULL_STREAM, "--tool-calls", "calls").stdout == "ab\n"
    assert shannon.read_file("calls") == TOOL_CALL_LINE
    run_command(next_response, "--tool-calls", "calls")
    assert shannon.read_file("calls") == ""


def test_allow_truncated_accepts_partial_text_without_tool_calls(run_command):
    response = make_chat_stream("par", calls=[WEATHER_CALL], finish_reason="length")
    result = run_command(response, "--allow-truncated", "--json")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.json["status"] == "truncated"
    assert result.json["tool_calls"] == []


def test_allow_truncated_rejects_filtered_response(run_command):
    response = make_chat_stream("par", finish_reason="content_filter")
    assert run_command(response, "--allow-truncated").exit_code == ExitStatus.TRUNCATED


def test_allow_truncated_rejects_response_with_only_reasoning(run_command):
    response = make_chat_stream(reasoning=["only"], finish_reason="length")
    assert run_command(response, "--allow-truncated").exit_code == ExitStatus.TRUNCATED


def test_allow_truncated_rejects_invalid_json(run_command):
    response = make_chat_stream("{", finish_reason="length")
    result = run_command(response, "--allow-truncated", "--json-answer")
    assert result.exit_code == ExitStatus.INVALID


def test_sources_are_listed_on_stderr_and_included_in_json(run_command):
    sources = [{"title": "Page", "url": "https://a.example", "n": 1}]
    annotations = [{"any": "shape"}]
    events = [
        make_text_chunk("ok"),
        make_chunk({"annotations": annotations}),
        make_chunk(sources=sources),
        *make_chat_stream(),
    ]
    assert run_command(events).stderr == "Sources:\n[1] Page https://a.example\n"
    result = run_command(events, "--json").json
    assert result["sources"] == sources
    assert result["annotations"] == annotations


def test_usage_flag_reports_cost_from_configured_prices(run_command, shannon):
    shannon.write_config('[prices."shannon-3"]\ninput = 1000\noutput = 2000')
    result = run_command(make_chat_stream("ok"), "-u", "-q")
    assert re.search(r"10 tokens in, 5 out, \$0\.0200, [\d.]+ s", result.stderr)


def test_recording_contains_only_last_attempt(shannon, server):
    server.set_responses(FULL_STREAM[:1], FULL_STREAM)
    ask_result = shannon("ask", "--record", "raw", "hi")
    assert shannon.read_file("raw").encode() == b"".join(FULL_STREAM)
    assert shannon("decode", "raw").stdout == ask_result.stdout


def test_recording_failure_still_prints_response(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    result = shannon("ask", "--record", "/dev/full", "hi")
    assert result.exit_code == ExitStatus.LOCAL
    assert result.stdout == "ok\n"


def test_recording_to_input_file_is_rejected(shannon):
    shannon.write_file("notes", "mine")
    assert shannon("ask", "-f", "notes", "--record", "notes", "hi").exit_code == ExitStatus.USAGE
    assert shannon.read_file("notes") == "mine"
