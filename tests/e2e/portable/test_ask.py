"""`ask` where Windows differs from POSIX. No test in this directory may require POSIX."""

import subprocess
import sys
import threading

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import SIGINT_EXIT_CODE, press_ctrl_c
from tests.support.server import make_error_response
from tests.support.streams import WEATHER_CALL, echo_prompt, make_chat_stream, make_text_chunk

BINARY_SENSITIVE_TEXT = "é 日本 🙂\r\nafter CRLF\nafter LF \x1a after Ctrl-Z\n"


def test_pipes_preserve_bytes(shannon, server):
    server.set_responses(make_chat_stream(BINARY_SENSITIVE_TEXT))
    result = shannon("ask", input=BINARY_SENSITIVE_TEXT)
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout_bytes == BINARY_SENSITIVE_TEXT.encode()
    assert BINARY_SENSITIVE_TEXT.rstrip() in server.prompts[0]


def test_arguments_are_not_expanded(shannon, server):
    server.set_responses(echo_prompt)
    shannon.write_file("a.txt", "")
    assert shannon("ask", "*.txt", "~", "%PATH%", "日本").stdout == "re: *.txt ~ %PATH% 日本\n"


def test_output_file_is_replaced_with_exact_bytes(shannon, server):
    server.set_responses(make_chat_stream(BINARY_SENSITIVE_TEXT))
    shannon.write_file("日本.txt", "old")
    assert shannon("ask", "-o", "日本.txt", "hi").exit_code == ExitStatus.COMPLETE
    assert shannon.read_file("日本.txt") == BINARY_SENSITIVE_TEXT
    assert shannon.list_files() == ["日本.txt"]


def test_recording_decodes_to_same_answer(shannon, server):
    server.set_responses(make_chat_stream(BINARY_SENSITIVE_TEXT))
    shannon("ask", "--record", "raw", "hi")
    assert shannon("decode", "raw").stdout == BINARY_SENSITIVE_TEXT


@pytest.mark.parametrize(
    ("response", "expected_status"),
    [
        ([make_text_chunk("half")], ExitStatus.INCOMPLETE),
        (make_error_response(400), ExitStatus.REJECTED),
        (make_error_response(401), ExitStatus.UNAUTHORIZED),
        (make_chat_stream("a", finish_reason="length"), ExitStatus.TRUNCATED),
    ],
)
def test_failed_response_sets_exit_status(shannon, server, response, expected_status):
    server.set_responses(response)
    assert shannon("ask", "--retries", 0, "hi").exit_code == expected_status


def test_closed_stdout_exits_141_with_empty_stderr(shannon, server):
    closed_event = threading.Event()
    server.set_responses([closed_event.wait, *make_chat_stream("nobody reads this")])
    process = shannon.start_process("ask", "hi")
    process.stdout.close()
    closed_event.set()
    assert process.stderr.read() == b""
    assert process.wait() == 141


@pytest.mark.parametrize(
    "response",
    [[make_text_chunk("half"), 600], make_error_response(503, headers={"Retry-After": "50"})],
    ids=["reading", "waiting to retry"],
)
def test_ctrl_c_interrupts_read_and_retry_delay(shannon, server, response):
    server.set_responses(response)
    process = shannon.start_process("ask", "hi")
    is_reading = isinstance(response, list)
    (process.stdout if is_reading else process.stderr).read(1)
    press_ctrl_c(process)
    assert process.wait(20) == SIGINT_EXIT_CODE
    assert len(server.requests) == 1


def test_ctrl_c_interrupts_stdin_read(shannon):
    process = shannon.start_process("ask", "hi", stdin=subprocess.PIPE)
    assert b"waiting for stdin" in process.stderr.readline()
    press_ctrl_c(process)
    assert process.wait(20) == SIGINT_EXIT_CODE


def test_command_tool_output_is_sent_to_model(shannon, server):
    code = "import json, sys; sys.stdout.write('Sunny in ' + json.load(sys.stdin)['city'])"
    tool = shannon.write_tools_file(None) | {"command": [sys.executable, "-c", code]}
    shannon.write_file("tools.json", [tool])
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]), echo_prompt)
    result = shannon("ask", "--tools", "tools.json", "--run-tools", "hi")
    assert result.stdout == "re: Sunny in Paris\n"
