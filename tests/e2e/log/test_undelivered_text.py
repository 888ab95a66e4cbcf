"""Recovery of billed text that was not written to the output."""

import signal

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import press_ctrl_c
from tests.support.server import ScriptedResponse, make_error_response, wait_until
from tests.support.streams import (
    WEATHER_CALL,
    echo_prompt,
    make_chat_stream,
    make_error_event,
    make_text_chunk,
)

BILLED_TEXT = "the billed text"
FAILURES = {
    "missing stream terminator": ([make_chat_stream(BILLED_TEXT)[:1]], [], ExitStatus.INCOMPLETE),
    "disconnect": (
        [ScriptedResponse([make_text_chunk(BILLED_TEXT)], disconnect=True)],
        [],
        ExitStatus.INCOMPLETE,
    ),
    "deadline": ([[make_text_chunk(BILLED_TEXT), 600]], ["--timeout", 1.5], ExitStatus.INCOMPLETE),
    "error chunk": (
        [[make_text_chunk(BILLED_TEXT), make_error_event(), *make_chat_stream()]],
        [],
        ExitStatus.STREAM_ERROR,
    ),
    "token limit": (
        [make_chat_stream(BILLED_TEXT, finish_reason="length")],
        [],
        ExitStatus.TRUNCATED,
    ),
    "content filter": (
        [make_chat_stream(BILLED_TEXT, finish_reason="content_filter")],
        [],
        ExitStatus.TRUNCATED,
    ),
    "missing code block": ([make_chat_stream(BILLED_TEXT)], ["-x"], ExitStatus.INVALID),
    "invalid JSON": (
        [make_chat_stream("x"), make_chat_stream(BILLED_TEXT), make_chat_stream("y")],
        ["--schema", "n int"],
        ExitStatus.INVALID,
    ),
    "incomplete, then 503": (
        [make_chat_stream(BILLED_TEXT)[:1], make_error_response(503)],
        [],
        ExitStatus.INCOMPLETE,
    ),
    "undeclared tool": (
        [make_chat_stream(BILLED_TEXT, calls=[("c", "other", "{}")])],
        ["--tools", "tools.json"],
        ExitStatus.INVALID,
    ),
}
OUTPUT_MODES = [[], ["--atomic"], ["-o", "out"], ["--json"], ["--events"], ["--json", "-o", "out"]]


@pytest.mark.parametrize("mode", OUTPUT_MODES, ids=" ".join)
@pytest.mark.parametrize("failure", FAILURES)
def test_billed_text_is_recoverable_after_any_failure(shannon, server, failure, mode):
    responses, flags, expected_status = FAILURES[failure]
    shannon.write_tools_file(None)
    server.set_responses(*responses)
    result = shannon("ask", "-q", "--retries", 2 if len(responses) > 1 else 0, *mode, *flags, "hi")
    assert result.exit_code != ExitStatus.COMPLETE
    if BILLED_TEXT not in result.stdout:
        assert "shannon last" in result.stderr
        last_result = shannon("last")
        assert last_result.stdout == BILLED_TEXT + "\n"
        assert last_result.exit_code == expected_status


@pytest.mark.parametrize("mode", OUTPUT_MODES, ids=" ".join)
def test_ctrl_c_stores_received_text(shannon, server, mode):
    server.set_responses([make_text_chunk(BILLED_TEXT), 0.5, lambda: press_ctrl_c(process), 600])
    process = shannon.start_process("ask", *mode, "hi")
    result = shannon.wait_for_result(process)
    assert result.exit_code not in (ExitStatus.COMPLETE, ExitStatus.INCOMPLETE)
    last_result = shannon("last")
    assert last_result.stdout == BILLED_TEXT + "\n"
    assert last_result.exit_code == ExitStatus.INCOMPLETE
    assert shannon("log", "--json").json["status"] == "incomplete"


@pytest.mark.parametrize("sink", [">/dev/full", "| true"])
def test_unwritable_stdout_stores_response(shannon, server, sink):
    server.set_responses([0.3, *make_chat_stream(BILLED_TEXT, calls=[WEATHER_CALL])])
    shannon.run_shell(f"shannon ask --atomic hi {sink}")
    last_result = shannon("last")
    assert last_result.exit_code == ExitStatus.COMPLETE
    assert last_result.stdout.splitlines()[0] == BILLED_TEXT
    assert "get_weather" in last_result.stdout


@pytest.mark.parametrize(
    ("response", "expected_status"),
    [
        (
            make_chat_stream(
                calls=[("1", "get_weather", '{"city": "' + BILLED_TEXT)], finish_reason="length"
            ),
            ExitStatus.TRUNCATED,
        ),
        (
            make_chat_stream(calls=[("1", "undeclared", f'{{"city": "{BILLED_TEXT}"}}')]),
            ExitStatus.INVALID,
        ),
        (make_chat_stream(reasoning=[BILLED_TEXT], finish_reason="length"), ExitStatus.TRUNCATED),
    ],
)
def test_last_prints_tool_calls_and_reasoning_of_failed_response_to_stderr(
    shannon, server, response, expected_status
):
    shannon.write_tools_file(None)
    server.set_responses(response)
    assert shannon("ask", "-q", "--tools", "tools.json", "hi").exit_code == expected_status
    result = shannon("last")
    assert result.exit_code == expected_status
    assert result.stdout == ""
    assert BILLED_TEXT in result.stderr


def test_tool_call_preamble_is_stored_when_next_request_fails(shannon, server):
    shannon.write_tools_file("echo sunny")
    server.set_responses(
        make_chat_stream(BILLED_TEXT, calls=[WEATHER_CALL]), make_error_response(400)
    )
    result = shannon("ask", "-q", "--tools", "tools.json", "--run-tools", "hi")
    assert result.exit_code == ExitStatus.REJECTED
    result = shannon("last")
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert result.stdout.strip() == BILLED_TEXT


@pytest.mark.posix
@pytest.mark.parametrize("closes_stdout", [False, True])
def test_interrupted_piped_batch_resumes_from_cache_without_resending(
    shannon, server, closes_stdout
):
    shannon.write_file("in", "\n".join(map(str, range(60))))
    server.set_responses(
        lambda request: [0.5 if request.prompt == "5" else 0.01, *echo_prompt(request)]
    )
    process = shannon.start_process("batch", "in", "-j", 2)
    wait_until(lambda: len(server.requests) > 20)
    if closes_stdout:
        process.stdout.close()
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    result = shannon("batch", "in", "--cache")
    assert [row["answer"] for row in result.json_lines] == [f"re: {n}" for n in range(60)]
    assert len(server.requests) == 60
