"""Command tools in a batch."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import make_chat_stream
from tests.support.tool_runs import BATCH_WITH_TOOLS, WEATHER_CALL_STREAM
from tests.support.tools import get_tool_results, make_tool_call_stream

pytestmark = pytest.mark.posix

TOOL_OPTIONS = ("--tool", "e: ./script")


def test_concurrent_tools_run_despite_low_open_file_limit(shannon, server):
    shannon.write_tools_file("echo >> runs; until [ $(wc -l < runs) = 30 ]; do sleep 0.3; done")
    shannon.write_file("in", "".join(f"{number}\n" for number in range(30)))

    def build_response(request):
        is_first_round = len(request.body["messages"]) == 1
        return WEATHER_CALL_STREAM if is_first_round else make_chat_stream("ok")

    server.set_responses(build_response)
    result = shannon.run_shell(f"ulimit -Sn 80; shannon {' '.join(BATCH_WITH_TOOLS)} -j 30")
    assert result.exit_code == ExitStatus.COMPLETE
    assert shannon.read_file("runs") == "\n" * 30


@pytest.mark.parametrize("script", ["#!/bin/sh\r\necho\r\n", "#!/no/such/sh\necho\n", "echo\n"])
def test_unstartable_tool_aborts_batch(shannon, server, script):
    shannon.write_file("script", script).chmod(0o755)
    server.set_responses(make_tool_call_stream(("e", {})), make_chat_stream("A guess."))
    result = shannon("batch", *TOOL_OPTIONS, "-j", 1, input="a\nb")
    assert result.exit_code == ExitStatus.LOCAL
    assert [row["status"] for row in result.json_lines] == ["incomplete", "skipped"]
    assert "the tool e cannot be started" in result.stderr
    assert "CRLF" in result.stderr


def test_argv_too_long_error_is_sent_to_model(shannon, server):
    shannon.write_file("script", "#!/usr/bin/env sh\n").chmod(0o755)
    server.set_responses(
        make_tool_call_stream(("e", {"text": "x" * 3_000_000})), make_chat_stream("Done.")
    )
    result = shannon("batch", "--tool", "e: ./script {{text}}", input="a")
    assert result.exit_code == ExitStatus.COMPLETE
    assert "too long" in get_tool_results(server)[0]
